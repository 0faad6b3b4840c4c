"""Instruction bundles: instructions that pass vectors to each other, at fixed distances in time.

A bundle has no cycle, units or streams until it is scheduled. It lists the resources it requests.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from emu.plan.steps import Buffer, View
from emu.targets.lpu.chip import Chip, side_of
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Rearrangement, RowAccess, Unit
from emu.targets.lpu.memory import LINK, Allocation, Window, access_name, rows_of


class StreamPool(NamedTuple):
    """The stream groups of one direction through the western half, the eastern, or both."""

    direction: int
    in_west: bool
    in_east: bool


Pool = StreamPool | tuple[Kind, int] | Unit


class Request(NamedTuple):
    """A request for one given unit, or for any member of a pool: streams, or a side's units.

    For streams, `start` is the cycle at which the first vector would pass the VXM.
    """

    pool: Pool
    start: int
    length: int


class QuadUse(NamedTuple):
    quad: int
    start: int
    length: int


class Pace(NamedTuple):
    """An access takes `count` of its window's rows from the `first` on, one a cycle.

    `lead` is that of its instruction, and `reach` the distance from its first quad to its last.
    """

    first: int
    count: int  # type: ignore[assignment]
    lead: int
    reach: int


class MemoryRef(NamedTuple):
    """An access. Without a `pace`, it may use any of its rows at any time until its `end`."""

    window: Window
    writes: bool
    start: int
    end: int
    pace: Pace | None = None


class Bundle:
    """Until a bundle is scheduled, its stream and unit numbers are indices into `requests`.

    Only if it `reuses` them may one stream group or unit serve two of its requests in turn.
    """

    reuses = False

    def __init__(self, chip: Chip, allocs: Mapping[Buffer, Allocation]) -> None:
        self.chip, self._allocs = chip, allocs
        self.instructions: list[Instruction] = []
        self.requests: list[Request] = []
        self.quad_uses: list[QuadUse] = []
        self._by_quad = defaultdict[int, list[QuadUse]](list)
        self.refs: list[MemoryRef] = []
        self.indices: list[View] = []  # The integers in memory that its addresses depend on.

    @cached_property
    def span(self) -> tuple[int, int]:
        """The first cycle, and the one after the last. Cached, so valid only once complete."""
        ends = [op.cycle + op.cycles for op in self.instructions]
        ends += (ref.end for ref in self.refs)
        return min(op.cycle for op in self.instructions), max(ends)

    def unit(self, kind: Kind, side: int, start: int, length: int, number: int = -1) -> Unit:
        pool = (kind, side) if number < 0 else Unit(kind, side, number)
        self.requests.append(Request(pool, start, length))
        return Unit(kind, side, len(self.requests) - 1)

    def fetch(
        self, remap: Rearrangement, count: int, position: int, cycle: int, hold: int = 0
    ) -> Flow:
        """Have `count` vectors reach a position from `cycle` on. The flow's delay is `cycle`.

        The vectors go through the SXM, unless they can be read as they are and just in time. They
        wait there `hold` cycles longer than they must.
        """
        chip, window = self.chip, remap.source
        access, rows, uses = RowAccess(window), window.count(chip.lanes), self._uses(window)
        sides = {side_of(chip.positions[use.quad]) for use in uses}
        if position == 0 and len(sides) == 1 and not remap.pitch and is_aligned(remap, chip.lanes):
            direction = -min(sides)
            timed = self._timed(uses, direction, cycle - chip.read_cycles)
            if not self._overlap(timed):
                return self._access(access, timed, direction, 0, cycle, rows, writes=False)

        side = side_of(position or chip.positions[uses[0].quad])
        return self.shuffled_in(remap, count, position, cycle, side, hold)

    def shuffled_in(
        self, remap: Rearrangement, count: int, position: int, cycle: int, side: int, hold: int = 0
    ) -> Flow:
        """`fetch` by way of the SXM of a `side`, which collects the vectors first."""
        chip, window = self.chip, remap.source
        access, rows, uses = RowAccess(window), window.count(chip.lanes), self._uses(window)
        sxm = side * chip.sxm
        leaving = cycle - abs(position - sxm)
        coming = leaving - chip.parameters.sxm_cycles.value - rows - hold
        while overlap := self._overlap(
            timed := self._timed(uses, side, coming - chip.sxm - chip.read_cycles)
        ):
            coming -= overlap
        inflow = self._access(access, timed, side, sxm, coming, rows, writes=False)
        outflow = self._flow(inflow.width, sxm, position, leaving, count)
        self._rearrange(remap, sxm, coming, (inflow._replace(delay=0),), outflow)
        return outflow._replace(delay=cycle)

    def store(self, remap: Rearrangement, count: int, position: int, cycle: int) -> Flow:
        """Write vectors that leave a position from `cycle` on. Call this before any `fetch`."""
        chip, window = self.chip, remap.target
        access, rows, uses = RowAccess(window), window.count(chip.lanes), self._uses(window)
        sides = {side_of(chip.positions[use.quad]) for use in uses}
        if position == 0 and len(sides) == 1:
            timed = self._timed(uses, min(sides), cycle)
            return self._access(access, timed, min(sides), 0, cycle, rows, writes=True)

        side = side_of(position or chip.positions[uses[0].quad])
        return self.shuffled_out(remap, count, position, cycle, side)

    def shuffled_out(
        self, remap: Rearrangement, count: int, position: int, cycle: int, side: int
    ) -> Flow:
        """`store` by way of the SXM of a `side`, which holds the vectors until they can go."""
        chip, window = self.chip, remap.target
        access, rows, uses = RowAccess(window), window.count(chip.lanes), self._uses(window)
        sxm, width = side * chip.sxm, self._allocs[window.view.buffer].width
        flow = self._flow(width, position, sxm, cycle, count)
        coming = cycle + abs(position - sxm)
        leaving = coming + count + chip.parameters.sxm_cycles.value
        while overlap := self._overlap(
            timed := self._timed(uses, -side, leaving + chip.sxm), later=True
        ):
            leaving += overlap
        outflow = self._access(access, timed, -side, sxm, leaving, rows, writes=True)
        self._rearrange(remap, sxm, coming, (flow._replace(delay=0),), outflow)
        return flow

    def take_turns_before(self, cycle: int) -> None:
        """Give the reads and shuffles so far their turns before an instruction at `cycle`."""
        for number, op in enumerate(self.instructions):
            turn = cycle - (2 if isinstance(op.detail, RowAccess) else 1)
            self.instructions[number] = op._replace(lead=max(0, op.cycle - turn))
        self.refs = [ref._replace(start=min(ref.start, cycle - 2)) for ref in self.refs]

    def _flow(self, width: int, source: int, target: int, cycle: int, count: int) -> Flow:
        direction = side_of(target - source)
        pool = StreamPool(direction, min(source, target) < 0, max(source, target) > 0)
        self.requests.append(Request(pool, cycle - direction * source, count))
        return Flow(len(self.requests) - 1, width, direction, cycle, count)

    def _uses(self, window: Window) -> list[QuadUse]:
        """The quads that a window uses, timed in vectors. A moving one holds all it may need."""
        chip, alloc = self.chip, self._allocs[window.view.buffer]
        low, high = (row // alloc.chunk for row in window.row_range(chip.lanes))
        if window.moves or low == high:
            count = window.count(chip.lanes)
            return [QuadUse(alloc.quad(chip, chunk), 0, count) for chunk in range(low, high + 1)]
        first, rows = rows_of(window.view, chip.lanes)
        edges = np.searchsorted(rows, alloc.chunk * np.arange(low, high + 2) - first).tolist()
        return [
            QuadUse(alloc.quad(chip, chunk), start, end - start)
            for chunk, (start, end) in enumerate(pairwise(edges), low)
            if end > start
        ]

    def _timed(self, uses: list[QuadUse], direction: int, time: int) -> list[QuadUse]:
        positions = self.chip.positions
        return [QuadUse(quad, time + at + direction * positions[quad], n) for quad, at, n in uses]

    def _overlap(self, uses: list[QuadUse], later: bool = False) -> int:
        """How much earlier, or `later`, these uses must be, to clear the bundle's own uses."""
        return max(
            (
                other.start + other.length - start if later else start + length - other.start
                for quad, start, length in uses
                for other in self._by_quad[quad]
                if other.start - length < start < other.start + other.length
            ),
            default=0,
        )

    def _access(
        self,
        access: RowAccess,
        uses: list[QuadUse],
        direction: int,
        peer: int,
        cycle: int,
        count: int,
        writes: bool,
    ) -> Flow:
        """Add a read or a write, whose flow passes the position `peer` at `cycle`."""
        chip, window = self.chip, access.window
        alloc = self._allocs[window.view.buffer]
        places = sorted((chip.positions[use.quad] for use in uses), reverse=direction < 0)
        time, first = cycle - direction * peer, places[0]
        source, target = (peer, places[-1]) if writes else (first, peer)
        flow = self._flow(alloc.width, source, target, time + direction * source, count)
        delay = 0 if writes else chip.read_cycles
        start, flows = time + direction * first - delay, (flow._replace(delay=delay),)
        name = access_name(writes, is_indexed=window.view.index is not None)
        if alloc.base == LINK:
            name = "send" if writes else "receive"
        inputs, outputs = (flows, ()) if writes else ((), flows)
        size = count * alloc.width * chip.lanes
        op = Instruction(name, access, start, count, first, (), inputs, outputs, bytes=size)
        self.instructions.append(op)
        self.quad_uses += uses
        for use in uses:
            self._by_quad[use.quad].append(use)
        end = max(use.start + use.length for use in uses)
        self.refs.append(MemoryRef(window, writes, start, end))
        if window.view.index:
            self.indices.append(window.view.index)
        return flow._replace(delay=cycle)

    def _rearrange(
        self,
        remap: Rearrangement,
        position: int,
        start: int,
        inputs: tuple[Flow, ...],
        outflow: Flow,
    ) -> None:
        """Add a shuffle. The delays of the `inputs` count from its `start`."""
        length = max(outflow.delay + outflow.count - start, inputs[-1].delay + inputs[-1].count)
        units = (self.unit(Kind.SXM, side_of(position), start, length),)
        outputs = (outflow._replace(delay=outflow.delay - start),)
        size = outflow.count * outflow.width * self.chip.lanes
        op = Instruction(
            _name(remap), remap, start, length, position, units, inputs, outputs, bytes=size
        )
        self.instructions.append(op)


def _strides(view: View) -> list[int]:
    return [stride for stride, count in zip(view.strides, view.shape, strict=True) if count > 1]


def is_aligned(remap: Rearrangement, lanes: int) -> bool:
    source, target = remap.source.view, remap.target.view
    return (
        (source.offset - target.offset) % lanes == 0
        and _strides(source) == _strides(target)
        and remap.source.keeps_lanes(lanes)
        and remap.target.keeps_lanes(lanes)
    )


def _name(remap: Rearrangement) -> str:
    source, target = _strides(remap.source.view), _strides(remap.target.view)
    if 0 in source:
        return "distribute"
    if 1 in source and 1 in target:
        return "shift" if source.index(1) == target.index(1) else "transpose"
    return "permute" if source else "shift"
