"""Measuring how many bits a product needs, from one more product: that of the magnitudes.

Cutting digits off an entry makes an error in proportion to its line's largest entry, and an error
is harmless in proportion to |A||B|. The ratio of the two, at its worst, is the exponent span.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from precision.formats import F32, F64, FloatFormat
from precision.kernel.functions import arithmetic, cast, floor, maximum, sqrt, where
from precision.kernel.graph import Op
from precision.kernel.value import Value, operate
from precision.products.backend import Backend, EvaluatingBackend, Matrix, word_kernel
from precision.products.factors import Factors, Side
from precision.products.wide import Wide, is_finite, power_of_two

# Smaller magnitudes are raised to these, so that no product underflows, and zero means zero.
_LEAST_EXPONENTS = {F32: -60, F64: -500}
_MOST_TERMS_IN_F32 = 1 << 20
_ENDLESS = 1 << 20


@dataclass(frozen=True)
class Survey:
    """With a and b a row and a column, and s = |a|.|b|, the spans are the greatest of

    `by_largest`: length max|a| max|b| / s, and `by_norms`: (|a|_2 |b|_1 + |a|_1 |b|_2) / s.

    A side's depth is the most binary places between a line's highest and lowest set bit, both
    counted. With that many, nothing is cut off. All of it is about the finite entries.
    """

    length: int
    by_largest: float
    by_norms: float
    depths: tuple[int, int] = (_ENDLESS, _ENDLESS)
    is_finite: bool = True

    @classmethod
    def assumed(cls, length: int) -> "Survey":
        """That of entries which are uniform in [0, 1), with some room."""
        return cls(length, 6.0, 3.0 * math.sqrt(length))

    @classmethod
    def of_norms(cls, length: int) -> "Survey":
        """That of any entries, if s is |a|_2 |b|_2. A line of one entry has only its own bits."""
        depth = _ENDLESS if length > 1 else F64.precision
        return cls(length, float(length), 2.0 * math.sqrt(length), (depth, depth))


class _Lines(NamedTuple):
    """Magnitudes, and their norms by line."""

    sizes: list[Matrix]
    norms: tuple[Matrix, Matrix, Matrix]  # The largest, the sum, and the sum of squares.


def survey(backend: EvaluatingBackend, factors: Factors) -> Survey:
    def greatest(matrix: Matrix) -> float:
        return backend.number(backend.largest(backend.largest(matrix, 0), 1))

    sides = factors.left, factors.right
    tops = [side.top(backend) for side in sides]
    depths = [
        max(greatest(_depth(part, top)) for part in side.parts)
        for side, top in zip(sides, tops, strict=True)
    ]
    if max(depths) >= _ENDLESS:
        return replace(survey(backend, factors.finite()), is_finite=False)
    spans = [math.inf] * 2
    for format in (F32, F64)[factors.length > _MOST_TERMS_IN_F32 :]:
        left, right = (_lines(backend, *each, format) for each in zip(sides, tops, strict=True))
        found = []
        for terms in factors.outputs:
            pairs = ((left.sizes[each.left], right.sizes[each.right]) for each in terms)
            sums = tuple(backend.rough_product(*pair, format.name) for pair in pairs)
            ratios = _spans(sums, left.norms, right.norms, float(factors.length), format)
            found.append(list(map(greatest, ratios)))
        spans = [max(each) for each in zip(*found, strict=True)]
        if max(spans) < math.inf:
            break
    return Survey(factors.length, spans[0], spans[1], (int(depths[0]), int(depths[1])))


def _lines(backend: Backend, side: Side, top: Matrix, format: FloatFormat) -> _Lines:
    found = [_sizes(part.words[0], part.exponent, top, format) for part in side.parts]
    sizes, squares = map(list, zip(*found, strict=True))
    norms = side.largest(backend, sizes), side.total(backend, sizes), side.total(backend, squares)
    return _Lines(sizes, norms)


@word_kernel
def _depth(number: Wide, top: Value) -> Value:
    """Endless for an infinity or a NaN."""
    last = number.words[0]
    for word in number.words[1:]:
        last = where(word == 0.0, last, word)
    is_ordinary = (abs(last) >= F32.smallest_normal) & is_finite(last)
    last = where(is_ordinary, last, 1.0)
    lowest = operate(Op.EXPONENT, last)
    digits = last * power_of_two(-lowest) * 2.0**F32.fraction_bits
    lowest = lowest - F32.fraction_bits
    for places in (16, 8, 4, 2, 1):
        fewer = digits * 2.0**-places
        is_whole = floor(fewer) == fewer
        digits, lowest = where(is_whole, fewer, digits), where(is_whole, lowest + places, lowest)
    depth = where(is_ordinary, top + 1.0 - number.exponent - lowest, 0.0)
    return where(is_finite(number.words[0]), depth, float(_ENDLESS))


@word_kernel
def _sizes(word: Value, exponent: Value, top: Value, format: FloatFormat) -> tuple[Value, Value]:
    with arithmetic(format.name):
        size = abs(word) * power_of_two(maximum(exponent - top, _LEAST_EXPONENTS[format]))
        return size, size * size


@word_kernel
def _spans(
    sums: tuple[Value, ...],
    left: tuple[Value, ...],
    right: tuple[Value, ...],
    length: Value,
    format: FloatFormat,
) -> tuple[Value, Value]:
    """Infinite where the raised magnitudes may be all that there is in a sum."""
    with arithmetic(format.name):
        total = sum(sums[1:], cast(sums[0], format.name))
        rounding = 1.0 - (length + 8.0) * 2.0 ** (2 - format.precision)
        least = maximum(total * rounding - length * 2.0 ** (3 + _LEAST_EXPONENTS[format]), 0.0)
        by_largest = length * left[0] * right[0]
        by_norms = sqrt(left[2]) * right[1] + left[1] * sqrt(right[2])
        first, second = (where(total == 0.0, 0.0, x / least) for x in (by_largest, by_norms))
        return first, second
