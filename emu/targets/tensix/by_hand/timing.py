"""Timing what the kernels did, and adding the launches up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from emu.targets.common.activity import IDLE, Activity, Span
from emu.targets.common.costs import Cost
from emu.targets.common.family import BUSY_CAUSES
from emu.targets.common.probes import traced_cores
from emu.targets.tensix.by_hand.core import WAIT_CAUSES
from emu.targets.tensix.by_hand.instances import Instance, Role
from emu.targets.tensix.by_hand.state import LayoutState
from emu.targets.tensix.noc.commands import THREADS, Command
from emu.targets.tensix.noc.program import NocProgram
from emu.targets.tensix.noc.routes import Routes
from emu.targets.tensix.noc.simulator import Simulator
from waferio.errors import DeadlockError

_TRACKS = {Role.COMPUTE_KERNEL: "compute", Role.READER: "reader", Role.WRITER: "writer"}


class LaunchTimer:
    """Adds up the time of a layout's launches. The breakdown is that of the compute kernels."""

    def __init__(self, layout: LayoutState) -> None:
        self._layout, self._coords = layout, list(layout.tiles)
        self._shape = layout.context.cores[::-1]
        self._traced = traced_cores(self._shape) if layout.context.probes.trace else []
        self._cycles = self._link_words = 0
        self._waits = Counter(dict.fromkeys(WAIT_CAUSES, 0))
        self._costs = np.zeros((len(Cost._fields), *self._shape))
        self._spans: list[Span] = []

    def add(self, instances: Sequence[Instance]) -> int:
        """Time a launch, add it to the totals, and return its cycles."""
        simulator = self._simulator(instances)
        ends = simulator.run([0], np.zeros(len(self._coords), np.int64))
        self._spans += self._timeline(simulator, instances)
        for cause, cycles in zip(WAIT_CAUSES, simulator.waits, strict=False):
            self._waits[cause] += int(cycles)
        for instance in instances:
            cost = instance.cost()
            cost = cost if instance.role is Role.COMPUTE_KERNEL else cost._replace(issue=0)
            self._costs[:, instance.coord[1], instance.coord[0]] += cost
        cycles = int(np.ceil(ends.max()))
        self._cycles += cycles
        self._link_words += simulator.word_hops
        return cycles

    def timeline_of_deadlock(self, instances: Sequence[Instance]) -> list[Span]:
        simulator = self._simulator(instances)
        with suppress(DeadlockError):
            simulator.run([0], np.zeros(len(self._coords), np.int64))
        spans, start = list(self._timeline(simulator, instances)), self._cycles
        ends = {(span.core, span.thread): span.end for span in spans}
        last = max(ends.values(), default=start) + 1
        for instance in instances:
            if not instance.has_ended and instance.coord in self._traced:
                track = instance.coord, _TRACKS[instance.role]
                name = f"{instance.call} (unfinished)"
                spans.append(Span(*track, name, ends.get(track, start), last, str(instance.line)))
        return self._spans + spans

    def activity(self) -> Activity:
        per_core = {
            name: values if name == "operations" else values.round().astype(np.int64)
            for name, values in zip(Cost._fields, self._costs.copy(), strict=True)
        }
        busy = sum(int(per_core[name].sum()) for name in BUSY_CAUSES)
        idle = self._cycles * len(self._coords) - busy - self._waits.total()
        waits = {**self._waits, IDLE: idle}
        return Activity(self._cycles, self._link_words, waits, per_core, spans=list(self._spans))

    def _simulator(self, instances: Sequence[Instance]) -> Simulator:
        layout = self._layout
        programs = {coord: [list[Command]() for _ in range(THREADS)] for coord in self._coords}
        for instance in instances:
            programs[instance.coord][instance.role] = instance.commands
        program = NocProgram(Routes(layout.chip, layout.family.system, list(layout.tiles.values())))
        program.add(list(programs.values()))
        return Simulator(program, [self._coords.index(coord) for coord in self._traced])

    def _timeline(self, simulator: Simulator, instances: Sequence[Instance]) -> Iterator[Span]:
        origins = {
            id(command): origin
            for instance in instances
            if instance.coord in self._traced
            for command, origin in zip(instance.commands, instance.origins, strict=True)
        }
        for core, thread, command, start, end in simulator.spans():
            call, line = origins[id(command)]
            track = self._coords[core], _TRACKS[Role(thread)]
            yield Span(*track, call, self._cycles + start, self._cycles + end, str(line))
