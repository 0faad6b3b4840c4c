"""Correctly rounded arithmetic on single numbers, by exact fractions.

This is the slow, obvious definition of every format and mode. The compiled code in
`precision.simd` is tested against it, and both against MPFR.
"""

import math
from fractions import Fraction
from functools import lru_cache

from precision import pairs
from precision.formats import F32X2, Arithmetic, FloatFormat, Format, Rounding


def convert(value: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    """Round a float. Stochastic rounding goes away from zero if the remainder exceeds `chance`."""
    if math.isfinite(value) and value != 0:
        return _round(Fraction(value), arithmetic, chance)
    return _special(value, arithmetic)


def literal(value: float, format: Format) -> float:
    """A Python number as a kernel sees it: the nearest value of `format`, whatever the mode."""
    if format == F32X2:
        return float(pairs.join(*pairs.split(value)))
    if isinstance(format, FloatFormat) and value != 0:
        return _nearest(float(value), format)
    return value


def add(a: float, b: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    return fma(a, 1.0, b, arithmetic, chance)


def subtract(a: float, b: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    return add(a, -b, arithmetic, chance)


def multiply(a: float, b: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    if _ordinary(a) and _ordinary(b):
        return _round(Fraction(a) * Fraction(b), arithmetic, chance)
    return _special(a * b, arithmetic)


def divide(a: float, b: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    if _ordinary(a) and _ordinary(b):
        return _round(Fraction(a) / Fraction(b), arithmetic, chance)
    return _special(a / b if b != 0 else a * math.copysign(math.inf, b), arithmetic)


def fma(a: float, b: float, c: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return _special(a * b + c, arithmetic)
    if not math.isfinite(c):
        return _special(c, arithmetic)
    total = Fraction(a) * Fraction(b) + Fraction(c)
    if total != 0:
        return _round(total, arithmetic, chance)
    # IEEE 754: terms of one sign keep it; terms that cancel give +0, or -0 when rounding down.
    product_sign = math.copysign(1, a) * math.copysign(1, b)
    if product_sign == math.copysign(1, c):
        return math.copysign(0.0, c)
    return -0.0 if arithmetic.rounding is Rounding.DOWN else 0.0


def sqrt(a: float, arithmetic: Arithmetic, chance: float = 0.0) -> float:
    if a < 0:
        return math.nan
    if not _ordinary(a):
        return _special(a, arithmetic)
    scale = 1 << 700  # Leaves over 150 bits of the root of even the least subnormal.
    square = int(Fraction(a) * scale * scale)
    root = math.isqrt(square)
    sticky = Fraction(1, 2) if root * root != square else Fraction(0)
    return _round((root + sticky) / scale, arithmetic, chance)


@lru_cache(maxsize=4096)
def _nearest(value: float, format: FloatFormat) -> float:
    return convert(value, Arithmetic(format))


def _ordinary(value: float) -> bool:
    return math.isfinite(value) and value != 0


def _special(value: float, arithmetic: Arithmetic) -> float:
    """A zero, an infinity or a NaN, as the format can hold it."""
    if math.isinf(value) and arithmetic.saturate:
        return math.copysign(arithmetic.format.largest, value)
    if math.isinf(value) and not arithmetic.format.has_infinity:
        return math.nan
    return value


def _round(value: Fraction, arithmetic: Arithmetic, chance: float) -> float:
    format, mode = arithmetic.format, arithmetic.rounding
    sign, magnitude = (-1.0 if value < 0 else 1.0), abs(value)
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    if Fraction(2) ** exponent > magnitude:
        exponent -= 1
    spacing = Fraction(2) ** (max(exponent, format.min_exponent) - format.fraction_bits)
    steps = magnitude // spacing
    remainder = magnitude / spacing - steps

    outward = mode is (Rounding.UP if sign > 0 else Rounding.DOWN)
    inward = mode in (Rounding.TOWARD_ZERO, Rounding.UP, Rounding.DOWN) and not outward
    if inward or outward:
        away = outward and remainder > 0
    elif mode is Rounding.STOCHASTIC:
        away = remainder > chance
    elif remainder == 0.5:
        away = mode is Rounding.NEAREST_AWAY or steps % 2 == 1
    else:
        away = remainder > 0.5

    rounded = (steps + away) * spacing
    if rounded > format.largest:
        return sign * format.largest if inward else _special(sign * math.inf, arithmetic)
    if arithmetic.flush and rounded < format.smallest_normal:
        return sign * 0.0
    return sign * float(rounded)
