"""The values of collectives, whatever the ranks. Reductions keep the plan's order."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emu.program import Reduce, Swap, Take
from emu.ranks.decomposition import Decomposition
from emu.ranks.world import World
from emu.split import Split
from emu.trees import Tree
from precision.kernel.block import Block
from precision.kernel.fold import Order, fold_block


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
    """The open results pass from rank to rank along the axis, and the total back to them all."""
    axis, grid, (source, target) = statement.axis, statement.reads[0].grid, blocks
    if not all(target.shape):
        return
    parts, mine, region = ranks.split(grid, axis).parts, ranks.part(grid, axis), ranks.region(grid)
    order, steps = _steps(statement.tree, tiles, region.origin[axis], region.shape[axis])
    state = np.zeros((order.slots, *target.shape), target.dtype)
    if mine > 0:
        world.comm.Recv(state, ranks.peer(axis, mine - 1))
    fold_block(statement.operation, source, region, axis, steps, state, key)
    if mine < parts - 1:
        world.comm.Send(state, ranks.peer(axis, mine + 1))
    _share(world, ranks, state[order.total], axis, parts, parts - 1)
    target.values[...] = state[order.total]


def take(world: World, ranks: Decomposition, statement: Take, blocks: tuple[Block, Block]) -> None:
    axis, grid, (source, target) = statement.axis, statement.reads[0].grid, blocks
    split, layer = ranks.split(grid, axis), np.zeros(target.shape, target.dtype)
    owner = split.owner(statement.index)
    if owner == ranks.part(grid, axis):
        layer[...] = source.values.take([statement.index - split.start(owner)], axis)
    _share(world, ranks, layer, axis, split.parts, owner)
    target.values[...] = layer


def swap(world: World, ranks: Decomposition, statement: Swap, blocks: tuple[Block, Block]) -> None:
    axis, grid, (source, target) = statement.axis, statement.reads[0].grid, blocks
    points, levels = ranks.split(grid, axis), ranks.split(statement.writes[0].grid, axis)
    mine = ranks.part(grid, axis)
    for distance in range(points.parts):
        ahead, behind = (mine + distance) % points.parts, (mine - distance) % points.parts
        piece = source.values[levels.start(ahead) : levels.start(ahead + 1)].swapaxes(0, axis)
        place = target.values[points.start(behind) : points.start(behind + 1)]
        if distance:
            sent, piece = np.ascontiguousarray(piece), np.empty(place.shape, place.dtype)
            world.comm.Sendrecv(sent, ranks.peer(axis, ahead), 0, piece, ranks.peer(axis, behind))
        place[...] = piece


@lru_cache(maxsize=16)
def _steps(tree: Tree, tiles: Split, start: int, count: int) -> tuple[Order, NDArray[np.int64]]:
    order = Order(tiles.edges(), [pair for stage in tree.stages(tiles.parts) for pair in stage])
    return order, order.steps(start, start + count)


def _share(
    world: World,
    ranks: Decomposition,
    layer: NDArray[np.generic],
    axis: int,
    parts: int,
    owner: int,
) -> None:
    if parts > 1 and ranks.coordinates[axis] != owner:
        world.comm.Recv(layer, ranks.peer(axis, owner))
        return
    for part in range(parts):
        if part != owner:
            world.comm.Send(layer, ranks.peer(axis, part))
