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


class SemaphoreState:
    def __init__(self, name: str, semaphore: int) -> None:
        self.name, self.semaphore = name, semaphore  # `semaphore` is the simulator's number.
        self.value = 0
        self.waiter: Instance | None = None
        self.senders = Counter[Instance]()  # What each sender has added in all.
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
        """Subtract `count`. The waiter learns only what holds whichever increment came first."""
        self.value -= count
        if (needed := self._sums.total() - self.value) <= 0:
            return
        by.merge_clock(_common_past(list(self._earliest(needed)), needed))
        for stream, increments in self._open.items():
            while self._sums[stream] > self.value:  # The wait could not have ended without it.
                arrived = increments.popleft()
                self._sums[stream] -= arrived.amount
                by.merge_clock(arrived.clock)
                by.end(*arrived.follows)

    def _earliest(self, needed: int) -> Iterator[Increment]:
        """The first increments of each stream, as many as would be enough alone."""
        for increments in self._open.values():
            amount = 0
            for increment in increments:
                yield increment
                if (amount := amount + increment.amount) >= needed:
                    break


def _common_past(increments: list[Increment], needed: int) -> Clock:
    """For each instance, the least that any choice of increments worth `needed` knows of it."""
    clocks = np.array([increment.clock for increment in increments])
    amounts = np.array([increment.amount for increment in increments])
    if amounts.sum() == needed:
        return np.asarray(clocks.max(axis=0))
    order, instances = np.argsort(clocks, axis=0), np.arange(clocks.shape[1])
    enough = np.argmax(amounts[order].cumsum(axis=0) >= needed, axis=0)
    return np.asarray(clocks[order[enough, instances], instances])


@dataclass(frozen=True)
class SemaphoreWait:
    counter: SemaphoreState
    count: int

    @property
    def priority(self) -> int:
        """The waiter resumes late, so that any sender which could overtake another runs first."""
        return 2 if len(self.counter.senders) > 1 else 1

    def is_over(self) -> bool:
        return self.counter.value >= self.count

    def partner(self, neighbours: list[Instance]) -> Instance | None:
        """The sender that lags behind the others."""
        senders = self.counter.senders
        return min(senders, key=senders.__getitem__, default=None)

    def __str__(self) -> str:
        counter, senders = self.counter, self.counter.senders
        past = "nothing has incremented it"
        if senders:
            past = f"{counted(len(senders), 'kernel')} added {senders.total():,} in all"
        return f"semaphore '{counter.name}' to reach {self.count:,}, from {counter.value:,}; {past}"
