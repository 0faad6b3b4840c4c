"""A program's values: the host's loops over calls, and what the host reads and writes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.family import CycleJob
from emu.plan.memory import allocate, map_memory
from emu.plan.routines import Routine
from emu.plan.schedule import Call, Loop, Storage, Task, Transfer
from emu.plan.steps import Buffer
from emu.program import Apply, Variable
from emu.tensix.cycle.arithmetic import Frame
from emu.tensix.cycle.calls import run_call
from emu.tensix.cycle.faults import Watch
from emu.tensix.cycle.workers import Workers
from emu.tensix.lowering import Lowered
from emu.tensix.noc.commands import Tile
from emu.tensix.program import CoreProgram
from precision.encoding import decode, encode

Values = NDArray[Any]


class Computation:
    """A worker's cells are reused as its bytes are, by the lifetimes of the plan."""

    def __init__(
        self, job: CycleJob, lowered: Mapping[Routine, Lowered], tiles: Sequence[Tile]
    ) -> None:
        self._job, self._lowered, self.launches = job, lowered, job.launches
        self._scratch = cache(lambda program: allocate(program.scratch))
        cells = {
            routine: max(self._scratch(program).bytes for program in each.programs)
            for routine, each in lowered.items()
        }
        memory = map_memory(job.schedule, job.placement, lambda format: 1, cells)
        self._addresses, top = dict[Any, int](memory.addresses), memory.bytes
        for variable, storage in (place for places in job.kept.values() for place in places):
            self._addresses[variable], top = top, top + self._cells(storage)
        self._width = top
        self._workers = Workers(job.world, job.placement, tiles, top)

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        codes = encode(values, storage.format).astype(np.uint32)
        self._workers.write(cores, self._addresses[storage] + elements, codes)

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        return decode(self._workers.read(cores, self._addresses[holder] + elements), holder.format)

    def run(
        self, tasks: Sequence[Task], observer: Callable[[int], None] | None, step: int | None = None
    ) -> Iterator[Call | Transfer]:
        """Yields each call once it is done, and each transfer for the host to do."""
        for task in tasks:
            if isinstance(task, Loop):
                yield from self._loop(task, observer)
            else:
                if isinstance(task, Call):
                    self._call(task, step)
                yield task
            for variable, storage in self._job.kept.get(task, ()):
                size = self._cells(storage)
                self._everywhere(variable)[:, :size] = self._everywhere(storage)[:, :size]

    def _loop(
        self, loop: Loop, observer: Callable[[int], None] | None
    ) -> Iterator[Call | Transfer]:
        statement, done = loop.statement, 0
        self._everywhere(loop.step)[:, 0] = statement.start
        while done < statement.count:
            yield from self.run(loop.body, None, statement.start + done)
            if observer is not None:
                observer(statement.start + done)
            done += 1
            if loop.stop and self._job.world.broadcast(self._everywhere(loop.stop)[:1, 0].any()):
                break
        if loop.stop and done:
            statement.trips.append(done)

    def _call(self, call: Call, step: int | None) -> None:
        job, workers, statement, grid = self._job, self._workers, call.statement, call.routine.grid
        splits = [job.placement.split(axis, grid[axis]) for axis in range(3)]
        origins = [x.edges()[own % x.parts] for x, own in zip(splits, workers.tiles, strict=True)]
        watch = Watch(workers, call) if job.checks else None

        def frame_of(program: CoreProgram) -> Frame:
            def address_of(buffer: Buffer) -> int:
                if buffer.argument is None:
                    return self._addresses[call] + int(self._scratch(program).addresses[buffer])
                return self._addresses[call.arguments[buffer.argument]]

            return Frame(
                address_of,
                statement.numbers if isinstance(statement, Apply) else (),
                job.seed or 0,
                self.launches,
                grid,
                np.array(origins),
                statement.graph.signature.periodic if isinstance(statement, Apply) else (),
                watch,
            )

        run_call(workers, self._lowered[call.routine], frame_of)
        self.launches += call.counted
        if watch:
            watch.check(step)

    def _everywhere(self, holder: Storage | Variable) -> Values:
        """By worker, the cells from its address on."""
        return self._workers.memory.reshape(-1, self._width)[:, self._addresses[holder] :]

    def _cells(self, storage: Storage) -> int:
        return storage.layout.buffer(0, self._job.placement).size
