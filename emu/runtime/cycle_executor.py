"""Running a recorded program on the emulated cores.

Between runs, the arrays that are still wanted rest in the ranks' blocks, at no cost to the machine.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import groupby

from emu.ir.operations import Load, Repeat, Store
from emu.ir.program import Program
from emu.ir.statement import inputs_of, walk
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.passes.dead_code import results_of
from emu.passes.traffic import with_displacements
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.tasks import Storage, Task, calls_in
from emu.runtime.auditing import Auditor, Scout, can_be_scouted, misleads_checks, needs_audit
from emu.runtime.tiles import TilePoints, table_points, tile_points
from emu.targets.common.activity import Activity
from emu.targets.common.compiled import Compiled, CycleJob, CycleRun
from emu.targets.common.family import Family
from emu.targets.common.probes import Probes
from emu.targets.host.executor import Executor
from precision.simd.jit import Function


class CycleExecutor(Executor):
    """`compile` is given each program that it runs, with a load for each operand from before."""

    def __init__(
        self,
        world: World,
        ranks: Decomposition,
        placement: Placement | None,
        seed: int,
        check: bool,
        family: Family,
        compile: Callable[[Program], Compiled],
        probes: Probes,
    ) -> None:
        super().__init__(world, ranks, placement, seed, check)
        assert placement is not None
        self.probes = probes
        # A flipped bit gives values that the fast engine does not have.
        self._is_tampered_with = bool(probes.flips or probes.upset)
        self._placement, self._family, self._compile = placement, family, compile
        self._runs: list[tuple[list[Routine], Activity | None]] = []

    def run(self, program: Program) -> None:
        later = list(program.statements)
        for is_free, group in groupby(program.statements, lambda statement: statement.is_free):
            batch = tuple(group)
            del later[: len(batch)]
            wanted = program.outputs.union(*(statement.reads for statement in later))
            if is_free or all(statement.is_transfer for statement in batch):
                super().run(Program(batch, wanted))
            else:
                self._emulate(Program(batch, wanted))
                self.keep_only(wanted)

    def has_timed(self, compiled: Compiled) -> bool:
        """Whether one run did all the work of the program, and did it as it is now planned."""
        whole = [call.routine for call in compiled.plan.calls]
        return [routines for routines, _ in self._runs] == [
            whole
        ] and self._placement == compiled.placement

    @property
    def activity(self) -> Activity | None:
        return self._runs[-1][1]

    def _emulate(self, program: Program) -> None:
        started, compiling = time.perf_counter(), Function.seconds_compiling
        batch, wanted = program.statements, program.outputs
        written = {variable for statement in batch for variable in statement.writes}
        inputs = inputs_of(batch)
        loads = tuple(Load((), (variable,), None) for variable in inputs)
        results = results_of(batch, wanted) | (wanted & written)
        scout = None
        if can_be_scouted(batch) and not self._is_tampered_with:
            (scout := Scout(self, inputs)).run(Program(batch))
        measured = with_displacements(batch, self.loops.displacements)
        compiled = self._compile(Program(loads + measured, results))
        plan, self._placement = compiled.plan, compiled.placement  # It may have fewer cores.
        optimised = plan.statements[len(loads) :]
        tasks = [task for statement in optimised for task in plan.parts[statement]]
        kept: dict[Task, list[tuple[Variable, Storage]]] = {}
        for statement in (s for s in optimised if not isinstance(s, Load)):
            if places := [(v, plan.places[v]) for v in statement.writes if v in wanted]:
                kept.setdefault(plan.parts[statement][-1], []).extend(places)
        # The cores would stop at values that the program discards, and miss those of removed work.
        is_misleading = self._check and misleads_checks(batch, optimised, self._placement)
        is_audited = not self._is_tampered_with and (
            is_misleading or needs_audit(batch, self._check)
        )
        is_left_to_audit = is_audited and is_misleading
        job = CycleJob(
            self.world,
            compiled,
            self.probes,
            seed=self._seed,
            checks=self._check and not is_left_to_audit,
            launches=self.launches,
            tasks=tasks,
            kept=kept,
        )
        run = self._family.cycle_run(job)
        auditor = scout or (Auditor(self, inputs) if is_audited else None)
        for variable in inputs:
            self._to_cores(run, variable, plan.places[variable])
        for transfer in run.transfers(self.observer):
            self._move(run, transfer.statement, transfer.storages, wanted, auditor)
        for step, passes in run.trips:
            self.loops.trips[step].append(passes)
        if auditor is not None and auditor is not scout:
            auditor.run(Program(batch))
        elif self._is_tampered_with:
            for loop in (statement for statement in walk(batch) if isinstance(statement, Repeat)):
                self.loops.take_full_runs_as_unconverged(loop)
        for variable, storage in (place for places in kept.values() for place in places):
            self._from_cores(run, variable, storage, variable)

        self.launches = (
            auditor.launches if auditor else self.launches + sum(s.launches for s in batch)
        )
        self.probes = run.probes()
        routines = [call.routine for call in calls_in(tasks)]
        self._runs = [*((first, None) for first, _ in self._runs[:1]), (routines, run.activity())]
        self.seconds += time.perf_counter() - started - (Function.seconds_compiling - compiling)

    def _move(
        self,
        run: CycleRun,
        statement: Load | Store,
        storages: list[Storage],
        wanted: Collection[Variable],
        auditor: Auditor | None,
    ) -> None:
        arrays = dict(zip((*statement.reads, *statement.writes), storages, strict=True))
        passing = [variable for variable in arrays if variable not in self.memory.blocks]
        if isinstance(statement, Store):
            for variable in passing:
                self._from_cores(run, variable, arrays[variable], arrays[variable])
        if isinstance(statement, Load) and isinstance(auditor, Scout):
            auditor.hand_over(statement)
        else:
            self._transfer(statement)
            if isinstance(statement, Load) and auditor is not None:
                auditor.witness(statement)
        if isinstance(statement, Load):
            for variable, storage in arrays.items():
                self._to_cores(run, variable, storage)
            passing = [variable for variable in passing if variable not in wanted]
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
