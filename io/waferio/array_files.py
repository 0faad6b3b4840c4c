"""An array in a user's file, read a box at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.csv_arrays import csv_store
from waferio.errors import WaferbenchError
from waferio.files import split_name
from waferio.labels import Labels
from waferio.stores import Store, binary_store

MAX_AXES = 3
MAX_EXTENT = 2**31 - 1
MAX_POINTS = 2**40
MAX_COORDINATES = 1 << 22  # Every rank holds them, so longer ones are left behind.

_SLAB_POINTS = 1 << 20

Box = tuple[slice, ...]


@dataclass(frozen=True)
class ArrayFile:
    """It holds no open file, so one rank can make it and send it to the others."""

    spec: Path
    _store: Store
    _axes: tuple[int, ...]  # Of the stored array. Its others have length 1.
    _fill: float | None

    @property
    def name(self) -> str:
        """Of the variable or dataset. Empty if the format has no names."""
        return self._store.name.rpartition("/")[2]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._store.shape[axis] for axis in self._axes)

    @property
    def is_complex(self) -> bool:
        return self._store.dtype.kind == "c"

    @property
    def labels(self) -> Labels:
        labels = self._store.labels
        return replace(labels, dimensions=tuple(map(labels.dimension, self._axes)))

    def read(self, box: Box = ()) -> NDArray[Any]:
        """As float64 or complex128; a source for `device.read`. Further axes are read whole."""
        parts = dict(itertools.zip_longest(self._axes, box, fillvalue=slice(None)))
        stored = self._store.read(tuple(parts.get(a, 0) for a in range(len(self._store.shape))))
        with np.errstate(over="ignore", invalid="ignore"):
            wide = stored.astype(np.complex128 if self.is_complex else np.float64)
        values: NDArray[Any] = np.ma.filled(wide, np.nan)
        missing = ~np.isfinite(values)
        if missing.any():
            if self._fill is None:
                first = np.unravel_index(missing.argmax(), missing.shape)
                within = zip(self.shape, parts.values(), first, strict=True)
                place = [range(extent)[part][n] for extent, part, n in within]
                raise WaferbenchError(
                    f"{self.spec} is missing or not finite at index {place}. Fill in every point, "
                    "or give a value for such points with --fill."
                )
            values[missing] = self._fill
        return values

    def slabs(self) -> Iterator[NDArray[Any]]:
        """All values in C order, in pieces of bounded size that keep the array's axes."""
        return map(self.read, _boxes(self.shape))

    def largest(self) -> float:
        """The greatest magnitude."""
        return max(float(np.abs(slab).max()) for slab in self.slabs())


def open_array(spec: str | Path, fill: float | None = None) -> ArrayFile:
    """`spec` is FILE or FILE:NAME. `fill` replaces values that are missing or not finite."""
    spec = Path(spec)
    path, name = split_name(spec)
    store = binary_store(path, name, MAX_COORDINATES) or csv_store(path, name, fill is not None)
    shape = store.shape
    if store.dtype.kind not in "biufc":
        raise WaferbenchError(f"{spec} holds {store.dtype}, not numbers. Store floats in it.")
    if not shape or 0 in shape:
        raise WaferbenchError(f"{spec} has shape {shape}. Give an array with values along an axis.")
    if max(shape) > MAX_EXTENT or math.prod(shape) > MAX_POINTS:
        raise WaferbenchError(
            f"{spec} declares shape {shape}; the limits are 2^31 - 1 points along an axis and "
            "2^40 in all. Check the file, or save a part of it."
        )
    axes = list(range(len(shape)))
    if len(axes) > MAX_AXES:
        axes = [axis for axis in axes if shape[axis] > 1] or axes[-1:]
    if len(axes) > MAX_AXES:
        raise WaferbenchError(
            f"{spec} has shape {shape}, but at most {MAX_AXES} axes may be longer than 1. Save one "
            "record of it."
        )
    return ArrayFile(spec, store, tuple(axes), fill)


def _boxes(shape: tuple[int, ...]) -> Iterator[Box]:
    rest = math.prod(shape[1:])
    rows = max(1, _SLAB_POINTS // rest)
    for start in range(0, shape[0], rows):
        for inner in _boxes(shape[1:]) if rest > _SLAB_POINTS else [()]:
            yield slice(start, min(start + rows, shape[0])), *inner
