"""How buffers lie in memory.

A buffer is cut into rows of one element a lane, and an element's bytes lie in neighbouring slices.
Its rows are distributed over the quads in equal chunks, which all start at one offset. So the quad
of a row does not depend on the buffer's address, and one schedule serves every call of a routine.
"""

import math
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Buffer, View
from emu.targets.lpu.chip import QUAD, Chip
from emu.targets.rounds.program import element_bytes
from precision.kernel.graph import Triple

Integers = NDArray[np.int64]
Dimensions = tuple[tuple[int, int], ...]  # Strides and counts, the least stride first.

SCRATCH, LINK = -1, -2

_LEAST_CHUNK = 16


class Allocation(NamedTuple):
    """Where a buffer is in memory: `chunk` rows in each quad, of elements of `width` bytes.

    `offset` counts from the offset of the `base`, which is an argument's number or SCRATCH. A
    message in a link's buffer has the base LINK, and its number as the offset.
    """

    base: int
    offset: int
    first_quad: int
    chunk: int
    width: int

    def offsets(self) -> int:
        return math.ceil(self.chunk * self.width / QUAD)

    def quad(self, chip: Chip, chunk: int) -> int:
        return self.first_quad if self.base == LINK else (self.first_quad + chunk) % chip.quads

    def locate(self, chip: Chip, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """For each row: its offset from the buffer's start, its quad, and its part of the quad."""
        chunks, within = np.divmod(rows, self.chunk)
        offsets, parts = np.divmod(within, QUAD // self.width)
        quads = self.first_quad + chunks
        return offsets, quads if self.base == LINK else quads % chip.quads, parts


def row_count(chip: Chip, buffer: Buffer) -> int:
    return math.ceil(buffer.size / chip.lanes)


def allocation_of(chip: Chip, buffer: Buffer, scratch_offset: int = 0) -> Allocation:
    """Lay a buffer out. A scratch buffer's name picks its first quad, so operands seldom clash."""
    rows, width = row_count(chip, buffer), int(element_bytes(buffer.format))
    chunk = max(1, min(rows, _LEAST_CHUNK), math.ceil(rows / chip.quads))
    if buffer.argument is not None:
        return Allocation(buffer.argument, 0, 0, chunk, width)
    first_quad = crc32(buffer.name.encode()) % chip.quads
    return Allocation(SCRATCH, scratch_offset, first_quad, chunk, width)


def link_allocation(chip: Chip, buffer: Buffer, number: int) -> Allocation:
    width = int(element_bytes(buffer.format))
    return Allocation(LINK, number, chip.quads + number % 2, row_count(chip, buffer), width)


def buffer_bytes(chip: Chip, buffer: Buffer) -> int:
    return allocation_of(chip, buffer).offsets() * chip.offset_bytes


def access_name(writes: bool, is_indexed: bool) -> str:
    if is_indexed:
        return "scatter" if writes else "gather"
    return "write" if writes else "read"


class Window(NamedTuple):
    """A view that advances by `slide` elements in each of a loop's `iterations`."""

    view: View
    slide: int = 0
    iterations: int = 1

    @property
    def moves(self) -> bool:
        return self.view.index is not None or self.slide != 0

    def keeps_lanes(self, lanes: int) -> bool:
        return self.slide % lanes == 0 and (self.view.index is None or self.view.pitch % lanes == 0)

    def row_range(self, lanes: int) -> tuple[int, int]:
        """The first and the last row that the window may ever cover."""
        view, sweep = self.view, self.slide * (self.iterations - 1)
        if view.index is not None:
            return 0, (view.buffer.size - 1) // lanes
        low, high = view.ends
        return (low + min(0, sweep)) // lanes, (high + max(0, sweep)) // lanes

    def count(self, lanes: int) -> int:
        """The most rows that the window covers at a time."""
        if self.keeps_lanes(lanes):
            return len(rows_of(self.view, lanes)[1])
        return most_rows(self.view.shape, self.view.strides, lanes)


def rows_of(view: View, lanes: int, shift: int = 0) -> tuple[int, Integers]:
    """The first row that a view covers, and all its rows counted from that one."""
    first, lane = divmod(view.ends[0] + shift, lanes)
    return first, _rows(lane, _dimensions(view.shape, view.strides), lanes)


def places_in_rows(view: View, lanes: int, shift: int = 0) -> Integers:
    """Where each element is when the view's rows follow one another."""
    low = view.ends[0]
    lane = (low + shift) % lanes
    return _places(lane, view.offset - low, view.shape, view.strides, lanes)


@lru_cache(maxsize=1 << 14)
def most_rows(shape: Triple, strides: Triple, lanes: int) -> int:
    """The most rows that a view of this shape and these strides covers, wherever it starts."""
    dims = _dimensions(shape, strides)
    span, outer = _split_inner(dims, lanes)
    whole = sum(stride * (count - 1) for stride, count in dims)
    runs = math.prod(count for _, count in outer)
    return min(runs * (math.ceil(span / lanes) + 1), math.ceil(whole / lanes) + 1)


@lru_cache(maxsize=1 << 14)
def _dimensions(shape: Triple, strides: Triple) -> Dimensions:
    pairs = zip(map(abs, strides), shape, strict=True)
    return tuple(sorted((stride, count) for stride, count in pairs if stride and count > 1))


def _split_inner(dims: Dimensions, lanes: int) -> tuple[int, Dimensions]:
    """The span of the inner dimensions, which skip no row, and the outer dimensions."""
    span = 0
    while dims and dims[0][0] - span <= lanes:
        span, dims = span + dims[0][0] * (dims[0][1] - 1), dims[1:]
    return span, dims


@lru_cache(maxsize=1 << 13)
def _rows(lane: int, dims: Dimensions, lanes: int) -> Integers:
    span, outer = _split_inner(dims, lanes)
    if not outer:
        return np.arange((lane + span) // lanes + 1)
    starts = np.array([lane])
    for stride, count in outer:
        starts = (stride * np.arange(count)[:, None] + starts).ravel()
    rows = starts[:, None] // lanes + np.arange(span // lanes + 2)
    return np.unique(np.minimum(rows, (starts[:, None] + span) // lanes))


@lru_cache(maxsize=512)
def _places(lane: int, first: int, shape: Triple, strides: Triple, lanes: int) -> Integers:
    extents = [n if stride else 1 for n, stride in zip(shape, strides, strict=True)]
    elements = lane + first + np.tensordot(strides, np.indices(extents), 1)
    rows, within = np.divmod(elements, lanes)
    ranks = np.searchsorted(_rows(lane, _dimensions(shape, strides), lanes), rows)
    return np.broadcast_to(ranks * lanes + within, shape)
