"""The matrix engine's sum of products in NumPy: the reference for `simd.matrix_steps`."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.fidelity import (
    GROUP_TERMS,
    PHASES,
    PORTS,
    PRODUCT_FRACTION_BITS,
    STEP_TERMS,
    TILE_TERMS,
    MatrixEngine,
    aligned_bits,
)
from precision.formats import FloatFormat

Values = NDArray[Any]


def dot(engine: MatrixEngine, format: FloatFormat, operands: Sequence[Values]) -> Values:
    """The operands are a left factor and a right one for each term in turn."""
    stacked = np.array(np.broadcast_arrays(*operands), np.float64)
    left, right = (_pieces(stacked[side::2], engine, side) for side in range(2))
    total = np.zeros(stacked.shape[1:])
    depth = len(stacked) // 2
    for tile in range(0, depth, TILE_TERMS):
        firsts = range(tile, min(depth, tile + TILE_TERMS), STEP_TERMS)
        for phase, first in product(PHASES[: engine.phases], firsts):
            step = slice(first, first + STEP_TERMS)
            products = left[1 + phase.left][step] * right[1 + phase.right][step]
            scales = left[0][step] * right[0][step] * 2.0**-phase.drop
            total = np.where(np.isfinite(total), _added(total, products, scales, format), total)
    return np.where(np.isnan(total), np.nan, total)


def _pieces(values: Values, engine: MatrixEngine, side: int) -> tuple[Values, Values, Values]:
    """The power of two, the high piece and the low one. They are NaN if the value is not finite."""
    values = np.where(abs(values) < engine.factors[side].smallest_normal, 0.0, values)
    scale = _binade(values)
    high, whole = (np.trunc(_in_units(values, scale, n)) * scale / 2**n for n in PORTS[side])
    return scale, high, whole - high


def _added(total: Values, products: Values, scales: Values, format: FloatFormat) -> Values:
    sums, tops = [], [_binade(total)]
    for first in range(0, len(products), GROUP_TERMS):
        group = slice(first, first + GROUP_TERMS)
        top = scales[group].max(axis=0)
        top = np.where(top < format.smallest_normal, 0.0, top)
        sums.append(_away(products[group], top, PRODUCT_FRACTION_BITS).sum(axis=0))
        tops.append(top)
    top = np.max(tops, axis=0)
    for bits in aligned_bits(format):
        total, sums = _away(total, top, bits), [_upward(each, top, bits) for each in sums]
    total = total + np.sum(sums, axis=0)
    total = _away(total, _binade(total), format.fraction_bits)
    total = np.where(abs(total) > format.largest, total * np.inf, total)
    return np.where(abs(total) < format.smallest_normal, 0.0, total)


def _binade(values: Values) -> Values:
    powers = np.ldexp(0.5, np.frexp(values)[1])
    return np.asarray(np.where(np.isfinite(values), powers * (values != 0), np.nan))


def _in_units(values: Values, scale: Values, bits: int) -> Values:
    return np.asarray(values * 2.0**bits / np.where(scale == 0, 1.0, scale))


def _upward(values: Values, scale: Values, bits: int) -> Values:
    """To so many fraction bits of `scale`, with ties towards +infinity. A scale of 0 gives 0."""
    return np.asarray(np.floor(_in_units(values, scale, bits) + 0.5) * scale / 2**bits)


def _away(values: Values, scale: Values, bits: int) -> Values:
    return np.asarray(np.copysign(_upward(abs(values), scale, bits), values))
