"""The grid over which a long vector is spread, row by row, so that it uses rows of cores too."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from emu.ir.boundaries import Boundary
from emu.ir.variable import Variable

Plane = tuple[int, int]  # Rows and columns.

LONG = 4096  # A vector of more points is spread, if what is done with it allows that.
VERY_LONG = 1 << 22  # A row of cores has no room for two of more, so their slices are gathers.

_MOST_ASPECT = 4
_MOST_IMBALANCE = 1.25  # A grid without padding may give a core so much more than its share.


@dataclass(frozen=True)
class Spreading:
    """Grids are shaped for `cores`, in columns and rows, if those are known.

    Otherwise they are nearly square, or shaped for the `whole` machine if they would fill it.
    """

    cores: tuple[int, int] | None
    whole: tuple[int, int] | None = None

    def plane(self, length: int) -> Plane:
        fills = self.whole is not None and length > 4 * math.prod(self.whole)
        return _plane(length, self.cores or (self.whole if fills else None))


ON_ONE_CORE = Spreading((1, 1))


def nearly_square(length: int) -> Plane:
    return _plane(length, None)


def spread_over(vector: Variable, plane: Plane) -> Variable:
    """A variable for the same vector on a grid. Its boundary is above and below the rows."""
    boundaries = Boundary(), vector.boundaries[2], Boundary()
    return replace(vector, grid=(1, *plane), axes=(1, 2), boundaries=boundaries, length=vector.size)


@lru_cache(maxsize=256)
def _plane(length: int, cores: tuple[int, int] | None) -> Plane:
    if cores is not None and 1 in cores:
        return (1, length) if cores[1] == 1 else (length, 1)
    side = math.isqrt(length)
    shorter = (n for n in range(side, max(1, side // _MOST_ASPECT), -1) if length % n == 0)
    exact = [plane for n in shorter for plane in ((n, length // n), (length // n, n))]
    if cores is None:
        return exact[0] if exact else _padded(length, side + 1)
    columns, rows = cores

    def tile(plane: Plane) -> int:
        return math.ceil(plane[0] / rows) * math.ceil(plane[1] / columns)

    across = math.ceil(math.sqrt(length / (columns * rows)))
    widths = sorted(range(math.ceil(across / 2), 2 * across + 1), key=lambda n: abs(n - across))
    best = min((_padded(length, min(columns * n, math.ceil(length / 2))) for n in widths), key=tile)
    return next((plane for plane in exact if tile(plane) <= _MOST_IMBALANCE * tile(best)), best)


def _padded(length: int, width: int) -> Plane:
    width = max(2, width)
    return max(2, math.ceil(length / width)), width
