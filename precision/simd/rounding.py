"""Rounding of vectors: a quick path for nearest-even, and a general one for every mode."""

import math

from llvmlite import ir

from precision.formats import F16, F32, F64, Arithmetic, FloatFormat, Rounding
from precision.simd.remainders import HALF_SCALE, Exact
from precision.simd.vector import DOUBLE, FLOAT, LONG, Vector


def round_nearest_even(value: Vector, arithmetic: Arithmetic) -> Vector:
    """Round floats or doubles that have at least two bits more than `format`, or none more.

    A NaN must have no payload in the bits that are dropped.
    """
    format, wide = arithmetic.format, _native(value)
    dropped = wide.fraction_bits - format.fraction_bits
    if format == wide:
        return value
    if _converts_natively(value, format):
        return value.to(ir.HalfType() if format == F16 else FLOAT).to(FLOAT)
    if format.exponent_bits == wide.exponent_bits:
        # The ranges agree, so a carry in the bits does it all: subnormals and overflow too.
        bits = value.bits()
        carried = bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
        return (carried & -(1 << dropped)).as_float()

    # Adding a number whose last place is the format's makes the processor do the rounding.
    power, shift = _clamped_binade(value, format), 1.5 * 2.0**dropped
    rounded = power.call("fmuladd", -shift, power.call("fmuladd", shift, value))
    return _overflow(_with_sign_of(value, rounded), arithmetic)


def round_sum(total: Vector, arithmetic: Arithmetic) -> Vector:
    """`round_nearest_even` for a sum of two values of `format`, which cannot underflow."""
    format, wide = arithmetic.format, _native(total)
    if format.exponent_bits == wide.exponent_bits or _converts_natively(total, format):
        return round_nearest_even(total, arithmetic)
    # Veltkamp's splitting, which breaks ties to even (Boldo, 2006).
    spread = total * (2.0 ** (wide.fraction_bits - format.fraction_bits) + 1)
    excess = spread - total
    excess = (excess < wide.largest).select(excess, wide.largest)  # Or inf - inf would be NaN.
    return _overflow(spread - excess, arithmetic)


def round_with_side(high: Vector, side: Vector, arithmetic: Arithmetic) -> Vector:
    """Nearest-even of a result whose nearest double is `high`, in a format where it is normal.

    `side` has the sign of what `high` lacks, and so decides what only looks like a tie.
    """
    bits, dropped = high.bits(), F64.fraction_bits - arithmetic.format.fraction_bits
    if dropped:
        inward = (side.bits() ^ (~bits & -(1 << 63))).as_float()
        # The last bit kept, read as the least double, settles the true ties in the same comparison.
        away = inward < ((bits >> dropped) & 1).as_float()
        bits = (bits + ((1 << (dropped - 1)) - 1) + away.to(LONG)) & -(1 << dropped)
    return _overflow(bits.as_float(), arithmetic)


def round_product(a: Vector, b: Vector, arithmetic: Arithmetic) -> Vector:
    """The exact product of doubles, rounded to nearest even in a format of narrower range."""
    format, product = arithmetic.format, a * b
    dropped = F64.fraction_bits - format.fraction_bits
    if dropped > 1:
        magic = _clamped_binade(product, format) * (1.5 * 2.0**dropped)
    elif dropped:
        magic = _with_sign_of(product, _clamped_binade(product, format) * 2.0)
    else:
        least = product.like(format.smallest_normal)
        magic = _with_sign_of(product, (abs(product) < least).select(least, 0.0))
    return _overflow(_with_sign_of(product, a.call("fma", b, magic) - magic), arithmetic)


def round_exact(exact: Exact, arithmetic: Arithmetic, chance: Vector | None) -> Vector:
    """Round in any mode. `chance` holds stochastic rounding's uniform numbers in [0, 1)."""
    format, mode = arithmetic.format, arithmetic.rounding
    high, sign = abs(exact.high), exact.high.sign_bit()
    low = exact.low.equals(exact.low).select((exact.low.bits() ^ sign).as_float(), 0.0)
    floor = (low < 0.0).select((high.bits() - 1).as_float(), high)  # The double at or below.

    least_binade = high.like(format.smallest_normal)
    if exact.scaled is not None:
        scaled_least = format.smallest_normal * HALF_SCALE * HALF_SCALE
        least_binade = exact.scaled.select(high.like(scaled_least), least_binade)
    spacing = binade(floor).at_least(least_binade) * 2.0**-format.fraction_bits
    steps = (floor / spacing).call("floor")
    inner = steps * spacing
    rest = high - inner
    inexact = rest + low > 0.0

    outward = {
        Rounding.UP: exact.high > 0.0,
        Rounding.DOWN: exact.high < 0.0,
        Rounding.TOWARD_ZERO: high < 0.0,
    }.get(mode)
    if outward is not None:
        away = outward
    else:
        margin = (rest - spacing * (0.5 if chance is None else chance)) + low
        away = margin >= 0.0 if mode is Rounding.NEAREST_AWAY else margin > 0.0
        if mode is Rounding.NEAREST_EVEN:
            odd = (steps * 0.5).call("floor").differs(steps * 0.5)
            away = away | (margin.equals(0.0) & odd)
    rounded = (away & inexact).select(inner + spacing, inner)

    if exact.scaled is not None:
        factor = exact.scaled.select(high.like(1 / HALF_SCALE), 1.0)
        rounded = rounded * factor * factor
    limit = high.like(math.inf)
    if outward is not None:
        limit = outward.select(limit, format.largest)
    rounded = (rounded > format.largest).select(limit, rounded)
    rounded = high.is_finite().select((rounded.bits() | sign).as_float(), exact.high)
    return rounded if format.has_infinity else _overflow(rounded, arithmetic)


def finish(value: Vector, arithmetic: Arithmetic) -> Vector:
    """Apply saturation and flushing to a rounded value, and move it to its carrier type."""
    format = arithmetic.format
    if arithmetic.saturate:
        value = value.at_most(format.largest).at_least(-format.largest)
    if arithmetic.flush:
        value = (abs(value) < format.smallest_normal).select(value.sign_bit().as_float(), value)
    return value.narrowed() if F32.contains(format) else value.to(DOUBLE)


def _converts_natively(value: Vector, format: FloatFormat) -> bool:
    return format == F32 or (format == F16 and value.element == FLOAT and value.emitter.has_f16)


def _overflow(rounded: Vector, arithmetic: Arithmetic) -> Vector:
    format = arithmetic.format
    if arithmetic.saturate:
        return rounded  # `finish` clamps it.
    if not format.has_infinity:
        overflowed = (abs(rounded) > format.largest).to(rounded.bits().element) * -1
        return (rounded.bits() | overflowed).as_float()  # All ones is a NaN.
    headroom = 2.0 ** (_native(rounded).max_exponent - format.max_exponent)
    return rounded if headroom == 1 else rounded * headroom * (1 / headroom)


def _with_sign_of(value: Vector, rounded: Vector) -> Vector:
    """A result that underflowed to zero keeps its sign."""
    return (rounded.bits() | value.sign_bit()).as_float()


def _clamped_binade(value: Vector, format: FloatFormat) -> Vector:
    return binade(value).at_least(format.smallest_normal).at_most(2.0**format.max_exponent)


def _native(value: Vector) -> FloatFormat:
    return F32 if value.element == FLOAT else F64


def binade(value: Vector) -> Vector:
    """The power of two at or below the magnitude; zero for subnormals, infinity for NaN."""
    wide = _native(value)
    return (value.bits() & (((1 << wide.exponent_bits) - 1) << wide.fraction_bits)).as_float()
