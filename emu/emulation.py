"""A recorded program on an emulated machine: its placement, and its figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from emu.family import BUSY_CAUSES, CoreWork, Family
from emu.fitting import Fitter, Wishes
from emu.machines.schema import HostMachine, Machine
from emu.plan.placement import Placement
from emu.plan.schedule import Schedule
from emu.plan.timeline import Event, HostCopy, tally, timeline
from emu.program import Apply, Statement, walk
from emu.report.summary import Energy, MachineFigures, Memory, PlacementFigures, WrapFigures
from emu.wafer.family import WaferFamily
from precision.formats import Format

if TYPE_CHECKING:
    from emu.timer.clock import Timing

_WAIT_CAUSES = ("halo_wait", "collective_wait", "idle")
_HIDDEN_WITHIN = 0.01  # The long route counts as hidden if it costs less than this share.


def family_of(machine: Machine) -> Family | None:
    return None if isinstance(machine, HostMachine) else WaferFamily(machine)


@dataclass(frozen=True)
class Measurement:
    figures: MachineFigures
    per_core: dict[str, NDArray[Any]]
    wall_seconds: float


class Emulation:
    """It reads the program and the machine, and never a value."""

    def __init__(self, family: Family, program: Sequence[Statement], chips: int) -> None:
        family.check(_formats(program), chips)
        self.family, self.schedule = family, Schedule(program)
        self.fitter = Fitter(family, self.schedule)

    def place(self, wishes: Wishes) -> Placement:
        events = self._events()
        return self.fitter.choose(wishes, lambda each: self._time(events, each)[1].cycles)

    def measure(self, placement: Placement) -> Measurement:
        family, events = self.family, self._events()
        counts = tally(events)
        work, timing = self._time(events, placement)
        wrap = self._wrap(events, placement, timing.cycles)
        per_core = {
            name: sum(
                (counts[n] * each.counters[name][each.assignment] for n, each in enumerate(work)),
                np.zeros(placement.cores[1:], np.int64),
            )
            for name in (*BUSY_CAUSES, "flops", "operations", "bytes", "words_sent")
        }
        per_core["wait"] = timing.cycles - sum(per_core[cause] for cause in BUSY_CAUSES)
        totals = {name: float(values.sum(dtype=np.float64)) for name, values in per_core.items()}
        causes = {c: totals[c] for c in BUSY_CAUSES} | {c: timing.waits[c] for c in _WAIT_CAUSES}

        seconds = timing.cycles / family.clock_hz
        idle, active = family.joules(
            seconds, totals["operations"], totals["bytes"], timing.link_words
        )
        footprint = self.fitter.footprint(placement)
        figures = MachineFigures(
            cores=(placement.columns, placement.rows),
            cycles=timing.cycles,
            seconds=seconds,
            transfer_seconds=sum(
                times * self._transfer_seconds(event)
                for event, times in counts.items()
                if isinstance(event, HostCopy)
            ),
            joules=idle + active,
            bytes_per_core=footprint.bytes,
            capacity_per_core=family.capacity_bytes,
            link_words=timing.link_words,
            breakdown=_apportion(timing.cycles, causes),
            placement=PlacementFigures(
                placement.largest_tile(self.fitter.grid), placement.wrap, placement.overlap
            ),
            memory=Memory(footprint.data.bytes, footprint.code_bytes, footprint.reserved_bytes),
            energy=Energy(idle, active),
            wrap=wrap,
        )
        return Measurement(figures, per_core, timing.wall_seconds)

    def _events(self) -> tuple[Event, ...]:
        return timeline(self.schedule.tasks, self.schedule.routines)

    def _time(
        self, events: Sequence[Event], placement: Placement
    ) -> tuple[list[CoreWork], "Timing"]:
        from emu.timer.clock import TimedRoutine, time_run  # Numba: only one rank pays for it.

        work, network = self.family.build(self.schedule.routines, placement)
        timed = [
            TimedRoutine(each.segments, routine.waits_for)
            for routine, each in zip(self.schedule.routines, work, strict=True)
        ]
        return work, time_run(events, timed, network)

    def _wrap(
        self, events: Sequence[Event], placement: Placement, cycles: int
    ) -> WrapFigures | None:
        """Time the run with the other kind of wrap too, to see what the long route costs."""
        routines = self.schedule.routines
        if not any(each.wraps(placement) for each in routines):
            return None
        is_long = placement.wrap == "long"
        other = self._time(events, replace(placement, wrap="folded" if is_long else "long"))[1]
        long, folded = (cycles, other.cycles) if is_long else (other.cycles, cycles)
        long_is_hidden = long <= folded * (1 + _HIDDEN_WITHIN)
        return WrapFigures(long_is_hidden or not is_long, long_is_hidden, long, folded)

    def _transfer_seconds(self, copy: HostCopy) -> float:
        sizes = [points * self.family.element_bytes(format) for format, points in copy.arrays]
        return sum(self.family.transfer_seconds(size, copy.inward) for size in sizes)


def _formats(program: Sequence[Statement]) -> set[Format]:
    formats = {variable.format for each in walk(program) for variable in each.writes}
    for graph in {each.graph for each in walk(program) if isinstance(each, Apply)}:
        formats.update(node.format for node in graph.nodes)
    return formats


def _apportion(total: int, weights: dict[str, float]) -> dict[str, int]:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    scale = total / (sum(weights.values()) or 1)
    shares = {cause: math.floor(weight * scale) for cause, weight in weights.items()}
    shares[max(weights, key=weights.__getitem__)] += total - sum(shares.values())
    return shares
