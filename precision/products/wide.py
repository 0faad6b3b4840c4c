"""Numbers with more digits and range than f32, from f32 operations alone. These run in kernels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from precision.formats import F32, F64, FloatFormat, float_format
from precision.kernel.functions import arithmetic, cast, floor, maximum, minimum, where
from precision.kernel.graph import Node, Op
from precision.kernel.value import Number, Value, operate
from precision.pairs import two_sum
from precision.products.backend import word_kernel

EXPONENT_OF_ZERO = -30_000.0  # Below any other, and yet finite.
ROUNDER = 1.5 * 2.0**F32.fraction_bits  # Adding it rounds whatever is below 2^22 to a whole number.

_WORDS_OF_F64 = 3


class Wide(NamedTuple):
    """The sum of `words`, times 2^`exponent`. That sum is from 1 to 2 in magnitude, or zero.

    Each word is within the last place of the one before. Without an exponent, it is not unpacked
    yet: one number of any format, or the words of an f32x2.
    """

    words: tuple[Any, ...]
    exponent: Any = None


def power_of_two(exponent: Number) -> Value:
    return operate(Op.POWER_OF_TWO, exponent)


def is_finite(value: Value) -> Value:
    return abs(value) < math.inf


@word_kernel
def unpacked(number: Wide) -> Wide:
    """An infinity or a NaN stays in the first word."""
    first = number.words[0]
    assert isinstance(first.operand, Node)
    format = first.operand.format
    if isinstance(format, FloatFormat) and F32.contains(format):
        return _scaled([cast(word, F32.name) for word in number.words], 0.0, F32)
    with arithmetic(F64.name):
        (rest,), exponent = _scaled([cast(first, F64.name)], 0.0, F64)
        words = [cast(rest, F32.name)]
        rest = where(is_finite(rest), rest - words[0], 0.0)
        while len(words) < _WORDS_OF_F64:
            words.append(cast(rest, F32.name))
            rest = rest - words[-1]
    return Wide(tuple(words), cast(exponent, F32.name))


@word_kernel
def rounded_product(number: Wide, format: str, through: str = F64.name) -> Value:
    """It is added up in `through`, which is f32x2, or else f64 with a single rounding."""
    working = float_format(through)
    is_ordinary = is_finite(number.words[0])
    lowest, highest = working.min_exponent - working.precision - 2, working.max_exponent + 2
    exponent = minimum(maximum(number.exponent, lowest), highest)
    half = floor(exponent * 0.5)
    rest = exponent - half
    with arithmetic(through):
        words = [cast(word, through) for word in reversed(number.words)]
        total, *errors = accumulated([], words, 2 if working == F64 else 1)
        total = sum(errors, total) * power_of_two(half) * power_of_two(rest)
        return cast(where(is_ordinary, total, words[-1]), format)


@word_kernel
def normalised(words: Sequence[Value], exponent: Number) -> Wide:
    """The words may overlap, and cancel."""
    return _scaled(distilled(words), exponent, F32)


@word_kernel
def add(first: Wide, second: Wide, count: range) -> Wide:
    exponent = maximum(first.exponent, second.exponent)
    total: list[Value] = []
    for each in (first, second):
        factor = power_of_two(maximum(each.exponent - exponent, F32.min_exponent))
        aligned = [word * factor for word in each.words]
        total = accumulated(total, aligned, len(count)) if total else aligned
    result: Wide = normalised(total, exponent)
    return result


@word_kernel
def negated(number: Wide) -> tuple[Value, ...]:
    return tuple(-word for word in number.words)


def accumulated(words: Sequence[Value], terms: Sequence[Value], most: int) -> list[Value]:
    """Each word takes in the error of the one before. The `most`-th word alone rounds."""
    words = list(words)
    for term in terms:
        for place in range(min(len(words), most - 1)):
            words[place], term = two_sum(words[place], term)
        words[most - 1 :] = [words[-1] + term if len(words) == most else term]
    return words


def distilled(words: Sequence[Value]) -> list[Value]:
    """The same sum, with the words in order of magnitude."""
    words = list(words)
    for _ in range(len(words) - 1):
        for place in reversed(range(len(words) - 1)):
            words[place], words[place + 1] = two_sum(words[place], words[place + 1])
    return words


def _scaled(words: Sequence[Value], exponent: Number, format: FloatFormat) -> Wide:
    is_subnormal = abs(words[0]) < format.smallest_normal
    lift = where(is_subnormal, float(format.precision), 0.0)
    factor = power_of_two(lift)
    words = [word * factor for word in words]
    size = abs(words[0])
    is_ordinary = (size > 0.0) & (size < math.inf)
    own = operate(Op.EXPONENT, where(is_ordinary, size, 1.0))
    factor = power_of_two(1.0 - own)  # 2^-own itself may be subnormal.
    scaled = tuple(word * factor * 0.5 for word in words)
    return Wide(scaled, where(is_ordinary, own - lift + exponent, EXPONENT_OF_ZERO))
