"""What a worker's three kernels do, as far as it takes time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Self

from emu.targets.tensix.chip import Tile

COMPUTE = 2  # Threads 0 and 1 move data, each on the network of its own number.
THREADS = 3


class Slot(NamedTuple):
    """An index into a table of routes by core, so that cores with different peers share kernels."""

    number: int


class Dram(Enum):
    INTERLEAVED = "Pages go round the banks of the core's own chip."


@dataclass(frozen=True)
class Transfer:
    """An asynchronous read or write of `size` bytes, issued `times` over.

    A `stateful` one reuses its command's set-up. A `paged` one first works out its bank.
    Each packet of a write adds to the peer's semaphore `signal` as it arrives: its bytes, or else
    `amount`. Nothing acknowledges a `posted` one. Only a write can go to another chip.

    The words of a `counted` one add to `word_hops`. `grain` packets are simulated as one.
    """

    peer: Tile | Slot | Dram
    size: int
    is_read: bool = False
    times: int = 1
    stateful: bool = False
    paged: bool = False
    signal: int | None = None
    amount: int | None = None
    posted: bool = False
    counted: bool = False
    grain: int = 1

    @classmethod
    def increment(cls, peer: Tile | Slot, semaphore: int, amount: int = 1) -> Self:
        """A posted write of one word, which adds to another core's semaphore."""
        return cls(peer, 4, signal=semaphore, amount=amount, posted=True)


@dataclass(frozen=True)
class Multicast:
    """A write to several workers of the chip. If `linked`, it keeps its path to the end."""

    peers: tuple[Tile, ...] | Slot
    size: int
    times: int = 1
    linked: bool = False
    signal: int | None = None
    amount: int | None = None
    counted: bool = False
    grain: int = 1


@dataclass(frozen=True)
class Barrier:
    """Wait until the kernel's reads have arrived and its writes are acknowledged."""


@dataclass(frozen=True)
class Delay:
    cycles: int
    name: str = field(default="work", compare=False)


@dataclass(frozen=True)
class Signal:
    """Add to one of the core's own semaphores. It takes no time."""

    semaphore: int
    amount: int = 1


@dataclass(frozen=True)
class Await:
    """Wait until a semaphore holds `amount`, and with `takes` subtract that.

    The compute kernel's waiting cycles are added up by `cause`.
    """

    semaphore: int
    amount: int = 1
    takes: bool = True
    cause: int = 0


Command = Transfer | Multicast | Barrier | Delay | Signal | Await
Kernels = Sequence[Sequence[Command]]  # By thread. Trailing kernels may be left out.
