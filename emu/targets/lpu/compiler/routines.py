"""A routine's whole schedule, on a system of chips."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.plan.kernels import KernelRoutine
from emu.plan.loops import Loop, SectionOrder, with_counts
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.common.family import COUNTERS, CoreWork
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import TOTALS, Region
from emu.targets.lpu.compiler.estimates import optimizable_share
from emu.targets.lpu.compiler.programs import ProgramCompiler, RoundCode
from emu.targets.lpu.compiler.scheduler import UnschedulableError
from emu.targets.lpu.compiler.sections import Section, SectionScheduler
from emu.targets.rounds.program import CoreProgram, Lowered

K = TypeVar("K")

_SHORT_PROGRAM = 48  # With no more operations, a program costs little to compile both ways.
# The share of a short and of a long program that must gain, to outweigh a greedy scheduler's luck.
_SHORT_SHARE, _LONG_SHARE = 0.2, 0.33


def weighted_sum(terms: Iterable[tuple[Counter[K], int]]) -> Counter[K]:
    total = Counter[K]()
    for counts, times in terms:
        total.update({key: times * count for key, count in counts.items()})
    return total


@dataclass(frozen=True, eq=False)
class ScheduledRoutine:
    """A routine on all chips, which start each section together."""

    lowered: Lowered
    rounds: Sequence[Sequence[Sequence[RoundCode]]]  # By program and section.
    sections: Sequence[Section]

    def _counted_sections(self) -> Iterator[tuple[Section, int]]:
        return ((self.sections[n], times) for n, times in with_counts(self.lowered.order))

    @cached_property
    def length(self) -> int:
        return sum(times * section.length for section, times in self._counted_sections())

    @cached_property
    def waits(self) -> Counter[str]:
        return weighted_sum((section.waits, times) for section, times in self._counted_sections())

    def code_for(self, chip: int, order: SectionOrder | None = None) -> Region:
        return Region.chain(
            (self.code_for(chip, part.body), part.count)
            if isinstance(part, Loop)
            else (self.sections[part].code_for(chip), 1)
            for part in (self.lowered.order if order is None else order)
        )

    @cached_property
    def work(self) -> CoreWork:
        rows = list(map(self._counters, self.rounds))
        counters = {name: np.array([row[name] for row in rows]) for name in COUNTERS}
        return CoreWork(self.lowered.assignment, counters, self.loads.total())

    @cached_property
    def loads(self) -> Counter[Pair]:
        return weighted_sum((section.loads, times) for section, times in self._counted_sections())

    def _counters(self, sections: Sequence[Sequence[RoundCode]]) -> dict[str, float]:
        """One program's counters. Cycles in which vectors only travel count as `issue`."""
        order = with_counts(self.lowered.order)
        rounds = [(code, times) for n, times in order for code in sections[n]]
        whole = Region.chain((region, times) for code, times in rounds for region in code[1:])
        totals = dict(zip(TOTALS, map(round, whole.usage.totals.tolist()), strict=True))
        words = sum(times * send.words for code, times in rounds for send in code.round.sends)
        issue = whole.length - totals["arithmetic"] - totals["copy"]
        return totals | {"issue": issue, "words_sent": words, "bytes": float(totals["bytes"])}


class Compiler:
    """Compiles routines, keeping the power of every chip within `cap` watts unless that is 0."""

    def __init__(
        self, chip: Chip, system: System, lower: Callable[[Routine, Placement], Lowered], cap: float
    ) -> None:
        self._chip, self._system, self._lower = chip, system, lower
        self._plain = ProgramCompiler(chip, cap, spread=False, optimized=False)
        self._optimizing = ProgramCompiler(chip, cap, spread=True, optimized=True)
        self._fallback = ProgramCompiler(chip, cap, spread=True, optimized=False)
        self.compile = lru_cache(maxsize=1024)(self._compile)

    def _compile(self, routine: Routine, placement: Placement) -> ScheduledRoutine:
        lowered, may_alias = self._lower(routine, placement), not isinstance(routine, KernelRoutine)
        code_of = self._optimized_code if placement.optimized else self._plain.sections
        rounds = [code_of(program, may_alias) for program in lowered.programs]
        kinds, sections = lowered.assignment.ravel().tolist(), []
        for number in range(len(rounds[0])):
            by_chip = [rounds[kind][number] for kind in kinds]
            scheduler = SectionScheduler(self._chip, self._system, placement, by_chip)
            sections.append(scheduler.schedule(routine.waits_for))
        return ScheduledRoutine(lowered, rounds, sections)

    def _optimized_code(self, program: CoreProgram, may_alias: bool) -> list[list[RoundCode]]:
        """A program's code with chains and panels, unless it would be no shorter so.

        A short program is compiled both ways. A long one needs a larger share that can gain.
        """
        codes, is_short = [], program.length <= _SHORT_PROGRAM
        share = optimizable_share(self._chip, program)
        if share >= (_SHORT_SHARE if is_short else _LONG_SHARE):
            with suppress(UnschedulableError):  # Single steps need less at once, of power too.
                codes.append(self._optimizing.sections(program, may_alias))
        if is_short or not codes:
            codes.append(self._fallback.sections(program, may_alias))

        def cycles(code: list[list[RoundCode]]) -> int:
            rounds = (
                (round, times) for n, times in with_counts(program.order) for round in code[n]
            )
            return sum(times * region.length for round, times in rounds for region in round[1:])

        return min(codes, key=cycles)
