"""An array in a user's file, read a box at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.labels import Labels
from waferio.readers.opening import open_store
from waferio.readers.selection import Header, Selection
from waferio.readers.store import Box, Pick, Store, view

__all__ = ["MAX_AXES", "MAX_EXTENT", "ArrayFile", "Box", "open_array"]

MAX_AXES = 3
MAX_EXTENT = 2**31 - 1

_SLAB_POINTS = 1 << 20


@dataclass(frozen=True)
class ArrayFile:
    """An array that holds no open file, so one rank can make it and send it to the others."""

    spec: Path
    store: Store
    fill: float | None

    remedy: ClassVar[str] = "Fill in every point, or give a value for such points with --fill."

    @property
    def name(self) -> str:
        """The name of the variable or dataset. Empty if the format has no names."""
        return self.store.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.store.shape

    @property
    def is_complex(self) -> bool:
        return self.store.dtype.kind == "c"

    @property
    def labels(self) -> Labels:
        return self.store.labels

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what was left out, or rearranged."""
        return self.store.notes

    def read(self, box: Box = ()) -> NDArray[Any]:
        """As float64 or complex128; a source for `device.read`. Further axes are read whole."""
        parts = (*box, *[slice(None)] * (len(self.shape) - len(box)))
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.store.read(parts).astype(complex if self.is_complex else float, "C")
        if (missing := ~np.isfinite(values)).any():
            if self.fill is None:
                first = np.unravel_index(missing.argmax(), missing.shape)
                within = zip(self.shape, parts, first, strict=True)
                place = [range(extent)[part][n] for extent, part, n in within]
                raise WaferbenchError(
                    f"{self.spec}, {self.store.describe_gap(place)}. {self.remedy}"
                )
            values[missing] = self.fill
        return values

    def slabs(self) -> Iterator[NDArray[Any]]:
        """All values in C order, in pieces of bounded size that keep the array's axes."""
        return map(self.read, _boxes(self.shape))

    def largest(self) -> float:
        """The greatest magnitude."""
        return max(float(np.abs(slab).max()) for slab in self.slabs())

    def arranged(
        self, picks: Mapping[int, Pick], axes: Sequence[int | None], note: str
    ) -> ArrayFile:
        """The same values in another order, as `view` gives them."""
        store = replace(view(self.store, picks, axes), notes=(*self.notes, note))
        return replace(self, store=store)


def open_array(
    spec: str | Path,
    fill: float | None = None,
    *,
    header: Header = None,
    columns: Sequence[str | int] = (),
    skip_columns: Sequence[str | int] = (),
) -> ArrayFile:
    """`spec` is FILE, FILE:NAME or FILE:NAME[INDEX]. `fill` replaces values that are not finite."""
    store = open_store(Path(spec), Selection.of(header, columns, skip_columns), as_table=False)
    shape, axes = store.shape, list(range(len(store.shape)))
    if not shape or 0 in shape or max(shape) > MAX_EXTENT:
        raise WaferbenchError(
            f"{spec} has shape {shape}. Give an array with 1 to 2^31 - 1 points along each axis."
        )
    if len(axes) > MAX_AXES or store.is_table:
        axes = [axis for axis in axes if shape[axis] > 1] or axes[:1]
    if len(axes) > MAX_AXES:
        example = spec if store.name in str(spec).partition(":")[2] else f"{spec}:{store.name}"
        raise WaferbenchError(
            f"{spec} has shape {shape}, but at most {MAX_AXES} axes may be longer than 1. Choose "
            f"a record, as in '{example}[0]'."
        )
    file = ArrayFile(Path(spec), view(store, {}, axes), fill)
    if store.format == "text" and not store.is_complete and fill is None:
        file.largest()  # This refuses the first gap.
    return file


def _boxes(shape: tuple[int, ...]) -> Iterator[Box]:
    rest = math.prod(shape[1:])
    rows = max(1, _SLAB_POINTS // rest)
    for start in range(0, shape[0], rows):
        for inner in _boxes(shape[1:]) if rest > _SLAB_POINTS else [()]:
            yield slice(start, min(start + rows, shape[0])), *inner
