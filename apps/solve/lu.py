"""Blocked LU, and solves with its factors.

Every step has the same shapes, so one loop serves: masks leave out what is done. Rows are not
swapped, but copied out when they are done. Diagonal blocks are kept as their inverses, so that
a triangular solve is products alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import emu
from apps.solve.formats import Formats

_FREE = 2**30  # In place of a block's number, for a row that is no pivot yet.


class Factors(NamedTuple):
    packed: emu.Array  # L below the diagonal blocks, their inverses in them, and U above.
    order: emu.Array  # A column with the matrix's own row for each of theirs, if there are pivots.


@emu.kernel
def _if_after(values: emu.Value, own: emu.Value, block: emu.Value) -> emu.Value:
    return emu.where(own > block, values, 0.0)


@emu.kernel
def _in_rows(inside: emu.Value, outside: emu.Value, first: emu.Value, end: emu.Value) -> emu.Value:
    return emu.where((emu.index(0) >= first) & (emu.index(0) < end), inside, outside)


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
def _stacked(first: emu.Value, second: emu.Value) -> emu.Value:
    return emu.where(emu.index(0) == 0, first, second)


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
        size = matrix.shape[0]
        blocks = self.device.full((size, 1), _FREE, format="int32")
        start = matrix, blocks, *([matrix, blocks] if self.pivots else [])
        end = self.device.repeat(size // self.width, self._block, start)
        return Factors(*end[-2:])

    def solve(self, factors: Factors, b: emu.Array) -> emu.Array:
        """`b` and the solution are columns. One loop goes down the blocks, and another back up."""
        count, width = b.shape[0] // self.width, self.width

        def taken_up(y: emu.Array, block: emu.Array) -> emu.Array:
            """What a block's unknowns add to each row."""
            return self._times(
                factors.packed, _in_rows(y, 0 * y, block * width, (block + 1) * width)
            )

        def down(k: emu.Array, y: emu.Array) -> emu.Array:
            return _in_rows(y, y - taken_up(y, k), 0, (k + 1) * width)  # type: ignore[no-any-return]

        def up(step: emu.Array, y: emu.Array) -> emu.Array:
            k = count - 1 - step
            y = _in_rows(taken_up(y, k), y, k * width, (k + 1) * width)
            return _in_rows(y - taken_up(y, k), y, 0, k * width)  # type: ignore[no-any-return]

        y = self.device.repeat(count - 1, down, self._in_order(b, factors.order))
        return self.device.repeat(count, up, y)

    def _in_order(self, b: emu.Array, order: emu.Array) -> emu.Array:
        def place(k: emu.Array, y: emu.Array) -> emu.Array:
            own = k * self.width + self.device.arange(self.width)
            return y.at[own, 0].set(b[order[own, 0], 0])

        return self.device.repeat(b.shape[0] // self.width, place, b) if self.pivots else b

    def _block(self, k: emu.Array, state: tuple[emu.Array, ...]) -> tuple[emu.Array, ...]:
        """`blocks` has the block that took each row. With pivots, the finished `Factors` follow."""
        (matrix, blocks, *finished), width = state, self.width
        columns = k * width + self.device.arange(width)
        panel = matrix[:, columns]
        rows = self._choose_rows(panel, blocks) if self.pivots else columns
        blocks, inverse = blocks.at[rows].set(k), self._inverse(panel[rows])
        lower = _if_after(self._times(panel, inverse), blocks, k)
        matrix = matrix.at[:, columns].set(
            _with_multipliers(panel, lower, blocks, k).at[rows].set(inverse)
        )
        upper = matrix[rows]
        if finished:
            finished = [finished[0].at[columns].set(upper), finished[1].at[columns, 0].set(rows)]
        return matrix - self._times(lower, _from_column(upper, (k + 1) * width)), blocks, *finished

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

        start: tuple[emu.Array, ...] = (panel, blocks, device.arange(self.width))
        return device.repeat(self.width, choose, start)[2]

    def _inverse(self, block: emu.Array) -> emu.Array:
        def step(k: emu.Array, a: emu.Array) -> emu.Array:
            row = self.device.take(a, k, 0, keepdims=True)
            # One message gives each core both its column's entry and the pivot.
            both = self.device.take(
                self.device.generate(_stacked, (2, 1, 1), a, row), k, 2, keepdims=True
            )
            exchanged: emu.Array = _exchange(a, row, both[0], both[1], k)
            return exchanged

        return self.device.repeat(self.width, step, block)

    def _times(self, a: emu.Array, b: emu.Array) -> emu.Array:
        return self.formats.times(self.device, a, b)
