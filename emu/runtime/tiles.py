"""Where the points of a rank's block lie on the emulated cores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.sparse_blocks import AnyTable
from emu.ir.variable import Variable
from emu.mpi.world import World
from emu.plan.placement import Placement
from emu.plan.steps import Buffer
from precision.kernel.compiled import Region


class TilePoints(NamedTuple):
    """The core and buffer element of each point of a block, with a row for each column along z.

    `cores` counts row by row over the machine, and `elements` indexes a core's buffer.
    """

    cores: NDArray[Any]
    elements: NDArray[Any]
    in_block: tuple[slice, NDArray[Any], NDArray[Any]]


def tile_points(
    variable: Variable, buffer: Buffer, region: Region, placement: Placement, every_copy: bool
) -> TilePoints:
    """Locate a region's points. On an axis of extent 1, `every_copy` gives all cores, not one."""
    per_axis = []
    for axis in (1, 2):
        index = region.origin[axis] + np.arange(region.shape[axis])
        edges, count = placement.split(axis, variable.grid[axis]).edges(), placement.cores[axis]
        tiles = np.searchsorted(edges, index, side="right") - 1
        within = index - edges[tiles] - buffer.start[axis]
        if variable.grid[axis] == 1:
            tree = variable.roots[axis]
            holders = (
                np.arange(count)
                if every_copy
                else [tree.on(placement.cores).root(count) if tree else 0]
            )
            tiles = np.tile(holders, len(index))
            index, within = np.repeat(index, len(holders)), np.repeat(within, len(holders))
        positions = np.array(placement.positions(axis))[tiles]
        per_axis.append((positions, within, index - region.origin[axis]))
    (rows, down, y), (columns, across, x) = per_axis
    levels = (np.arange(variable.grid[0]) - buffer.start[0]) * buffer.shape[1] * buffer.shape[2]
    return TilePoints(
        np.add.outer(rows * placement.cores[2], columns).reshape(-1),
        np.add.outer(down * buffer.shape[2], across).reshape(-1, 1) + levels,
        (slice(None), np.repeat(y, len(x)), np.tile(x, len(y))),
    )


def table_points(
    table: AnyTable, placement: Placement, world: World
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The cores, elements and values of this rank's share of a table."""
    across, mine = placement.cores[2], slice(world.rank, None, world.size)
    rows, tables = np.array(placement.positions(1))[mine], table.by_tile(placement.cores)[mine]
    values = tables.reshape(len(rows) * across, tables.shape[-1])
    cores = np.add.outer(rows * across, placement.positions(2)).reshape(-1)
    return cores, np.broadcast_to(np.arange(values.shape[1]), values.shape), values
