"""Checking the shapes and axes that users give."""

import math
from collections.abc import Sequence
from numbers import Integral

from waferio.errors import WaferbenchError

Shape = int | Sequence[int]

MAX_AXES = 6
MAX_EXTENT = 2**31 - 1
MAX_POINTS = 2**48


def checked_shape(shape: Shape) -> tuple[int, ...]:
    extents = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    whole = all(isinstance(n, Integral) and 1 <= int(n) <= MAX_EXTENT for n in extents)
    if not whole or len(extents) > MAX_AXES or math.prod(map(int, extents)) > MAX_POINTS:
        raise WaferbenchError(
            f"Shape {shape} is not allowed. Give up to six whole numbers from 1 to 2^31 - 1, "
            "with at most 2^48 points in all."
        )
    return tuple(map(int, extents))


def checked_axis(axis: object, ndim: int) -> int:
    if not (isinstance(axis, Integral) and -ndim <= int(axis) < ndim):
        raise WaferbenchError(f"Axis {axis!r} is not one of this array's {ndim}. Give one of them.")
    return int(axis) % ndim
