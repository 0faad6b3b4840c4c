"""`checkpoint.h5`: named arrays and a JSON description, replaced only by a whole newer one."""

import json
import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from waferio.errors import WaferbenchError
from waferio.files import check_version, explaining
from waferio.hdf5_files import filling_hdf5, hdf5_image, open_hdf5

VERSION = 1


class CheckpointWriter:
    """Writes under a temporary name. That becomes the checkpoint if its `with` block succeeds."""

    def __init__(
        self,
        path: Path,
        description: Mapping[str, Any],
        layouts: Mapping[str, tuple[tuple[int, ...], DTypeLike]],
    ) -> None:
        def lay_out(file: Any) -> None:
            file.attrs["description"] = json.dumps(description)
            for name, (shape, kind) in layouts.items():
                file.create_dataset(name, shape, kind, fill_time="never")

        image = hdf5_image(VERSION, lay_out)
        size = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layouts.values())
        self._path, self._stack = path, ExitStack()
        self._file = self._stack.enter_context(filling_hdf5(path, image, size))

    def write(self, name: str, rows: slice, values: NDArray[Any]) -> None:
        with explaining("write", self._path):
            self._file[name][rows if values.ndim else ()] = values

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)


def read_description(path: Path) -> dict[str, Any]:
    with open_hdf5(path) as file:
        if "description" not in file.attrs:
            raise WaferbenchError(f"{path} is not a checkpoint. Remove it to start from step 0.")
        check_version(path, int(file.attrs["version"]), VERSION)
        description: dict[str, Any] = json.loads(file.attrs["description"])
    return description


def read_slab(path: Path, name: str, box: tuple[slice, ...]) -> NDArray[Any]:
    with open_hdf5(path) as file:
        return np.asarray(file[name][box])
