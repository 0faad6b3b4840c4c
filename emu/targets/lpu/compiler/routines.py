"""A routine's whole schedule, on a system of chips."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.plan.kernels import KernelRoutine
from emu.plan.loops import Loop, SectionOrder, with_counts
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.common.family import COUNTERS, CoreWork
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import TOTALS, Run
from emu.targets.lpu.compiler.matrix import with_packed_factors
from emu.targets.lpu.compiler.programs import Leg, ProgramCompiler
from emu.targets.lpu.compiler.sections import Section, SectionPlanner
from emu.targets.rounds.lowering import Lowered, lower


@dataclass(frozen=True, eq=False)
class ScheduledRoutine:
    """All chips start each section together. `legs` is by program and section."""

    lowered: Lowered
    legs: Sequence[Sequence[Sequence[Leg]]]
    sections: Sequence[Section]

    def passes(self) -> Iterator[tuple[Section, int]]:
        return ((self.sections[n], times) for n, times in with_counts(self.lowered.order))

    @cached_property
    def length(self) -> int:
        return sum(times * each.length for each, times in self.passes())

    @cached_property
    def waits(self) -> Counter[str]:
        waits = Counter[str]()
        for section, times in self.passes():
            waits.update({cause: times * n for cause, n in section.waits.items()})
        return waits

    def run_of(self, chip: int, order: SectionOrder | None = None) -> Run:
        return Run.of(
            (self.run_of(chip, part.body), part.count)
            if isinstance(part, Loop)
            else (self.sections[part].run_of(chip), 1)
            for part in (self.lowered.order if order is None else order)
        )

    @cached_property
    def work(self) -> CoreWork:
        rows = list(map(self._counters, self.legs))
        counters = {name: np.array([each[name] for each in rows]) for name in COUNTERS}
        return CoreWork(self.lowered.assignment, counters, self.loads.total())

    @cached_property
    def loads(self) -> Counter[Pair]:
        loads = Counter[Pair]()
        for section, times in self.passes():
            loads.update({link: times * words for link, words in section.loads.items()})
        return loads

    def _counters(self, sections: Sequence[Sequence[Leg]]) -> dict[str, float]:
        """Cycles in which vectors are only on their way count as `issue`."""
        order = with_counts(self.lowered.order)
        legs = [(leg, times) for n, times in order for leg in sections[n]]
        code = Run.of((run, times) for leg, times in legs for run in leg[1:])
        totals = dict(zip(TOTALS, map(round, code.usage.totals.tolist()), strict=True))
        words = sum(times * each.words for leg, times in legs for each in leg.of.sends)
        issue = code.length - totals["arithmetic"] - totals["copy"]
        return totals | {"issue": issue, "words_sent": words, "bytes": float(totals["bytes"])}


class Compiler:
    """It keeps the power of every chip within `cap` watts, unless that is 0."""

    def __init__(self, chip: Chip, system: System, cap: float) -> None:
        self._chip, self._system = chip, system
        self._programs = ProgramCompiler(chip, cap)
        self.lower = lru_cache(maxsize=256)(
            partial(lower, rewrite=partial(with_packed_factors, chip))
        )
        self.compile = lru_cache(maxsize=1024)(self._compile)

    def _compile(self, routine: Routine, placement: Placement) -> ScheduledRoutine:
        lowered, may_alias = self.lower(routine, placement), not isinstance(routine, KernelRoutine)
        legs = [self._programs.sections(each, may_alias) for each in lowered.programs]
        kinds = lowered.assignment.ravel().tolist()
        sections = [
            SectionPlanner(self._chip, self._system, placement, [legs[x][n] for x in kinds])
            for n in range(len(legs[0]))
        ]
        return ScheduledRoutine(lowered, legs, [each.plan(routine.waits_for) for each in sections])
