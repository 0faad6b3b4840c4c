"""Correctly rounded operations on vectors, each by the cheapest route that is provably right."""

import math
from dataclasses import dataclass

from llvmlite import ir

from precision.formats import F32, F64, Arithmetic, FloatFormat, Rounding
from precision.simd import remainders
from precision.simd.remainders import Exact
from precision.simd.rounding import (
    finish,
    round_exact,
    round_nearest_even,
    round_product,
    round_sum,
    round_with_side,
)
from precision.simd.vector import DOUBLE, FLOAT, Vector


@dataclass(frozen=True)
class Unit:
    """Operations in one arithmetic, on operands that are already in its format."""

    arithmetic: Arithmetic
    chance: Vector | None = None  # Needed for stochastic rounding.

    def convert(self, value: Vector) -> Vector:
        """Round any floats or doubles."""
        format = self.arithmetic.format
        value = value.is_nan().select(value.like(math.nan), value)
        if self._nearest and value.element == FLOAT and self._working_type() == FLOAT:
            return self._quickly(value)
        if self._nearest and (format == F64 or self._has_spare_bits):
            return self._quickly(value.to(DOUBLE))
        return self._generally(remainders.convert(value.to(DOUBLE), self._extreme))

    def add(self, a: Vector, b: Vector) -> Vector:
        if working := self._working_type():
            return self._finish(round_sum(a.to(working) + b.to(working), self.arithmetic))
        a, b = a.to(DOUBLE), b.to(DOUBLE)
        if self._nearest:
            return self._with_side(*remainders.two_sum(a, b, extreme=False))
        if self.arithmetic.rounding is Rounding.DOWN:
            return self._generally(_negated(remainders.add(-a, -b, self._extreme)))
        return self._generally(remainders.add(a, b, self._extreme))

    def subtract(self, a: Vector, b: Vector) -> Vector:
        return self.add(a, -b.to(self._working_type() or DOUBLE))

    def multiply(self, a: Vector, b: Vector) -> Vector:
        if working := self._working_type(may_underflow=True):
            return self._quickly(a.to(working) * b.to(working))
        a, b = a.to(DOUBLE), b.to(DOUBLE)
        if not self._nearest:
            return self._generally(remainders.multiply(a, b, self._extreme))
        if self.arithmetic.format.exponent_bits < F64.exponent_bits:
            return self._finish(round_product(a, b, self.arithmetic))
        return self._with_side(a * b, remainders.product_side(a, b, a * b))

    def divide(self, a: Vector, b: Vector) -> Vector:
        if working := self._working_type(may_underflow=True):
            return self._quickly(a.to(working) / b.to(working))
        a, b = a.to(DOUBLE), b.to(DOUBLE)
        if self._nearest and self.arithmetic.format.exponent_bits == F64.exponent_bits:
            return self._with_side(a / b, remainders.quotient_side(a, b, a / b))
        return self._generally(remainders.divide(a, b, self._extreme))

    def sqrt(self, a: Vector) -> Vector:
        if working := self._working_type():
            return self._quickly(a.to(working).call("sqrt"))
        return self._generally(remainders.sqrt(a.to(DOUBLE), self._extreme))

    def fma(self, a: Vector, b: Vector, c: Vector) -> Vector:
        if self._nearest and self.arithmetic.format in (F32, F64):
            return self._quickly(a.call("fma", b, c))
        for wide, element in ((F32, FLOAT), (F64, DOUBLE)):
            if self._nearest and _multiplies_exactly(self.arithmetic.format, wide):
                total = remainders.two_sum(a.to(element) * b.to(element), c.to(element), False)
                return self._quickly(remainders.to_odd(*total))
        a, b, c = a.to(DOUBLE), b.to(DOUBLE), c.to(DOUBLE)
        if self.arithmetic.rounding is Rounding.DOWN:
            return self._generally(_negated(remainders.fma(-a, b, -c, self._extreme)))
        return self._generally(remainders.fma(a, b, c, self._extreme))

    @property
    def _nearest(self) -> bool:
        return self.arithmetic.rounding is Rounding.NEAREST_EVEN

    @property
    def _extreme(self) -> bool:
        return self.arithmetic.format.exponent_bits >= 10

    @property
    def _has_spare_bits(self) -> bool:
        return self.arithmetic.format.precision + 2 <= F64.precision

    def _working_type(self, may_underflow: bool = False) -> ir.Type | None:
        """The narrowest type in which to compute first and round afterwards, if there is one."""
        for wide, element in ((F32, FLOAT), (F64, DOUBLE)):
            if self._nearest and _rounds_twice_safely(self.arithmetic.format, wide, may_underflow):
                return element
        return None

    def _quickly(self, value: Vector) -> Vector:
        return self._finish(round_nearest_even(value, self.arithmetic))

    def _with_side(self, high: Vector, side: Vector) -> Vector:
        return self._finish(round_with_side(high, side, self.arithmetic))

    def _generally(self, exact: Exact) -> Vector:
        return self._finish(round_exact(exact, self.arithmetic, self.chance))

    def _finish(self, rounded: Vector) -> Vector:
        return finish(rounded, self.arithmetic)


def _rounds_twice_safely(format: FloatFormat, wide: FloatFormat, may_underflow: bool) -> bool:
    """Whether nearest-even in `wide` and then in `format` equals one rounding.

    It takes 2p + 2 bits (Figueroa, 1995). A product or quotient that is subnormal in `wide` has
    fewer, so there the 2p bits of any product above half the least subnormal must still fit.
    """
    if format == wide:
        return True
    if not wide.contains(format) or 2 * format.precision + 2 > wide.precision:
        return False
    lowest_bit = format.min_exponent - 3 * format.precision + 1
    return not may_underflow or lowest_bit >= wide.min_exponent - wide.fraction_bits


def _multiplies_exactly(format: FloatFormat, wide: FloatFormat) -> bool:
    """Whether `wide` holds every product, with room to add to it and to round that to odd."""
    lowest_bit = 2 * (format.min_exponent - format.fraction_bits)
    in_range = lowest_bit >= wide.min_exponent and format.largest < math.sqrt(wide.largest / 4)
    return in_range and 2 * format.precision + 2 <= wide.precision


def _negated(exact: Exact) -> Exact:
    """Sums rounded down are taken as -(-a - b), which makes a cancellation -0 as IEEE asks."""
    return Exact(-exact.high, -exact.low, exact.scaled)
