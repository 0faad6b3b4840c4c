"""Values as the bit patterns that a machine's memory holds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.formats import BOOL, FloatFormat, Format


def encode(values: NDArray[Any], format: Format) -> NDArray[np.uint64]:
    """The codes of values that are already in `format`."""
    if not isinstance(format, FloatFormat):
        return (values.astype(np.int64) & ((1 << format.bits) - 1)).astype(np.uint64)
    wide = values.astype(np.float64)
    magnitude = np.where(np.isfinite(wide), np.abs(wide), 0.0)
    exponent = np.frexp(np.maximum(magnitude, format.smallest_normal))[1].astype(np.int64) - 1
    significand = np.ldexp(magnitude, format.fraction_bits - exponent).astype(np.int64)
    # The hidden bit carries into the exponent field, so subnormals need no case of their own.
    codes = ((exponent - format.min_exponent) << format.fraction_bits) + significand
    codes = np.where(np.isinf(wide), _infinity_code(format), codes)
    codes = np.where(np.isnan(wide), _magnitude_mask(format), codes)
    sign = np.signbit(wide).astype(np.uint64) << (format.bits - 1)
    return np.asarray(codes.astype(np.uint64) | sign, np.uint64)


def decode(codes: NDArray[Any], format: Format) -> NDArray[Any]:
    """The values of codes, in the format's carrier type."""
    sign = (codes.astype(np.uint64) >> (format.bits - 1)) & 1
    if format == BOOL:
        return np.asarray(sign, np.bool_)
    low = (codes.astype(np.uint64) & _magnitude_mask(format)).astype(np.int64)
    if not isinstance(format, FloatFormat):
        return np.asarray(low - (sign.astype(np.int64) << (format.bits - 1)), format.carrier)
    binade = np.maximum(low >> format.fraction_bits, 1) - 1
    significand = (low - (binade << format.fraction_bits)).astype(np.float64)
    with np.errstate(over="ignore"):
        values = np.ldexp(significand, binade + format.min_exponent - format.fraction_bits)
    values = np.where(values > format.largest, np.nan, values)
    if format.has_infinity:
        values = np.where(low == _infinity_code(format), np.inf, values)
    return np.where(sign, -values, values).astype(format.carrier)


def _magnitude_mask(format: Format) -> int:
    return (1 << (format.bits - 1)) - 1


def _infinity_code(format: FloatFormat) -> int:
    return ((1 << format.exponent_bits) - 1) << format.fraction_bits
