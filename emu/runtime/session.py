"""Running what a device has recorded: first the fit, and then the values."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from emu.ir import operations as program
from emu.ir.callers import Caller
from emu.ir.operations import Load, Statement, Store, walk
from emu.ir.variable import Variable
from emu.machines.catalogue import load_machine
from emu.machines.schema import Machine
from emu.mpi.decomposition import Decomposition
from emu.mpi.process import world
from emu.options import Options
from emu.plan.fitting import Constraints, require_cores
from emu.plan.placement import Placement
from emu.report.summary import Fallback, MethodFigures
from emu.runtime.cycle_executor import CycleExecutor
from emu.runtime.emulation import Emulation
from emu.runtime.experiment import current_experiment
from emu.runtime.rehearsal import can_rehearse, rehearsal
from emu.targets.common.family import LayoutContext, family_of
from emu.targets.host.executor import Executor, decompose
from emu.targets.host.profiling import ProfilingExecutor
from precision.environment import keeping_subnormals
from precision.formats import Arithmetic
from precision.profiling.findings import Profile
from precision.profiling.ledger import Ledger
from waferio.errors import DoesNotFitError, NonFiniteError, WaferbenchError


class Runner:
    """`history` is the program as the emulated machine sees it.

    The first run chooses the placement, and calls `when_placed` before any value is computed.
    """

    def __init__(self, machine: Machine, options: Options, allow_non_finite: bool) -> None:
        self.machine, self.options = machine, options
        self.family = family_of(machine, options.chips)
        self.world = world()
        experiment = current_experiment()
        self.computes_values = not (options.estimate or (experiment and experiment.blank))
        self.history: list[Statement] = []
        self.placement: Placement | None = None
        self.when_placed: Callable[[], object] = lambda: None
        self.when_failed: Callable[[BaseException], object] = lambda error: None
        self.observer: Callable[[int], None] | None = None  # Told each step that a loop has done.
        self.layout: Any = None  # Programs written by hand, in place of a history.
        self.host_work: list[str] = []  # The functions that were declared as such.
        self.fallbacks: list[Fallback] = []
        self.methods: list[MethodFigures] = []  # Of the products that are not native.
        self.callers = weakref.WeakKeyDictionary[Statement, Caller]()  # Kept for a profile alone.
        self.dropped: set[Variable] = set()
        self._was_refused = False
        self.checks = not allow_non_finite  # Whether a non-finite value stops the run.
        self._pending: list[Statement] = []
        self.executor: Executor | None = None
        self._ranks: Decomposition | None = None  # Where a rehearsal has fixed them.
        self.is_skipping, self.skipped_launches = False, 0
        self._checked_length = 0
        self._checked_grids: set[object] = set()
        self._failure: BaseException | None = None

    @property
    def uses_cycles(self) -> bool:
        return self.options.engine == "cycle"

    @property
    def may_be_square(self) -> bool:
        """False if the user or an earlier run has chosen more rows than columns, or fewer."""
        if self.placement is not None:
            return self.placement.cores[1] == self.placement.cores[2]
        counts = self.options.core_counts if self.family else None
        return counts is None or counts[0] == counts[1]

    @property
    def has_failed(self) -> bool:
        return self._failure is not None or self._was_refused

    def new_layout(self, cores: tuple[int, int], arithmetic: Arithmetic) -> Any:
        if (
            self.family is None
            or self.options.estimate
            or self.options.profile
            or self.history
            or self.layout
        ):
            raise WaferbenchError(
                "A layout runs in the cycle engine, and needs a device to itself: a machine with "
                "cores, with no arrays, no other layout, and no --estimate or --profile."
            )
        require_cores(self.family, *cores)
        size = f"{cores[0]}x{cores[1]}"
        if self.options.cores not in (None, size):
            raise WaferbenchError(
                f"This layout has {size} cores, but --cores asks for {self.options.cores}. Leave "
                "out --cores, or call device.layout() without a size."
            )
        self.options = options = self.options.model_copy(update={"engine": "cycle", "cores": size})
        self._check_faults(has_values=True)
        options.probes.check(*cores)
        self.layout = self.family.layout(
            LayoutContext(
                self.world,
                cores,
                arithmetic,
                options.seed,
                options.probes,
                self.checks,
                self.when_placed,
                self.when_failed,
            )
        )
        return self.layout

    def add(self, *statements: Statement) -> None:
        if self.layout:
            raise WaferbenchError("This device runs a layout. Make another one for arrays.")
        self.history += statements
        if self.is_skipping:
            self.skipped_launches += sum(map(program.launches, statements))
        else:
            self._pending += statements

    def add_uncharged(self, *statements: Statement) -> None:
        """A transfer of the emulator's own, such as a checkpoint: free to the machine."""
        self._pending += statements

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """Record work that an earlier run has done: it counts, but is not done again."""
        self.is_skipping = True
        try:
            yield
        finally:
            self.is_skipping = False

    def run(self, wanted: set[Variable]) -> None:
        """Afterwards the variables in `wanted` have values."""
        if self._failure is not None:
            raise WaferbenchError(f"This device stopped earlier ({self._failure}). Make a new one.")
        try:
            self._fit()
        except WaferbenchError:
            self._drop_pending()
            raise
        try:
            if self._pending and self.computes_values:
                self._execute(wanted)
        except BaseException as error:
            self._failure = error
            if isinstance(error, NonFiniteError):
                error.profile = self.profile()
            self.when_failed(error)
            raise
        for statement in walk(self._pending):
            if isinstance(statement, Load):
                statement.source = statement.prepare = None
            elif isinstance(statement, Store):
                statement.sink = None
        self._pending = []

    def profile(self) -> Profile | None:
        """All ranks must ask."""
        if isinstance(self.executor, ProfilingExecutor):
            return self.executor.profile()
        return Profile.of(Ledger().account()) if self.options.profile else None

    def aside(self, variables: Sequence[Variable], wanted: set[Variable]) -> Runner:
        """A runner on the host that has copies of these variables, and is no part of the program.

        A first run would fix the placement before the program is whole. So while the pending
        statements can be repeated unseen, the other runner repeats them; otherwise they run here.
        """
        other = Runner(
            load_machine("host", {}), Options.model_validate({"seed": self.options.seed}), True
        )
        if self.family and self.executor is None and can_rehearse(self._pending, variables):
            other._ranks = self._ranks = self._ranks or decompose(self.world, self.history)
            other.add(*rehearsal(self._pending))
            return other
        self.run(wanted)
        assert self.executor is not None
        other.executor = Executor(self.world, self.executor.ranks, None, 0, False)
        for each in dict.fromkeys(variables):
            other.executor.memory.allocate(each).values[...] = self.executor.memory.blocks[
                each
            ].values
        return other

    def _drop_pending(self) -> None:
        """After a refusal, so that a notebook can go on with what it has."""
        pending = set(self._pending)
        self.history = [each for each in self.history if each not in pending]
        self.dropped.update(variable for each in self._pending for variable in each.writes)
        self._pending, self._was_refused = [], True

    def _fit(self) -> None:
        """Planning costs time in proportion to the history, so it is redone only when that has
        doubled or has new shapes. The report checks the whole of it again."""
        grids = program.grids(self._pending)
        if len(self.history) <= 2 * self._checked_length and grids <= self._checked_grids:
            return
        first = self._checked_length == 0
        self._check_faults(self.uses_cycles and not self.options.estimate)
        if self.family is not None:
            placement = self.world.on_root("fit", self.placed)
            self.options.probes.check(placement.columns, placement.rows)
            self.placement = placement
        self._checked_length = len(self.history)
        self._checked_grids |= grids
        if first:
            self.when_placed()

    def _check_faults(self, has_values: bool) -> None:
        for name in ("cut", "flip", "upset"):
            if not getattr(self.options, name):
                continue
            if self.family is None or name not in self.family.faults:
                raise WaferbenchError(
                    f"{self.machine.name} takes no --{name}. --cut and --flip act on a wafer's "
                    "links, and --upset on an LPU; between chips, give --set dead_links=0-1."
                )
            if not has_values:
                raise WaferbenchError(
                    f"--{name} acts on real values. Add --engine cycle, and leave out --estimate."
                )

    def require_fit(self) -> None:
        if self.family is not None:
            self.world.on_root("fit", lambda: self.placed(is_timed=False))

    def placed(self, is_timed: bool = True) -> Placement:
        """Unless it `is_timed`, any that fits will do."""
        emulation, options = self.emulation(), self.options
        if self.placement is not None:
            try:
                emulation.fitter.check(self.placement, cores_are_fixed=True)
            except DoesNotFitError as error:
                raise DoesNotFitError(
                    f"{error} This device's cores were fixed when it first ran, so make a new one."
                ) from None
            return self.placement
        wrap = None if options.wrap == "auto" else options.wrap
        overlap = None if options.overlap == "auto" else options.overlap == "on"
        constraints = Constraints(options.core_counts, wrap, overlap, options.block)
        return (
            emulation.place(constraints)
            if is_timed
            else emulation.fitter.choose(constraints, lambda _: 0)
        )

    def emulation(self) -> Emulation:
        assert self.family is not None
        return Emulation(self.family, self.history)

    @keeping_subnormals()
    def _execute(self, wanted: set[Variable]) -> None:
        if self.executor is None:
            self.executor = self._new_executor()
        self.executor.observer = self.observer
        self.executor.launches += self.skipped_launches
        self.skipped_launches = 0
        self.executor.run(self._pending, wanted)

    def _new_executor(self) -> Executor:
        ranks = self._ranks or decompose(self.world, self.history)
        options, check = self.options, self.checks
        if options.profile:  # The cycle engine would give the same values, and is left the timing.
            return ProfilingExecutor(
                self.world, ranks, self.placement, options.seed, check, self.callers
            )
        if self.placement is None or not self.uses_cycles:
            return Executor(self.world, ranks, self.placement, options.seed, check)
        return CycleExecutor(
            self.world, ranks, self.placement, self.emulation, options.probes, options.seed, check
        )
