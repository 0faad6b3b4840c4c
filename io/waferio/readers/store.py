"""An array in a file, whatever its format, and the views that select from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.files import changed
from waferio.labels import NO_LABELS, Labels

MAX_COLUMNS = 1 << 18  # Of a table.

Box = tuple[slice, ...]
Reader = Callable[[Box], NDArray[Any]]
Pick = Sequence[int]  # Indices along one axis.


@dataclass(frozen=True)
class Variable:
    """An array as its library gives it. `read` takes a rising slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Reader
    dimensions: tuple[str, ...] = ()  # The path of each axis's coordinates, which may not exist.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    chunks: tuple[int, ...] = ()  # The shape of the pieces that are best read whole.
    disk_bytes: float = math.inf  # Of a file that may declare values which it never wrote.
    is_netcdf: bool = False
    load: Callable[[], Any] | None = None  # It gives all of an array that is held, sparse or not.


@dataclass(frozen=True)
class Store:
    """An array of numbers, in which missing ones are NaN. It holds no open file.

    `read` takes a rising slice for each axis. `notes` tell the user what was left out.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Reader
    labels: Labels = NO_LABELS
    notes: tuple[str, ...] = ()
    chunks: tuple[int, ...] = ()
    disk_bytes: float = math.inf
    is_table: bool = False  # Its columns are separate things, which may have names.
    is_complete: bool = False  # All its values are known to be finite.
    markers: tuple[str, ...] = ()  # The attributes that mark values as missing.
    locate: Callable[[Sequence[int]], str] | None = None  # An index, as the user would find it.
    load: Callable[[], Any] | None = None  # As a variable's, unless a view has rearranged it.
    origin: str = ""  # FILE:NAME[INDEX].
    format: str = ""

    def describe_gap(self, index: list[int]) -> str:
        """For a message on the missing value at this index."""
        axes = [self.labels.dimension(axis).name for axis in range(len(index))]
        named = ", ".join(f"{axis} index {n}" for axis, n in zip(axes, index, strict=True))
        place = self.locate(index) if self.locate else named if all(axes) else f"index {index}"
        if self.labels.columns and len(index) == 2 and not self.locate:
            place += f" ({self.labels.columns[index[1]]})"
        marked = f", or is ruled out by {' or '.join(self.markers)}" if self.markers else ""
        return f"{place}: the value is missing or not finite{marked}"

    def __str__(self) -> str:
        """What was read, for a summary."""
        shape = " x ".join(f"{extent:,}" for extent in self.shape)
        return " ".join([f"{self.origin}: {shape}, as {self.format}.", *self.notes])


def view(
    store: Store, picks: Mapping[int, Pick], axes: Sequence[int | None] | None = None
) -> Store:
    """The `picks` along some of a store's axes, with its `axes` in another order.

    An axis that is left out must have one point. None stands for a new axis of one point.
    """
    kept = [picks.get(axis, range(extent)) for axis, extent in enumerate(store.shape)]
    order = tuple(range(len(kept)) if axes is None else axes)
    return replace(
        store,
        shape=tuple(1 if axis is None else len(kept[axis]) for axis in order),
        read=partial(_read_view, store.origin, store.read, kept, order),
        labels=store.labels.picked(picks, order),
        chunks=tuple(1 if x is None else store.chunks[x] for x in order) if store.chunks else (),
        load=None if picks or order != tuple(range(len(kept))) else store.load,
        locate=store.locate and partial(_locate_in_view, store.locate, kept, order),
    )


def _read_view(
    origin: str, read: Reader, kept: list[Pick], order: tuple[int | None, ...], box: Box
) -> Any:
    """Unlike the store's own `read`, this takes any slices."""
    wanted = [picks[box[order.index(n)]] if n in order else picks for n, picks in enumerate(kept)]
    shape = [1 if axis is None else len(wanted[axis]) for axis in order]
    if 0 in shape:
        return np.empty(shape)
    spans = tuple(map(_span, wanted))
    values = read(spans)
    if values.shape != tuple(len(range(x.start, x.stop, x.step)) for x in spans):
        raise changed(origin)
    for axis, (picks, span) in enumerate(zip(wanted, spans, strict=True)):
        if not isinstance(picks, range):
            values = values.take(np.subtract(picks, span.start), axis)
        elif picks.step < 0:
            values = np.flip(values, axis)
    shown = [axis for axis in order if axis is not None]
    return np.moveaxis(values, shown, range(len(shown))).reshape(shape)


def _span(picks: Pick) -> slice:
    if isinstance(picks, range):
        return slice(min(picks[0], picks[-1]), max(picks[0], picks[-1]) + 1, abs(picks.step))
    return slice(int(np.min(picks)), int(np.max(picks)) + 1, 1)


def _locate_in_view(
    locate: Callable[..., str], kept: list[Pick], order: tuple[int | None, ...], index: list[int]
) -> str:
    return locate([x[index[order.index(n)] if n in order else 0] for n, x in enumerate(kept)])


def overlaps(starts: NDArray[np.int64], rows: slice) -> Iterator[tuple[int, slice]]:
    """The blocks that hold some rows, and which rows of each. `starts` ends with the row count."""
    first, last = np.searchsorted(starts, [rows.start, rows.stop - 1], "right") - 1
    for number in range(first, last + 1):
        offset, step = rows.start - int(starts[number]), rows.step or 1
        stop = int(min(rows.stop, starts[number + 1]) - starts[number])
        if (start := offset if offset >= 0 else offset % step) < stop:
            yield number, slice(start, stop, step)
