"""Running a recorded program on the emulated cores.

Between runs, the arrays that are still wanted rest in the ranks' blocks, at no cost to the machine.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import groupby

from emu.ir.operations import Load, Repeat, Statement, Store, walk
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.tasks import Plan, Storage, Task, calls_in
from emu.runtime.auditing import Auditor, needs_audit
from emu.runtime.emulation import Emulation
from emu.runtime.tiles import TilePoints, table_points, tile_points
from emu.targets.common.activity import Activity
from emu.targets.common.compiled import CycleRun
from emu.targets.common.probes import Probes
from emu.targets.host.executor import Executor
from emu.targets.host.faults import has_infinite_halos
from precision.simd.jit import Function


class CycleExecutor(Executor):
    """`emulation()` plans the whole history. What is not in that is a transfer free of charge."""

    def __init__(
        self,
        world: World,
        ranks: Decomposition,
        placement: Placement,
        emulation: Callable[[], Emulation],
        probes: Probes,
        seed: int,
        check: bool,
    ) -> None:
        super().__init__(world, ranks, placement, seed, check)
        self.probes = probes
        # A flipped bit gives values that the fast engine does not have.
        self._is_tampered_with = bool(probes.flips or probes.upset)
        self._placement, self._emulation = placement, emulation
        self._runs: list[tuple[list[Routine], Activity | None]] = []

    def run(self, statements: Sequence[Statement], kept: Collection[Variable]) -> None:
        emulation = self._emulation()
        later = list(statements)
        for is_charged, group in groupby(statements, emulation.schedule.parts.__contains__):
            batch = list(group)
            del later[: len(batch)]
            wanted = {*kept, *(variable for each in later for variable in each.reads)}
            if is_charged and not all(isinstance(each, Load | Store) for each in batch):
                self._emulate(emulation, batch, wanted)
                self.keep_only(wanted)
            else:
                super().run(batch, wanted)

    def has_timed(self, schedule: Plan) -> bool:
        """Whether one run did all the work of the program, and did it as it is now planned."""
        return [routines for routines, _ in self._runs] == [[c.routine for c in schedule.calls]]

    @property
    def activity(self) -> Activity | None:
        return self._runs[-1][1]

    def _emulate(self, emulation: Emulation, batch: list[Statement], wanted: set[Variable]) -> None:
        started, compiling = time.perf_counter(), Function.seconds_compiling
        schedule = emulation.schedule
        tasks = [task for each in batch for task in schedule.parts[each]]
        made = {variable: each for each in batch for variable in each.writes}
        kept: dict[Task, list[tuple[Variable, Storage]]] = {}
        for variable, statement in made.items():
            if variable in wanted and not isinstance(statement, Load):
                place = (variable, schedule.places[variable])
                kept.setdefault(schedule.parts[statement][-1], []).append(place)
        is_audited = not self._is_tampered_with and needs_audit(batch, self._check)
        # The cores would stop at an infinite boundary, though a kernel may discard it.
        is_left_to_audit = is_audited and any(map(has_infinite_halos, walk(batch)))
        job = replace(
            emulation.job(self.world, self._placement, self.probes),
            seed=self._seed,
            checks=self._check and not is_left_to_audit,
            launches=self.launches,
            tasks=tasks,
            kept=kept,
        )
        run = emulation.family.cycle_run(job)
        inputs = list(dict.fromkeys(v for each in batch for v in each.reads if v not in made))
        auditor = Auditor(self, inputs) if is_audited else None
        for variable in inputs:
            self._to_cores(run, variable, schedule.places[variable])
        for transfer in run.transfers(self.observer):
            self._move(run, transfer.statement, transfer.storages, wanted, auditor)
        for loop in walk(batch):
            if isinstance(loop, Repeat):
                loop.trips.extend(n for step, n in run.trips if step is loop.step)
        if auditor is not None:
            auditor.run(batch, ())
        elif self._is_tampered_with:
            _take_full_loops_as_unconverged(batch)
        for variable, storage in (place for places in kept.values() for place in places):
            self._from_cores(run, variable, storage, variable)

        self.launches, self.probes = run.launches(), run.probes()
        routines = [call.routine for call in calls_in(tasks)]
        self._runs = [*((each, None) for each, _ in self._runs[:1]), (routines, run.activity())]
        self.seconds += time.perf_counter() - started - (Function.seconds_compiling - compiling)

    def _move(
        self,
        run: CycleRun,
        statement: Load | Store,
        storages: list[Storage],
        wanted: set[Variable],
        auditor: Auditor | None,
    ) -> None:
        arrays = dict(zip((*statement.reads, *statement.writes), storages, strict=True))
        passing = [each for each in arrays if each not in self.memory.blocks]
        if isinstance(statement, Store):
            for variable in passing:
                self._from_cores(run, variable, arrays[variable], arrays[variable])
        self._transfer(statement)
        if isinstance(statement, Load):
            if auditor is not None:
                auditor.witness(statement)
            for variable, storage in arrays.items():
                self._to_cores(run, variable, storage)
            passing = [each for each in passing if each not in wanted]
        self.memory.release(passing)

    def _to_cores(self, run: CycleRun, variable: Variable, storage: Storage) -> None:
        if variable.table is not None:
            run.write(storage, *table_points(variable.table, self._placement, self.world))
            return
        points = self._points(variable, storage, every_copy=True)
        values = self.memory.blocks[variable].values[points.in_block].T
        run.write(storage, points.cores, points.elements, values)

    def _from_cores(
        self, run: CycleRun, variable: Variable, storage: Storage, holder: Storage | Variable
    ) -> None:
        points = self._points(variable, storage, every_copy=False)
        values = run.read(holder, points.cores, points.elements)
        self.memory.allocate(variable).values[points.in_block] = values.T

    def _points(self, variable: Variable, storage: Storage, every_copy: bool) -> TilePoints:
        region = self.ranks.region(variable.grid)
        if every_copy and not self.ranks.holds_first_copy(variable.grid):
            region = replace(region, shape=(region.shape[0], 0, 0))
        buffer = storage.layout.buffer(0, self._placement)
        return tile_points(variable, buffer, region, self._placement, every_copy)


def _take_full_loops_as_unconverged(statements: Sequence[Statement]) -> None:
    for loop in walk(statements):
        if isinstance(loop, Repeat):
            loop.unconverged.extend(None for passes in loop.trips if passes == loop.count)
