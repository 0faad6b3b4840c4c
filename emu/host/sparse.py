"""The values of a sparse product. Ranks that share out the rows fetch their columns whole."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from emu.host.share import Share
from emu.program import SparseProduct
from emu.ranks.boxes import Piece, fill
from emu.sparsity import MOST_SLOTS
from precision.formats import FloatFormat
from precision.kernel.block import Block
from precision.kernel.sparse_chains import SparseChains


def multiply(share: Share, statement: SparseProduct, blocks: Sequence[Block], key: int) -> None:
    *_, right, result = blocks
    if share.ranks.ranks[1] > 1:
        factor = statement.reads[2]
        whole = Block((1, factor.grid[1], right.shape[2]), right.dtype)
        origin = (0, 0, share.ranks.region(factor.grid).origin[2])
        fill(share.world, Piece(origin, whole.values), share.source(factor, right))
        right = whole
    _chains(share, statement).multiply(right, result, key)


@lru_cache(maxsize=8)
def _chains(share: Share, statement: SparseProduct) -> SparseChains:
    sparsity, grid, format = statement.sparsity, statement.writes[0].grid, statement.reads[1].format
    assert isinstance(format, FloatFormat)
    _, top, left = share.ranks.region(grid).origin
    positions = np.zeros(0, np.int64)
    if statement.operation.draws:
        packing = sparsity.packing(share.placement)
        tiles, slots = packing.places()
        positions = (slots % MOST_SLOTS * grid[1] + packing.tiles.edges()[tiles]) * grid[2] + left
    entries = sparsity.starts[top:], sparsity.columns, sparsity.rounded(format)
    return SparseChains(statement.operation, *entries, positions)
