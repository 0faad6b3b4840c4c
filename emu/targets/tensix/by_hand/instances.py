"""One kernel on one core: what it has done, and what it knows the others to have done."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.costs import Cost, total
from emu.targets.tensix.by_hand.indices import Coord
from emu.targets.tensix.noc.commands import COMPUTE, Command
from precision.kernel.graph import SourceLine

Clock = NDArray[np.int32]  # A vector clock: by instance, how many of its events are surely past.


class Role(IntEnum):
    """A kernel's role. The value is the number of its thread in the simulator."""

    READER = 0
    WRITER = 1
    COMPUTE_KERNEL = COMPUTE

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Wait(Protocol):
    """What a kernel waits for. `str` says what is missing. The lowest `priority` resumes first."""

    @property
    def priority(self) -> int: ...

    def is_over(self) -> bool: ...

    def partner(self, neighbours: list[Instance]) -> Instance | None:
        """The kernel that should end the wait, if known. `neighbours` are the core's others."""


@dataclass(eq=False)
class Access:
    """A use of a page. It is over by each of `ends`, which are (instance number, event)."""

    by: Instance
    call: str
    line: SourceLine
    ends: list[tuple[int, int]] = field(default_factory=list)


class Instance:
    def __init__(self, number: int, count: int, role: Role, coord: Coord, line: SourceLine) -> None:
        self.number, self.role, self.coord = number, role, coord
        self.call, self.line = "", line  # The latest call.
        self.commands: list[Command] = []
        self.origins: list[tuple[str, SourceLine]] = []  # The call and line of each command.
        self._charges = Counter[Cost]()
        self.wait: Wait | None = None
        self.has_ended = False
        self._clock: Clock = np.zeros(count, np.int32)

    def __str__(self) -> str:
        return f"the {self.role} of core {self.coord}"

    def record(self, command: Command) -> None:
        self.commands.append(command)
        self.origins.append((self.call, self.line))

    def charge(self, cost: Cost) -> None:
        self._charges[cost] += 1

    def cost(self) -> Cost:
        return total(cost.times(count) for cost, count in self._charges.items())

    def begin(self) -> Access:
        return Access(self, self.call, self.line)

    def end(self, *accesses: Access) -> None:
        """Mark accesses as ended, for this kernel and any that later merges its vector clock."""
        self._clock[self.number] += 1
        event = self.number, int(self._clock[self.number])
        for access in accesses:
            access.ends.append(event)

    def knows_ended(self, access: Access) -> bool:
        return any(self._clock[number] >= event for number, event in access.ends)

    def copy_clock(self) -> Clock:
        return self._clock.copy()

    def merge_clock(self, clock: Clock) -> None:
        np.maximum(self._clock, clock, out=self._clock)
