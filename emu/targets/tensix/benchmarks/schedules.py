"""The vendor's collectives on a line or a ring: what each worker carries, and in which order.

Each link has a worker for either direction on every chip. A tensor has a slice for each chip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emu.targets.tensix.benchmarks.relays import Leg
from emu.targets.tensix.noc.commands import Tile

DIRECTIONS = (0, 1)  # Towards higher places, and lower.


@dataclass(frozen=True)
class Post:
    """A worker, at a `place` in the line or ring. Its link has so many `tiles` of each slice."""

    place: int
    direction: int
    is_ring: bool
    tiles: int
    mates: Sequence[Tile]  # By place: the workers of the same link and direction.

    @property
    def chips(self) -> int:
        return len(self.mates)

    @property
    def behind(self) -> int:
        """How many chips send this way through it, on a line."""
        return self.chips - 1 - self.place if self.direction else self.place

    @property
    def ahead(self) -> int:
        return self.chips - 1 - self.behind

    @property
    def half(self) -> int:
        """This direction's part of what both share."""
        return (self.tiles + 1 - self.direction) // 2

    def worker(self, hops: int) -> Tile:
        return self.mates[(self.place + hops * (1 - 2 * self.direction)) % self.chips]

    def onward(self, tiles: int, own: bool, has_arrival: bool) -> Leg:
        return Leg(tiles, own, (self.direction,) * has_arrival, self.worker(1), self.direction)


def reduce_scatter(post: Post) -> Iterator[Leg]:
    """Partial sums travel to the chip that owns the slice. Round a ring, half go each way."""
    if post.is_ring:
        yield from (post.onward(post.half, True, step > 0) for step in range(post.chips - 1))
        yield Leg(post.half, True, (post.direction,), kept=True)
        return
    yield from [post.onward(post.tiles, True, post.behind > 0)] * post.ahead
    if post.behind:
        yield Leg(post.tiles, True, (post.direction,), kept=True)


def all_gather(post: Post) -> Iterator[Leg]:
    """Each chip passes on its own slice, and then those that arrive. On a ring they go half way."""
    if post.is_ring:
        farthest = [post.half] * (1 - post.chips % 2)
        sent = [post.tiles] * ((post.chips - 1) // 2) + farthest
    else:
        sent = [post.tiles] * (1 + post.behind) * (post.ahead > 0)
    copies = post.direction == 0 or not (post.is_ring or post.behind)  # One worker of each link.
    for step, tiles in enumerate(sent):
        yield post.onward(tiles, step == 0, step > 0)._replace(kept=step == 0 and copies)


def all_to_all(post: Post) -> Iterator[Leg]:
    """One worker of each link copies the chip's own slice, and then sends the nearest first."""
    if post.direction == 0:
        yield Leg(post.tiles, kept=True)
        order = sorted(range(1, post.chips), key=lambda hops: min(hops, post.chips - hops))
        yield from (Leg(post.tiles, to=post.worker(hops)) for hops in order)
