"""A plan in the cycle engine. The ranks share out the chips, and each checks what it executes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.activity import Activity, Span
from emu.cluster.system import System
from emu.family import COUNTERS, WAIT_CAUSES, CycleJob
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
        per_core = {name: np.zeros(self._job.placement.cores[1:], np.int64) for name in COUNTERS}
        cycles, words, waits = 0, 0, dict.fromkeys(WAIT_CAUSES, 0)
        for routine, times in self._calls.items():
            own = self._compiled[routine]
            work = own.work
            per_core = {
                x: per_core[x] + times * work.counters[x][work.assignment] for x in COUNTERS
            }
            cycles, words = cycles + times * own.length, words + times * work.link_words
            waits = {cause: n + times * own.waits[cause] for cause, n in waits.items()}
        if not self._job.probes.trace:
            return Activity(cycles, words, waits, per_core)
        return Activity(cycles, words, waits, per_core, {}, self._spans(), list(self._listing()))

    def launches(self) -> int:
        return self._values.launches

    def probes(self) -> Probes:
        probes = self._job.probes
        return (
            replace(probes, was_upset=True) if probes.upset and self._values.was_upset else probes
        )

    @cached_property
    def _values(self) -> ChipValues:
        return ChipValues(self._chip, self._job, self._compiled)

    def _spans(self) -> list[Span]:
        found, placement = list[Span](), self._job.placement
        for x, y in traced_cores(placement.cores[1:]):
            runs = {
                key: own.run_of(y * placement.columns + x) for key, own in self._compiled.items()
            }
            found += spans((x, y), Run.of((runs[each], 1) for each in self._first_calls).passes())
        return found

    def _listing(self) -> Iterator[str]:
        for routine, own in self._compiled.items():
            yield f".routine {routine.name}, on chip 0: {own.length} cycles"
            yield from listing(own.run_of(0), "  ")
