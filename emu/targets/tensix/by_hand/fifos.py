"""A circular buffer on one core, during a launch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from emu.targets.common.by_hand import counted, mistake
from emu.targets.tensix.by_hand.handles import CircularBuffer
from emu.targets.tensix.by_hand.indices import Coord
from emu.targets.tensix.by_hand.instances import Clock, Instance
from emu.targets.tensix.by_hand.pages import Page

_FILL_IT = "Fill it first, or wait for a semaphore that its sender increments after writing."


class End:
    """A circular buffer's back or front. Its counts of pages run on through the whole launch."""

    def __init__(self, title: str, claim: str, semaphore: int) -> None:
        self.title, self.claim = title, claim
        self.semaphore = semaphore  # The simulator's semaphore that counts moved pages.
        self.owner: Instance | None = None
        self.moved = 0  # Pushed, or popped.
        self.claimed = 0  # Reserved, or waited for.
        self.clocks: dict[int, Clock] = {}  # By page: the owner's clock when it last moved.


class Fifo:
    def __init__(self, buffer: CircularBuffer, coord: Coord, semaphore: int) -> None:
        """The buffer takes two of the simulator's semaphores, from `semaphore` on."""
        self.name, self.size = buffer.name, buffer.pages
        self.back = End("producer", "reserve_back", semaphore)
        self.front = End("consumer", "wait_front", semaphore + 1)
        self._pages = [
            Page(f"page {number} of '{self.name}' on core {coord}", _FILL_IT)
            for number in range(self.size)
        ]

    def opposite(self, end: End) -> End:
        return self.front if end is self.back else self.back

    def next_pages(self, end: End, count: int, by: Instance) -> range:
        """The next pages at an end, which from now on belongs to the kernel `by`."""
        if end.owner not in (None, by):
            raise mistake(
                f"'{self.name}' has a {end.title} already, {end.owner}. A circular buffer has one "
                "producer and one consumer: make another."
            )
        end.owner, first = by, end.moved % self.size
        if first + count > self.size:
            raise mistake(
                f"{by.call} of {count} pages from page {first} would run past the end of "
                f"'{self.name}', which has {self.size}. Pushes and pops must land on the end "
                "exactly: make the size a multiple of the count."
            )
        return range(first, first + count)

    def needed(self, end: End, count: int) -> int:
        """How many pages must have moved at the other end before `count` are there at this one."""
        return end.moved + count - (self.size if end is self.back else 0)

    def claim(self, end: End, count: int, by: Instance) -> None:
        end.claimed = max(end.claimed, end.moved + count)
        if (needed := self.needed(end, count)) > 0:
            by.merge_clock(self.opposite(end).clocks[(needed - 1) % self.size])

    def move(self, end: End, numbers: range, by: Instance) -> None:
        if end.moved + len(numbers) > end.claimed:
            raise mistake(
                f"{by.call} of {counted(len(numbers), 'page')} of '{self.name}' follows a "
                f"{end.claim} of {end.claimed - end.moved}. Call {end.claim} for all of them first."
            )
        access = by.begin()
        for number in numbers:
            if end is self.back:
                self._pages[number].peek(by)
            else:
                self._pages[number].write(access, None)
        by.end(access)
        end.moved += len(numbers)
        end.clocks |= dict.fromkeys(numbers, by.copy_clock())

    def held(self, number: int, by: Instance, *ends: End) -> Page:
        """A page that the kernel has claimed at one of these ends, and not yet given up."""
        for end in ends:
            if end.owner is by and (number - end.moved) % self.size < end.claimed - end.moved:
                return self._pages[number]
        raise mistake(
            f"{by.call} uses {self._pages[number].name}, which this kernel does not hold. Take the "
            f"page from {' or '.join(end.claim for end in ends)}, and use it before it is pushed "
            "or popped."
        )

    def vacant(self, number: int, by: Instance) -> Page:
        """A page for a write over the network."""
        page = self._pages[number]
        is_queued = (number - self.front.moved) % self.size < self.back.moved - self.front.moved
        if is_queued or page.is_unread:
            raise mistake(
                f"{by.call} would overwrite {page.name}, whose tile is not yet popped. Wait "
                "for a semaphore that the receiver increments after its reserve_back."
            )
        return page


@dataclass(frozen=True)
class FifoWait:
    fifo: Fifo
    end: End
    count: int
    priority: ClassVar[int] = 0

    def is_over(self) -> bool:
        return self._missing <= 0

    def partner(self, neighbours: list[Instance]) -> Instance | None:
        """The owner of the other end or, if there is none, the only kernel that still could be."""
        candidates = [kernel for kernel in neighbours if not kernel.has_ended] or neighbours
        only = candidates[0] if len(candidates) == 1 else None
        return self.fifo.opposite(self.end).owner or only

    def __str__(self) -> str:
        other, is_back = self.fifo.opposite(self.end), self.end is self.fifo.back
        wanted = counted(self.count, "free page" if is_back else "page")
        deed = "popped" if is_back else "pushed"
        past = f"it has had no {other.title}"
        if other.owner is not None:
            past = f"the {other.owner.role} has {deed} {other.moved:,} in all"
        return f"{wanted} of '{self.fifo.name}', which has {self.count - self._missing}; {past}"

    @property
    def _missing(self) -> int:
        return self.fifo.needed(self.end, self.count) - self.fifo.opposite(self.end).moved
