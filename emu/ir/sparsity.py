"""The entries of a sparse matrix, and the tables in which cores hold them.

The right factor reaches a core a panel of rows at a time. For each panel, the core's table lists
its entries row by row, and is padded to the length of the longest such list on any core.
A number of `cores` is that of their rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from precision.arrays import round_array
from precision.formats import Arithmetic, FloatFormat, Format
from precision.kernel.graph import Triple
from waferio.errors import WaferbenchError

MOST_SLOTS = 1 << 20  # How many entries of a core get distinct bits for stochastic rounding.

_WIDEST_PANEL = 1024
_CHUNK = 1 << 20
_MOST_DESCRIBED = 1 << 27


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

    @property
    def count(self) -> int:
        return len(self.values)

    def places(self) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """The entries' rows and columns, some at a time."""
        rows = self.rows
        for first in range(0, self.count, _CHUNK):
            yield rows[first : first + _CHUNK], self.columns[first : first + _CHUNK]

    def rounded(self, format: FloatFormat) -> NDArray[np.float64]:
        return round_array(self.values, Arithmetic(format))

    def packing(self, cores: int) -> Packing:
        return _packing(self, cores)


@dataclass(frozen=True)
class SparsePattern:
    """Where a matrix has entries, which is all that an estimate needs.

    They are on the diagonals at `offsets`, as in `scipy.sparse.diags`; or there are so many
    `nonzeros`, at places that are uniformly random.
    """

    shape: tuple[int, int]
    nonzeros: int | None = None
    offsets: Sequence[int] | None = None

    def __post_init__(self) -> None:
        shape, offsets = np.ravel(self.shape), np.ravel(0 if self.offsets is None else self.offsets)
        is_whole = all(
            x.size and x.dtype.kind in "iu" for x in (shape, offsets, np.array(self.nonzeros or 0))
        )
        if not (is_whole and len(shape) == 2 and 1 <= min(shape) <= max(shape) <= _MOST_DESCRIBED):
            raise WaferbenchError(
                f"{self} is not allowed. Give whole numbers, and a shape of two sides from 1 to "
                f"{_MOST_DESCRIBED:,}."
            )
        object.__setattr__(self, "shape", tuple(shape.tolist()))
        if self.offsets is not None:
            object.__setattr__(self, "offsets", tuple(np.unique(offsets).tolist()))
        if (self.nonzeros is None) == (self.offsets is None):
            raise WaferbenchError("A sparse pattern needs nonzeros= or offsets=. Give one of them.")
        if not all(-self.shape[0] < offset < self.shape[1] for offset in self.offsets or ()):
            raise WaferbenchError(f"Shape {self.shape} lacks a diagonal of {self.offsets}.")
        if not 0 <= self.count <= math.prod(self.shape):
            raise WaferbenchError(f"Shape {self.shape} has no room for {self.count:,} nonzeros.")

    @property
    def count(self) -> int:
        return self.nonzeros or sum(len(self._rows(offset)) for offset in self.offsets or ())

    def places(self) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """The diagonals' rows and columns, some at a time."""
        for offset in self.offsets or ():
            whole = self._rows(offset)
            for first in whole[::_CHUNK]:
                rows = np.arange(first, min(first + _CHUNK, whole.stop))
                yield rows, rows + offset

    def _rows(self, offset: int) -> range:
        return range(max(0, -offset), min(self.shape[0], self.shape[1] - offset))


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
        return buckets // self.panels, buckets % self.panels * self.longest + ranks_within(buckets)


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
        return self._numbers_per_slot * self.sparsity.count

    def length(self, cores: Triple) -> int:
        packing = self.sparsity.packing(cores[1])
        return self._numbers_per_slot * packing.panels * packing.longest

    def by_tile(self, cores: Triple) -> NDArray[Any]:
        """Each core's table, by the row and the column of its tile."""
        sparsity, packing = self.sparsity, self.sparsity.packing(cores[1])
        tiles, slots = packing.tiles_and_slots()
        tables = np.zeros((packing.tiles.parts, self.length(cores)), self.format.carrier)
        if isinstance(self.format, FloatFormat):
            tables[tiles, slots] = sparsity.rounded(self.format)
        else:
            tables[tiles, 2 * slots] = 1 + sparsity.rows - packing.tiles.edges()[tiles]
            tables[tiles, 2 * slots + 1] = sparsity.columns % packing.width
        return np.broadcast_to(tables[:, None], (*cores[1:], tables.shape[1]))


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


def ranks_within(groups: NDArray[Any]) -> NDArray[Any]:
    """For each item, how many of its group come before it."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
