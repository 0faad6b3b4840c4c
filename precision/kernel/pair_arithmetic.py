"""Each operation on f32x2 numbers, as operations on their f32 words.

Sums and products follow Joldes, Muller and Popescu (ACM TOMS 44, 2017). Nothing guards against
infinities, which would double the cost: arithmetic on one gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from precision.formats import F32, INT32
from precision.kernel.functions import cast, floor, fma, maximum, minimum, sqrt, uniform, where
from precision.kernel.graph import Node, Op
from precision.kernel.value import Number, Value, operate
from precision.pairs import fast_two_sum, two_sum


class Pair(NamedTuple):
    """`high` is the f32 nearest to the sum. Without a `low`, that is known to be zero."""

    high: Value
    low: Value | None = None

    @property
    def rest(self) -> Number:
        return 0.0 if self.low is None else self.low

    def each(self, function: Callable[[Value], Value]) -> Pair:
        return Pair(function(self.high), None if self.low is None else function(self.low))


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a.high, b.high)
    lows = [each.low for each in (a, b) if each.low is not None]
    if len(lows) == 2:
        low, last = two_sum(*lows)
        total, error = fast_two_sum(total, error + low)
        lows = [last]
    return Pair(*fast_two_sum(total, error + lows[0])) if lows else Pair(total, error)


def negate(a: Pair) -> Pair:
    return a.each(Value.__neg__)


def multiply(a: Pair, b: Pair) -> Pair:
    for factor, other in ((a, b), (b, a)):
        if _is_power_of_two(factor):
            return other.each(factor.high.__mul__)
    product = a.high * b.high
    error = fma(a.high, b.high, -product)
    for whole, part in ((a, b), (b, a)):
        if part.low is not None:
            error = fma(whole.high, part.low, error)
    return Pair(*fast_two_sum(product, error))


def divide(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    negative = -quotient
    remainder = _plus_low(fma(negative, b.high, a.high), a)
    if b.low is not None:
        remainder = fma(negative, b.low, remainder)
    return Pair(*fast_two_sum(quotient, remainder / b.high))


def square_root(a: Pair) -> Pair:
    root = sqrt(a.high)
    remainder = _plus_low(fma(-root, root, a.high), a)
    return Pair(*fast_two_sum(root, remainder / maximum(root + root, F32.smallest_normal)))


def less(a: Pair, b: Pair, relation: Op = Op.LESS) -> Value:
    return (a.high < b.high) | ((a.high == b.high) & operate(relation, a.rest, b.rest))


def choose(condition: Value, a: Pair, b: Pair) -> Pair:
    low = None if a.low is None and b.low is None else where(condition, a.rest, b.rest)
    return Pair(where(condition, a.high, b.high), low)


def magnitude(a: Pair) -> Pair:
    return Pair(abs(a.high), None if a.low is None else where(a.high < 0.0, -a.low, a.low))


def round_down(a: Pair) -> Pair:
    whole = floor(a.high)
    if a.low is None:
        return Pair(whole)
    return Pair(*fast_two_sum(whole, where(whole == a.high, floor(a.low), 0.0)))


def from_int32(number: Value) -> Pair:
    """By way of its half, because the nearest f32 itself may be beyond int32."""
    half = cast(cast(number, F32.name) * 0.5, INT32.name)
    return Pair(*two_sum(cast(half, F32.name) * 2.0, cast(number - half - half, F32.name)))


def to_int32(a: Pair, least: Pair, greatest: Pair) -> Value:
    a = RULES[Op.MAX](RULES[Op.MIN](a, greatest), least)
    whole = round_down(magnitude(a))
    part = minimum(whole.high, 2.0**30)  # The high word may be 2^31.
    total = cast(part, INT32.name) + cast(whole.high - part, INT32.name)
    total += cast(whole.rest, INT32.name)
    return where(a.high < 0.0, -total, total)


def _plus_low(value: Value, a: Pair) -> Value:
    return value if a.low is None else value + a.low


def _is_power_of_two(a: Pair) -> bool:
    node = a.high.operand
    is_constant = a.low is None and isinstance(node, Node) and node.op is Op.CONSTANT
    return is_constant and abs(math.frexp(node.constant)[0]) == 0.5  # type: ignore[union-attr]


def _subtract(a: Pair, b: Pair) -> Pair:
    return add(a, negate(b))


RULES: dict[Op, Callable[..., Pair]] = {
    Op.ADD: add,
    Op.SUBTRACT: _subtract,
    Op.MULTIPLY: multiply,
    Op.DIVIDE: divide,
    Op.FMA: lambda a, b, c: add(multiply(a, b), c),
    Op.SQRT: square_root,
    Op.NEGATE: negate,
    Op.ABS: magnitude,
    Op.MIN: lambda a, b: choose(less(a, b) | (a.high != a.high), a, b),
    Op.MAX: lambda a, b: choose(less(b, a) | (a.high != a.high), a, b),
    Op.FLOOR: round_down,
    Op.POWER_OF_TWO: lambda a: Pair(operate(Op.POWER_OF_TWO, a.high)),
    Op.EXPONENT: lambda a: Pair(operate(Op.EXPONENT, a.high)),
    Op.RANDOM: lambda: Pair(*fast_two_sum(uniform(), uniform() * 2.0**-F32.precision)),
    Op.WHERE: lambda condition, a, b: choose(condition.high, a, b),
    # These give a condition, which is one word.
    Op.LESS: lambda a, b: Pair(less(a, b)),
    Op.LESS_EQUAL: lambda a, b: Pair(less(a, b, Op.LESS_EQUAL)),
    Op.EQUAL: lambda a, b: Pair((a.high == b.high) & operate(Op.EQUAL, a.rest, b.rest)),
}
