"""Numbers as unevaluated sums: the error-free sums that build them, and f32x2 on the host."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from precision.formats import Arithmetic, Rounding
from waferio.errors import WaferbenchError

T = TypeVar("T", bound=Any)

# An f32x2 value with all its bits. A float64 cannot hold one whose words are far apart.
PAIR_DTYPE = np.dtype([("high", np.float32), ("low", np.float32)])


def require_nearest_even(what: str, arithmetic: Arithmetic) -> None:
    if arithmetic.rounding is not Rounding.NEAREST_EVEN or arithmetic.saturate:
        raise WaferbenchError(
            f"{what} needs the exact error of each f32 operation, which only nearest-even without "
            "saturation gives. Leave out the rounding mode."
        )


def two_sum(a: T, b: T) -> tuple[T, T]:
    """The rounded sum, and exactly what it lacks (Knuth). Rounding must be to nearest."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def fast_two_sum(a: T, b: T) -> tuple[T, T]:
    """As `two_sum`, if `a` is a multiple of the last place of `b` (Dekker)."""
    total = a + b
    return total, b - (total - a)


def split(values: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The nearest f32, and the nearest to the rest. Beside an infinity or a NaN, that is 0."""
    wide = np.asarray(values, np.float64)
    with np.errstate(all="ignore"):
        high = wide.astype(np.float32)
        # The rest may round up to half a place, which then belongs to the even neighbour.
        total, low = fast_two_sum(high, (wide - high).astype(np.float32))
    has_rest = np.isfinite(total) & (low != 0)
    return np.where(has_rest, total, high), np.where(has_rest, low, np.float32(0))


def join(high: NDArray[Any], low: NDArray[Any]) -> NDArray[np.float64]:
    wide = high.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return np.where((low != 0) & np.isfinite(wide), wide + low, wide)
