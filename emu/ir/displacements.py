"""How far data must travel along a line of cores, when indices decide where it goes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split


class Displacement(NamedTuple):
    """The range of distances from requests to the points that they name, along a cyclic axis.

    A request at a share of its own axis is at distance 0 from the point at that share of the
    array's. Distances are in the array's points, so they hold for any number of cores.
    """

    least: int = 0
    most: int = 0

    @classmethod
    def of(
        cls, points: NDArray[Any], requests: NDArray[Any], extents: tuple[int, int]
    ) -> Displacement:
        """`extents` are those of the array's axis and of the requests'."""
        held, wanting = extents
        opposite = requests.astype(np.int64) * held // wanting
        distances = (points - opposite + held // 2) % held - held // 2
        return cls(int(distances.min(initial=0)), int(distances.max(initial=0)))

    @classmethod
    def covering(cls, parts: Iterable[Displacement]) -> Displacement:
        least, most = zip(cls(), *parts, strict=True)
        return cls(min(least), max(most))


class Hops(NamedTuple):
    """In the ring of a line's first `members` cores, core t needs tiles t + least to t + most."""

    members: int
    least: int
    most: int

    @classmethod
    def between(cls, held: Split, wanting: Split, displacement: Displacement | None) -> Hops:
        """Without a `displacement`, any request may name any point."""
        members = max(held.occupied, wanting.occupied)
        everywhere = cls(members, -((members - 1) // 2), members // 2)
        if displacement is None:
            return everywhere
        edges, tiles = wanting.edges()[: wanting.occupied + 1], np.arange(wanting.occupied)

        def hops(requests: NDArray[np.int64], distance: int) -> NDArray[np.int64]:
            laps, points = np.divmod(
                requests * held.extent // wanting.extent + distance, held.extent
            )
            return np.asarray(laps * members + held.owners(points) - tiles)

        least = min(0, int(hops(edges[:-1], displacement.least).min()))
        most = max(0, int(hops(edges[1:] - 1, displacement.most).max()))
        is_near = everywhere.least <= least and most <= everywhere.most
        return cls(members, least, most) if is_near else everywhere

    @property
    def visits(self) -> int:
        return self.most - self.least + 1

    @property
    def is_whole_ring(self) -> bool:
        return self.visits == self.members

    def offsets(self, owners: NDArray[Any], tiles: NDArray[Any]) -> NDArray[Any]:
        """Where each of `owners` comes among those that the matching one of `tiles` needs."""
        return np.asarray((owners - tiles - self.least) % self.members)
