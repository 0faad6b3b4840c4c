"""A section of a routine on all chips: when each round starts, and when each link is used.

No chip ever waits for a message. The code that reads one is scheduled after its arrival.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Part, Region
from emu.targets.lpu.compiler.programs import RoundCode, vector_count
from emu.targets.lpu.compiler.reservations import ReservationTable
from emu.targets.rounds.program import Message
from emu.targets.rounds.workers import receivers_on
from waferio.errors import DeadlockError


class Hop(NamedTuple):
    link: Pair
    start: int


class RoutedMessage(NamedTuple):
    """A message or a multicast with its route. The copies share the links that they can."""

    channel: Channel
    source: int
    targets: Sequence[int]
    vectors: int
    hops: Sequence[Hop]


@dataclass(frozen=True, eq=False)
class Section:
    """A scheduled section. `starts` is by chip and round: `before`, `meanwhile` and `after`."""

    rounds: Sequence[Sequence[RoundCode]]
    starts: Sequence[Sequence[tuple[int, int, int]]]
    messages: Sequence[RoutedMessage]
    length: int
    loads: Counter[Pair]  # The words on each link.
    waits: Counter[str]

    def code_for(self, chip: int) -> Region:
        parts = [
            Part(start, 1, region)
            for code, starts in zip(self.rounds[chip], self.starts[chip], strict=True)
            for start, region in zip(starts, code[1:], strict=True)
            if region.length
        ]
        return Region(parts, self.length)


def wire_cycles(chip: Chip, system: System, vectors: int) -> int:
    parameters = chip.parameters
    rate = system.lanes * parameters.link_bytes_per_second.value / parameters.clock_hz.value
    return math.ceil(system.wire_bytes(vectors * chip.lanes) / rate)


class SectionScheduler:
    """Schedules a section. Links are reserved in the order in which messages become ready."""

    def __init__(
        self, chip: Chip, system: System, placement: Placement, rounds: list[list[RoundCode]]
    ) -> None:
        self._chip, self._system, self._placement, self._rounds = chip, system, placement, rounds
        self._links = defaultdict[Pair, ReservationTable](ReservationTable)
        self._arrivals = defaultdict[tuple[Channel, int], deque[int]](deque)
        self._starts: list[list[tuple[int, int, int]]] = [[] for _ in rounds]
        self._opened: dict[int, int] = {}  # By chip: when its current round began.
        self._ready: list[tuple[int, int]] = []
        self._messages: list[RoutedMessage] = []
        self._ends = [0] * len(rounds)
        self._loads, self._waited = Counter[Pair](), 0

    def schedule(self, cause: str) -> Section:
        for number in range(len(self._rounds)):
            self._begin(number)
        while self._ready:
            cycle, number = heapq.heappop(self._ready)
            code = self._current(number)
            self._opened[number] = cycle - code.before.length
            chips = [number]
            for message in code.round.sends:
                chips += self._route(message, number, cycle)
            for chip in dict.fromkeys(chips):
                self._close(chip)
        if self._opened:
            raise DeadlockError("Every chip that has work left waits for a message.")
        length = self._chip.with_skew(max(self._ends))
        waits = Counter({"idle": sum(length - end for end in self._ends)})
        waits[cause] += self._waited
        return Section(self._rounds, self._starts, self._messages, length, self._loads, waits)

    def _current(self, chip: int) -> RoundCode:
        return self._rounds[chip][len(self._starts[chip])]

    def _begin(self, chip: int) -> None:
        if len(self._starts[chip]) < len(self._rounds[chip]):
            cycle = self._ends[chip] + self._current(chip).before.length
            heapq.heappush(self._ready, (cycle, chip))

    def _close(self, chip: int) -> None:
        """End a chip's round, if the chip has sent and all its messages' arrivals are known."""
        if chip not in self._opened:
            return
        code = self._current(chip)
        wanted = Counter(message.channel for message in code.round.receives)
        if any(len(self._arrivals[channel, chip]) < count for channel, count in wanted.items()):
            return
        start = self._opened.pop(chip)
        sent = start + code.before.length
        done = sent + code.meanwhile.length
        arrivals = [self._arrivals[channel, chip].popleft() for channel in wanted.elements()]
        closing = max([done, *arrivals])
        self._starts[chip].append((start, sent, closing))
        self._waited += closing - done
        self._ends[chip] = closing + code.after.length
        self._begin(chip)

    def _route(self, message: Message, source: int, cycle: int) -> list[int]:
        """Route a message and return its targets. A chip forwards as soon as the link is free."""
        targets = receivers_on(message.channel, self._placement)[source]
        vectors = vector_count(self._chip, message)
        length, latency = wire_cycles(self._chip, self._system, vectors), self._chip.hop_cycles
        heads, hops = {source: cycle}, []
        for target in targets:
            for link in self._system.route(source, target):
                if link[1] not in heads:
                    start = self._links[link].first_free(heads[link[0]], length)
                    self._links[link].reserve(start, length)
                    heads[link[1]] = start + latency
                    hops.append(Hop(link, start))
            self._arrivals[message.channel, target].append(heads[target] + length)
        self._messages.append(RoutedMessage(message.channel, source, targets, vectors, hops))
        self._loads.update({hop.link: message.words for hop in hops})
        return targets
