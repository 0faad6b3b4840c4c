"""Reductions in the plan's order, whatever the ranks."""

import math

import numpy as np

from emu.program import Reduce
from emu.ranks.decomposition import Decomposition
from emu.ranks.world import World
from emu.split import Split
from precision.kernel.block import Block
from precision.kernel.fold import fold_block


def panels(extent: int) -> Split:
    """The tiles of an axis on a machine without cores: fixed by the problem, about √n of √n."""
    return Split(extent, math.isqrt(extent))


def reduce(
    world: World,
    ranks: Decomposition,
    statement: Reduce,
    blocks: tuple[Block, Block],
    tiles: Split,
    key: int,
) -> None:
    """The running result passes from rank to rank along the axis, and then back to them all."""
    axis, grid, (source, target) = statement.axis, statement.reads[0].grid, blocks
    if not all(target.shape):
        return
    parts, mine = ranks.split(grid, axis).parts, ranks.part(grid, axis)
    state = np.zeros((2, *target.shape), target.dtype)
    if mine > 0:
        world.comm.Recv(state, ranks.peer(axis, mine - 1))
    fold_block(statement.operation, source, ranks.region(grid), axis, tiles.edges(), state, key)
    if mine < parts - 1:
        world.comm.Send(state, ranks.peer(axis, mine + 1))
        world.comm.Recv(state[1], ranks.peer(axis, parts - 1))
    else:
        for part in range(parts - 1):
            world.comm.Send(state[1], ranks.peer(axis, part))
    target.values[...] = state[1]
