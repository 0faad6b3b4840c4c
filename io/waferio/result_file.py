"""`result.h5`: named arrays with their coordinates and units, which appear only once whole."""

import itertools
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from waferio.files import explaining
from waferio.hdf5_files import BARE_DIMENSION, filling_hdf5, hdf5_image
from waferio.labels import NO_LABELS, Dimension, Labels

VERSION = 1

_COMPLEX_TYPE = "_complex128"


@dataclass(frozen=True)
class DatasetSpec:
    shape: tuple[int, ...]
    is_complex: bool = False
    labels: Labels = NO_LABELS

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.complex128 if self.is_complex else np.float64)


@dataclass(frozen=True)
class Dataset:
    """Assign to any slice of it."""

    _path: Path
    _stored: Any

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        with explaining("write", self._path):
            self._stored[index] = np.asarray(values, self._stored.dtype)


class ResultWriter:
    """Writes under a temporary name. `commit` makes that the result; `discard` drops it."""

    def __init__(self, path: Path, layouts: Mapping[str, DatasetSpec]) -> None:
        image = hdf5_image(VERSION, partial(_lay_out, layouts))
        size = sum(math.prod(each.shape) * each.dtype.itemsize for each in layouts.values())
        self._path, self._stack = path, ExitStack()
        self._file = self._stack.enter_context(filling_hdf5(path, image, size))

    def __getitem__(self, name: str) -> Dataset:
        return Dataset(self._path, self._file[name])

    def commit(self) -> None:
        self._stack.close()

    def discard(self, cause: BaseException) -> None:
        self._stack.__exit__(type(cause), cause, cause.__traceback__)


def _lay_out(layouts: Mapping[str, DatasetSpec], file: Any) -> None:
    if any(each.is_complex for each in layouts.values()):
        file[_COMPLEX_TYPE] = np.dtype(np.complex128)  # netCDF reads only types that have names.
    for name, layout in layouts.items():
        kind = file[_COMPLEX_TYPE] if layout.is_complex else layout.dtype
        file.create_dataset(name, layout.shape, kind, fill_time="never")
        if layout.labels.units:
            file[name].attrs["units"] = layout.labels.units
    if not any(each.name for layout in layouts.values() for each in layout.labels.dimensions):
        return
    scales = _Scales(file)
    for name, layout in layouts.items():
        taken: list[str] = []
        for axis, extent in enumerate(layout.shape):
            taken.append(scales.find(layout.labels.dimension(axis), axis, extent, taken))
            file[name].dims[axis].attach_scale(file[taken[-1]])


class _Scales:
    """Datasets share a dimension if they agree on it. Otherwise its name gets a number."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._made: dict[str, tuple[object, ...]] = {}

    def find(self, dimension: Dimension, axis: int, extent: int, taken: list[str]) -> str:
        stem = dimension.name.replace("/", "_").strip(".") or f"axis_{axis}"
        coordinates = dimension.coordinates
        if coordinates is not None and len(coordinates) != extent:
            dimension, coordinates = Dimension(stem), None
        identity = extent, dimension.units, None if coordinates is None else coordinates.tolist()
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        name = next(
            each
            for each in names
            if each not in self._file or (each not in taken and self._made.get(each) == identity)
        )
        if name not in self._made:
            self._made[name] = identity
            self._create(name, dimension, extent)
        return name

    def _create(self, name: str, dimension: Dimension, extent: int) -> None:
        if dimension.coordinates is None:
            self._file.create_dataset(name, (extent,), "f4").make_scale(BARE_DIMENSION)
            return
        scale = self._file.create_dataset(name, data=dimension.coordinates)
        scale.make_scale(name)
        attributes = {"units": dimension.units, "calendar": dimension.calendar}
        scale.attrs.update({key: text for key, text in attributes.items() if text})
