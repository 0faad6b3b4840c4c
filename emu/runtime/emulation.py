"""A recorded program on an emulated machine: its placement, and its figures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from emu.ir.operations import Apply, Statement, walk
from emu.mpi.world import World
from emu.plan.fitting import Constraints, Fitter
from emu.plan.kernels import KernelRoutine
from emu.plan.placement import Placement
from emu.plan.tasks import Call, Plan
from emu.plan.timeline import Event, HostCopy, tally, timeline
from emu.report.summary import Memory, PlacementFigures, WrapFigures
from emu.targets.common.activity import Activity, Timing
from emu.targets.common.compiled import Compiled, CycleJob, CycleRun
from emu.targets.common.family import (
    BUSY_CAUSES,
    CoreWork,
    Family,
    Timer,
    per_core_counters,
    wait_causes,
)
from emu.targets.common.measurement import Measurement, apportion, measured
from emu.targets.common.probes import Probes
from precision.formats import Format
from waferio.counters import Groups

Calls = Sequence[tuple[CoreWork, int]]  # By routine: its work, and how often it is called.

_HIDDEN_WITHIN = 0.01  # The long route counts as hidden if it costs less than this share.


class Emulation:
    """It reads the program and the machine, and never a value."""

    def __init__(self, family: Family, program: Sequence[Statement]) -> None:
        family.check(_formats(program))
        self.family, self.schedule = family, Plan(program)
        self.fitter = Fitter(family, self.schedule)

    def place(self, constraints: Constraints) -> Placement:
        events = self._events()
        return self.fitter.choose(constraints, lambda each: self._time(events, each).cycles)

    def job(self, world: World, placement: Placement, probes: Probes) -> CycleJob:
        placement = self.fitter.housed(placement)
        return CycleJob(world, self._compiled(placement), probes)

    def _compiled(self, placement: Placement) -> Compiled:
        lowered = {x: self.family.lower(x, placement) for x in self.schedule.routines}
        return Compiled(self.schedule, placement, self.fitter.footprint(placement), lowered)

    def blank_run(self, world: World, placement: Placement, trace: bool) -> CycleRun:
        """The whole program in the cycle engine, without values."""
        job = self.job(world, placement, Probes(trace=trace))
        return self.family.cycle_run(replace(job, events=self._events()))

    def measure(self, placement: Placement, observed: Activity | None) -> Measurement:
        """From what the cycle engine `observed`, or else by the timer."""
        family, events, placement = self.family, self._events(), self.fitter.housed(placement)
        counts = tally(events)
        work, timer = family.cost(self._compiled(placement).core_programs, placement)
        calls = [(each, counts[n]) for n, each in enumerate(work)]
        wrap = None
        if observed is None or self._wraps(placement):
            timing = self._play(events, timer)
            wrap = self._wrap(events, placement, timing.cycles)
            observed = observed or _timed_activity(calls, timing, placement)
        memory, tile = self._memory(placement), placement.largest_tile(self.fitter.grid)
        copies = [(event, n) for event, n in counts.items() if isinstance(event, HostCopy)]
        measurement = measured(
            family,
            observed,
            memory,
            transfer_seconds=sum(times * self._transfer_seconds(copy) for copy, times in copies),
            placement=PlacementFigures(tile, placement.wrap, placement.overlap, placement.block),
            wrap=wrap,
            operations=self._busiest_cycles(calls),
            compiler=family.compiler_figures(self._compiled(placement), events, memory.data_bytes),
        )
        return replace(measurement, plan=partial(self._groups, placement, bool(observed.per_link)))

    def _memory(self, placement: Placement) -> Memory:
        footprint = self.fitter.footprint(placement)
        data, code, reserved = footprint.data.bytes, footprint.code_bytes, footprint.reserved_bytes
        if not placement.spills:
            return Memory(data, code, reserved)
        buffers = self.family.capacity_bytes - code - reserved  # All the rest of its own memory.
        return Memory(buffers, code, reserved, data, self.family.spill_bytes(placement))

    def _busiest_cycles(self, calls: Calls) -> dict[str, int]:
        """By the routines' names."""
        cycles: Counter[str] = Counter()
        for routine, (work, times) in zip(self.schedule.routines, calls, strict=True):
            busiest = np.max(sum(work.counters[cause] for cause in BUSY_CAUSES))
            cycles[routine.name] += times * int(busiest)
        return dict(cycles)

    def _groups(self, placement: Placement, has_links: bool) -> Groups:
        counts, memory = tally(self._events()), self.fitter.footprint(placement).data
        blocks = [
            (memory.addresses[key], *life, isinstance(key, Call))
            for key, life in memory.lifetimes.items()
            if life.bytes
        ]
        names = "address", "first", "last", "bytes", "is_scratch"
        table = np.array(blocks, np.int64).reshape(-1, len(names))
        groups = {"memory": dict(zip(names, table.T, strict=True))}
        calls = {routine: counts[n] for n, routine in enumerate(self.schedule.routines)}
        if calls and not has_links:
            groups["links"] = self.family.link_loads(calls, placement)
        return groups

    def _events(self) -> tuple[Event, ...]:
        return timeline(self.schedule.tasks, self.schedule.routines)

    def _time(self, events: Sequence[Event], placement: Placement) -> Timing:
        placement = self.fitter.housed(placement)
        return self._play(
            events, self.family.cost(self._compiled(placement).core_programs, placement)[1]
        )

    def _play(self, events: Sequence[Event], timer: Timer) -> Timing:
        return timer(events) if self.schedule.routines else Timing(0, Counter())

    def _wraps(self, placement: Placement) -> bool:
        """Whether any halo does."""
        kernels = [each for each in self.schedule.routines if isinstance(each, KernelRoutine)]
        return any(each.wraps(placement) for each in kernels)

    def _wrap(
        self, events: Sequence[Event], placement: Placement, cycles: int
    ) -> WrapFigures | None:
        """Time the run with the other kind of wrap too, to see what the long route costs."""
        if not self._wraps(placement):
            return None
        is_long = placement.wrap == "long"
        other = self._time(events, replace(placement, wrap="folded" if is_long else "long"))
        long, folded = (cycles, other.cycles) if is_long else (other.cycles, cycles)
        long_is_hidden = long <= folded * (1 + _HIDDEN_WITHIN)
        return WrapFigures(long_is_hidden or not is_long, long_is_hidden, long, folded)

    def _transfer_seconds(self, copy: HostCopy) -> float:
        sizes = [math.ceil(n * self.family.element_bytes(format)) for format, n in copy.arrays]
        return sum(self.family.transfer_seconds(size, copy.inward) for size in sizes)


def _timed_activity(calls: Calls, timing: Timing, placement: Placement) -> Activity:
    per_core = per_core_counters(calls, placement)
    busy = sum(int(per_core[cause].sum(dtype=np.float64)) for cause in BUSY_CAUSES)
    # The timer may have run a sample of the cores, which gives the causes' shares.
    waits = apportion(
        timing.cycles * placement.rows * placement.columns - busy,
        {cause: timing.waits[cause] for cause in wait_causes(placement)},
    )
    words = sum(times * work.link_words for work, times in calls)
    return Activity(timing.cycles, words, waits, per_core)


def _formats(program: Sequence[Statement]) -> set[Format]:
    formats = {variable.format for each in walk(program) for variable in each.writes}
    for graph in {each.graph for each in walk(program) if isinstance(each, Apply)}:
        formats.update(node.format for node in graph.nodes)
    return formats
