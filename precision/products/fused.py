"""Exact sums of a few products, for units that round once after several terms."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from precision.numba_cache import cached_njit

Doubles = NDArray[np.float64]

_MOST_PARTS = 2200  # Parts that do not overlap each have a bit of f64's range to themselves.


@cached_njit
def add_terms(
    sums: Doubles, rows: Doubles, columns: Doubles, first: int, last: int, to_odd: bool
) -> None:
    """Add terms `first` to `last`, whose products f64 must hold, and round once.

    Rounding to odd keeps all that a later rounding to two bits fewer needs, in any mode.
    """
    parts = np.empty(_MOST_PARTS)
    for i in range(len(rows)):
        for j in range(len(columns)):
            parts[0] = plain = sums[i, j]
            count = 1
            for term in range(first, last):
                product = rows[i, term] * columns[j, term]
                plain += product
                if math.isfinite(plain):
                    count = _grow(parts, count, product)
            sums[i, j] = _rounded(parts, count, to_odd) if math.isfinite(plain) else plain


@njit(inline="always")
def _grow(parts: Doubles, count: int, term: float) -> int:
    """Add to a sum of parts that rise and do not overlap (Shewchuk, 1997). Gives their count."""
    kept = 0
    for n in range(count):
        total = term + parts[n]
        from_part = total - term
        error = (term - (total - from_part)) + (parts[n] - from_part)
        if error != 0:
            parts[kept] = error
            kept += 1
        term = total
    parts[kept] = term
    return kept + 1


@njit(inline="always")
def _rounded(parts: Doubles, count: int, to_odd: bool) -> float:
    count -= 1
    total, error = parts[count], 0.0
    while count and error == 0:
        count -= 1
        larger = total
        total = larger + parts[count]
        error = parts[count] - (total - larger)
    if error == 0:
        return float(total)
    neighbour = np.nextafter(total, math.copysign(math.inf, error))
    if to_odd:
        is_odd = math.ldexp(math.frexp(total)[0], 53) % 2 == 1
        return float(total if is_odd else neighbour)
    # What looked like a tie is none, if the smaller parts pull the same way.
    passes_the_tie = (
        count and (parts[count - 1] < 0) == (error < 0) and neighbour - total == 2 * error
    )
    return float(neighbour if passes_the_tie else total)
