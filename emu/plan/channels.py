"""Communication patterns along a line of cores, which are numbered in the order of their tiles."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Link(NamedTuple):
    """One sender and its receivers. Channels share a route where their links are equal.

    `heading` tells apart the two directions of a ring of two cores, which are in use together.
    """

    source: int
    targets: tuple[int, ...]
    heading: int


@dataclass(frozen=True)
class Ring:
    """Each core, or each of the first `members`, sends to the core `step` ahead, cyclically."""

    step: int
    members: int | None = field(default=None, repr=False)

    def links(self, count: int) -> list[Link]:
        count = self.members or count
        return [Link(tile, ((tile + self.step) % count,), self.step) for tile in range(count)]


@dataclass(frozen=True)
class Multicast:
    root: int

    def links(self, count: int) -> list[Link]:
        return [Link(self.root, tuple(tile for tile in range(count) if tile != self.root), 0)]


@dataclass(frozen=True)
class Chain:
    """Each core before `last` sends to the next. If it `broadcasts`, `last` sends to all."""

    last: int
    broadcasts: bool = False

    def links(self, count: int) -> list[Link]:
        if self.broadcasts:
            return Multicast(self.last).links(count)
        return [Link(tile, (tile + 1,), 1) for tile in range(self.last)]


@dataclass(frozen=True)
class Pairs:
    """Point-to-point messages, as (sender, receiver) pairs."""

    pairs: tuple[tuple[int, int], ...]

    def links(self, count: int) -> list[Link]:
        return [Link(a, (b,), 1 if b > a else -1) for a, b in self.pairs]


FORWARD, BACKWARD = Ring(1), Ring(-1)


@dataclass(frozen=True)
class Channel:
    """An ordered stream between cores along an axis. It is read as an operand, or is a target."""

    axis: int
    pattern: Ring | Multicast | Chain | Pairs
