"""The list scheduler: each bundle in turn gets the first cycle at which all it needs is free."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import EAST, QUAD, WEST, Chip
from emu.targets.lpu.code import Block, watts
from emu.targets.lpu.compiler.bundles import Bundle, MemoryRef, Pool, QuadUse, StreamPool
from emu.targets.lpu.compiler.dependences import Dependences
from emu.targets.lpu.compiler.reservations import PowerBudget, ReservationTable
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Unit
from emu.targets.lpu.memory import Allocation, Window
from waferio.errors import WaferbenchError

_LOOK_BACK = 256  # No bundle starts before the one that was placed so many earlier.

Resource = tuple[int, tuple[ReservationTable, ...]]  # A stream's or unit's number and tables.
_Spans = dict[ReservationTable, list[tuple[int, int]]]  # The starts and ends that a bundle takes.


class UnschedulableError(WaferbenchError):
    """A bundle needs more than even an idle chip offers."""


class _Slot(NamedTuple):
    bundle: Bundle
    cycle: int
    chosen: list[Resource]
    refs: list[MemoryRef]
    draw: NDArray[np.float64]


class Scheduler:
    """Schedules one block. No quad is read and written at once, so banks cannot conflict."""

    def __init__(
        self, chip: Chip, allocs: Mapping[Buffer, Allocation], dependences: Dependences, cap: float
    ) -> None:
        self.chip, self.allocs, self._dependences = chip, allocs, dependences
        self._tables = defaultdict[Hashable, ReservationTable](ReservationTable)
        self._resources = cache(self._resources_in)
        self._budget = PowerBudget(cap - chip.parameters.idle_watts.value) if cap else None
        self._recent = deque([0], maxlen=_LOOK_BACK)
        self._instructions: list[Instruction] = []
        self._refs: list[MemoryRef] = []
        self._floor = self._end = 0

    def bundle(self) -> Bundle:
        return Bundle(self.chip, self.allocs)

    def place(self, bundles: Iterable[Bundle], earliest: int = 0) -> int:
        """Schedule whichever of some equivalent bundles can start first, and return its cycle."""
        self._floor, slots = max(self._floor, self._recent[0]), []
        for bundle in bundles:
            slots.append(self._first_slot(bundle, earliest, bundle.quad_uses))
            if slots[-1].cycle == earliest:
                break
        bundle, cycle, chosen, refs, draw = min(slots, key=lambda slot: slot.cycle)
        for quad, start, length in bundle.quad_uses:
            self._tables[quad].reserve(cycle + start, length)
        for (_, tables), (_, start, length) in zip(chosen, bundle.requests, strict=True):
            for table in tables:
                table.reserve(cycle + start, length)
        first, last = bundle.span
        if self._budget:
            self._budget.reserve(cycle + first, draw)
        numbers = [number for number, _ in chosen]
        self._instructions += (_assigned(op, cycle, numbers) for op in bundle.instructions)
        for window, writes, start, end, pace in refs:
            self._refs.append(MemoryRef(window, writes, start + cycle, end + cycle, pace))
        self._recent.append(cycle + first)
        self._end = max(self._end, cycle + last)
        return cycle

    def first_cycle(self, bundle: Bundle, quad_uses: Iterable[QuadUse]) -> int:
        """The cycle that a bundle would get, if it had only these of its uses of quads."""
        return self._first_slot(bundle, 0, quad_uses).cycle

    def overlap(self, uses: Iterable[QuadUse], cycle: int) -> int:
        """How much earlier some uses of a bundle at `cycle` must be, for their quads to be free."""
        return max(
            cycle + start - self._tables[quad].last_free(cycle + start, length)
            for quad, start, length in uses
        )

    def end_step(self) -> None:
        """Record a step's accesses. Its bundles are independent, so only later steps wait."""
        for ref in self._refs:
            self._dependences.record(ref)
        self._refs = []

    def block(self) -> Block:
        ordered = sorted(self._instructions, key=lambda op: op.turn)
        return Block(self.chip, ordered, self._end, self.allocs)

    def _first_slot(self, bundle: Bundle, earliest: int, quad_uses: Iterable[QuadUse]) -> _Slot:
        first, last = bundle.span
        lead = first - self.chip.parameters.index_cycles.value
        draw = self._draw(bundle, first, last)
        refs = bundle.refs + [MemoryRef(Window(cell), False, lead, last) for cell in bundle.indices]
        ready = (self._dependences.earliest(ref) - ref.start for ref in refs)
        cycle = max(earliest, self._floor - first, *ready)
        uses = [(self._tables[quad], start, length) for quad, start, length in quad_uses]
        while True:
            tried = cycle
            for table, start, length in uses:
                cycle = table.first_free(cycle + start, length) - start
            if self._budget:
                cycle = self._budget.first_free(cycle + first, draw) - first
            if cycle == tried:
                chosen, cycle = self._choose(bundle, cycle)
                if cycle == tried:
                    return _Slot(bundle, cycle, chosen, refs, draw)

    def _choose(self, bundle: Bundle, cycle: int) -> tuple[list[Resource], int]:
        """A stream group or a unit for each request, or else a later cycle to try."""
        chosen, taken = list[Resource](), _Spans()
        for pool, start, length in bundle.requests:
            wanted, later = cycle + start, []
            for resource in self._resources(pool):
                if taken.keys().isdisjoint(resource[1]) or (
                    bundle.reuses and _are_clear(taken, resource[1], start, length)
                ):
                    free = wanted
                    for table in resource[1]:
                        free = table.first_free(free, length)
                    if free == wanted:
                        break
                    later.append(free)
            else:
                if not later:
                    raise UnschedulableError(
                        "An operation needs more than the chip's streams and units."
                    )
                return chosen, min(later) - start
            chosen.append(resource)
            for table in () if isinstance(pool, Unit) else resource[1]:
                taken.setdefault(table, []).append((start, start + length))
        return chosen, cycle

    def _resources_in(self, pool: Pool) -> list[Resource]:
        parameters, tables = self.chip.parameters, self._tables
        if isinstance(pool, Unit):
            return [(pool.number, (tables[pool],))]
        if isinstance(pool, StreamPool):
            halves = [half for half, used in ((WEST, pool.in_west), (EAST, pool.in_east)) if used]
            return [
                (stream, tuple(tables[pool.direction, half, stream] for half in halves))
                for stream in range(0, parameters.streams.value, QUAD)
            ]
        count = parameters.vxm_alus if pool[0] is Kind.VXM else parameters.sxm_units
        return [(n, (tables[Unit(*pool, n)],)) for n in range(count.value)]

    def _draw(self, bundle: Bundle, first: int, last: int) -> NDArray[np.float64]:
        if self._budget is None:
            return np.zeros(0)
        draw, parameters = np.zeros(last - first), self.chip.parameters
        for op in bundle.instructions:
            draw[op.cycle - first :][: op.cycles] += watts(self.chip, op)
        if draw.max() > self._budget.watts:
            raise UnschedulableError(
                f"power_cap_watts is {parameters.power_cap_watts.value:g}, but one operation of "
                f"this program draws {np.ceil(parameters.idle_watts.value + draw.max()):g} W by "
                "itself, with the idle power, and others may draw more. Raise the cap."
            )
        return draw


def _are_clear(taken: _Spans, tables: Iterable[ReservationTable], start: int, length: int) -> bool:
    spans = (span for table in tables for span in taken.get(table, ()))
    return all(high <= start or start + length <= low for low, high in spans)


def _assigned(op: Instruction, cycle: int, numbers: list[int]) -> Instruction:
    """A bundle's instruction at its final cycle, on the streams and units that were chosen."""
    inputs = tuple(Flow(numbers[flow.stream], *flow[1:]) for flow in op.inputs)
    outputs = tuple(Flow(numbers[flow.stream], *flow[1:]) for flow in op.outputs)
    units = tuple(Unit(unit.kind, unit.side, numbers[unit.number]) for unit in op.units)
    feeders = tuple(Unit(unit.kind, unit.side, numbers[unit.number]) for unit in op.feeders)
    return op._replace(
        cycle=op.cycle + cycle, units=units, inputs=inputs, outputs=outputs, feeders=feeders
    )
