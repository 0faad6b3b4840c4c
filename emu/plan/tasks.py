"""A program as calls of routines on storages. This does not depend on the placement.

A variable lives from its definition to its last use. An output takes over the storage of an input
that dies, and a loop's state stays in one set of storages.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_

from emu.ir.lookups import Gather
from emu.ir.operations import Apply, KernelStatement, Load, Repeat, Skip, Store
from emu.ir.sparse_blocks import AnyTable
from emu.ir.statement import Statement, last_uses
from emu.ir.variable import Variable
from emu.plan.exchange import exchanged_halo
from emu.plan.kernels import KernelRoutine
from emu.plan.routines import (
    IdleRoutine,
    LookupSizes,
    LoopRoutine,
    Routine,
    SetupRoutine,
    TileLayout,
)
from emu.plan.selection import routine_for
from precision.formats import Format
from precision.kernel.graph import Triple
from precision.kernel.reach import Halo, reaches

_USUAL_SIZES = LookupSizes()
_LEAST_REGISTERS = 3  # With fewer each, a loop's kernels keep none.


@dataclass(eq=False)
class Storage:
    """Room for an array on every core, from the `first` task to the `last`."""

    grid: Triple
    format: Format
    first: int
    last: int
    table: AnyTable | None = None
    length: int = 0  # Of a vector that is spread over the grid.
    ghosts: Halo = field(default_factory=Halo)

    @property
    def layout(self) -> TileLayout:
        return TileLayout(self.grid, self.format, self.ghosts, self.table)


@dataclass(eq=False)
class Call:
    """A routine on storages. It is `counted` as so many launches, which key random bits."""

    number: int
    statement: Statement | None
    inputs: list[Storage]
    outputs: list[Storage]
    counted: int = 1
    registers: range = range(0)  # Those that a kernel keeps loaded through its loop.
    prepares: Call | None = None  # The call whose registers this one loads.
    sizes: LookupSizes = _USUAL_SIZES

    @property
    def numbers(self) -> tuple[float, ...]:
        """The scalar arguments of a kernel."""
        return self.statement.numbers if isinstance(self.statement, KernelStatement) else ()

    @property
    def periodic(self) -> tuple[bool, ...]:
        """By axis: whether a kernel's `emu.index` wraps round the edges."""
        graph = self.statement and self.statement.kernel
        return graph.signature.periodic if graph else (False,) * 3

    @cached_property
    def arguments(self) -> list[Storage]:
        """The storages to pass. A kernel gets each once, as its steps depend on aliasing."""
        every = self.inputs + self.outputs
        is_plain = self.statement is None or isinstance(self.statement, Apply)
        return list(dict.fromkeys(every)) if is_plain else every

    @cached_property
    def routine(self) -> Routine:
        """The routine to call. Valid once the plan is complete: later kernels may widen ghosts."""
        statement, layouts = self.statement, tuple(storage.layout for storage in self.arguments)
        if statement is None:
            return SetupRoutine(of=self.prepares.routine) if self.prepares else LoopRoutine()
        if isinstance(statement, Skip):
            return IdleRoutine()
        if not isinstance(statement, Apply):
            return routine_for(statement, layouts, self.inputs[0] is self.outputs[0], self.sizes)
        return KernelRoutine(
            statement.on_cores,
            layouts,
            tuple(map(self.arguments.index, self.inputs)),
            tuple(map(self.arguments.index, self.outputs)),
            tuple(variable.boundaries for variable in statement.reads),
            self.registers,
        )


@dataclass(eq=False)
class Transfer:
    statement: Load | Store
    storages: list[Storage]


@dataclass(eq=False)
class LoopTask:
    statement: Repeat
    body: list[Task]
    step: Storage
    stop: Storage | None


Task = Call | Transfer | LoopTask


