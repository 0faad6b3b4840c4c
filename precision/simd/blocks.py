"""Rounding to a multiple of a step: integers, and blocks that share an exponent."""

import math

from precision.formats import F32, F64, Arithmetic, BlockFormat, IntegerFormat
from precision.simd.arithmetic import Unit
from precision.simd.rounding import binade
from precision.simd.vector import Vector

_SCALE_EXPONENT = 127  # The shared scale is one byte.


def round_to_integer(value: Vector, format: IntegerFormat, unit: Unit) -> Vector:
    """It saturates, and a NaN stays."""
    held = value.at_most(format.largest).at_least(-format.largest - 1)
    return _to_multiple(held, held.like(1.0), unit) + 0.0


def round_block(
    value: Vector, format: BlockFormat, arithmetic: Arithmetic, chance: Vector | None
) -> Vector:
    """The lanes are one block. Elements saturate; an infinity or a NaN makes all of them NaN."""
    if arithmetic.saturate:
        value = value.at_most(F64.largest).at_least(-F64.largest)
    if format.flushes:
        value = (abs(value) < F32.smallest_normal).select(value.like(0.0), value)
    greatest = value.emitter.splat(abs(value).bits().across("smax")).as_float()
    scale = binade(greatest) * 2.0**-format.max_exponent
    scale = scale.at_least(2.0**-_SCALE_EXPONENT).at_most(2.0**_SCALE_EXPONENT)
    held = value.at_most(scale * format.largest).at_least(scale * format.least)
    step = scale * 2.0**format.min_exponent
    if format.min_exponent < format.max_exponent:
        step = binade(held).at_least(step)
    unit = Unit(Arithmetic(F64, arithmetic.rounding), chance)
    rounded = _to_multiple(held, step * 2.0**-format.fraction_bits, unit)
    if format.min_exponent == format.max_exponent:
        rounded = rounded + 0.0  # Whole numbers have no negative zero.
    return greatest.is_finite().select(rounded, math.nan)


def _to_multiple(value: Vector, step: Vector, unit: Unit) -> Vector:
    """Added to a number of the same sign whose last place is `step`, it rounds in any mode."""
    sign = value.sign_bit()
    large = ((step * 2.0**F64.fraction_bits).bits() | sign).as_float()
    return ((unit.add(value, large) - large).bits() | sign).as_float()
