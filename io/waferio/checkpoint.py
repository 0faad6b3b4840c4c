"""`checkpoint.h5`: named arrays and a JSON description, replaced only by a whole newer one."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from waferio.errors import WaferbenchError
from waferio.files import check_version, explaining
from waferio.hdf5_files import filling_hdf5, hdf5_image, open_hdf5

VERSION = 2  # The descriptions of version 1 lack the digests of the program and its inputs.


@contextmanager
def writing(
    path: Path,
    description: Mapping[str, Any],
    layouts: Mapping[str, tuple[tuple[int, ...], DTypeLike]],
    on_root: Callable[[Callable[[], None]], None],
) -> Iterator[Callable[[str, slice, NDArray[Any]], None]]:
    """All ranks enter, and rank 0 calls what it yields. The file appears if the block succeeds."""
    files: list[Any] = []  # One on rank 0, and none elsewhere.

    def lay_out(file: Any) -> None:
        file.attrs["description"] = json.dumps(description)
        for name, (shape, kind) in layouts.items():
            file.create_dataset(name, shape, kind, fill_time="never")

    def begin() -> None:
        size = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layouts.values())
        files.append(stack.enter_context(filling_hdf5(path, hdf5_image(VERSION, lay_out), size)))

    def write(name: str, rows: slice, values: NDArray[Any]) -> None:
        with explaining("write", path):
            files[0][name][rows if values.ndim else ()] = values

    with ExitStack() as stack:
        on_root(begin)
        yield write
        on_root(stack.close)


def read_description(path: Path, key: str) -> dict[str, Any]:
    """The description, with the file's `version`. Only one of the wanted kind has this `key`."""
    with open_hdf5(path) as file:
        version = int(file.attrs.get("version", VERSION))
        check_version(path, version, VERSION)
        description = json.loads(file.attrs.get("description", "{}"))
    if key not in description:
        raise WaferbenchError(f"{path} is not a checkpoint. Remove it to start from step 0.")
    return {**description, "version": version}


def read_slab(path: Path, name: str, box: tuple[slice, ...]) -> NDArray[Any]:
    with open_hdf5(path) as file:
        return np.asarray(file[name][box])
