"""The time of a few statements alone on a machine, for a pass that chooses between ways to do them.

It is that of optimised code at any level of optimisation, so that all levels choose alike.
"""

import math
from collections.abc import Sequence

from emu import compile
from emu.ir.operations import Load
from emu.ir.statement import Statement, inputs_of
from emu.plan.fewer_cores import fastest_part
from emu.plan.fitting import Constraints, Fitter
from emu.plan.routines import Routine
from emu.plan.tasks import Plan
from emu.targets.common.family import Family
from waferio.errors import DoesNotFitError


class Estimator:
    """Gives cycles on at most `cores`, if any are given. What does not fit takes forever."""

    def __init__(self, family: Family, cores: tuple[int, int] | None) -> None:
        self._family, self._cores = family, cores
        self._known: dict[tuple[tuple[Routine, ...], bool], float] = {}

    def __call__(self, statements: Sequence[Statement], is_rough: bool) -> float:
        """The statements have no loops. Unless it `is_rough`, the timer runs them."""
        loads = (Load((), (variable,), None) for variable in inputs_of(statements))
        plan = Plan([*loads, *statements])
        key = tuple(call.routine for call in plan.calls), is_rough
        if key not in self._known:
            try:
                self._known[key] = self._cycles(plan, is_rough)
            except DoesNotFitError:
                self._known[key] = math.inf
        return self._known[key]

    def _cycles(self, plan: Plan, is_rough: bool) -> int:
        family, cores = self._family, self._cores
        fitter = Fitter(family, plan)
        if cores is not None:  # The program's other arrays may be larger than these.
            cores = min(cores[0], fitter.extents[0]), min(cores[1], fitter.extents[1])
        placement = compile.place(plan, family, Constraints(cores, optimized=True), is_timed=False)
        placement = fitter.with_spilling(fastest_part(plan, family, placement, fitter.rough_cycles))
        if not is_rough:
            return compile.cycles(plan, family, placement)
        return sum(fitter.rough_cycles_by_routine(placement))
