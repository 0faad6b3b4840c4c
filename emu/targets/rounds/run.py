"""A plan in the cycle engine of Tensix or of the LPU.

No value changes the time of a call on these machines. So the ranks share out the cores' values,
and a family's `Clock` times the calls that were made.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from emu.ir.variable import Variable
from emu.plan.routines import Routine
from emu.plan.tasks import Call, LoopTask, Storage, Task, Transfer
from emu.plan.timeline import Event, tally
from emu.targets.common.activity import Activity
from emu.targets.common.compiled import CycleJob, Values
from emu.targets.common.probes import Probes
from emu.targets.rounds.arithmetic import Frame, NonFiniteTracker
from emu.targets.rounds.workers import Codes, Integers, Workers
from precision.encoding import decode, encode


class Cores(Protocol):
    """The memory of a rank's cores. `elements` and `codes` have a row for each of `numbers`."""

    workers: Workers

    def put(
        self, storage: Storage, numbers: Integers, elements: Integers, codes: Codes
    ) -> None: ...

    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes: ...

    def call(self, frame: Frame) -> None: ...

    def was_upset(self) -> bool:
        """Whether --upset has flipped a bit, on any rank."""


class Clock(Protocol):
    def add(self, routine: Routine) -> None:
        """Time one more call."""

    def barrier(self) -> None:
        """All cores wait for the last of them, as they do before a transfer."""

    def follow(self, events: Sequence[Event], only_for_trace: bool) -> None:
        """Time a whole run that computes no values."""

    def activity(self, calls: Mapping[Routine, int]) -> Activity: ...


class PlannedRun:
    """The `CycleRun` of both families. `new_cores` allocates memory, only if values are needed."""

    def __init__(self, job: CycleJob, new_cores: Callable[[], Cores], clock: Clock) -> None:
        self.trips: list[tuple[Variable, int]] = []
        self._job, self._new_cores, self._clock = job, new_cores, clock
        self._launches, self._calls = job.launches, Counter[Routine]()
        self._kept: dict[Variable, Codes] = {}

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        codes = encode(values, storage.format).astype(np.uint32)
        self._cores.workers.write(cores, elements, codes, partial(self._cores.put, storage))

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        def get(numbers: Integers, indices: Integers) -> Codes:
            if isinstance(holder, Storage):
                return self._cores.get(holder, numbers, indices)
            return np.asarray(self._kept[holder][numbers[:, None], indices])

        return decode(self._cores.workers.read(cores, elements, get), holder.format)

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        if self._job.seed is None:
            self._follow_events(only_for_trace=False)
        else:
            yield from self._run(self._job.tasks, observer, None)
            self._clock.barrier()

    def fill_trace(self) -> None:
        self._follow_events(only_for_trace=True)

    def activity(self) -> Activity | None:
        return None if self._job.world.rank else self._clock.activity(self._calls)

    def probes(self) -> Probes:
        probes = self._job.probes
        is_upset = probes.upset and self._cores.was_upset()
        return replace(probes, was_upset=True) if is_upset else probes

    @cached_property
    def _cores(self) -> Cores:
        return self._new_cores()

    def _follow_events(self, only_for_trace: bool) -> None:
        counts, routines = tally(self._job.events), self._job.compiled.plan.routines
        self._calls.update({routine: counts[number] for number, routine in enumerate(routines)})
        self._clock.follow(self._job.events, only_for_trace)

    def _run(
        self, tasks: Sequence[Task], observer: Callable[[int], None] | None, step: int | None
    ) -> Iterator[Transfer]:
        """Run tasks, and yield at each transfer. `step` is the index of the loop around them."""
        for task in tasks:
            if isinstance(task, LoopTask):
                yield from self._loop(task, observer)
            elif isinstance(task, Call):
                self._call(task, step)
            else:
                self._clock.barrier()
                yield task
            for variable, storage in self._job.kept.get(task, ()):
                size = storage.layout.buffer(0, self._job.placement).size
                self._kept[variable] = self._cores.get(storage, *self._on_every_core(size))

    def _loop(self, loop: LoopTask, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        statement, trips = loop.statement, 0
        numbers, elements = self._on_every_core(1)
        starts = np.full(elements.shape, statement.start).astype(np.uint32)
        self._cores.put(loop.step, numbers, elements, starts)
        while trips < statement.count:
            yield from self._run(loop.body, None, statement.start + trips)
            if observer is not None:
                observer(statement.start + trips)
            trips += 1
            if loop.stop and self._is_set_on_first_core(loop.stop):
                break
        if loop.stop and trips:
            self.trips.append((statement.step, trips))

    def _call(self, call: Call, step: int | None) -> None:
        job, workers, grid = self._job, self._cores.workers, call.routine.grid
        splits = [job.placement.split(axis, grid[axis]) for axis in range(3)]
        tiles = zip(splits, workers.tiles, strict=True)
        origins = np.array([split.edges()[tile % split.parts] for split, tile in tiles])
        tracker = NonFiniteTracker(workers, call) if job.checks else None
        self._cores.call(Frame(call, job.seed or 0, self._launches, origins, tracker))
        self._launches += call.counted
        if tracker:
            tracker.check(step)
        self._calls[call.routine] += 1
        self._clock.add(call.routine)

    def _is_set_on_first_core(self, flag: Storage) -> bool:
        flags = self._cores.get(flag, *self._on_every_core(1))
        return bool(self._job.world.broadcast(flags[:1].any()))

    def _on_every_core(self, count: int) -> tuple[Integers, Integers]:
        """The numbers of this rank's cores, and the first `count` elements on each."""
        cores = len(self._cores.workers.cores)
        return np.arange(cores), np.broadcast_to(np.arange(count), (cores, count))
