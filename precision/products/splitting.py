"""Element-wise splitting: an f32 as two or three narrower pieces, whose products add up in f32."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from precision.formats import F32
from precision.kernel.functions import cast, fma, where
from precision.kernel.value import Value
from precision.products.backend import Backend, Matrix, word_kernel
from precision.products.factors import by_parts
from precision.products.wide import is_finite


@dataclass(frozen=True)
class Splitting:
    """Pieces i and j meet if i + j is at most `level`. Each is `lift` bits above its true size."""

    format: str
    pieces: int
    level: int
    lift: int = 0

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
    "f16x3": Splitting("f16", 2, 1, lift=11),  # Ootomo and Yokota, 2022.
}


def multiply(
    backend: Backend, splitting: Splitting, left: Sequence[Matrix], right: Sequence[Matrix]
) -> list[Matrix]:
    """The parts of the product, from those of the factors."""
    sides = ([_pieces(part, splitting) for part in side] for side in (left, right))
    return by_parts(partial(_product, backend, splitting), *sides)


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
def _pieces(value: Value, splitting: Splitting) -> list[Value]:
    rest = cast(value, F32.name)
    pieces = [cast(rest, splitting.format)]
    while len(pieces) < splitting.pieces:
        rest = rest - pieces[-1]
        rest = rest * 2.0**splitting.lift if splitting.lift else rest
        pieces.append(cast(rest, splitting.format))
    return pieces


@word_kernel
def _added(total: Value, factor: Value, term: Value, is_leading: bool) -> Value:
    """An infinity's lower pieces are NaN, so the leading product alone says what it becomes."""
    added = fma(total, factor, term)
    return where(is_finite(term), added, term) if is_leading else added
