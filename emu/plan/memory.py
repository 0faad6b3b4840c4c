"""The memory map: static allocation by live range, which reuses the addresses of dead buffers."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import Buffer
from emu.plan.tasks import Call, Plan, Storage

K = TypeVar("K", bound=Hashable)

_ALIGNMENT_BYTES = 8  # So that a view's offset alone decides which of a wafer's banks collide.


class Lifetime(NamedTuple):
    first: int
    last: int
    bytes: int


class LiveRanges(Generic[K]):
    """The lifetimes of buffers, found by following a core's code from its start to its end."""

    def __init__(self) -> None:
        self.lifetimes: dict[K, Lifetime] = {}
        self.now = 0  # The caller advances this by one for each instruction.

    def use(self, buffer: K, size: int) -> None:
        first = self.lifetimes[buffer].first if buffer in self.lifetimes else self.now
        self.lifetimes[buffer] = Lifetime(first, self.now, size)

    @contextmanager
    def loop(self) -> Iterator[None]:
        """Extend the lifetime of each buffer used in a loop's body over the whole loop."""
        start = self.now + 1
        yield
        for buffer, life in self.lifetimes.items():
            if life.last >= start:
                self.lifetimes[buffer] = Lifetime(min(life.first, start), self.now, life.bytes)


@dataclass(frozen=True)
class MemoryMap(Generic[K]):
    addresses: dict[K, int]
    bytes: int
    lifetimes: Mapping[K, Lifetime]


def allocate(lifetimes: Mapping[K, Lifetime]) -> MemoryMap[K]:
    """Assign addresses by first fit, in order of first use."""
    addresses: dict[K, int] = {}
    live: list[tuple[int, int, int]] = []  # Start, end and last use, by address.
    top = 0
    for key, life in sorted(lifetimes.items(), key=lambda item: item[1].first):
        live = [(start, end, last) for start, end, last in live if last >= life.first]
        size, address = -(-life.bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES, 0
        for start, end, _ in live:
            if start - address >= size:
                break
            address = max(address, end)
        addresses[key], top = address, max(top, address + size)
        live = sorted([*live, (address, address + size, life.last)])
    return MemoryMap(addresses, top, lifetimes)


def map_memory(
    plan: Plan,
    placement: Placement,
    buffer_bytes: Callable[[Buffer], int],
    scratch_bytes: Mapping[Routine, int],
) -> MemoryMap[Storage | Call]:
    """The address, the same on every core, of each storage and of each call's scratch."""
    layouts = {storage.layout for storage in plan.storages}
    sizes = {layout: buffer_bytes(layout.buffer(0, placement)) for layout in layouts}
    lifetimes: dict[Storage | Call, Lifetime] = {}
    for storage in plan.storages:
        lifetimes[storage] = Lifetime(storage.first, storage.last, sizes[storage.layout])
    for call in plan.calls:
        lifetimes[call] = Lifetime(call.number, call.number, scratch_bytes[call.routine])
    return allocate(lifetimes)
