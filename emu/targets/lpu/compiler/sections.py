"""A section of a routine on all chips: when each does what, and when each link carries what.

No chip ever waits for a message. Its code starts at the cycle by which that will have come.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Part, Run
from emu.targets.lpu.compiler.calendars import Calendar
from emu.targets.lpu.compiler.programs import Leg, vector_count
from emu.targets.rounds.post import receivers_on
from emu.targets.rounds.program import Message
from waferio.errors import DeadlockError


class Hop(NamedTuple):
    link: Pair
    start: int


class Shipment(NamedTuple):
    """A message, or a multicast, whose copies share the links that they can."""

    channel: Channel
    source: int
    targets: Sequence[int]
    vectors: int
    hops: Sequence[Hop]


@dataclass(frozen=True, eq=False)
class Section:
    """`starts` has, by chip and leg, those of the leg's three runs."""

    legs: Sequence[Sequence[Leg]]
    starts: Sequence[Sequence[tuple[int, int, int]]]
    shipments: Sequence[Shipment]
    length: int
    loads: Counter[Pair]  # The words on each link.
    waits: Counter[str] = field(default_factory=Counter)

    def run_of(self, chip: int) -> Run:
        parts = (
            Part(start, 1, run)
            for leg, starts in zip(self.legs[chip], self.starts[chip], strict=True)
            for start, run in zip(starts, leg[1:], strict=True)
        )
        return Run([each for each in parts if each.code.length], self.length)


def wire_cycles(chip: Chip, system: System, vectors: int) -> int:
    given = chip.parameters
    rate = system.lanes * given.link_bytes_per_second.value / given.clock_hz.value
    return math.ceil(system.wire_bytes(vectors * chip.lanes) / rate)


def hop_cycles(chip: Chip) -> int:
    return math.ceil(chip.parameters.link_latency_seconds.value * chip.parameters.clock_hz.value)


class SectionPlanner:
    """Links are booked in the order in which messages become ready."""

    def __init__(
        self, chip: Chip, system: System, placement: Placement, legs: Sequence[Sequence[Leg]]
    ) -> None:
        self._chip, self._system, self._placement, self._legs = chip, system, placement, legs
        self._links = defaultdict[Pair, Calendar](Calendar)
        self._arrivals = defaultdict[tuple[Channel, int], deque[int]](deque)
        self._starts: list[list[tuple[int, int, int]]] = [[] for _ in legs]
        self._opened: dict[int, int] = {}  # By chip: when its present leg began.
        self._ready: list[tuple[int, int]] = []
        self._shipments: list[Shipment] = []
        self._ends = [0] * len(legs)
        self._loads, self._waited = Counter[Pair](), 0

    def plan(self, cause: str) -> Section:
        for number in range(len(self._legs)):
            self._begin(number)
        while self._ready:
            cycle, number = heapq.heappop(self._ready)
            leg = self._present(number)
            self._opened[number] = cycle - leg.before.length
            targets = [x for each in leg.of.sends for x in self._ship(each, number, cycle)]
            for each in dict.fromkeys([number, *targets]):
                self._close(each)
        if self._opened:
            raise DeadlockError("Every chip that has work left waits for a message.")
        # The last superlane ends later than the first.
        length = max(self._ends) and max(self._ends) + self._chip.parameters.superlanes.value
        waits = Counter({"idle": sum(length - each for each in self._ends)})
        waits[cause] += self._waited
        return Section(self._legs, self._starts, self._shipments, length, self._loads, waits)

    def _present(self, chip: int) -> Leg:
        return self._legs[chip][len(self._starts[chip])]

    def _begin(self, chip: int) -> None:
        if len(self._starts[chip]) < len(self._legs[chip]):
            cycle = self._ends[chip] + self._present(chip).before.length
            heapq.heappush(self._ready, (cycle, chip))

    def _close(self, chip: int) -> None:
        """End its leg, if it has sent, and the arrivals of all its messages are known."""
        if chip not in self._opened:
            return
        leg = self._present(chip)
        wanted = Counter(each.channel for each in leg.of.receives)
        if any(len(self._arrivals[x, chip]) < count for x, count in wanted.items()):
            return
        start = self._opened.pop(chip)
        sent = start + leg.before.length
        done = sent + leg.meanwhile.length
        closing = max([done, *(self._arrivals[x, chip].popleft() for x in wanted.elements())])
        self._starts[chip].append((start, sent, closing))
        self._waited += closing - done
        self._ends[chip] = closing + leg.after.length
        self._begin(chip)

    def _ship(self, message: Message, source: int, cycle: int) -> list[int]:
        """A chip passes a vector on as soon as it has come, if the next link is free."""
        targets = receivers_on(message.channel, self._placement)[source]
        vectors = vector_count(self._chip, message)
        length, latency = wire_cycles(self._chip, self._system, vectors), hop_cycles(self._chip)
        heads, hops = {source: cycle}, []
        for target in targets:
            for link in self._system.route(source, target):
                if link[1] not in heads:
                    start = self._links[link].first_free(heads[link[0]], length)
                    self._links[link].book(start, length)
                    heads[link[1]] = start + latency
                    hops.append(Hop(link, start))
            self._arrivals[message.channel, target].append(heads[target] + length)
        self._shipments.append(Shipment(message.channel, source, targets, vectors, hops))
        self._loads.update({each.link: message.words for each in hops})
        return targets
