"""`precision.counter_random`, in IR."""

from precision.counter_random import FINAL_SHIFT, MIX_ROUNDS, STRIDE
from precision.simd.vector import DOUBLE, Vector


def derive(key: Vector, counter: Vector | int) -> Vector:
    """Hash 64-bit counters under a key."""
    state = key + (key.like(counter) + 1) * STRIDE
    for shift, multiplier in MIX_ROUNDS:
        state = (state ^ (state >> shift)) * multiplier
    return state ^ (state >> FINAL_SHIFT)


def fractions(bits: Vector, digits: int) -> Vector:
    """The leading `digits` bits, as doubles in [0, 1)."""
    leading = bits >> (64 - digits)
    if digits > 52:
        return leading.to(DOUBLE) * 2.0**-digits
    # Few processors convert 64-bit integers in SIMD, so the bits become the fraction of 1.x.
    return ((leading << (52 - digits)) | (1023 << 52)).as_float() - 1.0
