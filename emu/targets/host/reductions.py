"""The values of reductions, in the plan's order whatever the ranks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Reduce
from emu.ir.split import Split
from emu.ir.trees import AnyTree, Tree
from emu.plan.steps import UNIT
from emu.targets.host.share import Share
from precision.kernel.block import Block
from precision.kernel.fold import Order, fold_block


def reduce(share: Share, statement: Reduce, blocks: Sequence[Block], key: int) -> None:
    """Reduce along an axis. Partial results go from rank to rank; the last broadcasts the total."""
    axis, grid, (source, target) = statement.axis, statement.reads[0].grid, blocks
    world, ranks, tiles = share.world, share.ranks, share.tiles(axis, grid[axis])
    tiles = Split(grid[axis], statement.parts) if statement.parts > 1 else tiles
    if not all(target.shape):
        return
    parts, mine, region = ranks.split(grid, axis).parts, ranks.part(grid, axis), ranks.region(grid)
    tree = tree_in_use(share, statement.tree)
    order, steps = _steps(tree, tiles, region.origin[axis], region.shape[axis])
    state = np.zeros((order.slots, *target.shape), target.dtype)
    if mine > 0:
        world.receive(state, ranks.peer(axis, mine - 1))
    fold_block(statement.operation, source, region, axis, steps, state, key)
    if mine < parts - 1:
        world.send(state, ranks.peer(axis, mine + 1))
        world.receive(state[order.total], ranks.peer(axis, parts - 1))
    else:
        for part in range(parts - 1):
            world.send(state[order.total], ranks.peer(axis, part))
    target.values[...] = state[order.total]


def wraps(share: Share, statement: Reduce, source: Block) -> bool:
    """Whether a sum of integers overflows its format. Only the last rank on the axis finds out."""
    axis, grid, ranks = statement.axis, statement.reads[0].grid, share.ranks
    if not all(ranks.region(statement.writes[0].grid).shape):
        return False
    parts, mine = ranks.split(grid, axis).parts, ranks.part(grid, axis)
    totals = source.values.sum(axis, np.int64)
    if mine > 0:
        totals += share.world.comm.recv(source=ranks.peer(axis, mine - 1))
    if mine < parts - 1:
        share.world.comm.send(totals, ranks.peer(axis, mine + 1))
        return False
    largest = statement.writes[0].format.largest
    return bool(((totals > largest) | (totals < -largest - 1)).any())


def tree_in_use(share: Share, tree: AnyTree) -> Tree:
    return tree.on(share.placement.cores if share.placement else UNIT)


@lru_cache(maxsize=16)
def order_of(tree: Tree, tiles: Split) -> Order:
    return Order(tiles.edges(), [pair for stage in tree.stages(tiles.parts) for pair in stage])


@lru_cache(maxsize=16)
def _steps(tree: Tree, tiles: Split, start: int, count: int) -> tuple[Order, NDArray[np.int64]]:
    order = order_of(tree, tiles)
    return order, order.steps(start, start + count)
