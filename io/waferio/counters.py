"""`run.h5`: the counters of cores and links, and where the run came from."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from waferio.files import replacing

VERSION = 1


def write_counters(
    path: Path,
    groups: Mapping[str, Mapping[str, NDArray[Any]]],
    attributes: Mapping[str, Mapping[str, str]],
    provenance: Mapping[str, str],
) -> None:
    """A group's `attributes` go on each of its counters."""
    import h5py

    image = BytesIO()  # Built in memory, because HDF5 does not survive a full disk.
    with h5py.File(image, "w") as file:
        file.attrs["version"] = VERSION
        for group, counters in groups.items():
            for name, values in counters.items():
                dataset = file.create_dataset(f"{group}/{name}", data=values, compression=1)
                dataset.attrs.update(attributes.get(group, {}))
        for name, text in provenance.items():
            file[f"provenance/{name}"] = text
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())
