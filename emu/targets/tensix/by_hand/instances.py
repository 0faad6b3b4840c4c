"""One kernel on one core: what it has done, and what it knows the others to have done."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.costs import Cost, total
from emu.targets.tensix.by_hand.places import Place
from emu.targets.tensix.noc.commands import COMPUTE, Command
from precision.kernel.graph import SourceLine

Clock = NDArray[np.int32]  # A vector clock: by instance, how many of its events are surely past.


class Role(IntEnum):
    """Each is the engine's thread of that number."""

    READER = 0
    WRITER = 1
    COMPUTE_KERNEL = COMPUTE

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Wait(Protocol):
    """Its text says what is missing. Of the waits that are over, the least `rank` ends first."""

    @property
    def rank(self) -> int: ...

    def is_over(self) -> bool: ...

    def partner(self, neighbours: list[Instance]) -> Instance | None:
        """Who should end it, if that can be told. `neighbours` are the core's other kernels."""


@dataclass(eq=False)
class Access:
    """A use of a page. It has ended by each of its `ends`, an instance's number and event."""

    by: Instance
    call: str
    line: SourceLine
    ends: list[tuple[int, int]] = field(default_factory=list)


class Instance:
    def __init__(self, number: int, count: int, role: Role, place: Place, line: SourceLine) -> None:
        self.number, self.role, self.place = number, role, place
        self.call, self.line = "", line  # The latest.
        self.commands: list[Command] = []
        self.origins: list[tuple[str, SourceLine]] = []  # Of each command.
        self._charges = Counter[Cost]()
        self.wait: Wait | None = None
        self.has_ended = False
        self._clock: Clock = np.zeros(count, np.int32)

    def __str__(self) -> str:
        return f"the {self.role} of core {self.place}"

    def note(self, *commands: Command) -> None:
        self.commands += commands
        self.origins += [(self.call, self.line)] * len(commands)

    def charge(self, cost: Cost) -> None:
        self._charges[cost] += 1

    def cost(self) -> Cost:
        return total(cost.times(count) for cost, count in self._charges.items())

    def begin(self) -> Access:
        return Access(self, self.call, self.line)

    def end(self, *accesses: Access) -> None:
        """From now on this kernel knows that they have ended, and so does any that hears of it."""
        self._clock[self.number] += 1
        event = self.number, int(self._clock[self.number])
        for access in accesses:
            access.ends.append(event)

    def knows_ended(self, access: Access) -> bool:
        return any(self._clock[number] >= event for number, event in access.ends)

    def tell(self) -> Clock:
        return self._clock.copy()

    def hear(self, clock: Clock) -> None:
        np.maximum(self._clock, clock, out=self._clock)
