"""A program's values: the host's loops over calls, and what the host reads and writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.family import CycleJob
from emu.plan.schedule import Call, Loop, Storage, Task, Transfer
from emu.program import Apply, Variable
from emu.rounds.arithmetic import Frame
from emu.rounds.faults import Watch
from emu.rounds.post import Codes, Integers, Workers
from precision.encoding import decode, encode

Values = NDArray[Any]


class Computation(ABC):
    """A family gives it memory and calls. `elements` and `codes` have a row for each worker."""

    def __init__(self, job: CycleJob, workers: Workers) -> None:
        self.job, self.workers, self.launches = job, workers, job.launches
        self._everyone = np.arange(len(workers.cores))
        self._kept: dict[Variable, Codes] = {}

    @abstractmethod
    def put(
        self, storage: Storage, numbers: Integers, elements: Integers, codes: Codes
    ) -> None: ...

    @abstractmethod
    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes: ...

    @abstractmethod
    def call(self, call: Call, frame: Frame) -> None: ...

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        codes = encode(values, storage.format).astype(np.uint32)
        self.workers.write(cores, elements, codes, partial(self.put, storage))

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        def get(numbers: Integers, own: Integers) -> Codes:
            if isinstance(holder, Storage):
                return self.get(holder, numbers, own)
            return np.asarray(self._kept[holder][numbers[:, None], own])

        return decode(self.workers.read(cores, elements, get), holder.format)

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
            for variable, storage in self.job.kept.get(task, ()):
                size = storage.layout.buffer(0, self.job.placement).size
                self._kept[variable] = self.get(storage, self._everyone, self._first(size))

    def _loop(
        self, loop: Loop, observer: Callable[[int], None] | None
    ) -> Iterator[Call | Transfer]:
        statement, done = loop.statement, 0
        starts = np.full((len(self._everyone), 1), statement.start).astype(np.uint32)
        self.put(loop.step, self._everyone, self._first(1), starts)
        while done < statement.count:
            yield from self.run(loop.body, None, statement.start + done)
            if observer is not None:
                observer(statement.start + done)
            done += 1
            if loop.stop and self._is_set(loop.stop):
                break
        if loop.stop and done:
            statement.trips.append(done)

    def _call(self, call: Call, step: int | None) -> None:
        job, workers, statement, grid = self.job, self.workers, call.statement, call.routine.grid
        splits = [job.placement.split(axis, grid[axis]) for axis in range(3)]
        origins = [x.edges()[own % x.parts] for x, own in zip(splits, workers.tiles, strict=True)]
        watch = Watch(workers, call) if job.checks else None

        numbers = statement.numbers if isinstance(statement, Apply) else ()
        periodic = statement.graph.signature.periodic if isinstance(statement, Apply) else ()
        frame = Frame(
            numbers, job.seed or 0, self.launches, grid, np.array(origins), periodic, watch
        )
        self.call(call, frame)
        self.launches += call.counted
        if watch:
            watch.check(step)

    def _is_set(self, flag: Storage) -> bool:
        """On the first core."""
        flags = self.get(flag, self._everyone, self._first(1))
        return bool(self.job.world.broadcast(flags[:1].any()))

    def _first(self, count: int) -> Integers:
        return np.broadcast_to(np.arange(count), (len(self._everyone), count))
