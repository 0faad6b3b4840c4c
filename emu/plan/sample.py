"""A smaller grid of cores that takes as long as the whole, for the timer to run.

In a long run of tiles that have one role and talk only to neighbours, each tile repeats its
neighbour's timing. So a sample keeps the tiles near each end, near the fold and near every change
of role, and leaves out the rest. A reduction is charged for the cores that were left out.
A family may require more positions, such as those at the borders between chips.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Chain, Channel, Pairs, Ring
from emu.plan.core_roles import line_roles
from emu.plan.kernels import KernelRoutine
from emu.plan.placement import AxisRole, Placement
from emu.plan.routines import Routine
from emu.plan.sampled_trees import balanced, completed, shortened

_MARGIN = 6  # The tiles kept on each side of an end, the fold or a change of role.
_LEAST_CORES = 48 * 48  # Smaller grids are timed in full.


@dataclass(frozen=True)
class Sample:
    """A reduced `placement`. `rows` and `columns` give its cores' positions in the `whole`."""

    whole: Placement
    placement: Placement
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]

    def missing(self, axis: int) -> int:
        """The hops by which the sample shortens a route from end to end."""
        return self.whole.cores[axis] - self.placement.cores[axis]

    def lag(self, routine: Routine) -> int:
        """The hops by which the sample shortens a routine's longest multicast."""
        return routine.multicast_hops(self.whole) - routine.multicast_hops(self.placement)

    def tiles(self, axis: int) -> NDArray[np.int64]:
        """The true tile at each of the sample's positions."""
        return np.array(self.whole.tiles(axis))[self.rows if axis == 1 else self.columns]

    def channel(self, channel: Channel) -> Channel:
        """Renumber a channel for the sample's cores."""
        pattern, tiles = channel.pattern, self.tiles(channel.axis)
        if isinstance(pattern, Chain):
            pattern = replace(pattern, last=int((tiles < pattern.last).sum()))
        elif isinstance(pattern, Pairs):
            numbers = {tile: n for n, tile in enumerate(sorted(tiles.tolist()))}
            paths = shortened(pattern.pairs, numbers).values()
            pattern = Pairs(tuple((numbers[path[0]], numbers[path[-1]]) for path in paths))
        elif isinstance(pattern, Ring) and pattern.members:
            pattern = replace(pattern, members=int((tiles < pattern.members).sum()))
        return replace(channel, pattern=pattern)


def sample_of(
    routines: Sequence[Routine], placement: Placement, required: Mapping[int, Collection[int]]
) -> Sample:
    """Choose a sample. Along an axis with `required` positions, its cores keep their true order."""
    kept = [_kept_tiles(routines, placement, axis, required.get(axis, ())) for axis in (1, 2)]
    small = replace(placement, rows=len(kept[0]), columns=len(kept[1]))
    rows, columns = (
        np.array(placement.positions(axis))[tiles][small.tiles(axis)]
        for axis, tiles in zip((1, 2), kept, strict=True)
    )
    return Sample(placement, small, rows, columns)


def _kept_tiles(
    routines: Sequence[Routine], placement: Placement, axis: int, required: Collection[int]
) -> list[int]:
    count = placement.cores[axis]
    is_small = placement.rows * placement.columns < _LEAST_CORES
    # For kernels, the required positions are enough of a ring to show its rate.
    judged = [
        routine for routine in routines if not (required and isinstance(routine, KernelRoutine))
    ]
    if is_small or not all(routine.is_uniform_along(placement, axis) for routine in judged):
        return list(range(count))
    roles = list(zip(*(_roles(routine, placement, axis) for routine in routines), strict=True))
    changes = [tile for tile in range(1, len(roles)) if roles[tile] != roles[tile - 1]]
    changes += map(placement.tiles(axis).__getitem__, required)
    near = {at + n for at in (0, count // 2, count, *changes) for n in range(-_MARGIN, _MARGIN)}
    stages = {stage for routine in routines for stage in routine.stages(placement, axis)}
    kept: set[int] = set()
    while near != kept:
        kept = near
        near = completed(kept, list(stages))
        if required and placement.wrap == "folded":  # Keep their neighbours across the fold.
            near |= {count - 1 - tile for tile in near}
        elif stages and placement.wrap == "folded":
            near = balanced(near, count)
    return [tile for tile in range(count) if tile in kept]


def _roles(routine: Routine, placement: Placement, axis: int) -> list[AxisRole]:
    """Each tile's role, but for its place in a tree: one group of tiles stands for the others."""
    tiles = range(placement.cores[axis])
    if routine.stages(placement, axis):
        return [placement.role(routine.grid, axis, tile) for tile in tiles]
    return line_roles(routine, placement, axis)
