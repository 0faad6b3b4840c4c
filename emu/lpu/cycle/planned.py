"""A plan in the cycle engine. The ranks share out the chips, and each checks what it executes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from emu.activity import Activity, Span
from emu.cluster.system import System
from emu.family import WAIT_CAUSES, CycleJob, per_core_counters
from emu.lpu.chip import Chip
from emu.lpu.code import Run
from emu.lpu.compiler.routines import Compiled
from emu.lpu.cycle.links import check_section
from emu.lpu.cycle.values import ChipValues
from emu.lpu.listing import listing, spans
from emu.plan.routines import Routine
from emu.plan.schedule import Storage, Transfer
from emu.plan.timeline import in_order, tally
from emu.probes import TRACE_SPANS, Probes, traced_cores
from emu.program import Variable

Values = NDArray[Any]


class PlannedRun:
    def __init__(
        self, chip: Chip, system: System, job: CycleJob, compiled: Mapping[Routine, Compiled]
    ) -> None:
        self._chip, self._job, self._compiled = chip, job, compiled
        self._calls = Counter[Routine]()
        self._first_calls: list[Routine] = []  # For the timeline.
        for section in (section for each in compiled.values() for section in each.sections):
            check_section(chip, system, section)

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        self._values.write(storage, cores, elements, values)

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        return self._values.read(holder, cores, elements)

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        if self._job.seed is None:
            self.fill_trace()
            return
        for task in self._values.run(self._job.tasks, observer):
            if isinstance(task, Transfer):
                yield task
            else:
                self._calls[task.routine] += 1
                self._first_calls += [task.routine] * (len(self._first_calls) < TRACE_SPANS)

    def fill_trace(self) -> None:
        """No value changes a time, so without values there is nothing to execute."""
        routines, events = self._job.schedule.routines, self._job.events
        self._calls.update({routines[x]: n for x, n in tally(events).items() if isinstance(x, int)})
        calls = (routines[each] for each in in_order(events) if isinstance(each, int))
        self._first_calls = list(islice(calls, TRACE_SPANS))

    def activity(self) -> Activity | None:
        if self._job.world.rank:
            return None
        calls = [(self._compiled[routine], times) for routine, times in self._calls.items()]
        per_core = per_core_counters(((x.work, times) for x, times in calls), self._job.placement)
        cycles = sum(times * x.length for x, times in calls)
        words = sum(times * x.work.link_words for x, times in calls)
        waits = {cause: sum(times * x.waits[cause] for x, times in calls) for cause in WAIT_CAUSES}
        if not self._job.probes.trace:
            return Activity(cycles, words, waits, per_core)
        return Activity(cycles, words, waits, per_core, {}, self._spans(), list(self._listing()))

    def launches(self) -> int:
        return self._values.launches

    def probes(self) -> Probes:
        probes = self._job.probes
        if probes.upset and self._values.was_upset:
            return replace(probes, was_upset=True)
        return probes

    @cached_property
    def _values(self) -> ChipValues:
        return ChipValues(self._chip, self._job, self._compiled)

    def _spans(self) -> list[Span]:
        found, placement = list[Span](), self._job.placement
        for x, y in traced_cores(placement.cores[1:]):
            chip = y * placement.columns + x
            runs = {routine: own.run_of(chip) for routine, own in self._compiled.items()}
            found += spans((x, y), Run.of((runs[each], 1) for each in self._first_calls).passes())
        return found

    def _listing(self) -> Iterator[str]:
        for routine, own in self._compiled.items():
            yield f".routine {routine.name}, on chip 0: {own.length} cycles"
            yield from listing(own.run_of(0), "  ")
