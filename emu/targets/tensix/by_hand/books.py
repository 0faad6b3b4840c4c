"""Timing what the kernels did, and adding the launches up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from emu.targets.common.activity import Activity, Span
from emu.targets.common.costs import Cost
from emu.targets.common.probes import traced_cores
from emu.targets.tensix.by_hand.core import WAIT_CAUSES
from emu.targets.tensix.by_hand.instances import Instance, Role
from emu.targets.tensix.by_hand.stage import Ground
from emu.targets.tensix.noc.commands import THREADS, Command
from emu.targets.tensix.noc.score import Score
from emu.targets.tensix.noc.timing import Performance
from emu.targets.tensix.noc.ways import Ways
from waferio.errors import DeadlockError

_TRACKS = {Role.COMPUTE_KERNEL: "compute", Role.READER: "reader", Role.WRITER: "writer"}


class Books:
    """The breakdown is that of the compute kernels."""

    def __init__(self, ground: Ground) -> None:
        self._ground, self._places = ground, list(ground.tiles)
        self._shape = ground.bench.cores[::-1]
        self._traced = traced_cores(self._shape) if ground.bench.probes.trace else []
        self._cycles = self._link_words = 0
        self._waits = Counter(dict.fromkeys(WAIT_CAUSES, 0))
        self._costs = np.zeros((len(Cost._fields), *self._shape))
        self._spans: list[Span] = []

    def add(self, instances: Sequence[Instance]) -> int:
        """Returns the launch's cycles."""
        performance, segment = self._performance(instances)
        ends = performance.play([segment], np.zeros(len(self._places), np.int64))
        self._spans += self._timeline(performance, instances)
        for cause, cycles in zip(WAIT_CAUSES, performance.waits, strict=False):
            self._waits[cause] += int(cycles)
        for each in instances:
            cost = each.cost()
            cost = cost if each.role is Role.COMPUTE_KERNEL else cost._replace(issue=0)
            self._costs[:, each.place[1], each.place[0]] += cost
        cycles = int(np.ceil(ends.max()))
        self._cycles += cycles
        self._link_words += performance.word_hops
        return cycles

    def timeline_of_deadlock(self, instances: Sequence[Instance]) -> list[Span]:
        if not self._traced:
            return []
        performance, segment = self._performance(instances)
        with suppress(DeadlockError):
            performance.play([segment], np.zeros(len(self._places), np.int64))
        spans, start = list(self._timeline(performance, instances)), self._cycles
        ends = {(span.core, span.thread): span.end for span in spans}
        last = max(ends.values(), default=start) + 1
        for each in instances:
            if not each.has_ended and each.place in self._traced:
                track, name = (each.place, _TRACKS[each.role]), f"{each.call} (unfinished)"
                spans.append(Span(*track, name, ends.get(track, start), last, str(each.line)))
        return self._spans + spans

    def activity(self) -> Activity:
        per_core = {
            name: values if name == "operations" else values.round().astype(np.int64)
            for name, values in zip(Cost._fields, self._costs.copy(), strict=True)
        }
        busy = sum(int(per_core[name].sum()) for name in ("issue", "arithmetic", "copy"))
        idle = self._cycles * len(self._places) - busy - self._waits.total()
        waits = {**self._waits, "idle": idle}
        return Activity(self._cycles, self._link_words, waits, per_core, spans=list(self._spans))

    def _performance(self, instances: Sequence[Instance]) -> tuple[Performance, int]:
        ground = self._ground
        programs = {place: [list[Command]() for _ in range(THREADS)] for place in self._places}
        for each in instances:
            programs[each.place][each.role] = each.commands
        score = Score(Ways(ground.chip, ground.family.system, list(ground.tiles.values())))
        segment = score.add(list(programs.values()))
        return Performance(score, [self._places.index(each) for each in self._traced]), segment

    def _timeline(self, performance: Performance, instances: Sequence[Instance]) -> Iterator[Span]:
        origins = {
            id(command): origin
            for each in instances
            if each.place in self._traced
            for command, origin in zip(each.commands, each.origins, strict=True)
        }
        for core, thread, command, start, end in performance.spans():
            call, line = origins[id(command)]
            track = self._places[core], _TRACKS[Role(thread)]
            yield Span(*track, call, self._cycles + start, self._cycles + end, str(line))
