"""Products of f16 that are added up exactly, so many terms at a time, and rounded once to f32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.pairs import two_sum

Values = NDArray[Any]

_FACTOR_CUT = 2.0**-4  # f16 has 20 bits above it and 20 below, so f64 holds the parts' products.
_SUM_CUT = 2.0**-2
_ROWS_AT_ONCE = 64


def add_wide_products(sums: Values, left: Values, right: Values, terms: int) -> None:
    """`sums += left @ right`, for 2-D arrays. It is exact while the sums stay below 2^50."""
    with np.errstate(invalid="ignore", over="ignore"):
        for first in range(0, len(right), terms):
            factors = left[:, first : first + terms], right[first : first + terms]
            a, b = (each.astype(np.float64) for each in factors)
            parts = _cut(b, _FACTOR_CUT)
            for top in range(0, len(sums), _ROWS_AT_ONCE):
                rows = slice(top, top + _ROWS_AT_ONCE)
                exact = _rounded(sums[rows], _cut(a[rows], _FACTOR_CUT), parts)
                if not np.isfinite(exact).all():
                    exact = np.where(np.isfinite(exact), exact, sums[rows] + a[rows] @ b)
                sums[rows] = exact


def _cut(values: Values, unit: float) -> tuple[Values, Values]:
    high = np.rint(values / unit) * unit
    return high, values - high


def _rounded(sums: Values, a: tuple[Values, Values], b: tuple[Values, Values]) -> Values:
    """To odd in f64, which keeps all that the rounding to f32 needs."""
    addends = sums.astype(np.float64), a[0] @ b[0], a[0] @ b[1] + a[1] @ b[0], a[1] @ b[1]
    highs, lows = zip(*(_cut(each, _SUM_CUT) for each in addends), strict=True)
    total, error = two_sum(np.asarray(sum(highs)), np.asarray(sum(lows)))
    is_even = total.view(np.int64) % 2 == 0
    return np.where(is_even & (error != 0), np.nextafter(total, error * np.inf), total)
