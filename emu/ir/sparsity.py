"""The entries of a sparse matrix, and the tables in which cores hold them.

The right factor reaches a core a panel of rows at a time. For each panel, the core's table lists
its entries row by row, and is padded to the length of the longest such list on any core.
`cores` is always the number of rows of cores.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from precision.arrays import round_array
from precision.formats import Arithmetic, FloatFormat, Format

MOST_SLOTS = 1 << 20  # How many entries of a core get distinct bits for stochastic rounding.

_WIDEST_PANEL = 1024


@dataclass(frozen=True, eq=False)
class Sparsity:
    """A matrix in compressed sparse row (CSR) form, with sorted columns and unrounded values."""

    shape: tuple[int, int]
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]

    @property
    def rows(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.starts))

    def rounded(self, format: FloatFormat) -> NDArray[np.float64]:
        return round_array(self.values, Arithmetic(format))

    def packing(self, cores: int) -> Packing:
        return _packing(self, cores)


@dataclass(frozen=True)
class Packing:
    """The tables' layout: `panels` of `width` rows, each with `longest` slots on every core."""

    sparsity: Sparsity
    tiles: Split
    panels: int
    width: int
    longest: int

    def tiles_and_slots(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each entry's tile, and its slot in that tile's table."""
        buckets = _bucket_ids(self.sparsity, self.tiles, self.panels, self.width)
        order = np.argsort(buckets, kind="stable")
        within = np.empty_like(order)
        within[order] = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
        return buckets // self.panels, buckets % self.panels * self.longest + within


@dataclass(frozen=True)
class Table:
    """A table of values or, in an integer format, of each slot's row and its column in the panel.

    Rows count from 1 in each tile. Padding goes into row 0, which is thrown away.
    """

    sparsity: Sparsity
    format: Format

    @property
    def _numbers_per_slot(self) -> int:
        return 1 if isinstance(self.format, FloatFormat) else 2

    @property
    def size(self) -> int:
        """How many numbers the host sends."""
        return self._numbers_per_slot * len(self.sparsity.values)

    def length(self, cores: int) -> int:
        packing = self.sparsity.packing(cores)
        return self._numbers_per_slot * packing.panels * packing.longest

    def by_tile(self, cores: int) -> NDArray[Any]:
        """The table of each row of cores, in the order of the tiles."""
        sparsity, packing = self.sparsity, self.sparsity.packing(cores)
        tiles, slots = packing.tiles_and_slots()
        tables = np.zeros((packing.tiles.parts, self.length(cores)), self.format.carrier)
        if isinstance(self.format, FloatFormat):
            tables[tiles, slots] = sparsity.rounded(self.format)
        else:
            tables[tiles, 2 * slots] = 1 + sparsity.rows - packing.tiles.edges()[tiles]
            tables[tiles, 2 * slots + 1] = sparsity.columns % packing.width
        return np.resize(tables, (cores, tables.shape[1]))


@lru_cache(maxsize=128)
def _packing(sparsity: Sparsity, cores: int) -> Packing:
    height, depth = sparsity.shape
    tiles = Split(height, cores if height > 1 else 1)
    panels = math.ceil(depth / _WIDEST_PANEL) if cores > 1 else 1
    width = math.ceil(depth / panels)
    longest = np.bincount(_bucket_ids(sparsity, tiles, panels, width)).max(initial=1)
    return Packing(sparsity, tiles, panels, width, int(longest))


def _bucket_ids(sparsity: Sparsity, tiles: Split, panels: int, width: int) -> NDArray[np.int64]:
    """For each entry, one number that stands for its tile and its panel."""
    counts = np.diff(sparsity.starts[tiles.edges()])
    return np.repeat(np.arange(tiles.parts) * panels, counts) + sparsity.columns // width
