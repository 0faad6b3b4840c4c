"""The matrix engine's sums of products, in IR. Doubles hold every intermediate exactly."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from precision.fidelity import (
    GROUP_TERMS,
    PHASES,
    PORTS,
    PRODUCT_FRACTION_BITS,
    STEP_TERMS,
    TILE_TERMS,
    MatrixEngine,
    Phase,
    aligned_bits,
)
from precision.formats import F64, FloatFormat
from precision.simd.rounding import binade
from precision.simd.vector import DOUBLE, FLOAT, Vector

# Added to a power of two times this, a product is rounded to that power's tenth fraction bit.
_ROUNDER = 1.5 * 2.0 ** (F64.fraction_bits - PRODUCT_FRACTION_BITS)
# A product has 12 bits, so this moves it off a tie, away from zero, and past nothing else.
_NUDGE = 1 + 2.0**-20


class Pieces(NamedTuple):
    """An operand as the multipliers see it. `scale` is its power of two, or zero."""

    scale: Vector
    high: Vector
    low: Vector


def split(value: Vector, engine: MatrixEngine, side: int) -> Pieces:
    """Of floats. `side` is 0 for the left factor, and 1 for the right."""
    is_subnormal = abs(value) < engine.factors[side].smallest_normal
    wide = is_subnormal.select(value.like(0.0), value).to(DOUBLE)
    high, whole = (_cut(wide.bits(), bits) for bits in PORTS[side])
    pieces = high, whole - high
    return Pieces(binade(wide), *(each * _NUDGE if side else each for each in pieces))


def add_tile(
    engine: MatrixEngine, format: FloatFormat, total: Vector, terms: Sequence[tuple[Pieces, Pieces]]
) -> Vector:
    """`total` is doubles that hold values of `format`. There are up to 32 terms."""
    groups = [terms[first : first + GROUP_TERMS] for first in range(0, len(terms), GROUP_TERMS)]
    tops = [reduce(Vector.at_least, (a.scale * b.scale for a, b in group)) for group in groups]
    per_step = STEP_TERMS // GROUP_TERMS
    for phase in PHASES[: engine.phases]:
        sums = [_group_sum(*each, phase, format) for each in zip(groups, tops, strict=True)]
        for first in range(0, len(sums), per_step):
            joined = _joined(total, sums[first : first + per_step], format)
            total = total.is_finite().select(joined, total)
    return total


def as_floats(total: Vector) -> Vector:
    """With one pattern for every NaN."""
    return total.is_nan().select(total.like(math.nan), total).to(FLOAT)


def dot(engine: MatrixEngine, format: FloatFormat, operands: Sequence[Vector]) -> Vector:
    """The operands are a left factor and a right one for each term in turn."""
    total = operands[0].emitter.constant(DOUBLE, 0.0)
    for first in range(0, len(operands), 2 * TILE_TERMS):
        step = operands[first : first + 2 * TILE_TERMS]
        pieces = [split(each, engine, n % 2) for n, each in enumerate(step)]
        total = add_tile(engine, format, total, list(zip(pieces[::2], pieces[1::2], strict=True)))
    return as_floats(total)


def _group_sum(
    terms: Sequence[tuple[Pieces, Pieces]], top: Vector, phase: Phase, format: FloatFormat
) -> tuple[Vector, Vector]:
    """The sum, and the power of two that it is aligned to."""
    scale = top * 2.0**-phase.drop if phase.drop else top
    total = rounder = scale * _ROUNDER
    for a, b in terms:
        left, right = a.low if phase.left else a.high, b.low if phase.right else b.high
        total = left.call("fmuladd", right, total)
    counts = (scale >= format.smallest_normal).select(scale.like(1.0), 0.0)  # A NaN must stay.
    return (total - rounder) * counts, scale * counts


def _joined(total: Vector, sums: Sequence[tuple[Vector, Vector]], format: FloatFormat) -> Vector:
    scales = [binade(total), *(scale for _, scale in sums)]
    scale = reduce(Vector.at_least, scales).at_least(format.smallest_normal)
    inverse = (scale.bits().like(2 * F64.bias << F64.fraction_bits) - scale.bits()).as_float()
    addends, places = [each * inverse for each in (abs(total), *(x for x, _ in sums))], 0
    for bits in aligned_bits(format):
        addends = [x.call("fmuladd", 2.0 ** (bits - places), 0.5).call("floor") for x in addends]
        places = bits
    addends[0] = addends[0].call("copysign", total)
    exact = reduce(Vector.__add__, addends) * (scale * 2.0**-places)
    half = 1 << (F64.fraction_bits - format.fraction_bits - 1)
    rounded = _cut(exact.bits() + half, format.fraction_bits)
    rounded = (abs(rounded) > format.largest).select(rounded * math.inf, rounded)
    return (abs(rounded) < format.smallest_normal).select(rounded.like(0.0), rounded)


def _cut(bits: Vector, fraction_bits: int) -> Vector:
    return (bits & -(1 << (F64.fraction_bits - fraction_bits))).as_float()
