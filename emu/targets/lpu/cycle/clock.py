"""The time of a plan in the cycle engine: the length of its schedules, once they are checked."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from emu.machines.system import System
from emu.plan.loops import unrolled
from emu.plan.routines import Routine
from emu.plan.timeline import Event
from emu.targets.common.activity import Activity, Span
from emu.targets.common.compiled import CycleJob
from emu.targets.common.family import WAIT_CAUSES, per_core_counters
from emu.targets.common.probes import TRACE_SPANS, traced_cores
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Region
from emu.targets.lpu.compiler.routines import ScheduledRoutine
from emu.targets.lpu.cycle.checker import check_section
from emu.targets.lpu.listing import listing, spans


class ScheduleClock:
    def __init__(self, chip: Chip, system: System, job: CycleJob) -> None:
        self._job = job
        self._scheduled: Mapping[Routine, ScheduledRoutine] = job.compiled.core_programs
        self._traced_calls: list[Routine] = []
        for scheduled in self._scheduled.values():
            for section in scheduled.sections:
                check_section(chip, system, section)

    def add(self, routine: Routine) -> None:
        if len(self._traced_calls) < TRACE_SPANS:
            self._traced_calls.append(routine)

    def barrier(self) -> None:
        """All chips end every call together, so none has to wait."""

    def follow(self, events: Sequence[Event], only_for_trace: bool) -> None:
        routines = self._job.compiled.plan.routines
        calls = (routines[event] for event in unrolled(events) if isinstance(event, int))
        self._traced_calls = list(islice(calls, TRACE_SPANS))

    def activity(self, calls: Mapping[Routine, int]) -> Activity:
        made = [(self._scheduled[routine], times) for routine, times in calls.items()]
        per_core = per_core_counters(((code.work, n) for code, n in made), self._job.placement)
        cycles = sum(n * code.length for code, n in made)
        words = sum(n * code.work.link_words for code, n in made)
        waits = {cause: sum(n * code.waits[cause] for code, n in made) for cause in WAIT_CAUSES}
        if not self._job.probes.trace:
            return Activity(cycles, words, waits, per_core)
        return Activity(cycles, words, waits, per_core, {}, self._spans(), list(self._listing()))

    def _spans(self) -> list[Span]:
        found, placement = list[Span](), self._job.placement
        for x, y in traced_cores(placement.cores[1:]):
            chip = y * placement.columns + x
            codes = {routine: code.code_for(chip) for routine, code in self._scheduled.items()}
            found += spans((x, y), Region.chain((codes[call], 1) for call in self._traced_calls))
        return found

    def _listing(self) -> Iterator[str]:
        for routine, code in self._scheduled.items():
            yield f".routine {routine.name}, on chip 0: {code.length} cycles"
            yield from listing(code.code_for(0), "  ")
