"""The time of a plan in the cycle engine: rank 0 simulates every packet, and skips nothing."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from emu.machines.system import System
from emu.plan.loops import unrolled
from emu.plan.routines import Routine
from emu.plan.timeline import Event, HostCopy
from emu.targets.common.activity import IDLE, Activity, Span
from emu.targets.common.compiled import CycleJob
from emu.targets.common.family import per_core_counters, wait_causes
from emu.targets.common.probes import traced_cores
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import work_of
from emu.targets.tensix.kernels import KernelBuilder
from emu.targets.tensix.lowering import WorkerPrograms
from emu.targets.tensix.noc.commands import COMPUTE, Await, Command, Delay
from emu.targets.tensix.noc.simulator import Simulator
from emu.targets.tensix.streams import CAUSES

_THREADS = ("data movement 0", "data movement 1", "compute")
_TRACED_SEGMENTS = 100  # The most that are simulated when only a timeline is wanted.


class NocClock:
    def __init__(self, chip: Chip, system: System, job: CycleJob) -> None:
        self._chip, self._system, self._job = chip, system, job
        self._lowered: Mapping[Routine, WorkerPrograms] = job.compiled.core_programs
        self._sequence: list[int] = []
        self._cycles, self._waits = 0, Counter[str]()
        self._simulator = self._new_simulator() if job.world.rank == 0 and self._lowered else None

    def activity(self, calls: Mapping[Routine, int]) -> Activity:
        params, lowered = self._chip.parameters, self._lowered
        work = ((work_of(params, lowered[routine]), times) for routine, times in calls.items())
        per_core = per_core_counters(work, self._job.placement)
        waits = {cause: self._waits[cause] for cause in wait_causes(self._job.placement)}
        if self._simulator is None:
            return Activity(0, 0, waits, per_core)
        words = self._simulator.word_hops
        return Activity(self._cycles, words, waits, per_core, spans=list(self._spans()))

    def _new_simulator(self) -> Simulator:
        placement = self._job.placement
        builder = KernelBuilder(self._chip, self._system, placement, coarse=False)
        coords = traced_cores(placement.cores[1:]) if self._job.probes.trace else []
        traced = [y * placement.columns + x for x, y in coords]
        segments = [builder.add(*pair) for pair in self._lowered.items()]
        self._segments = dict(zip(self._lowered, segments, strict=True))
        return Simulator(builder.program, traced)

    def follow(self, events: Sequence[Event], only_for_trace: bool) -> None:
        most = _TRACED_SEGMENTS if only_for_trace else None
        if self._simulator is None:
            return
        for event in islice(unrolled(events), most):
            if isinstance(event, HostCopy):
                self.barrier(most)
            else:
                self.add(self._job.compiled.plan.routines[event])
        self.barrier(most)

    def add(self, routine: Routine) -> None:
        if self._simulator:
            self._sequence += unrolled(self._segments[routine])

    def barrier(self, most: int | None = None) -> None:
        """Simulate the pending segments. All cores idle until the last is done."""
        if self._simulator and self._sequence:
            starts = np.full(math.prod(self._job.placement.cores), self._cycles)
            ends = np.rint(self._simulator.run(self._sequence[:most], starts).max(axis=1))
            for cause, waited in zip(CAUSES, self._simulator.waits.tolist(), strict=False):
                self._waits[cause] += round(waited)
            self._cycles, self._sequence = int(ends.max()), []
            self._waits[IDLE] += int((self._cycles - ends).sum())

    def _spans(self) -> Iterator[Span]:
        assert self._simulator is not None
        for core, thread, command, start, end in self._simulator.spans():
            y, x = divmod(core, self._job.placement.columns)
            if thread == COMPUTE or not isinstance(command, Await):
                yield Span((x, y), _THREADS[thread], _name(command), start, end, "")


def _name(command: Command) -> str:
    if isinstance(command, Await):
        return CAUSES[command.cause].replace("_", " ")
    return command.name if isinstance(command, Delay) else type(command).__name__.lower()
