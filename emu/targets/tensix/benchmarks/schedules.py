"""The vendor's collectives on a line or a ring: what each worker carries, and in which order.

Each link has a worker for either direction on every chip. A tensor has a slice for each chip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emu.targets.tensix.benchmarks.collective_kernels import Step
from emu.targets.tensix.chip import Tile

DIRECTIONS = (0, 1)  # Towards higher positions, and lower.


@dataclass(frozen=True)
class LinkWorker:
    """A worker at a `position` in the line or ring. Its link carries `tiles` of each slice."""

    position: int
    direction: int
    is_ring: bool
    tiles: int
    peers: Sequence[Tile]  # By position: the workers of the same link and direction.

    @property
    def chips(self) -> int:
        return len(self.peers)

    @property
    def behind(self) -> int:
        """The number of chips that send through this worker, on a line."""
        return self.chips - 1 - self.position if self.direction else self.position

    @property
    def ahead(self) -> int:
        return self.chips - 1 - self.behind

    @property
    def half(self) -> int:
        """This direction's share of the tiles, when both directions split them."""
        return (self.tiles + 1 - self.direction) // 2

    def peer(self, hops: int) -> Tile:
        return self.peers[(self.position + hops * (1 - 2 * self.direction)) % self.chips]

    def onward(self, tiles: int, own: bool, has_arrival: bool) -> Step:
        arrivals = (self.direction,) if has_arrival else ()
        return Step(tiles, own, arrivals, self.peer(1), self.direction)


def reduce_scatter(worker: LinkWorker) -> Iterator[Step]:
    """Partial sums travel to the chip that owns the slice. Round a ring, half go each way."""
    if worker.is_ring:
        yield from (worker.onward(worker.half, True, step > 0) for step in range(worker.chips - 1))
        yield Step(worker.half, True, (worker.direction,), kept=True)
        return
    yield from [worker.onward(worker.tiles, True, worker.behind > 0)] * worker.ahead
    if worker.behind:
        yield Step(worker.tiles, True, (worker.direction,), kept=True)


def all_gather(worker: LinkWorker) -> Iterator[Step]:
    """Each chip passes on its own slice, and then those that arrive. On a ring they go half way."""
    if worker.is_ring:
        farthest = [] if worker.chips % 2 else [worker.half]
        sent = [worker.tiles] * ((worker.chips - 1) // 2) + farthest
    else:
        sent = [worker.tiles] * (1 + worker.behind) if worker.ahead else []
    # One worker of each link also copies the chip's own slice.
    copies = worker.direction == 0 or not (worker.is_ring or worker.behind)
    for step, tiles in enumerate(sent):
        yield worker.onward(tiles, step == 0, step > 0)._replace(kept=step == 0 and copies)


def all_to_all(worker: LinkWorker) -> Iterator[Step]:
    """One worker of each link copies the chip's own slice, and then sends the nearest first."""
    if worker.direction == 0:
        yield Step(worker.tiles, kept=True)
        order = sorted(range(1, worker.chips), key=lambda hops: min(hops, worker.chips - hops))
        yield from (Step(worker.tiles, to=worker.peer(hops)) for hops in order)
