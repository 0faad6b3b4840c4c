"""`precision.encoding` in IR, for formats of up to 32 bits. Codes are 32-bit integers."""

import math

from precision.formats import BOOL, F32, F64, FloatFormat, Format
from precision.simd.vector import DOUBLE, INT, LONG, Vector, element_type


def decode(codes: Vector, format: Format) -> Vector:
    if format == F32:
        return codes.as_float()
    if format == BOOL:
        return (codes & 1).differs(0)
    if not isinstance(format, FloatFormat):
        return (codes << (32 - format.bits)).emit("ashr", 32 - format.bits)
    # In a double's fields the code is its value, but for the bias; subnormals too.
    magnitude = codes & (1 << format.bits - 1) - 1
    unbiased = (magnitude.to(LONG) << F64.fraction_bits - format.fraction_bits).as_float()
    value = unbiased * 2.0 ** (F64.bias - format.bias)
    value = (magnitude > largest_code(format)).select(value.like(math.nan), value)
    if format.has_infinity:
        value = magnitude.equals(largest_code(format) + 1).select(value.like(math.inf), value)
    signed = (codes >> format.bits - 1 & 1).differs(0).select(-value, value)
    return signed.to(element_type(format.carrier))


def encode(values: Vector, format: Format) -> Vector:
    if format == F32:
        return values.bits()
    if not isinstance(format, FloatFormat):
        return values if format.bits == 32 else values.to(INT) & (1 << format.bits) - 1
    wide = values.to(DOUBLE)
    unbiased = abs(wide) * 2.0 ** (format.bias - F64.bias)
    codes = (unbiased.bits() >> F64.fraction_bits - format.fraction_bits).to(INT)
    codes = wide.is_finite().select(codes, largest_code(format) + 1)
    codes = wide.is_nan().select(codes.like((1 << format.bits - 1) - 1), codes)
    return codes | (wide.bits() >> 63).to(INT) << format.bits - 1


def largest_code(format: FloatFormat) -> int:
    """That of the largest finite number."""
    specials = 1 << format.fraction_bits if format.has_infinity else 1
    return (1 << format.bits - 1) - 1 - specials
