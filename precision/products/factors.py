"""The two sides of a product, each one real matrix or the two parts of a complex one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from precision.kernel.functions import arithmetic, cast, maximum, where
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from precision.products import wide
from precision.products.backend import Backend, Matrix, word_kernel
from precision.products.wide import Wide


class Term(NamedTuple):
    """The product of a part of each side."""

    left: int
    right: int
    is_negative: bool = False


def terms_of_parts(left: int, right: int) -> list[list[Term]]:
    """For sides with so many parts, what each part of the result adds up."""
    if left == right == 2:
        return [[Term(0, 0), Term(1, 1, is_negative=True)], [Term(0, 1), Term(1, 0)]]
    return [[Term(i, j)] for i in range(left) for j in range(right)]


def by_parts(
    product: Callable[[Matrix, Matrix], Matrix], left: Sequence[Matrix], right: Sequence[Matrix]
) -> list[Matrix]:
    """The parts of a product, from real products that are added in their own format."""
    parts = []
    for terms in terms_of_parts(len(left), len(right)):
        first, *second = (product(left[each.left], right[each.right]) for each in terms)
        parts.append(
            _joined(first, *second, terms[1].is_negative, first.format) if second else first
        )
    return parts


@dataclass(frozen=True)
class Side:
    """Its lines, which share a scale, run along `axis`: the left one's rows, or the columns."""

    parts: tuple[Wide, ...]
    axis: int

    def largest(self, backend: Backend, matrices: Sequence[Matrix]) -> Matrix:
        """Of each line, given a matrix for each part."""
        first, *second = (backend.largest(each, self.axis) for each in matrices)
        return _larger(first, *second, first.format) if second else first

    def total(self, backend: Backend, matrices: Sequence[Matrix]) -> Matrix:
        first, *second = (backend.total(each, self.axis) for each in matrices)
        return _joined(first, *second, False, first.format) if second else first

    def top(self, backend: Backend) -> Matrix:
        """The greatest exponent of each line."""
        return self.largest(backend, [each.exponent for each in self.parts])


@dataclass(frozen=True)
class Factors:
    left: Side
    right: Side

    @classmethod
    def unpacked(cls, left: Sequence[Wide], right: Sequence[Wide]) -> "Factors":
        def side(parts: Sequence[Wide], axis: int) -> Side:
            return Side(tuple(wide.unpacked(x) if x.exponent is None else x for x in parts), axis)

        return cls(side(left, 1), side(right, 0))

    def finite(self) -> "Factors":
        """With zeros for the infinities and NaNs."""

        def side(whole: Side) -> Side:
            parts = (x._replace(words=(_finite(x.words[0]), *x.words[1:])) for x in whole.parts)
            return Side(tuple(parts), whole.axis)

        return Factors(side(self.left), side(self.right))

    @cached_property
    def outputs(self) -> list[list[Term]]:
        return terms_of_parts(len(self.left.parts), len(self.right.parts))

    @property
    def length(self) -> int:
        """The real terms in each part of an entry of the result."""
        return int(self.left.parts[0].exponent.shape[1]) * len(self.outputs[0])


@kernel
def _joined(first: Value, second: Value, subtracts: bool, format: str) -> Value:
    if format == "int32":
        return cast(first - second if subtracts else first + second, format)
    with arithmetic(format):
        return first - second if subtracts else first + second


@kernel
def _larger(first: Value, second: Value, format: str) -> Value:
    with arithmetic(format):
        return maximum(first, second)


@word_kernel
def _finite(word: Value) -> Value:
    return where(wide.is_finite(word), word, 0.0)
