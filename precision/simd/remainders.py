"""Results of f64 operations together with what the processor's rounding dropped.

Directed and stochastic modes, fused multiply-add and wide significands need that remainder.
Formats with 10 or 11 exponent bits reach the ends of f64's own range, where remainders underflow
or results overflow. Each function handles that only when told that the format is `extreme`.
"""

import sys
from dataclasses import dataclass

from precision.simd.vector import DOUBLE, Vector

TINY = 2.0**-900
HALF_SCALE = 2.0**600  # Tiny results are scaled up by this twice; its square is no double.


@dataclass(frozen=True)
class Exact:
    """The value `high + low`, times HALF_SCALE squared in the lanes where `scaled` is set.

    `high` is the nearest double. `low` has the right sign, and is zero only if nothing was lost.
    """

    high: Vector
    low: Vector
    scaled: Vector | None = None


def to_odd(high: Vector, low: Vector) -> Vector:
    """Round to odd, after which rounding to two bits fewer is right in every mode."""
    whole = high.bits().element
    width: int = whole.width
    inexact = low.differs(0.0).to(whole)
    opposed = (high.bits() ^ low.bits()) >> width - 1
    return ((high.bits() - (inexact & opposed)) | inexact).as_float()


def two_sum(a: Vector, b: Vector, extreme: bool) -> tuple[Vector, Vector]:
    """Knuth's error-free sum. The remainder is NaN if the sum is not finite."""
    total = a + b
    share = total - a
    if extreme:  # This one step can overflow when b is the largest double.
        share = share.at_most(sys.float_info.max).at_least(-sys.float_info.max)
    return total, (a - (total - share)) + (b - share)


def product_side(a: Vector, b: Vector, product: Vector) -> Vector:
    """A number with the sign of what `product` lacks, even where that underflows."""
    factor = _factor(abs(product) < TINY)
    return (a * factor).call("fma", b, -(product * factor))


def quotient_side(a: Vector, b: Vector, quotient: Vector) -> Vector:
    """As `product_side`, for `a / b`."""
    factor = _factor(abs(a) < TINY)
    remainder = (-(quotient * factor)).call("fma", b, a * factor)
    return (remainder.bits() ^ b.sign_bit()).as_float()


def convert(value: Vector, extreme: bool) -> Exact:
    return _scale_tiny(value, value.like(0.0)) if extreme else Exact(value, value.like(0.0))


def add(a: Vector, b: Vector, extreme: bool) -> Exact:
    high, low = two_sum(a, b, extreme)
    if not extreme:
        return Exact(high, low)
    return _hold_overflow(_scale_tiny(high, low), a.is_finite() & b.is_finite())


def multiply(a: Vector, b: Vector, extreme: bool) -> Exact:
    if not extreme:
        return Exact(a * b, a.call("fma", b, -(a * b)))
    tiny = _tiny_product(a, b)
    factor = _factor(tiny)
    scaled = multiply(a * factor, b * factor, extreme=False)
    return _hold_overflow(Exact(scaled.high, scaled.low, tiny), a.is_finite() & b.is_finite())


def divide(a: Vector, b: Vector, extreme: bool) -> Exact:
    if not extreme:
        high = a / b
        return Exact(high, (-high).call("fma", b, a) / b)
    tiny = (abs(a / b) < TINY) & a.differs(0.0) & b.is_finite()
    # A tiny dividend is scaled with its divisor, or else its remainder would underflow.
    factor = _factor(tiny | ((abs(a) < TINY) & a.differs(0.0)))
    scaled = divide(a * factor, tiny.select(b * (1 / HALF_SCALE), b * factor), extreme=False)
    return _hold_overflow(Exact(scaled.high, scaled.low, tiny), a.is_finite() & b.differs(0.0))


def sqrt(a: Vector, extreme: bool) -> Exact:
    if extreme:
        factor = _factor(a < TINY)
        scaled = sqrt(a * factor * factor, extreme=False)
        return Exact(scaled.high / factor, scaled.low / factor)
    high = a.call("sqrt")
    # A root is never a tie. The last factor keeps this first-order remainder from being one.
    return Exact(high, (-high).call("fma", high, a) / high * (0.5 - 2.0**-53))


def fma(a: Vector, b: Vector, c: Vector, extreme: bool) -> Exact:
    if not extreme:
        return _fma_in_range(a, b, c, extreme)
    finite = a.is_finite() & b.is_finite() & c.is_finite()
    vanishing, small_addend = _tiny_product(a, b), abs(c) < 2.0**-700
    # Beside a larger addend a tiny product only has to keep its sign.
    sticky = vanishing & ~small_addend
    a = sticky.select(a.like(TINY).call("copysign", a), a)
    b = sticky.select(b.like(1.0).call("copysign", b), b)
    tiny = vanishing & small_addend
    factor = _factor(tiny)
    a, b, c = a * factor, b * factor, c * factor * factor
    # The product may overflow where the sum does not.
    halved = ((abs(a * b) > 2.0**1020) & (abs(c) > 1.0)).select(a.like(0.5), 1.0)
    low = _fma_in_range(a * halved, b, c * halved, extreme).low / halved
    high = a.call("fma", b, c)
    cancelled = ~tiny & (abs(high) < TINY)
    factor = _factor(cancelled)
    exact = Exact(high * factor * factor, low * factor * factor, tiny | cancelled)
    return _hold_overflow(exact, finite)


def _fma_in_range(a: Vector, b: Vector, c: Vector, extreme: bool) -> Exact:
    """The exact error of a fused multiply-add, after Boldo and Muller (2011)."""
    high = a.call("fma", b, c)
    product = multiply(a, b, extreme=False)
    addend, addend_low = two_sum(c, product.low, extreme)
    total, total_low = two_sum(product.high, addend, extreme)
    return Exact(high, to_odd(*two_sum((total - high) + total_low, addend_low, extreme=False)))


def _factor(mask: Vector) -> Vector:
    return mask.select(mask.emitter.constant(DOUBLE, HALF_SCALE), 1.0)


def _tiny_product(a: Vector, b: Vector) -> Vector:
    return (abs(a * b) < TINY) & a.differs(0.0) & b.differs(0.0)


def _scale_tiny(high: Vector, low: Vector) -> Exact:
    tiny = abs(high) < TINY
    factor = _factor(tiny)
    return Exact(high * factor * factor, low * factor * factor, tiny)


def _hold_overflow(exact: Exact, finite_operands: Vector) -> Exact:
    """Restate an overflow of f64 as twice its largest value, which inward modes round back."""
    overflow = finite_operands & abs(exact.high).equals(float("inf"))
    largest = exact.high.like(sys.float_info.max).call("copysign", exact.high)
    return Exact(
        overflow.select(largest, exact.high), overflow.select(largest, exact.low), exact.scaled
    )
