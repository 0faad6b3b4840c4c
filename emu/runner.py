"""Running what a device has recorded: first the fit, then the values, and on request the time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from emu import program
from emu.activity import Activity
from emu.cycle_executor import CycleExecutor
from emu.emulation import Emulation, family_of
from emu.fitting import Wishes
from emu.host.collectives import panels
from emu.host.executor import Executor, decompose
from emu.machines.schema import Machine
from emu.measurement import Measurement
from emu.options import Options
from emu.plan.placement import Placement
from emu.program import Load, Repeat, Statement, Store, Variable, walk
from emu.ranks.process import world
from emu.split import Split
from precision.environment import keeping_subnormals
from waferio.errors import DoesNotFitError, WaferbenchError


class Runner:
    """`history` is the program as the emulated machine sees it.

    The first run chooses the placement, and calls `when_placed` before any value is computed.
    """

    def __init__(self, machine: Machine, options: Options, allow_non_finite: bool) -> None:
        self.machine, self.options, self.family = machine, options, family_of(machine)
        self.world = world()
        self.history: list[Statement] = []
        self.placement: Placement | None = None
        self.when_placed: Callable[[], object] = lambda: None
        self.observer: Callable[[int], None] | None = None  # Told each step that a loop has done.
        self.dropped: set[Variable] = set()
        self._was_refused = False
        self._check_finite = not allow_non_finite
        self._pending: list[Statement] = []
        self._executor: Executor | None = None
        self._skipping, self._skipped_launches = False, 0
        self._checked_length = 0
        self._checked_grids: set[object] = set()
        self._failure: BaseException | None = None
        self._measured: tuple[int, Measurement] | None = None

    @property
    def compute_seconds(self) -> float:
        return self._executor.seconds if self._executor else 0.0

    @property
    def uses_cycles(self) -> bool:
        return self.options.engine == "cycle"

    @property
    def has_failed(self) -> bool:
        return self._failure is not None or self._was_refused

    def add(self, statement: Statement) -> None:
        self.history.append(statement)
        if self._skipping:
            self._skipped_launches += program.launches(statement)
        else:
            self._pending.append(statement)

    def add_uncharged(self, statement: Load | Store) -> None:
        """A transfer of the emulator's own, such as a checkpoint: free to the machine."""
        self._pending.append(statement)

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """Record work that an earlier run has done: it counts, but is not done again."""
        self._skipping = True
        try:
            yield
        finally:
            self._skipping = False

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
            if self._pending and not self.options.estimate:
                self._execute(wanted)
        except BaseException as error:
            self._failure = error
            raise
        for statement in walk(self._pending):
            if isinstance(statement, Load):
                statement.source = None
            elif isinstance(statement, Store):
                statement.sink = None
        self._pending = []

    def _drop_pending(self) -> None:
        """After a refusal, so that a notebook can go on with what it has."""
        pending = set(self._pending)
        self.history = [each for each in self.history if each not in pending]
        self.dropped.update(variable for each in self._pending for variable in each.writes)
        self._pending, self._was_refused = [], True

    def trim(self, wanted: set[Variable]) -> None:
        """Free what is not wanted, as the timer is about to need memory of its own."""
        if self._executor is not None:
            self._executor.keep_only(wanted)

    def measure(self) -> Measurement | None:
        """The machine's figures. The per-core counters stay on rank 0."""
        if self.placement is None:
            return None
        if self._measured is None or self._measured[0] != len(self.history):
            emulation, placement = self._emulation(), self.world.on_root("fit", self._placed)
            observed = self._observe(emulation, placement) if self.uses_cycles else None
            kept: list[Measurement] = []

            def work() -> Measurement:
                kept.append(emulation.measure(placement, observed))
                return Measurement(kept[0].figures, None)

            measurement = self.world.on_root("report", work)
            measurement = kept[0] if kept else measurement
            if self.options.trace and not self.uses_cycles:
                measurement = self._with_trace(measurement, emulation, placement)
            self._measured = len(self.history), measurement
        return self._measured[1]

    def assumptions(self) -> list[str]:
        notes = []
        loops = [each for each in walk(self.history) if isinstance(each, Repeat) and each.stop]
        if self.options.estimate and loops:
            notes.append("Loops with until= are assumed to take all their passes.")
        if self.family is not None and self.options.rounding != "nearest-even":
            notes.append(f"Rounding is set to {self.options.rounding}, at no cost in cycles.")
        if isinstance(self._executor, CycleExecutor):
            flips = {flip.link: "was" for flip in self.options.probes.flips}
            flips |= {flip.link: "was not: too few came" for flip in self._executor.probes.flips}
            notes += [
                f"A wavelet {link} was to have a bit flipped, and {x}." for link, x in flips.items()
            ]
        return notes

    def _observe(self, emulation: Emulation, placement: Placement) -> Activity | None:
        """If the values came in several runs, or not at all, the program runs again for its time."""
        executor = self._executor
        if isinstance(executor, CycleExecutor) and executor.has_timed(emulation.schedule):
            return executor.activity
        run = emulation.blank_run(self.world, placement, self.options.trace)
        for _ in run.transfers(None):
            pass
        return run.activity()

    def _with_trace(
        self, measurement: Measurement, emulation: Emulation, placement: Placement
    ) -> Measurement:
        """The timer has no instructions to show, so the cycle engine runs the program's start."""
        run = emulation.blank_run(self.world, placement, trace=True)
        run.fill_trace()
        start, whole = run.activity(), measurement.activity
        return replace(measurement, activity=start and whole and replace(whole, spans=start.spans))

    def _fit(self) -> None:
        """Planning costs time in proportion to the history, so it is redone only when that has
        doubled or has new shapes. The report checks the whole of it again."""
        grids = program.grids(self._pending)
        if len(self.history) <= 2 * self._checked_length and grids <= self._checked_grids:
            return
        first = self._checked_length == 0
        if (self.options.cut or self.options.flip) and (
            self.options.estimate or not self.uses_cycles
        ):
            raise WaferbenchError(
                "--cut and --flip need real wavelets. Add --engine cycle, and leave out --estimate."
            )
        if self.family is not None:
            placement = self.world.on_root("fit", self._placed)
            self.options.probes.check(placement.columns, placement.rows)
            self.placement = placement
        self._checked_length = len(self.history)
        self._checked_grids |= grids
        if first:
            self.when_placed()

    def _placed(self) -> Placement:
        emulation, options = self._emulation(), self.options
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
        return emulation.place(Wishes(options.core_counts, wrap, overlap))

    def _emulation(self) -> Emulation:
        assert self.family is not None
        return Emulation(self.family, self.history, self.options.chips)

    @keeping_subnormals()
    def _execute(self, wanted: set[Variable]) -> None:
        if self._executor is None:
            self._executor = self._new_executor()
        self._executor.observer = self.observer
        self._executor.launches += self._skipped_launches
        self._skipped_launches = 0
        self._executor.run(self._pending, wanted)

    def _new_executor(self) -> Executor:
        ranks, options, check = (
            decompose(self.world, self.history),
            self.options,
            self._check_finite,
        )
        if self.placement is None or not self.uses_cycles:
            return Executor(self.world, ranks, self._tiles, options.seed, check)
        return CycleExecutor(
            self.world, ranks, self.placement, self._emulation, options.probes, options.seed, check
        )

    def _tiles(self, axis: int, extent: int) -> Split:
        return self.placement.split(axis, extent) if self.placement else panels(extent)
