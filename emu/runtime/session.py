"""What a device holds while it runs: its program so far, its placement and its executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from emu import compile
from emu.ir.composites import SurveyFactors, states_an_algorithm
from emu.ir.operations import Load, Trips
from emu.ir.program import Program
from emu.ir.statement import Statement, grids
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.passes.dead_code import results_of
from emu.passes.legality import require_legal
from emu.passes.open_trees import has_open_trees, with_usual_trees
from emu.passes.traffic import with_displacements
from emu.passes.transformations import IllegalScheduleError
from emu.plan.fitting import require_cores
from emu.plan.placement import Placement
from emu.runtime import surveys
from emu.runtime.cycle_executor import CycleExecutor
from emu.runtime.dump import stage_texts
from emu.runtime.lowering import Lowering, split_into_parts
from emu.runtime.planner import Build, Planner
from emu.runtime.run_record import RunRecord
from emu.runtime.schedules import Schedules
from emu.runtime.setup import Setup
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import LayoutContext
from emu.targets.host.executor import Executor, decompose
from emu.targets.host.profiling import ProfilingExecutor
from precision.environment import keeping_subnormals
from precision.products.survey import Survey
from precision.profiling.findings import Profile
from precision.profiling.ledger import Ledger
from waferio.errors import DoesNotFitError, NonFiniteError, WaferbenchError


class Session:
    """A statement is first recorded, then lowered and pending, and at last run.

    The first run chooses the placement, and opens the run folder before any value is computed.
    """

    def __init__(self, setup: Setup, record: RunRecord | None = None) -> None:
        self.setup, self.record = setup, record
        self.lowering = Lowering(setup.options.dump, warns=setup.world.rank == 0)
        self.build: Build | None = None  # The first run chooses it, which fixes the cores.
        self.schedule_file: Mapping[str, object] | None = None  # What a search has found.
        self.executor: Executor | None = None
        self.observer: Callable[[int], None] | None = None  # It is told each step that is done.
        self.layout: Any = None  # Programs written by hand, in place of a history.
        self.dropped: set[Variable] = set()  # The results of work that was refused.
        self.recorded_count = 0
        self.expected_trips: dict[Variable, list[int]] = {}  # For an estimate, by a loop's step.
        self._target = setup.target(None)
        self.planner: Planner | None = None
        if setup.family is not None:
            constraints = setup.constraints
            self.planner = Planner(setup.family, self._target, constraints, setup.may_idle_cores)
        self._saved: set[Variable] = set()  # Those that a checkpoint has read.
        self._recorded: list[Statement] = []  # All that have not run yet.
        self._lowered_count = 0  # How many of those the passes have made into the pending ones.
        self._pending: list[Statement] = []
        self._done: list[Statement] = []
        self._replayed: set[Statement] = set()  # Among the recorded and the pending.
        self._shadows = Program().shadows
        self._latest_survey: Survey | None = None
        self._ranks: Decomposition | None = None
        self.is_replaying, self._skipped_launches = False, 0
        self._checked_length, self._checked_grids = 0, grids(())
        self._was_refused = False
        self._keeps_usual_trees = False  # Whether the program fits with no faster ones.
        self._failure: BaseException | None = None

    @property
    def history(self) -> list[Statement]:
        """The program that the emulated machine sees: all that has been through the passes."""
        return self._done + [statement for statement in self._pending if not statement.is_free]

    @property
    def program(self) -> Program:
        """The history, with the results that it is for."""
        history = self.history
        return Program(tuple(history), results_of(history, self.lowering.outputs | self._saved))

    @property
    def placement(self) -> Placement | None:
        return self.build.placement if self.build else None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None or self._was_refused

    @property
    def compute_seconds(self) -> float:
        return self.executor.seconds if self.executor else 0.0

    @property
    def launches(self) -> int:
        """How many operations have run. Random numbers are keyed on this count."""
        return self.executor.launches if self.executor else 0

    @property
    def trips(self) -> Trips:
        return self.executor.loops.trips if self.executor else self.expected_trips

    def skip_launches(self, count: int) -> None:
        """Count operations that have run elsewhere, so that later ones draw the same numbers."""
        self._skipped_launches += count

    def check(self, statement: Statement) -> None:
        """Refuse a statement that this device cannot take."""
        if self.layout:
            raise WaferbenchError("This device runs a layout. Make another one for arrays.")
        require_legal(statement, self._target)

    def add(self, statement: Statement) -> None:
        self._recorded.append(statement)
        self.recorded_count += not statement.is_free
        is_constant = isinstance(statement, Load) and statement.is_constant
        if self.is_replaying and not (statement.is_free or is_constant):
            self._replayed.add(statement)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Record work that an earlier run has done: it counts, but is not done again."""
        self.is_replaying = True
        try:
            yield
        finally:
            self.is_replaying = False

    def run(self, live: frozenset[Variable]) -> None:
        """Afterwards, the recorded variables that are `live` have values."""
        if self._failure is not None:
            raise WaferbenchError(f"This device stopped earlier ({self._failure}). Make a new one.")
        try:
            self.lower(live)
            self._run_pending()
        except WaferbenchError:
            if self._failure is None:  # Drop what was refused, so that a notebook can go on.
                self.dropped.update(v for statement in self._recorded for v in statement.writes)
                self._recorded, self._pending, self._lowered_count = [], [], 0
                self._was_refused = True
            raise

    def lower(self, live: frozenset[Variable]) -> None:
        """Put the recorded statements through the passes. Only a survey computes values here.

        After an interruption, or a warning that was raised, it goes on from where it was.
        """
        for part in split_into_parts(self._recorded[self._lowered_count :], self._replayed, live):
            target = replace(self.setup.target(self.placement), survey=self._latest_survey)
            if self._keeps_usual_trees:
                target = replace(target, tree_costs=None)
            statements = self.lowering.lower(part, target)
            if part.is_replayed:
                statements = tuple(statement.without_callbacks() for statement in statements)
                self._replayed.update(statements)
                self.skip_launches(sum(statement.launches for statement in statements))
            self._pending += statements
            self._saved.update(v for free in statements if free.is_free for v in free.reads)
            if self.planner and states_an_algorithm(part.statements):
                self.planner.may_idle_cores = False
            self._lowered_count += len(part.statements)
            self.lowering.warn()
            if part.survey:
                has_values = self.setup.computes_values
                self._latest_survey = self._survey(part.survey) if has_values else None
                self._lowered_count += 1

    def compiled(self, observe: Callable[[str, Program], None] | None = None) -> Compiled:
        """The whole history, on the cores that a run has chosen."""
        assert self.planner is not None and self.build is not None
        return self.planner.compiled(self.program, self.build, observe=observe)

    def _compiled_part(self, part: Program) -> Compiled:
        """Some of the history, for its values. A schedule is for the whole of it only."""
        assert self.planner is not None and self.build is not None
        is_whole = len(part.statements) == len(self.history) and not self._done
        with suppress(IllegalScheduleError):
            if is_whole:
                return self.planner.compiled(part, self.build, for_values=True)
        return self.planner.compiled(part, replace(self.build, schedule=()), for_values=True)

    def stage_texts(self) -> dict[str, str]:
        stages: dict[str, Sequence[Statement]] = dict(self.lowering.stages)

        def keep(name: str, program: Program) -> None:
            stages.pop(name, None)  # Of a pass that runs twice, the later result is shown.
            stages[name] = program.statements

        compiled = self.compiled(keep) if self.build else None
        return stage_texts(stages, compiled, self.setup.family)

    def schedules(self) -> Schedules:
        if self.planner is None or not self.planner.constraints.optimized:
            raise WaferbenchError(
                "Schedules need a machine with cores, and the optimiser. Choose another --machine, "
                "or leave out --optimize off."
            )
        return Schedules(self.planner, self.program)

    def trial(self) -> Session:
        """A new session on the same cores, which estimates, to try a program on."""
        changes = {"estimate": True, "profile": False, "dump": False, "cut": (), "flip": ()}
        options = self.setup.options.model_copy(update=changes)
        trial = Session(replace(self.setup, options=options, checks=False, computes_values=False))
        trial.build = self.build
        return trial

    def place_as(self, trial: Session) -> None:
        self.build, self.schedule_file = trial._fitted()
        self._keeps_usual_trees = trial._keeps_usual_trees

    def require_fit(self) -> None:
        if self.setup.family is not None:
            self._fitted(is_timed=False)

    def _planned(self, is_timed: bool) -> tuple[Build, Mapping[str, object] | None]:
        """The build that is fixed, if the history still fits it, or a new one; and its file."""
        planner, options = self.planner, self.setup.options
        assert planner is not None
        if self.build is not None:
            file = self.schedule_file
            return planner.refitted(self.program, self.build, is_default=not file), file
        if not is_timed or not (options.schedule or options.optimize == "search"):
            return planner.default(self.program, is_timed), None
        schedules = self.schedules()
        if options.schedule and options.optimize != "search":
            build = schedules.build(schedules.load(options.schedule))
        else:
            build = schedules.best()
        return build, schedules.content(build.schedule)

    def fix_build(self) -> None:
        """Have rank 0 choose or check the build, for all."""
        build, file = self._fitted()
        self.setup.options.probes.check(build.placement.columns, build.placement.rows)
        self.build, self.schedule_file = build, file

    def free_memory(self) -> None:
        """Keep only the arrays that are still wanted, as the timer needs memory of its own."""
        if self.executor is not None:
            outputs = self.lowering.outputs
            shadows = (self._shadows[variable] for variable in outputs & self._shadows.keys())
            self.executor.keep_only({*outputs, *shadows})

    def profile(self) -> Profile | None:
        """All ranks must ask."""
        if isinstance(self.executor, ProfilingExecutor):
            return self.executor.profile()
        return Profile.of(Ledger().account()) if self.setup.options.profile else None

    def new_layout(self, cores: tuple[int, int]) -> Any:
        """The family's API for programming cores by hand."""
        family, options, size = self.setup.family, self.setup.options, f"{cores[0]}x{cores[1]}"
        is_used = self.recorded_count or self.layout
        if family is None or options.estimate or options.profile or options.dump or is_used:
            raise WaferbenchError(
                "A layout runs in the cycle engine, and needs a device to itself: a machine with "
                "cores, with no arrays, no other layout, and no --estimate, --profile or --dump."
            )
        require_cores(family, *cores)
        if options.cores not in (None, size):
            raise WaferbenchError(
                f"This layout has {size} cores, but --cores asks for {options.cores}. Leave "
                "out --cores, or call device.layout() without a size."
            )
        options = options.model_copy(update={"engine": "cycle", "cores": size})
        self.setup = setup = replace(self.setup, options=options)
        setup.require_injectable_faults()
        options.probes.check(*cores)
        run = setup.arithmetic, options.seed, options.probes, setup.checks
        hooks = self._open_folder, self._keep_evidence
        self.layout = family.layout(LayoutContext(setup.world, cores, *run, *hooks))
        return self.layout

    def _run_pending(self) -> None:
        self._fit()
        statements = self._to_execute()
        if statements and self.setup.computes_values:
            self._require_operands(statements)
            with self._stopping_at_failure():
                self._execute(statements)
        charged = (statement for statement in self._pending if not statement.is_free)
        measured = self.executor.loops.displacements if self.executor else {}
        self._done += with_displacements([own.without_callbacks() for own in charged], measured)
        self._replayed.difference_update(self._pending, self._recorded[: self._lowered_count])
        del self._recorded[: self._lowered_count]
        self._pending, self._lowered_count = [], 0

    def _fitted(self, is_timed: bool = True) -> tuple[Build, Mapping[str, object] | None]:
        """What `_planned` gives on rank 0.

        The usual trees take the place of faster ones that do not fit, or that cost colours.
        """
        fit = partial(self.setup.world.on_root, "fit", partial(self._planned, is_timed))
        if not has_open_trees(self._pending):
            return fit()
        faster, pending = None, self._pending
        with suppress(DoesNotFitError):
            faster = fit()
        if faster and not self._lacks_colours(faster[0].placement):
            return faster
        usual = {statement: with_usual_trees(statement) for statement in pending}
        self._pending = [usual[statement] for statement in pending]
        try:
            planned = fit()
        except DoesNotFitError:
            if not faster:
                raise
            planned = faster
        if faster and self._lacks_colours(planned[0].placement, faster[0].placement):
            self._pending = pending
            return faster
        self._replayed = {usual.get(statement, statement) for statement in self._replayed}
        self._keeps_usual_trees = True
        return planned

    def _lacks_colours(self, placement: Placement, other: Placement | None = None) -> bool:
        """Whether the pending work has too few colours there, and gains nothing over `other`."""
        if other is not None and other.reroutes and not placement.reroutes:
            return False
        if self.build:
            return placement.reroutes and not self.build.placement.reroutes
        return placement.lacks_colours

    def _to_execute(self) -> tuple[Statement, ...]:
        return tuple(statement for statement in self._pending if statement not in self._replayed)

    def _require_operands(self, statements: tuple[Statement, ...]) -> None:
        held, made = self.executor.memory.blocks if self.executor else {}, set[Variable]()
        for statement in statements:
            if any(variable not in made and variable not in held for variable in statement.reads):
                raise WaferbenchError(
                    f"{statement.line}: an array that was made while replaying has no values. "
                    "Give it them with device.restore."
                )
            made.update(statement.writes)

    def _fit(self) -> None:
        """Check that the history fits, if it has doubled or has new shapes.

        Planning takes time in proportion to the history. The report checks all of it again.
        """
        setup, length = self.setup, len(self._done) + len(self._pending)
        new_grids = grids(self._to_execute())
        if length <= 2 * self._checked_length and new_grids <= self._checked_grids:
            return
        setup.require_injectable_faults()
        if setup.family is not None:
            self.fix_build()
        self._checked_length = length
        self._checked_grids |= new_grids
        self._open_folder()

    @keeping_subnormals()
    def _execute(self, statements: tuple[Statement, ...]) -> None:
        executor = self.executor = self.executor or self._new_executor()
        program = Program(statements, self.lowering.outputs, shadows=self._shadows)
        if not isinstance(executor, CycleExecutor):
            program = compile.prepare_for_host(program, executor.ranks, self.setup.options.profile)
        self._shadows, executor.observer = program.shadows, self.observer
        executor.launches += self._skipped_launches
        self._skipped_launches = 0
        executor.run(program)

    def _new_executor(self) -> Executor:
        setup, options = self.setup, self.setup.options
        common = setup.world, self._decomposition(), self.placement, options.seed, setup.checks
        if options.profile:  # The cycle engine would give the same values, and is left the timing.
            return ProfilingExecutor(*common)
        if setup.family is None or not setup.uses_cycles:
            return Executor(*common)
        return CycleExecutor(*common, setup.family, self._compiled_part, options.probes)

    def _decomposition(self) -> Decomposition:
        self._ranks = self._ranks or decompose(self.setup.world, self.history)
        return self._ranks

    def _survey(self, point: SurveyFactors) -> Survey:
        """Measure the factors of a product, on the host.

        A first run would fix the placement before the program is whole. So the host evaluates the
        pending statements ahead of the machine, if that changes no value and calls no user's code.
        """
        setup, words = self.setup, list(map(self.lowering.words_of, point.reads))
        wanted = frozenset(word for own in words for word in own)
        is_first = setup.family is not None and self.executor is None
        if is_first and surveys.can_evaluate_ahead(self._to_execute(), wanted):
            self._pending = list(map(surveys.reading_once, self._pending))
            program = Program(self._to_execute(), wanted)
            with self._stopping_at_failure():
                where = setup.world, self._decomposition(), setup.options.seed
                holder = surveys.evaluate_ahead(program, *where, self._skipped_launches)
        else:
            self._run_pending()
            assert self.executor is not None
            holder = self.executor
        with self._stopping_at_failure():
            return surveys.measure(point, words, holder, self._target)

    @contextmanager
    def _stopping_at_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._failure = error
            if isinstance(error, NonFiniteError):
                error.profile = self.profile()
            self._keep_evidence(error)
            raise

    def _open_folder(self) -> None:
        if self.record is not None:
            self.record.schedule_file = self.schedule_file
            self.record.open(self.setup.options, self.placement)

    def _keep_evidence(self, error: BaseException) -> None:
        if self.record is not None:
            self.record.keep_evidence(error)
            if self.setup.options.dump and isinstance(error, NonFiniteError):
                self.record.keep_stages(self.stage_texts)
