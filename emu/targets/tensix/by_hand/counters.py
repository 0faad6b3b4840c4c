"""A semaphore on one core, during a launch, and what a kernel learns by waiting for it."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emu.targets.common.by_hand import counted, mistake
from emu.targets.tensix.by_hand.instances import Access, Clock, Instance

Stream = tuple[Instance, bool]  # A sender, and whether it multicasts. A stream arrives in order.


class Increment(NamedTuple):
    amount: int
    clock: Clock
    follows: Sequence[Access]  # The writes that arrive before it.


class Tally:
    def __init__(self, name: str, semaphore: int) -> None:
        self.name, self.semaphore = name, semaphore  # The latter is the engine's.
        self.value = 0
        self.waiter: Instance | None = None
        self.senders = Counter[Instance]()  # What each has added in all.
        # The increments that no wait so far is sure to have seen, and their sums.
        self._open: defaultdict[Stream, deque[Increment]] = defaultdict(deque)
        self._sums = Counter[Stream]()

    def add(self, stream: Stream, increment: Increment) -> None:
        self.value += increment.amount
        self.senders[stream[0]] += increment.amount
        self._open[stream].append(increment)
        self._sums[stream] += increment.amount

    def reserve_for(self, waiter: Instance) -> None:
        if self.waiter not in (None, waiter):
            raise mistake(
                f"{self.waiter} waits for '{self.name}' too, so timing would decide which of them "
                "goes on. Give each kernel a semaphore of its own."
            )
        self.waiter = waiter

    def take(self, count: int, by: Instance) -> None:
        """The kernel learns only what holds whichever of the increments came first."""
        self.value -= count
        if (needed := self._sums.total() - self.value) <= 0:
            return
        by.hear(_common_past(list(self._earliest(needed)), needed))
        for stream, increments in self._open.items():
            while self._sums[stream] > self.value:  # The wait could not have ended without it.
                arrived = increments.popleft()
                self._sums[stream] -= arrived.amount
                by.hear(arrived.clock)
                by.end(*arrived.follows)

    def _earliest(self, needed: int) -> Iterator[Increment]:
        """Of each stream, as many as would be enough alone."""
        for increments in self._open.values():
            amount = 0
            for increment in increments:
                yield increment
                if (amount := amount + increment.amount) >= needed:
                    break


def _common_past(increments: list[Increment], needed: int) -> Clock:
    """For each instance, the least that any choice of increments worth `needed` knows of it."""
    clocks = np.array([each.clock for each in increments])
    amounts = np.array([each.amount for each in increments])
    if amounts.sum() == needed:
        return np.asarray(clocks.max(axis=0))
    order, instances = np.argsort(clocks, axis=0), np.arange(clocks.shape[1])
    enough = np.argmax(amounts[order].cumsum(axis=0) >= needed, axis=0)
    return np.asarray(clocks[order[enough, instances], instances])


@dataclass(frozen=True)
class TallyWait:
    tally: Tally
    count: int

    @property
    def rank(self) -> int:
        """It ends late, so that a sender which could overtake another has done so."""
        return 1 + (len(self.tally.senders) > 1)

    def is_over(self) -> bool:
        return self.tally.value >= self.count

    def partner(self, neighbours: list[Instance]) -> Instance | None:
        """The sender that lags behind the others."""
        senders = self.tally.senders
        return min(senders, key=senders.__getitem__, default=None)

    def __str__(self) -> str:
        tally = self.tally
        past = "nothing has incremented it"
        if tally.senders:
            past = f"{counted(len(tally.senders), 'kernel')} added {tally.senders.total():,} in all"
        return f"semaphore '{tally.name}' to reach {self.count:,}, from {tally.value:,}; {past}"
