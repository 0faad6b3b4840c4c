"""Opening HDF5 files. New ones are built in memory, because HDF5 does not survive a full disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from waferio.files import check_version, explaining, replacing, reserve

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."

_METADATA_BYTES = 1 << 16


@contextmanager
def open_hdf5(path: Path, version: int | None = None) -> Iterator[Any]:
    """For reading. With a `version`, the file must state that one or an older."""
    import h5py

    def opened() -> Any:
        try:
            return h5py.File(path, "r", locking=False)
        except OSError:  # A file that the script holds open must be opened with its kind of lock.
            return h5py.File(path, "r")

    with explaining("read", path), opened() as file:
        if version is not None:
            check_version(path, int(file.attrs.get("version", 0)), version)
        yield file


def hdf5_image(version: int, lay_out: Callable[[Any], None]) -> bytes:
    """The bytes of a new file, which `lay_out` is given to write to."""
    import h5py

    image = BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["version"] = version
        lay_out(file)
    return image.getvalue()


@contextmanager
def filling_hdf5(path: Path, image: bytes, data_bytes: int) -> Iterator[Any]:
    """A draft of `image`, with room for its datasets. It becomes `path` if the block succeeds."""
    import h5py

    with replacing(path) as draft:
        draft.write_bytes(image)
        reserve(draft, len(image) + data_bytes + _METADATA_BYTES)
        with h5py.File(draft, "r+", locking=False) as file:
            yield file
