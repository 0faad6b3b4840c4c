"""The values of sparse and stationary products. A rank fetches its columns of the thin factor."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from emu.ir.operations import AnySparseProduct, Product
from emu.ir.sparsity import MOST_SLOTS, Sparsity
from emu.ir.split import Split
from emu.ir.variable import Variable
from emu.plan.stationary import batches
from emu.targets.host.boxes import Subarray, fetch, redistribute
from emu.targets.host.share import Share
from precision.formats import FloatFormat
from precision.kernel.block import Block
from precision.kernel.row_chains import SparseChains, multiply_tiles


def multiply_sparse(
    share: Share, statement: AnySparseProduct, blocks: Sequence[Block], key: int
) -> bool:
    right = _all_rows(share, statement.reads[2], blocks[2])
    return _chains(share, statement).multiply(right, blocks[3], key)


def multiply_stationary(
    share: Share, statement: Product, blocks: Sequence[Block], key: int
) -> None:
    left, right = statement.reads
    (_, height, width), depth = statement.writes[0].grid, statement.depth
    box, placement = share.target(statement.writes[0], blocks[2]).box, share.placement
    tiles = placement.split(2, depth) if placement else share.tiles(2, depth)
    batch = (batches(placement, left.grid, width) if placement else Split(width, 1)).largest
    number, within = np.divmod(box.origin[2] + np.arange(box.shape[2]), batch)
    firsts = ((number * batch * tiles.largest + within) * height + box.origin[1]) * depth
    rows = blocks[0].values
    if share.ranks.ranks[2] > 1:
        rows = fetch(share.world, share.source(left, blocks[0]), box.along(2, 0, depth))
    factors = rows[0], _all_rows(share, right, blocks[1])
    positions = firsts, depth, batch * left.size
    multiply_tiles(statement.operation, factors, blocks[2], tiles.edges(), key, positions)


def _all_rows(share: Share, variable: Variable, block: Block) -> Block:
    if share.ranks.ranks[1] == 1:
        return block
    whole = Block((1, variable.grid[1], block.shape[2]), block.dtype)
    origin = (0, 0, share.ranks.region(variable.grid).origin[2])
    redistribute(share.world, Subarray(origin, whole.values), share.source(variable, block))
    return whole


@lru_cache(maxsize=8)
def _chains(share: Share, statement: AnySparseProduct) -> SparseChains:
    sparsity, grid, format = statement.sparsity, statement.writes[0].grid, statement.reads[1].format
    assert isinstance(sparsity, Sparsity) and isinstance(format, FloatFormat)
    _, top, left = share.ranks.region(grid).origin
    positions = np.zeros(0, np.int64)
    if statement.operation.draws:
        packing = sparsity.packing(share.placement.rows if share.placement else 1)
        tiles, slots = packing.tiles_and_slots()
        positions = (slots % MOST_SLOTS * grid[1] + packing.tiles.edges()[tiles]) * grid[2] + left
    entries = sparsity.starts[top:], sparsity.columns, sparsity.rounded(format)
    return SparseChains(statement.operation, *entries, positions)
