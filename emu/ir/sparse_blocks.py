"""A sparse matrix cut in two dimensions, for vectors that are spread over the cores.

Entry (i, j) is held in the row of cores that has y[i], and in the column that has x[j]. So x
travels only along columns, and partial sums only along rows, and of both only what another core
needs. A vector lies row by row on a grid. The rows of a dense matrix are a grid of one column.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.displacements import Displacement, Hops
from emu.ir.sparsity import SparsePattern, Sparsity, Table, ranks_within
from emu.ir.split import Split
from precision.formats import FloatFormat, Format
from precision.kernel.graph import Triple

Integers = NDArray[Any]
Plane = tuple[int, int]  # Rows and columns.

_UNROLLED = 4  # The entries in a pass of a core's loop, if it has many.
# On a line of more cores than this, up to so many numbers from each are quicker to all-reduce.
_LONG_LINE, _FEW_NUMBERS = 16, 16


class _Census(NamedTuple):
    """All that the sizes of a partition depend on, whatever the cores."""

    counts: Integers  # Of entries, by the result's row and the right factor's column.
    wanted_by: Integers  # The first and the last row of the result that need each x[j].
    summed_from: Integers  # The first and the last column of the right factor in each y[i].
    displacements: tuple[Displacement | None, Displacement | None]


@dataclass(frozen=True, eq=False)
class Blocks:
    """A matrix, with the grids of its right factor and its result."""

    matrix: Sparsity | SparsePattern
    right: Plane
    result: Plane

    def on(self, cores: Triple) -> Partition:
        return _partition(self, cores)

    @cached_property
    def census(self) -> _Census:
        (right_rows, right_columns), (rows, columns) = self.right, self.result
        wanted_by = np.empty((2, right_rows * right_columns), np.int32)
        summed_from = np.empty((2, rows * columns), np.int32)
        if isinstance(self.matrix, SparsePattern) and self.matrix.offsets is None:
            wanted_by.T[...], summed_from.T[...] = (0, rows - 1), (0, right_columns - 1)
            mean = self.matrix.count / math.prod(self.matrix.shape) * columns * right_rows
            counts = np.random.default_rng(0).poisson(mean, (rows, right_columns))
            return _Census(counts, wanted_by, summed_from, (None, None))

        wanted_by.T[...], summed_from.T[...] = (rows, -1), (right_columns, -1)
        counts, down, across = np.zeros(rows * right_columns, np.int64), [], []
        for i, j in self.matrix.places():
            (iy, ix), (jy, jx) = np.divmod(i, columns), np.divmod(j, right_columns)
            np.add.at(counts, iy * right_columns + jx, 1)
            for ends, at, value in ((wanted_by, j, iy), (summed_from, i, jx)):
                np.minimum.at(ends[0], at, value.astype(np.int32))
                np.maximum.at(ends[1], at, value.astype(np.int32))
            down.append(Displacement.of(jy, iy, (right_rows, rows)))
            across.append(Displacement.of(ix, jx, (columns, right_columns)))
        displacements = Displacement.covering(down), Displacement.covering(across)
        return _Census(counts.reshape(rows, -1), wanted_by, summed_from, displacements)


@dataclass(frozen=True, eq=False)
class Traffic:
    """The points of a vector that `travel` along an axis. Each core lists its own, in order."""

    tiles: tuple[Split, Split]
    travels: NDArray[np.bool_]
    hops: Hops

    @property
    def tile(self) -> Plane:
        return self.tiles[0].largest, self.tiles[1].largest

    @cached_property
    def longest(self) -> int:
        return int(_by_tile(self.travels, self.tiles).max())

    @property
    def is_all_reduced(self) -> bool:
        """Whether the whole line adds up all lists, instead of passing them round the ring."""
        is_long = self.hops.is_whole_ring and self.hops.members > _LONG_LINE
        return is_long and 0 < self.longest <= _FEW_NUMBERS

    def slots(self, owners: Integers, tiles: Integers) -> Integers:
        """Where each of `tiles` keeps the list of the matching one of `owners`."""
        return owners if self.is_all_reduced else self.hops.offsets(owners, tiles)

    def locations(self) -> tuple[Integers, Integers, Integers]:
        """For each point: its tile, row by row; its place in that; and its place in the list."""
        rows, columns = (np.arange(split.extent) for split in self.tiles)
        down, across = self.tiles[0].owners(rows), self.tiles[1].owners(columns)
        within = np.add.outer(
            (rows - self.tiles[0].edges()[down]) * self.tile[1],
            columns - self.tiles[1].edges()[across],
        )
        tiles = np.add.outer(down * self.tiles[1].parts, across).ravel()
        listed, ranks = self.travels.ravel(), np.zeros(tiles.size, np.int64)
        ranks[listed] = ranks_within(tiles[listed])
        return tiles, within.ravel(), ranks


@dataclass(frozen=True, eq=False)
class Partition:
    """The blocks on so many cores. A core's tables have room for the `longest` block's entries."""

    blocks: Blocks
    terms: Traffic  # The points of x, which travel along y.
    sums: Traffic  # The partial sums of y, which travel along x.
    longest: int

    @property
    def unrolled(self) -> int:
        return _UNROLLED if self.longest >= 4 * _UNROLLED else 1

    @property
    def room(self) -> int:
        return self.unrolled * math.ceil(self.longest / self.unrolled)

    @property
    def cores(self) -> Plane:
        return self.sums.tiles[0].parts, self.terms.tiles[1].parts

    def turns(self, i: Integers, j: Integers) -> Integers:
        """For each entry: when its core's partial sum is added, among those of its row."""
        columns = self.terms.tiles[1].owners(j % self.blocks.right[1])
        if self.sums.is_all_reduced:
            return columns
        return self.sums.hops.offsets(self.sums.tiles[1].owners(i % self.blocks.result[1]), columns)

    def values(self, format: FloatFormat) -> NDArray[Any]:
        """Each core's entries, row by row."""
        cores, places = self._entries
        table = np.zeros((math.prod(self.cores), self.room), format.carrier)
        table[cores, places] = self._sparsity.rounded(format)
        return table

    def places(self) -> NDArray[np.int32]:
        """For each core: the points of x and of y that it lists, and then two places an entry.

        Those are among its sums and among its terms. Each of the two has the core's own tile,
        then one spare number for padding, and then the lists.
        """
        (cores, places), sparsity = self._entries, self._sparsity
        lists, pairs = [], np.empty((math.prod(self.cores), self.room, 2), np.int32)
        sides = (self.terms, sparsity.columns, 0, 1), (self.sums, sparsity.rows, 1, 0)
        for traffic, points, axis, side in sides:
            tiles, within, ranks = traffic.locations()
            spare, listed = math.prod(traffic.tile), traffic.travels.ravel()
            lists.append(np.full((len(pairs), traffic.longest), spare, np.int32))
            lists[-1][tiles[listed], ranks[listed]] = within[listed]
            owners, own = (np.divmod(x, self.cores[1])[axis] for x in (tiles[points], cores))
            in_list = spare + 1 + traffic.slots(owners, own) * traffic.longest + ranks[points]
            pairs[..., side] = spare
            pairs[cores, places, side] = np.where(listed[points], in_list, within[points])
        return np.concatenate([*lists, pairs.reshape(len(pairs), -1)], axis=1)

    @property
    def _sparsity(self) -> Sparsity:
        assert isinstance(self.blocks.matrix, Sparsity)
        return self.blocks.matrix

    @property
    def _entries(self) -> tuple[Integers, Integers]:
        """Each entry's core, and its place among that core's."""
        rows = self.sums.tiles[0].owners(self._sparsity.rows // self.blocks.result[1])
        columns = self.terms.tiles[1].owners(self._sparsity.columns % self.blocks.right[1])
        cores = rows * self.cores[1] + columns
        return cores, ranks_within(cores)


@dataclass(frozen=True)
class BlockTable:
    """A table of values or, in an integer format, of places. See `Partition`."""

    blocks: Blocks
    format: Format

    @property
    def size(self) -> int:
        """How many numbers the host sends."""
        return self.blocks.matrix.count * (1 if isinstance(self.format, FloatFormat) else 2)

    def length(self, cores: Triple) -> int:
        partition = self.blocks.on(cores)
        if isinstance(self.format, FloatFormat):
            return partition.room
        return partition.terms.longest + partition.sums.longest + 2 * partition.room

    def by_tile(self, cores: Triple) -> NDArray[Any]:
        """Each core's table, by the row and the column of its tile."""
        partition, format = self.blocks.on(cores), self.format
        tables = partition.values(format) if isinstance(format, FloatFormat) else partition.places()
        by_tile = tables.reshape(*partition.cores, -1)
        return np.broadcast_to(by_tile, (*cores[1:], by_tile.shape[-1]))


AnyTable = Table | BlockTable


@lru_cache(maxsize=16)
def _partition(blocks: Blocks, cores: Triple) -> Partition:
    right, result = (
        tuple(Split(n, parts if n > 1 else 1) for n, parts in zip(plane, cores[1:], strict=True))
        for plane in (blocks.right, blocks.result)
    )
    census, traffic = blocks.census, []
    sides = (right, result, census.wanted_by), (result, right, census.summed_from)
    for axis, (own, other, ends) in enumerate(sides):
        # The points of the other vector's axis that are in line with each point's own core.
        tiles = np.minimum(own[axis].owners(np.arange(own[axis].extent)), other[axis].parts - 1)
        low, high = (np.expand_dims(other[axis].edges()[tiles + n], 1 - axis) for n in range(2))
        first, last = ends.reshape(2, own[0].extent, own[1].extent)
        travels = (first <= last) & ((first < low) | (last >= high))
        hops = Hops.between(own[axis], other[axis], census.displacements[axis])
        hops = hops if travels.any() else Hops(hops.members, 0, 0)
        traffic.append(Traffic((own[0], own[1]), travels, hops))
    longest = int(_by_tile(census.counts, (result[0], right[1])).max(initial=1))
    return Partition(blocks, traffic[0], traffic[1], longest)


def _by_tile(counts: Integers, tiles: tuple[Split, Split]) -> Integers:
    for axis in (1, 0):
        starts = tiles[axis].edges()[: tiles[axis].occupied]
        counts = np.add.reduceat(counts, starts, axis, np.int64)
    return counts
