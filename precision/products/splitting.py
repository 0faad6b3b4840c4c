"""Element-wise splitting: an f32 as two or three narrower pieces, whose products add up in f32.

Each row of the left factor and column of the right one is first scaled by a power of two, which
puts its largest entry near the top of what the pieces and their sums hold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

from precision.formats import F32, F64, float_format
from precision.kernel.functions import arithmetic, cast, floor, fma, maximum, where
from precision.kernel.graph import Op
from precision.kernel.value import Value, operate
from precision.products.backend import Backend, Matrix, word_kernel
from precision.products.factors import Side, by_parts
from precision.products.wide import is_finite, power_of_two

_TRUSTED_BITS = 20  # An entry is kept if what may be lost is so far below it.


@dataclass(frozen=True)
class Splitting:
    """Pieces i and j meet if i + j is at most `level`. Each is `lift` bits above its true size.

    A line's largest entry is scaled to the exponent `top`. Entries below 2^`least` may then lose
    digits, but at most 2^`loss` each.
    """

    format: str
    pieces: int
    level: int
    lift: int = 0
    top: int = 48
    least: int = -50
    loss: int = -126

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The least significant come first."""
        every = product(range(self.pieces), range(self.pieces))
        return sorted((each for each in every if sum(each) <= self.level), key=sum, reverse=True)


SPLITTINGS = {
    "tf32x3": Splitting("tf32", 2, 1),
    "bf16x3": Splitting("bf16", 2, 1),
    "bf16x6": Splitting("bf16", 3, 2),
    "bf16x9": Splitting("bf16", 3, 4),
    "f16x3": Splitting(
        "f16", 2, 1, lift=11, top=14, least=-14, loss=-36
    ),  # Ootomo and Yokota, 2022.
}


class _Lines(NamedTuple):
    """By row or column: the exponent that scales it, and two conditions as 0 or 1."""

    shift: Matrix
    has_entries: Matrix
    has_tiny: Matrix


def multiply(
    backend: Backend,
    splitting: Splitting,
    left: Sequence[Matrix],
    right: Sequence[Matrix],
    format: str = F32.name,
) -> list[Matrix]:
    """The parts of the product, from those of the factors, in `format`.

    An entry is NaN if it rests on terms too far below their lines' largest for the pieces to hold.
    """
    (left_pieces, rows), (right_pieces, columns) = (
        _split(backend, splitting, parts, axis) for parts, axis in ((left, 1), (right, 0))
    )
    scaled = by_parts(partial(_product, backend, splitting), left_pieces, right_pieces)
    length = left[0].shape[1] * min(len(left), len(right))
    loss = length * 2.0 ** (splitting.loss + splitting.top + 1)
    return list(splitting_out_of_range(tuple(scaled), rows, columns, loss, format))


def _split(
    backend: Backend, splitting: Splitting, parts: Sequence[Matrix], axis: int
) -> tuple[list[Matrix], _Lines]:
    side, format = Side((), axis), F64.name if parts[0].format == F64.name else F32.name
    largest = side.largest(backend, [_size(part, format) for part in parts])
    shift, has_entries, *factors = _scale(largest, float(splitting.top), format)
    pieces, tiny = zip(*(_pieces(part, *factors, splitting, format) for part in parts), strict=True)
    return list(pieces), _Lines(shift, has_entries, side.largest(backend, tiny))


def _product(
    backend: Backend, splitting: Splitting, left: Sequence[Matrix], right: Sequence[Matrix]
) -> Matrix:
    (i, j), *others = splitting.pairs
    total, level = backend.product(left[i], right[j]), i + j
    for i, j in others:
        factor = 2.0 ** (splitting.lift * (i + j - level))
        total, level = _added(total, factor, backend.product(left[i], right[j]), i + j == 0), i + j
    return total


@word_kernel
def _size(value: Value, format: str) -> Value:
    with arithmetic(format):
        size = abs(cast(value, format))
        return where(is_finite(size), size, 0.0)


@word_kernel
def _scale(largest: Value, top: Value, format: str) -> tuple[Value, ...]:
    """A line's shift and `has_entries`, and its scale as two factors, since one might overflow."""
    with arithmetic(format):
        shift = top - operate(Op.EXPONENT, maximum(largest, float_format(format).smallest_normal))
        half = floor(shift * 0.5)
        has_entries = cast(where(largest > 0.0, 1.0, 0.0), F32.name)
        return cast(shift, F32.name), has_entries, power_of_two(half), power_of_two(shift - half)


@word_kernel
def _pieces(
    value: Value, first: Value, second: Value, splitting: Splitting, format: str
) -> tuple[list[Value], Value]:
    """The pieces of a value times two factors, and 1 if that is tiny."""
    with arithmetic(format):
        value = cast(value, format)
        rest, is_zero = cast(value * first * second, F32.name), value == 0.0
    is_tiny = where(~is_zero & (abs(rest) < 2.0**splitting.least), 1.0, 0.0)
    pieces = [cast(rest, splitting.format)]
    while len(pieces) < splitting.pieces:
        rest = rest - pieces[-1]
        rest = rest * 2.0**splitting.lift if splitting.lift else rest
        pieces.append(cast(rest, splitting.format))
    return pieces, is_tiny


@word_kernel
def splitting_out_of_range(
    parts: Sequence[Value], rows: _Lines, columns: _Lines, loss: Value, format: str
) -> list[Value]:
    """Undo the scaling. An entry that may be lost is NaN, which a device explains as it stops."""
    size = abs(parts[0]) if len(parts) == 1 else abs(parts[0]) + abs(parts[1])
    is_doubtful = (rows.has_tiny + columns.has_tiny > 0.0) & (size < loss * 2.0**_TRUSTED_BITS)
    shift = -(rows.shift + columns.shift)
    third = floor(shift * (1 / 3))
    rest = shift - 2.0 * third
    with arithmetic(format):
        factor, last = power_of_two(cast(third, format)), power_of_two(cast(rest, format))

        def unscaled(value: Value) -> Value:
            return cast(value, format) * factor * factor * last

        least = float_format(format).smallest_normal
        matters = factor * loss * factor * last >= least
        is_lost = is_doubtful & matters & (rows.has_entries * columns.has_entries > 0.0)
        return [where(is_lost, math.nan, unscaled(part)) for part in parts]


@word_kernel
def _added(total: Value, factor: Value, term: Value, is_leading: bool) -> Value:
    """An infinity's lower pieces are NaN, so the leading product alone says what it becomes."""
    added = fma(total, factor, term)
    return where(is_finite(term), added, term) if is_leading else added
