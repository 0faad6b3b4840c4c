"""The values of a sparse product that is cut in two dimensions, in the order of the cores' sums."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import BlockSparseProduct
from emu.ir.sparsity import Sparsity
from emu.targets.host.boxes import Box, fetch
from emu.targets.host.share import Share
from emu.targets.host.thin_products import multiply_sparse
from precision.formats import FloatFormat
from precision.kernel.block import Block
from precision.kernel.graph import Op
from precision.kernel.scalar_loops import SlicedRows, chains


def multiply(
    share: Share, statement: BlockSparseProduct, blocks: Sequence[Block], key: int
) -> bool:
    right, result = statement.reads[2], blocks[3].values
    if right.grid[2] > statement.blocks.right[1]:
        return multiply_sparse(share, statement, blocks, key)
    key_of_rows = statement.blocks, statement.operation, statement.reads[1].format
    rows = share.prepared(key_of_rows, lambda: _Rows(share, statement))
    terms = np.ascontiguousarray(fetch(share.world, share.source(right, blocks[2]), rows.needed))
    totals = result if result.flags.c_contiguous else np.empty(result.shape, result.dtype)
    is_finite = rows.multiply(terms, totals.reshape(-1))
    if totals is not result:
        result[...] = totals
    return is_finite


class _Rows:
    """The entries of one rank's points of the result, and the box of the factor that they need."""

    def __init__(self, share: Share, statement: BlockSparseProduct) -> None:
        matrix = statement.sparsity
        format = statement.reads[1].format
        self._operation = statement.operation
        assert isinstance(matrix, Sparsity) and isinstance(format, FloatFormat)
        region, (_, width) = share.ranks.region(statement.writes[0].grid), statement.blocks.result
        down, across = (region.origin[n] + np.arange(region.shape[n]) for n in (1, 2))
        points = np.add.outer(down * width, across).reshape(-1)
        first, last = (matrix.starts[np.minimum(points + n, matrix.shape[0])] for n in range(2))
        starts = np.concatenate([[0], np.cumsum(last - first)])
        rows = np.repeat(np.arange(len(points)), last - first)
        entries = (first - starts[:-1])[rows] + np.arange(len(rows))
        self._turns = None  # Where each point's partial sums start, if the cores make any.
        if share.placement:
            partition = statement.blocks.on(share.placement.cores)
            turns = rows * share.placement.columns + partition.turns(
                points[rows], matrix.columns[entries]
            )
            order = np.argsort(turns, kind="stable")
            partials = np.flatnonzero(np.diff(turns[order], prepend=-1))
            self._turns = (
                np.searchsorted(partials, starts),
                np.arange(len(partials), dtype=np.int32),
            )
            entries, starts = entries[order], np.append(partials, len(rows))
        factors = matrix.rounded(format)[entries]
        y, x = np.divmod(matrix.columns[entries], statement.blocks.right[1])
        (top, left), ends = ((int(f(y)), int(f(x))) if len(y) else (0, 0) for f in (np.min, np.max))
        self.needed = Box((0, top, left), (1, ends[0] - top + 1, ends[1] - left + 1))
        places = (y - top) * self.needed.shape[2] + x - left
        self._rows = SlicedRows(self._operation, starts, places, factors)

    def multiply(self, terms: NDArray[Any], totals: NDArray[Any]) -> bool:
        if self._turns is None:
            return self._rows.multiply(terms, totals)
        sums = np.empty(self._rows.count, totals.dtype)
        self._rows.multiply(terms, sums)
        return chains(replace(self._operation, op=Op.ADD), *self._turns, sums, totals, True)