class Plan:
    """`tasks` is the program, and `parts` has the tasks of each statement.

    The kernels of each innermost loop share out so many `registers`.
    """

    def __init__(
        self, program: Sequence[Statement], registers: int = 0, sizes: LookupSizes = _USUAL_SIZES
    ) -> None:
        self.statements, self._registers, self._sizes = program, registers, sizes
        self.storages: list[Storage] = []
        self._homes: dict[Variable, Storage] = {}
        self._now = 0
        self.places: dict[Variable, Storage] = {}  # Where each result is put.
        self.parts: dict[Statement, list[Task]] = {}
        self.tasks = self._block(program, last_uses(program, ()), {})
        _even_out_ghosts(self.calls)

    @cached_property
    def calls(self) -> list[Call]:
        return list(calls_in(self.tasks))

    @cached_property
    def largest_grid(self) -> Triple:
        grids = sorted({storage.grid for storage in self.storages})
        return max(grids, key=math.prod, default=(1, 1, 1))

    @cached_property
    def routines(self) -> list[Routine]:
        return list(dict.fromkeys(call.routine for call in self.calls))

    def _block(
        self,
        statements: Sequence[Statement],
        deaths: list[list[Variable]],
        preferred: dict[Variable, Storage],
    ) -> list[Task]:
        for statement, dying in zip(statements, deaths, strict=True):
            if isinstance(statement, Repeat):
                self.parts[statement] = self._loop(statement, dying)
                continue
            self._now += 1
            inputs = [self._use(variable) for variable in statement.reads]
            spent = [self._homes.pop(v) for v in dying if v in statement.reads]
            outputs = self._place(statement, spent if statement.works_in_place else [], preferred)
            self.places.update(zip(statement.writes, outputs, strict=True))
            self._forget(dying)
            if isinstance(statement, Load | Store):
                self.parts[statement] = [Transfer(statement, inputs + outputs)]
            elif statement.is_check:
                self.parts[statement] = []
            else:
                self.parts[statement] = [self._call(statement, inputs, outputs)]
        return [task for statement in statements for task in self.parts[statement]]

    def _place(
        self, statement: Statement, spent: list[Storage], preferred: dict[Variable, Storage]
    ) -> list[Storage]:
        """Give each output the loop storage that it is bound for, or a spent input's, or new."""
        occupied = set(self._homes.values())
        if not statement.works_in_place:
            occupied.update(home for home in preferred.values() if home.last == self._now)
        for variable in statement.writes:
            if variable in preferred and preferred[variable] not in occupied:
                self._homes[variable] = preferred[variable]
                occupied.add(preferred[variable])
        for variable in statement.writes:
            if variable not in self._homes:
                form = (variable.grid, variable.format)
                free = [s for s in spent if s not in occupied and (s.grid, s.format) == form]
                self._homes[variable] = free[0] if free else self._new(variable)
                occupied.add(self._homes[variable])
        return [self._use(variable) for variable in statement.writes]

    def _loop(self, loop: Repeat, dying: list[Variable]) -> list[Task]:
        self._now += 1
        opening, homes = self._enter(loop, dying)
        first = self._now
        self._homes.update(zip(loop.carried, homes, strict=True))
        counter = self._homes[loop.step] = self._new(loop.step)

        body = self._block(loop.body, loop.deaths, dict(zip(loop.returned, homes, strict=True)))
        stop = self._homes[loop.stop] if loop.stop else None
        if stop in homes and loop.stop not in loop.returned:
            assert loop.stop is not None and stop is not None
            flag, stop = stop, self._new(loop.stop)
            body += self._copies([loop.stop], [flag], [stop])
        ends = [self._use(variable) for variable in loop.returned]
        body += self._copies(loop.returned, ends, homes)
        if loop.stop in loop.returned:
            stop = homes[loop.returned.index(loop.stop)]
        self._now += 1
        body.append(Call(self._now, None, [counter], [counter], counted=0))

        for storage in (*homes, counter, *map(self._use, loop.captured), *filter(None, [stop])):
            storage.last = self._now
        self._forget(v for v in (*loop.carried, *loop.kept) if v not in loop.captured)
        self._homes.update(zip(loop.writes, homes, strict=True))
        self.places.update(zip(loop.writes, homes, strict=True))
        self._forget(dying)
        setup = [Call(first, None, [], [], 0, prepares=call) for call in self._keepers(loop, body)]
        return [*opening, *setup, LoopTask(loop, body, counter, stop)]

    def _keepers(self, loop: Repeat, body: list[Task]) -> list[Call]:
        """Give the kernels of an innermost loop their registers, and return those calls."""
        calls = [task for task in body if isinstance(task, Call)]
        kernels = [call for call in calls if isinstance(call.statement, Apply)]
        kernels = [call for call in kernels if math.prod(call.outputs[0].grid) > 1]
        share = self._registers // max(1, len(kernels))
        if share < _LEAST_REGISTERS or not loop.count or any(s.nested for s in loop.body):
            return []
        for number, call in enumerate(kernels):
            call.registers = range(number * share, (number + 1) * share)
        return kernels

    def _enter(self, loop: Repeat, dying: list[Variable]) -> tuple[list[Task], list[Storage]]:
        """The copies that set up a loop's state, and the storages in which it stays."""
        spent = [v for v in loop.initial if v in dying and v not in loop.captured]
        starts = [self._use(variable) for variable in loop.initial]
        homes: list[Storage] = []
        for variable, start in zip(loop.initial, starts, strict=True):
            homes.append(start if variable in spent and start not in homes else self._new(variable))
        self._forget(spent)
        return self._copies(loop.initial, starts, homes), homes

    def _copies(
        self, variables: Sequence[Variable], sources: list[Storage], targets: list[Storage]
    ) -> list[Task]:
        """Make all the moves as if at once: one call for the arrays of each grid."""
        moves = [m for m in zip(variables, sources, targets, strict=True) if m[1] is not m[2]]
        tasks: list[Task] = []
        for grid in dict.fromkeys(variable.grid for variable, _, _ in moves):
            reads, inputs, outputs = zip(*(m for m in moves if m[0].grid == grid), strict=True)
            self._now += 1
            for storage in (*inputs, *outputs):
                storage.last = self._now
            copy = Apply.copy(reads, reads)
            tasks.append(Call(self._now, copy, list(inputs), list(outputs), counted=0))
        return tasks

    def _call(self, statement: Statement, inputs: list[Storage], outputs: list[Storage]) -> Call:
        if statement.kernel:
            halos = reaches(statement.kernel)[1]
            for variable, storage, halo in zip(statement.reads, inputs, halos, strict=True):
                if halo:
                    storage.ghosts |= exchanged_halo(halo, variable.boundaries)
        return Call(self._now, statement, inputs, outputs, statement.launches, sizes=self._sizes)

    def _use(self, variable: Variable) -> Storage:
        storage = self._homes[variable]
        storage.last = self._now
        return storage

    def _forget(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            self._homes.pop(variable, None)

    def _new(self, variable: Variable) -> Storage:
        now = self._now
        storage = Storage(variable.grid, variable.format, now, now, variable.table, variable.length)
        self.storages.append(storage)
        return storage


def _even_out_ghosts(calls: Sequence[Call]) -> None:
    """Give like gathers across both axes the same ghosts, so that they share one long routine."""
    alike: dict[Hashable, list[Storage]] = defaultdict(list)
    for call in calls:
        gather = call.statement
        if isinstance(gather, Gather) and len(gather.crossing_axes) == 2:
            kind = gather.axes, gather.requests, gather.reads[0].grid, gather.reads[0].format
            alike[kind, "source"].append(call.inputs[0])
            alike[kind, "result"].append(call.outputs[0])
    for storages in alike.values():
        ghosts = reduce(or_, (storage.ghosts for storage in storages))
        for storage in storages:
            storage.ghosts = ghosts


def calls_in(tasks: Sequence[Task]) -> Iterator[Call]:
    for task in tasks:
        if isinstance(task, LoopTask):
            yield from calls_in(task.body)
        elif isinstance(task, Call):
            yield task
