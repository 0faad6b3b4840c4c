"""A rank's share of the workers: their mailboxes, and their progress through the rounds."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from emu.mpi.world import World
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.rounds.program import Round
from waferio.errors import DeadlockError

Integers = NDArray[Any]
Codes = NDArray[np.uint32]
HalfRound = Callable[[int, Integers], None]  # Runs half of round n on some workers.


class Workers:
    """A rank's cores, numbered from 0, and their mailboxes. Ranks take cores chip by chip."""

    def __init__(self, world: World, placement: Placement, chips: Sequence[int]) -> None:
        self.world, self._placement = world, placement
        order = np.argsort(chips, kind="stable")
        places, edges = np.argsort(order), Split(len(chips), world.size).edges()
        self._owners = np.searchsorted(edges, places, side="right") - 1
        self._numbers = places - edges[self._owners]
        self.cores = order[edges[world.rank] : edges[world.rank + 1]]  # Counted row by row.
        self.rows, self.columns = np.divmod(self.cores, placement.columns)
        down, across = (np.array(placement.tiles(axis)) for axis in (1, 2))
        self.tiles = np.stack([np.zeros_like(self.rows), down[self.rows], across[self.columns]])
        self._inboxes: dict[tuple[Channel, int], deque[Codes]] = defaultdict(deque)
        self._outboxes: list[list[tuple[Channel, int, Codes]]] = [[] for _ in range(world.size)]
        self._receivers: dict[Channel, list[list[tuple[int, int]]]] = {}

    def write(
        self,
        cores: Integers,
        cells: Integers,
        codes: Codes,
        put: Callable[[Integers, Integers, Codes], None],
    ) -> None:
        """Write any cores' values, from any rank. `cells` and `codes` have a row for each core."""
        shares = self._by_owner(cores)
        requests = [(self._numbers[cores[share]], cells[share], codes[share]) for share in shares]
        for request in self.world.exchange(requests):
            put(*request)

    def read(
        self, cores: Integers, cells: Integers, get: Callable[[Integers, Integers], Codes]
    ) -> Codes:
        shares, codes = self._by_owner(cores), np.zeros(cells.shape, np.uint32)
        requests = [(self._numbers[cores[share]], cells[share]) for share in shares]
        answers = [get(*request) for request in self.world.exchange(requests)]
        for share, answer in zip(shares, self.world.exchange(answers), strict=True):
            codes[share] = answer
        return codes

    def send(self, channel: Channel, senders: Integers, messages: Codes) -> None:
        receivers = self._receivers_on(channel)
        for sender, message in zip(senders.tolist(), messages, strict=True):
            for owner, number in receivers[sender]:
                if owner == self.world.rank:
                    self._inboxes[channel, number].append(message)
                else:
                    self._outboxes[owner].append((channel, number, message))

    def has_message(self, channel: Channel, numbers: Integers) -> NDArray[np.bool_]:
        return np.array([bool(self._inboxes[channel, n]) for n in numbers.tolist()], np.bool_)

    def take(self, channel: Channel, numbers: Integers) -> Codes:
        return np.stack([self._inboxes[channel, n].popleft() for n in numbers.tolist()])

    def run_section(self, teams: Sequence["Team"]) -> None:
        """Run one section of a routine. Each worker advances as long as its messages have come."""
        is_done = False
        while not is_done:
            has_moved = sum(team.advance(self) for team in teams) > 0
            is_done = not any(team.is_busy for team in teams)
            has_moved, is_done = self._synchronise(has_moved, is_done)
            if not (has_moved or is_done):
                raise DeadlockError("Every core that has work left waits for a message.")

    def _synchronise(self, has_moved: bool, is_done: bool) -> tuple[bool, bool]:
        """Exchange messages between ranks. Returns whether any rank advanced, and all are done."""
        replies = self.world.exchange([(outbox, has_moved, is_done) for outbox in self._outboxes])
        self._outboxes = [[] for _ in replies]
        incoming, moved, done = zip(*replies, strict=True)
        for channel, number, message in chain.from_iterable(incoming):
            self._inboxes[channel, number].append(message)
        return any(moved), all(done)

    def _by_owner(self, cores: Integers) -> list[Integers]:
        return [np.flatnonzero(self._owners[cores] == rank) for rank in range(self.world.size)]

    def _receivers_on(self, channel: Channel) -> list[list[tuple[int, int]]]:
        """For each of this rank's workers, its receivers on a channel as (rank, number)."""
        if channel not in self._receivers:
            addresses = list(zip(self._owners.tolist(), self._numbers.tolist(), strict=True))
            receivers = receivers_on(channel, self._placement)
            self._receivers[channel] = [
                [addresses[target] for target in receivers[core]] for core in self.cores.tolist()
            ]
        return self._receivers[channel]


class Team:
    """Workers with one program. `_waiting[n]` has those that have sent in round n, and wait."""

    def __init__(
        self, rounds: Sequence[Round], numbers: Integers, opening: HalfRound, closing: HalfRound
    ) -> None:
        self._rounds, self._open, self._close = rounds, opening, closing
        self._unstarted, self._waiting = numbers, [numbers[:0]] * len(rounds)

    @property
    def is_busy(self) -> bool:
        return any(map(len, self._waiting))

    def advance(self, workers: Workers) -> bool:
        """Run every worker as far as it can go, and return whether any advanced."""
        arriving, self._unstarted, has_moved = self._unstarted, self._unstarted[:0], False
        for number, round in enumerate(self._rounds):
            if len(arriving):
                self._open(number, arriving)
            waiting = np.concatenate([self._waiting[number], arriving])
            is_ready = np.ones(len(waiting), np.bool_)
            for message in round.receives:
                is_ready &= workers.has_message(message.channel, waiting)
            has_moved |= bool(len(arriving) or is_ready.any())
            arriving, self._waiting[number] = waiting[is_ready], waiting[~is_ready]
            if len(arriving):
                self._close(number, arriving)
        return has_moved


@lru_cache(maxsize=256)
def receivers_on(channel: Channel, placement: Placement) -> list[list[int]]:
    """The cores that each core sends to on a channel. Cores are counted row by row."""
    positions, stride = placement.positions(channel.axis), placement.columns ** (2 - channel.axis)
    steps: list[list[int]] = [[] for _ in positions]
    for source, targets, _ in channel.pattern.links(len(positions)):
        steps[positions[source]] = [stride * (positions[to] - positions[source]) for to in targets]
    cores = range(placement.columns * placement.rows)
    return [[core + step for step in steps[core // stride % len(steps)]] for core in cores]
