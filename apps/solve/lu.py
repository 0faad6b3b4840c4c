"""Blocked LU, and solves with its factors.

Every step has the same shapes, so one loop serves: masks leave out what is done. Rows are never
swapped; each remembers the block that took it as a pivot. Diagonal blocks are kept as their
inverses, as in HPL-MxP's codes, so that a triangular solve is products alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import emu
from apps.solve.formats import Formats

_FREE = 2**30  # In place of a block's number, for a row that is no pivot yet.


class Factors(NamedTuple):
    packed: emu.Array  # L left of each row's own block, and U right of it.
    inverses: emu.Array  # Of the diagonal blocks, one below the other.
    pivots: emu.Array  # The row for each column.
    blocks: emu.Array  # A column with each row's block.


@emu.kernel
def _if_after(values: emu.Value, own: emu.Value, block: emu.Value) -> emu.Value:
    return emu.cast(emu.where(own > block, values, 0.0), values.node.format.name)


@emu.kernel
def _from_column(values: emu.Value, first: emu.Value) -> emu.Value:
    return emu.where(emu.index(1) >= first, values, 0.0)


@emu.kernel
def _with_multipliers(
    panel: emu.Value, lower: emu.Value, own: emu.Value, block: emu.Value
) -> emu.Value:
    return emu.where(own > block, lower, panel)


@emu.kernel
def _exchange(
    a: emu.Value, row: emu.Value, column: emu.Value, pivot: emu.Value, k: emu.Value
) -> emu.Value:
    """A step of Gauss-Jordan in place: after one for each k, the matrix is its own inverse."""
    on_row, on_column, inverse = emu.index(0) == k, emu.index(1) == k, 1 / pivot
    scaled = emu.where(on_column, inverse, row * inverse)
    return emu.where(on_row, scaled, emu.where(on_column, 0.0, a) - column * scaled)


@emu.kernel
def _candidates(column: emu.Value, own: emu.Value) -> emu.Value:
    return emu.where(own == _FREE, abs(column), -1.0)


@emu.kernel
def _eliminate(
    panel: emu.Value, row: emu.Value, column: emu.Value, pivot: emu.Value, own: emu.Value
) -> emu.Value:
    return emu.where(own == _FREE, panel - column * (row / pivot), panel)


@dataclass(frozen=True)
class LU:
    """For matrices whose side is a multiple of `width`."""

    device: emu.Device
    formats: Formats
    width: int
    pivots: bool

    def factorise(self, matrix: emu.Array) -> Factors:
        device, size = self.device, matrix.shape[0]
        order = device.arange(size)
        blocks = device.full((size, 1), _FREE, format="int32")
        start = Factors(matrix, device.zeros((size, self.width)), order, blocks)
        return device.repeat(size // self.width, self._block, start)

    def solve(self, factors: Factors, b: emu.Array) -> emu.Array:
        """`b` and the solution are columns."""
        device, (packed, inverses, pivots, blocks) = self.device, factors
        count, nothing = b.shape[0] // self.width, device.zeros(b.shape[0])

        def less(y: emu.Array, columns: emu.Array, known: emu.Array) -> emu.Array:
            return self._times(packed, nothing.at[columns].set(known[:, 0]))[:, None]

        def forward(k: emu.Array, y: emu.Array) -> emu.Array:
            columns = self._columns(k)
            return y - _if_after(less(y, columns, y[pivots[columns]]), blocks, k)  # type: ignore[no-any-return]

        def backward(
            step: emu.Array, state: tuple[emu.Array, emu.Array]
        ) -> tuple[emu.Array, emu.Array]:
            (y, x), columns = state, self._columns(count - 1 - step)
            known = self._times(inverses[columns], y[pivots[columns]])
            return y - _if_after(less(y, columns, known), count - 1 - step, blocks), x.at[
                columns
            ].set(known)

        y = device.repeat(count - 1, forward, b)
        return device.repeat(count, backward, (y, device.zeros(b.shape)))[1]

    def _block(self, k: emu.Array, old: Factors) -> Factors:
        columns = self._columns(k)
        panel = old.packed[:, columns]
        rows = self._choose_rows(panel, old.blocks) if self.pivots else columns
        blocks, inverse = old.blocks.at[rows].set(k), self._inverse(panel[rows])
        lower = _if_after(self._times(panel, inverse), blocks, k)
        upper = _from_column(old.packed[rows], (k + 1) * self.width)
        packed = old.packed - self._times(lower, upper)
        packed = packed.at[:, columns].set(_with_multipliers(panel, lower, blocks, k))
        pivots = old.pivots.at[columns].set(rows) if self.pivots else old.pivots
        return Factors(packed, old.inverses.at[columns].set(inverse), pivots, blocks)

    def _choose_rows(self, panel: emu.Array, blocks: emu.Array) -> emu.Array:
        """The pivots that elimination with partial pivoting takes in a panel, in their order."""
        device = self.device

        def choose(k: emu.Array, state: tuple[emu.Array, ...]) -> tuple[emu.Array, ...]:
            rest, own, rows = state
            column = device.take(rest, k, 1, keepdims=True)
            best = device.argmax(_candidates(column, own))
            row, own = device.take(rest, best, 0, keepdims=True), own.at[best].set(0)
            pivot = device.take(row, k, 1, keepdims=True)
            return _eliminate(rest, row, column, pivot, own), own, rows.at[k].set(best)

        return device.repeat(self.width, choose, (panel, blocks, device.arange(self.width)))[2]

    def _inverse(self, block: emu.Array) -> emu.Array:
        def step(k: emu.Array, a: emu.Array) -> emu.Array:
            row, column = (self.device.take(a, k, axis, keepdims=True) for axis in (0, 1))
            exchanged: emu.Array = _exchange(
                a, row, column, self.device.take(row, k, 1, keepdims=True), k
            )
            return exchanged

        return self.device.repeat(self.width, step, block)

    def _columns(self, block: emu.Array) -> emu.Array:
        return block * self.width + self.device.arange(self.width)

    def _times(self, a: emu.Array, b: emu.Array) -> emu.Array:
        product: emu.Array = self.device.matmul(a, b, accumulate=self.formats.sums)
        return (
            product
            if product.format == self.formats.narrow
            else product.astype(self.formats.narrow)
        )
