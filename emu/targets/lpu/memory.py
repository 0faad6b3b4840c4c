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
_LEAST_SPREAD_CHUNK = 4


class Allocation(NamedTuple):
    """Where a buffer is in memory: `chunk` rows in each quad, of elements of `width` bytes.

    `offset` counts from the offset of the `base`, which is an argument's number or SCRATCH. A
    message in a link's buffer has the base LINK, and its number as the offset. With a `turn`,
    each chunk lies that many quads further round its side of the chip.
    """

    base: int
    offset: int
    first_quad: int
    chunk: int
    width: int
    turn: int = 0

    def offsets(self) -> int:
        return math.ceil(self.chunk * self.width / QUAD)

    def quad(self, chip: Chip, chunk: int) -> int:
        if self.base == LINK:
            return self.first_quad
        half = chip.quads // 2
        side, place = divmod((self.first_quad + chunk) % chip.quads, half)
        return side * half + (place + self.turn) % half

    def locate(self, chip: Chip, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """For each row: its offset from the buffer's start, its quad, and its part of the quad."""
        chunks, within = np.divmod(rows, self.chunk)
        offsets, parts = np.divmod(within, QUAD // self.width)
        quads = np.array([self.quad(chip, chunk) for chunk in range(chip.quads)])
        return offsets, quads[chunks], parts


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


def spread_allocation(chip: Chip, buffer: Buffer) -> Allocation:
    """Lay a buffer out with half of its rows on each side, from offset 0.

    A buffer that is too small for all quads takes those nearest to the VXM, in shorter chunks than
    `allocation_of` gives it. It never takes more offsets.
    """
    rows, width = row_count(chip, buffer), int(element_bytes(buffer.format))
    chunk = max(1, min(rows, _LEAST_SPREAD_CHUNK), math.ceil(rows / chip.quads))
    first_quad = -(math.ceil(rows / chunk) // 2) % chip.quads if chunk < _LEAST_CHUNK else 0
    base = SCRATCH if buffer.argument is None else buffer.argument
    return Allocation(base, 0, first_quad, chunk, width)


def argument_allocation(chip: Chip, buffer: Buffer, optimized: bool) -> Allocation:
    """How an array lies in memory, which is the same for every routine of a program.

    Short chunks suit stencils, and hinder products and sums. So only arrays with ghosts have them.
    """
    is_spread = optimized and any(buffer.start)
    return (spread_allocation if is_spread else allocation_of)(chip, buffer)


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
    """A view that advances by `slide` elements in each of a loop's `iterations`.

    A loop may go through a grid, `across` places to a line. The view then advances by `slide` for
    each line, of which there are `iterations`, and by `sidestep` for each place along it.
    """

    view: View
    slide: int = 0
    iterations: int = 1
    sidestep: int = 0
    across: int = 1

    @property
    def moves(self) -> bool:
        return self.view.index is not None or self.slide != 0 or self.sidestep != 0

    def shift(self, iteration: int) -> int:
        line, place = divmod(iteration, self.across)
        return self.slide * line + self.sidestep * place

    def keeps_lanes(self, lanes: int) -> bool:
        pitch = self.view.pitch if self.view.index else 0
        return math.gcd(self.slide, self.sidestep, pitch) % lanes == 0

    def row_range(self, lanes: int) -> tuple[int, int]:
        """The first and the last row that the window may ever cover."""
        view = self.view
        if view.index is not None:
            return 0, (view.buffer.size - 1) // lanes
        low, high = view.ends
        for sweep in (self.slide * (self.iterations - 1), self.sidestep * (self.across - 1)):
            low, high = low + min(0, sweep), high + max(0, sweep)
        return low // lanes, high // lanes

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


def places_within(view: View, span: View, lanes: int) -> Integers:
    """Where each element of a view is among the rows of a contiguous `span` that contains it."""
    steps = np.tensordot(view.strides, np.indices(view.shape), 1)
    return np.asarray(view.offset - span.offset // lanes * lanes + steps)


def row_lags(source: View, target: View, within: View | None, lanes: int) -> tuple[int, int]:
    """Bounds on how many rows later an element comes in the source than in the target.

    The source's rows are counted among those of the view that it lies `within`, if any.
    """
    shape, counted = target.shape, within or source
    first, rows = rows_of(counted, lanes)
    first_target, target_rows = rows_of(target, lanes)
    if len(rows) == 1 or len(target_rows) == 1:
        return 1 - len(target_rows), len(rows) - 1
    # Along an axis that skips no rows, the lag is linear, so its two ends tell all.
    is_dense = rows[-1] < len(rows) and target_rows[-1] < len(target_rows)
    short = [n for n in range(3) if max(abs(source.strides[n]), abs(target.strides[n])) <= lanes]
    linear = range(3) if is_dense else sorted(short, key=shape.__getitem__)[-1:]
    z, y, x = np.ix_(*([0, n - 1] if a in linear else range(n) for a, n in enumerate(shape)))

    def places(view: View, first: int, rows: Integers) -> Integers:
        elements = view.offset + z * view.strides[0] + y * view.strides[1] + x * view.strides[2]
        row, lane = np.divmod(elements, lanes)
        return np.asarray(np.searchsorted(rows, row - first) * lanes + lane)

    lags = places(source, first, rows) - places(target, first_target, target_rows)
    return int(lags.min()) // lanes, min(len(rows) - 1, -(-int(lags.max()) // lanes))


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
