"""A plan in the cycle engine.

No value changes a time within a call. So the ranks share out the values, and rank 0 plays the
packets of the calls that were made, with nothing skipped or sampled.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.activity import Activity, Span
from emu.cluster.system import System
from emu.family import CycleJob, per_core_counters, wait_causes
from emu.plan.routines import Routine
from emu.plan.schedule import Storage, Transfer
from emu.plan.timeline import HostCopy, in_order
from emu.probes import Probes, traced_cores
from emu.program import Variable
from emu.rounds.lowering import Lowered
from emu.tensix.chip import Chip
from emu.tensix.cycle.values import WorkerValues
from emu.tensix.grid import tiles_of
from emu.tensix.kernels import Composer
from emu.tensix.lowering import work_of
from emu.tensix.noc.commands import COMPUTE, Await, Command, Delay
from emu.tensix.noc.timing import Performance
from emu.tensix.streams import CAUSES
from emu.timer.clock import IDLE
from emu.timer.model import in_turn

Values = NDArray[Any]

_THREADS = ("data movement 0", "data movement 1", "compute")
_TRACED_SEGMENTS = 100  # All that is played for a timeline alone.


class PlannedRun:
    def __init__(
        self, chip: Chip, system: System, job: CycleJob, lowered: Mapping[Routine, Lowered]
    ) -> None:
        self._chip, self._system, self._job, self._lowered = chip, system, job, lowered
        self._calls, self._waits = Counter[Routine](), Counter[str]()
        self._playlist: list[int] = []
        self._cycles = 0
        self._performance = self._rehearsed() if job.world.rank == 0 and lowered else None

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        self._values.write(storage, cores, elements, values)

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        return self._values.read(holder, cores, elements)

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        if self._job.seed is None:
            self._follow_events()
            return
        for task in self._values.run(self._job.tasks, observer):
            if isinstance(task, Transfer):
                self._join()
                yield task
            else:
                self._add(task.routine)
        self._join()

    def fill_trace(self) -> None:
        self._follow_events(_TRACED_SEGMENTS)

    def activity(self) -> Activity | None:
        if self._job.world.rank:
            return None
        given = self._chip.parameters
        calls = ((work_of(given, self._lowered[x]), times) for x, times in self._calls.items())
        per_core = per_core_counters(calls, self._job.placement)
        waits = {cause: self._waits[cause] for cause in wait_causes(self._job.placement)}
        if self._performance is None:
            return Activity(0, 0, waits, per_core)
        words = self._performance.word_hops
        return Activity(self._cycles, words, waits, per_core, spans=list(self._spans()))

    def launches(self) -> int:
        return self._values.launches

    def probes(self) -> Probes:
        return self._job.probes

    @cached_property
    def _values(self) -> WorkerValues:
        placement = self._job.placement
        tiles = tiles_of(self._chip, self._system, placement.columns, placement.rows)
        return WorkerValues(self._job, self._lowered, tiles)

    def _rehearsed(self) -> Performance:
        placement = self._job.placement
        composer = Composer(self._chip, self._system, placement, coarse=False)
        places = traced_cores(placement.cores[1:]) if self._job.probes.trace else []
        traced = [y * placement.columns + x for x, y in places]
        segments = [composer.add(*each) for each in self._lowered.items()]
        self._segments = dict(zip(self._lowered, segments, strict=True))
        return Performance(composer.score, traced)

    def _follow_events(self, most: int | None = None) -> None:
        if self._performance is None:
            return
        for event in islice(in_order(self._job.events), most):
            if isinstance(event, HostCopy):
                self._join(most)
            else:
                self._add(self._job.schedule.routines[event])
        self._join(most)

    def _add(self, routine: Routine) -> None:
        self._calls[routine] += 1
        if self._performance:
            self._playlist += in_turn(self._segments[routine])

    def _join(self, most: int | None = None) -> None:
        """All cores idle until the last is done."""
        if self._performance and self._playlist:
            starts = np.full(math.prod(self._job.placement.cores), self._cycles)
            ends = np.rint(self._performance.play(self._playlist[:most], starts).max(axis=1))
            for cause, waited in zip(CAUSES, self._performance.waits.tolist(), strict=False):
                self._waits[cause] += round(waited)
            self._cycles, self._playlist = int(ends.max()), []
            self._waits[IDLE] += int((self._cycles - ends).sum())

    def _spans(self) -> Iterator[Span]:
        assert self._performance is not None
        for core, thread, command, start, end in self._performance.spans():
            y, x = divmod(core, self._job.placement.columns)
            if thread == COMPUTE or not isinstance(command, Await):
                yield Span((x, y), _THREADS[thread], _name(command), start, end, "")


def _name(command: Command) -> str:
    if isinstance(command, Await):
        return CAUSES[command.cause].replace("_", " ")
    return command.name if isinstance(command, Delay) else type(command).__name__.lower()
