"""`run.h5`: the counters of cores and links, and where the run came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from waferio.files import replacing
from waferio.hdf5_files import hdf5_image, open_hdf5

VERSION = 1

Groups = Mapping[str, Mapping[str, NDArray[Any]]]


def write_counters(
    path: Path,
    groups: Groups,
    attributes: Mapping[str, Mapping[str, Any]],
    provenance: Mapping[str, str],
) -> None:
    """`attributes` go on each counter of a group, or on the one that GROUP/NAME says."""

    def lay_out(file: Any) -> None:
        for group, counters in groups.items():
            for name, values in counters.items():
                dataset = file.create_dataset(f"{group}/{name}", data=values, compression=1)
                for key in (group, f"{group}/{name}"):
                    dataset.attrs.update(attributes.get(key, {}))
        for name, text in provenance.items():
            file[f"provenance/{name}"] = text

    image = hdf5_image(VERSION, lay_out)
    with replacing(path) as draft:
        draft.write_bytes(image)


class Counters(NamedTuple):
    groups: Groups
    attributes: Mapping[str, Mapping[str, Any]]  # By GROUP/NAME.
    provenance: Mapping[str, str]


def read_counters(path: Path) -> Counters:
    with open_hdf5(path, VERSION) as file:
        stored = {name: group for name, group in file.items() if name != "provenance"}
        return Counters(
            {name: {key: x[()] for key, x in group.items()} for name, group in stored.items()},
            {x.name[1:]: dict(x.attrs) for group in stored.values() for x in group.values()},
            {name: text.asstr()[()] for name, text in file["provenance"].items()},
        )
