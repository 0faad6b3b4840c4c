"""Choosing how a whole program is built: its optimisations, its schedule and its placement."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from emu import compile
from emu.ir.operations import Slice
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.passes.rewriting import Pass, Target
from emu.passes.transformations import (
    IllegalScheduleError,
    Schedule,
    require,
)
from emu.passes.windows import compute_in_windows
from emu.plan.fewer_cores import fastest_part
from emu.plan.fitting import Constraints, Fitter
from emu.plan.placement import Placement
from emu.plan.tasks import Plan
from emu.plan.timeline import timeline
from emu.runtime.loop_schedules import Way, loop_schedules
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import Family
from waferio.errors import DoesNotFitError

Observer = Callable[[str, Program], None]

_LEAST_GAIN = 1.05


@dataclass(frozen=True)
class Build:
    """All that was chosen for a program. Without `passes`, it is not optimised."""

    placement: Placement
    passes: tuple[Pass, ...] = ()
    schedule: Schedule = ()


class Planner:
    """Builds programs for one machine, within what its user has fixed.

    If it `may_idle_cores`, a program runs on a part of its build's cores where that is faster.
    Which part may change as the program grows, for no value depends on it.
    """

    def __init__(
        self, family: Family, target: Target, constraints: Constraints, may_idle_cores: bool
    ) -> None:
        self.family, self.constraints, self.may_idle_cores = family, constraints, may_idle_cores
        self._target = replace(target, computes_values=False)
        self._optimised = lru_cache(maxsize=4)(self._optimise)

    def optimised(
        self, program: Program, schedule: Schedule = (), passes: tuple[Pass, ...] | None = None
    ) -> Program:
        """By default, with all the passes."""
        chosen = compile.OPTIMISATIONS if passes is None else passes
        return self._optimised(program.statements, program.outputs, chosen, schedule)

    def compiled(
        self,
        program: Program,
        build: Build,
        for_values: bool = False,
        observe: Observer | None = None,
    ) -> Compiled:
        """If it is `for_values`, the host gets whole arrays, and never a window in one."""
        if for_values or observe:
            target = replace(self._target, computes_values=for_values)
            done = compile.optimise(program, target, build.passes, build.schedule, observe)
        else:
            done = self.optimised(program, build.schedule, build.passes)
        plan, placement = self._plan(done, build.passes), build.placement
        if self.may_idle_cores:
            placement = fastest_part(
                plan, self.family, placement, partial(compile.cycles, plan, self.family)
            )
        return compile.lower(plan, self.family, placement)

    def cycles(self, program: Program, build: Build) -> int:
        """By the timer. A loop that may stop early is taken to make all its passes."""
        compiled = self.compiled(program, build)
        return self.family.timing(compiled, timeline(compiled.plan, {})).cycles

    def rough_cycles(self, program: Program, build: Build) -> float:
        """A guess to rank builds by. It is infinite if the build does not fit the cores."""
        plan = self._plan(self.optimised(program, build.schedule, build.passes), build.passes)
        with suppress(DoesNotFitError):
            return Fitter(self.family, plan).rough_cycles(build.placement)
        return math.inf

    def least(self, program: Program) -> Program:
        """The program with the least arithmetic: optimised, but never computing outside a slice."""
        passes = compile.OPTIMISATIONS
        if any(isinstance(statement, Slice) for statement in walk(program.statements)):
            passes = tuple(step for step in passes if step is not compute_in_windows)
        return self.optimised(program, (), passes)

    def default(self, program: Program, is_timed: bool = True) -> Build:
        """The most optimised build that fits. Unless it `is_timed`, any placement will do."""
        refusals = []
        for passes in self._efforts():
            try:
                build = self.placed(program, (), passes, is_timed)
            except DoesNotFitError as refusal:
                refusals.append(refusal)
            else:
                return self._with_fewer_waits(program, build) if is_timed and passes else build
        raise refusals[0]

    def placed(
        self,
        program: Program,
        schedule: Schedule,
        passes: tuple[Pass, ...] = compile.OPTIMISATIONS,
        is_timed: bool = True,
        cores: tuple[int, int] | None = None,
    ) -> Build:
        """The best placement for a schedule: on its own tiles, or else on `cores` if given."""
        self.require_legal(program, schedule, passes)
        tiles = [(step.first, step.second) for step in schedule if step.kind == "tile"]
        cores = tiles[-1] if tiles else self.constraints.cores or cores
        constraints = replace(self.constraints, optimized=bool(passes), cores=cores)
        plan = self._plan(self.optimised(program, schedule, passes), passes)
        return Build(compile.place(plan, self.family, constraints, is_timed), passes, schedule)

    def require_legal(
        self, program: Program, schedule: Schedule, passes: tuple[Pass, ...] = compile.OPTIMISATIONS
    ) -> None:
        self.optimised(program, schedule, passes)
        for tile in (step for step in schedule if step.kind == "tile"):
            cores, fixed = (tile.first, tile.second), self.constraints.cores
            if min(cores) < 1 or math.prod(cores) > self.family.most_cores:
                raise IllegalScheduleError(f"{tile} is illegal: the machine has no such cores.")
            if fixed not in (None, cores):
                raise IllegalScheduleError(f"{tile} is illegal: it does not agree with --cores.")
            sums = any(statement.depends_on_placement for statement in walk(program.statements))
            require(fixed or not sums, f"{tile} is illegal: the order of a sum follows the tiles.")

    def refitted(self, program: Program, build: Build, is_default: bool) -> Build:
        """The build of a program that has grown: the same if that fits, or else a plainer one.

        A schedule that `is_default` is extended to the new loops.
        """
        refusals, schedule = [], build.schedule
        if is_default and schedule:
            way = schedule[0].kind, schedule[0].second
            schedule = self._loop_schedules(program, build).get(way, schedule)
        plainer = (Build(build.placement, passes) for passes in self._efforts())
        trials = [replace(build, schedule=schedule), build, *plainer]
        rerouting = replace(build.placement, reroutes=True)
        for trial in dict.fromkeys((*trials, *(replace(t, placement=rerouting) for t in trials))):
            placement = trial.placement if trial.passes else trial.placement.straightforward()
            try:
                plan = self._plan(
                    self.optimised(program, trial.schedule, trial.passes), trial.passes
                )
                Fitter(self.family, plan).check(placement, cores_are_fixed=True, is_partial=True)
                self.family.route(plan.routines, placement)
                return replace(trial, placement=placement)
            except IllegalScheduleError:
                continue
            except DoesNotFitError as refusal:
                refusals.append(refusal)
        raise DoesNotFitError(
            f"{refusals[0]} This device's cores were fixed when it first ran, so make a new one, "
            "or give --cores."
        )

    def _efforts(self) -> Iterator[tuple[Pass, ...]]:
        if self.constraints.optimized:
            yield from (compile.OPTIMISATIONS, compile.LEAN_OPTIMISATIONS)
        yield ()

    def _optimise(
        self,
        statements: tuple[Statement, ...],
        outputs: frozenset[Variable],
        passes: tuple[Pass, ...],
        schedule: Schedule,
    ) -> Program:
        program = Program(statements, outputs)
        return compile.optimise(program, self._target, passes, schedule)

    def _plan(self, program: Program, passes: tuple[Pass, ...]) -> Plan:
        return compile.make_plan(program.statements, self.family, bool(passes))

    def _with_fewer_waits(self, program: Program, build: Build) -> Build:
        """The build, or a faster one in which the stencils' loops have a default schedule."""
        cores, trials = (build.placement.columns, build.placement.rows), [build]
        for schedule in self._loop_schedules(program, build).values():
            with suppress(DoesNotFitError):
                trials.append(self.placed(program, schedule, build.passes, False, cores))

        def score(trial: Build) -> float:
            return self.rough_cycles(program, trial) * (_LEAST_GAIN if trial.schedule else 1)

        best = min(trials, key=score) if len(trials) > 1 else build
        return self._or_on_all_chips(program, build, best)

    def _or_on_all_chips(self, program: Program, build: Build, best: Build) -> Build:
        """The `best` so far, or a moving grid, if the links have kept the `build` on one chip."""
        system, cores = self.family.system, (build.placement.columns, build.placement.rows)
        if self.constraints.cores or system.chips == 1 or system.chips_used(*cores) > 1:
            return best
        spread = replace(build.placement, columns=self.family.columns, rows=self.family.rows)
        schedules = self._loop_schedules(program, replace(build, placement=spread))
        for (kind, _), schedule in schedules.items():
            with suppress(DoesNotFitError):
                if kind == "translate":
                    moving = self.placed(program, schedule, build.passes, False)
                    best = min(best, moving, key=partial(self.cycles, program))
        return best

    def _loop_schedules(self, program: Program, build: Build) -> dict[Way, Schedule]:
        optimised = self.optimised(program, (), build.passes)
        return loop_schedules(optimised, build.placement, self.family.system)
