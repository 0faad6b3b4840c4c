"""A few instructions that hand vectors to each other, and so have fixed distances in time.

A draft does not know its cycle yet, nor which units and streams it gets. It lists what it claims.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from emu.plan.steps import Buffer, View
from emu.targets.lpu.chip import Chip, side_of
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Rearrangement, Rows, Unit
from emu.targets.lpu.memory import LINK, Home, Window, rows_of


class Streams(NamedTuple):
    """The groups that run one way, through the western half, the eastern, or both."""

    heading: int
    in_west: bool
    in_east: bool


class Claim(NamedTuple):
    """Any one of a pool: streams, in the time of their waves, or a side's units of a kind.

    Or else one given unit.
    """

    pool: Streams | tuple[Kind, int] | Unit
    start: int
    length: int


class Stay(NamedTuple):
    quad: int
    start: int
    length: int


class Touch(NamedTuple):
    window: Window
    writes: bool
    start: int
    end: int


class Draft:
    """In its instructions, the numbers of streams and units are those of its claims."""

    def __init__(self, chip: Chip, homes: Mapping[Buffer, Home]) -> None:
        self.chip, self._homes = chip, homes
        self.instructions: list[Instruction] = []
        self.claims: list[Claim] = []
        self.stays: list[Stay] = []
        self.touches: list[Touch] = []
        self.indices: list[View] = []  # The integers in memory that steer it.

    @cached_property
    def span(self) -> tuple[int, int]:
        """Its first cycle, and the one after its last. Ask when it is complete."""
        ends = [each.cycle + each.cycles for each in self.instructions]
        ends += (each.end for each in self.touches)
        return min(each.cycle for each in self.instructions), max(ends)

    def unit(self, kind: Kind, side: int, start: int, length: int, number: int = -1) -> Unit:
        pool = (kind, side) if number < 0 else Unit(kind, side, number)
        self.claims.append(Claim(pool, start, length))
        return Unit(kind, side, len(self.claims) - 1)

    def fetch(
        self, how: Rearrangement, count: int, position: int, cycle: int, hold: int = 0
    ) -> Flow:
        """Have `count` vectors reach a position from that cycle on. Its delay is from cycle 0.

        They go through the SXM unless they can be read as they are, and just in time. There they
        wait `hold` cycles longer than they must.
        """
        chip, window = self.chip, how.source
        rows, stays = window.count(chip.lanes), self._stays(window)
        sides = {side_of(chip.positions[each.quad]) for each in stays}
        if position == 0 and len(sides) == 1 and not how.pitch and _is_aligned(how, chip.lanes):
            heading = -min(sides)
            timed = self._timed(stays, heading, cycle - chip.read_cycles)
            if not self._overlap(timed):
                return self._access(window, timed, heading, 0, cycle, rows, writes=False)

        side = side_of(position or chip.positions[stays[0].quad])
        sxm = side * chip.sxm
        leaving = cycle - abs(position - sxm)
        coming = leaving - chip.parameters.sxm_cycles.value - rows - hold
        while overlap := self._overlap(
            timed := self._timed(stays, side, coming - chip.sxm - chip.read_cycles)
        ):
            coming -= overlap
        taken = self._access(window, timed, side, sxm, coming, rows, writes=False)
        given = self._flow(taken.width, sxm, position, leaving, count)
        self._rearrange(how, sxm, taken, given)
        return given._replace(delay=cycle)

    def store(self, how: Rearrangement, count: int, position: int, cycle: int) -> Flow:
        """Write vectors that leave a position from that cycle on. It comes before any fetch."""
        chip, window = self.chip, how.target
        rows, stays = window.count(chip.lanes), self._stays(window)
        sides = {side_of(chip.positions[each.quad]) for each in stays}
        if position == 0 and len(sides) == 1:
            timed = self._timed(stays, min(sides), cycle)
            return self._access(window, timed, min(sides), 0, cycle, rows, writes=True)

        side = side_of(position or chip.positions[stays[0].quad])
        sxm, width = side * chip.sxm, self._homes[window.view.buffer].width
        flow = self._flow(width, position, sxm, cycle, count)
        coming = cycle + abs(position - sxm)
        leaving = coming + count + chip.parameters.sxm_cycles.value
        timed = self._timed(stays, -side, leaving + chip.sxm)
        given = self._access(window, timed, -side, sxm, leaving, rows, writes=True)
        self._rearrange(how, sxm, flow._replace(delay=coming), given)
        return flow

    def _flow(self, width: int, source: int, target: int, cycle: int, count: int) -> Flow:
        heading = side_of(target - source)
        pool = Streams(heading, min(source, target) < 0, max(source, target) > 0)
        self.claims.append(Claim(pool, cycle - heading * source, count))
        return Flow(len(self.claims) - 1, width, heading, cycle, count)

    def _stays(self, window: Window) -> list[Stay]:
        """Counted in its vectors. A window that moves keeps all the quads that it may need."""
        chip, home = self.chip, self._homes[window.view.buffer]
        low, high = (row // home.chunk for row in window.reach(chip.lanes))
        if window.moves or low == high:
            count = window.count(chip.lanes)
            return [Stay(home.quad(chip, each), 0, count) for each in range(low, high + 1)]
        first, rows = rows_of(window.view, chip.lanes)
        edges = np.searchsorted(rows, home.chunk * np.arange(low, high + 2) - first).tolist()
        return [
            Stay(home.quad(chip, chunk), start, end - start)
            for chunk, (start, end) in enumerate(pairwise(edges), low)
            if end > start
        ]

    def _timed(self, stays: list[Stay], heading: int, wave: int) -> list[Stay]:
        positions = self.chip.positions
        return [Stay(q, wave + start + heading * positions[q], n) for q, start, n in stays]

    def _overlap(self, stays: list[Stay]) -> int:
        """How much earlier they must be, to pass those of the draft that they meet."""
        return max(
            (
                start + length - other.start
                for quad, start, length in stays
                for other in self.stays
                if quad == other.quad and other.start - length < start < other.start + other.length
            ),
            default=0,
        )

    def _access(
        self,
        window: Window,
        stays: list[Stay],
        heading: int,
        peer: int,
        cycle: int,
        count: int,
        writes: bool,
    ) -> Flow:
        """The flow passes the position of its `peer` at that cycle."""
        chip, home = self.chip, self._homes[window.view.buffer]
        places = sorted((chip.positions[x.quad] for x in stays), reverse=heading < 0)
        wave, first = cycle - heading * peer, places[0]
        source, target = (peer, places[-1]) if writes else (first, peer)
        flow = self._flow(home.width, source, target, wave + heading * source, count)
        delay = 0 if writes else chip.read_cycles
        start, own = wave + heading * first - delay, (flow._replace(delay=delay),)
        name = ("read", "write", "gather", "scatter")[writes + 2 * (window.view.index is not None)]
        self.instructions.append(
            Instruction(
                ("receive", "send")[writes] if home.base == LINK else name,
                Rows(window),
                start,
                count,
                first,
                takes=own * writes,
                gives=own * (not writes),
                bytes=count * home.width * chip.lanes,
            )
        )
        self.stays += stays
        end = max(each.start + each.length for each in stays)
        self.touches.append(Touch(window, writes, start, end))
        self.indices += filter(None, [window.view.index])
        return flow._replace(delay=cycle)

    def _rearrange(self, how: Rearrangement, position: int, taken: Flow, given: Flow) -> None:
        start, length = taken.delay, given.delay + given.count - taken.delay
        self.instructions.append(
            Instruction(
                _name(how),
                how,
                start,
                length,
                position,
                (self.unit(Kind.SXM, side_of(position), start, length),),
                (taken._replace(delay=0),),
                (given._replace(delay=given.delay - start),),
                bytes=given.count * given.width * self.chip.lanes,
            )
        )


def _strides(view: View) -> list[int]:
    return [stride for stride, count in zip(view.strides, view.shape, strict=True) if count > 1]


def _is_aligned(how: Rearrangement, lanes: int) -> bool:
    source, target = how.source.view, how.target.view
    return (
        (source.offset - target.offset) % lanes == 0
        and _strides(source) == _strides(target)
        and how.source.keeps_lanes(lanes)
        and how.target.keeps_lanes(lanes)
    )


def _name(how: Rearrangement) -> str:
    source, target = _strides(how.source.view), _strides(how.target.view)
    if 0 in source:
        return "distribute"
    if 1 in source and 1 in target:
        return "shift" if source.index(1) == target.index(1) else "transpose"
    return "permute" if source else "shift"
