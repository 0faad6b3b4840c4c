"""`run.h5`: the counters of cores and links, and where the run came from."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from waferio.files import replacing

VERSION = 1


def write_counters(
    path: Path, groups: Mapping[str, Mapping[str, NDArray[Any]]], provenance: Mapping[str, str]
) -> None:
    import h5py

    image = BytesIO()  # Built in memory, because HDF5 does not survive a full disk.
    with h5py.File(image, "w") as file:
        file.attrs["version"] = VERSION
        for group, counters in groups.items():
            for name, values in counters.items():
                file.create_dataset(f"{group}/{name}", data=values, compression=1)
        for name, text in provenance.items():
            file[f"provenance/{name}"] = text
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())
