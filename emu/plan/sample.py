"""A smaller grid of cores that takes as long as the whole, for the timer to run.

Where a long stretch of tiles does the same, and talks only to its neighbours, each of them repeats
its neighbour's timing. So a sample keeps the tiles near each end, near the fold and near every
change of role, and leaves out the rest. A chain takes the time of the cores that it lacks.
A family may name more positions to keep, such as those at the borders between chips.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Chain, Channel
from emu.plan.placement import Placement
from emu.plan.routines import Routine

_MARGIN = 6
_LEAST_CORES = 48 * 48  # Fewer are timed whole.


@dataclass(frozen=True)
class Sample:
    """`rows` and `columns` hold the true position of each of the sample's own."""

    whole: Placement
    placement: Placement
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]

    def missing(self, axis: int) -> int:
        """The hops that a route from end to end lacks."""
        return self.whole.cores[axis] - self.placement.cores[axis]

    def lag(self, routine: Routine) -> int:
        """The hops that a routine's longest multicast lacks."""
        return routine.reach(self.whole) - routine.reach(self.placement)

    def tiles(self, axis: int) -> NDArray[np.int64]:
        """The true tile at each of the sample's positions."""
        return np.argsort(self.whole.positions(axis))[self.rows if axis == 1 else self.columns]

    def channel(self, channel: Channel) -> Channel:
        """As it runs between the sample's cores."""
        if not isinstance(chain := channel.pattern, Chain):
            return channel
        last = int((self.tiles(channel.axis) < chain.last).sum())
        return replace(channel, pattern=replace(chain, last=last))


def sample_of(
    routines: Sequence[Routine], placement: Placement, landmarks: Mapping[int, Collection[int]]
) -> Sample:
    """Along an axis that has `landmarks`, the sample's cores keep their true order."""
    kept = [_kept_tiles(routines, placement, axis, landmarks.get(axis, ())) for axis in (1, 2)]
    small = replace(placement, rows=len(kept[0]), columns=len(kept[1]))
    rows, columns = (
        np.array(placement.positions(axis))[tiles][np.argsort(small.positions(axis))]
        for axis, tiles in zip((1, 2), kept, strict=True)
    )
    return Sample(placement, small, rows, columns)


def _kept_tiles(
    routines: Sequence[Routine], placement: Placement, axis: int, landmarks: Collection[int]
) -> list[int]:
    count = placement.cores[axis]
    is_small = placement.rows * placement.columns < _LEAST_CORES
    if is_small or not all(each.is_even_along(placement, axis) for each in routines):
        return list(range(count))
    roles = [[each.role(placement, axis, tile) for each in routines] for tile in range(count)]
    changes = [tile for tile in range(1, count) if roles[tile] != roles[tile - 1]]
    changes += map(placement.tiles(axis).__getitem__, landmarks)
    near = {at + n for at in (0, count // 2, count, *changes) for n in range(-_MARGIN, _MARGIN)}
    if landmarks and placement.wrap == "folded":  # Those that stand beside them on the way back.
        near |= {count - 1 - tile for tile in near}
    return [tile for tile in range(count) if tile in near]
