"""The other files that an HDF5 file draws on, which the HDF5 library opens by itself."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_PREFIX_VARIABLES = ("HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX")


def linked_files(path: Path) -> set[Path]:
    """Every place where HDF5 may look for an external link's, or a dataset's, file.

    Links are followed from file to file. Anything but an HDF5 file has none.
    """
    found, waiting, read = set[Path](), [path], set[Path]()
    while waiting:
        source = waiting.pop()
        if source.resolve() not in read:
            read.add(source.resolve())
            places = {place for name in _linked_names(source) for place in _places(name, source)}
            waiting += places
            found |= places
    return found


def _linked_names(path: Path) -> list[str]:
    import h5py

    names: list[str] = []

    def note(name: str, link: Any) -> None:
        if isinstance(link, h5py.ExternalLink):
            names.append(link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(dataset := file[name], h5py.Dataset):
            names.extend(raw_file for raw_file, _, _ in dataset.external or ())
            if dataset.is_virtual:
                layout = dataset.id.get_create_plist()
                names.extend(map(layout.get_virtual_filename, range(layout.get_virtual_count())))

    with suppress(OSError):  # What cannot be opened leads nowhere.
        if path.is_file() and h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                file.visititems_links(note)
    return [name for name in names if name != "."]  # A dot is the file itself.


def _places(name: str, source: Path) -> Iterator[Path]:
    """In a virtual dataset's name for its files, %b stands for a number."""
    prefixes = ":".join(os.environ.get(variable, "") for variable in _PREFIX_VARIABLES)
    folders = prefixes.replace("${ORIGIN}", str(source.parent)).split(":")
    for folder in (*map(Path, folders), source.parent, source.resolve().parent, Path.cwd()):
        place = Path(folder, name).absolute()
        yield place
        if Path(name).is_absolute() and not place.exists():
            yield Path(folder, place.name).absolute()
        if "%b" in name:
            yield from map(Path, glob.glob(glob.escape(str(place)).replace("%b", "*")))  # noqa: PTH207
