"""Integer formulas of a point's place and of index arrays, for the gathers that rearrange arrays.

One formula serves twice: in a kernel, for the cores, and in NumPy, to see how far points move.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emu.ir.variable import Variable
from precision.kernel.graph import Triple, triple

Place = Callable[[int], Any]  # Gives the index along an axis of the grid.


@dataclass(frozen=True)
class Digit:
    """`(weights . place) // divisor % modulus`, which is a point's index along some axis.

    That is then moved by `shift`, divided by `repeats`, kept below any `limit`, and scaled.
    """

    weights: Triple
    divisor: int = 1
    modulus: int | None = None
    shift: int = 0
    repeats: int = 1
    limit: int | None = None
    factor: int = 1

    @classmethod
    def flat(cls, grid: Triple, divisor: int = 1, modulus: int | None = None) -> Digit:
        """A digit of a point's row-major number. Axes that cannot change it are left out."""
        strides = (grid[1] * grid[2], grid[2], 1)
        weights = (
            0
            if n == 1
            or divisor % (stride * n) == 0
            or (modulus and stride % (divisor * modulus) == 0)
            else stride
            for n, stride in zip(grid, strides, strict=True)
        )
        return cls(triple(weights), divisor, modulus)

    @classmethod
    def along(cls, variable: Variable, axis: int) -> Digit:
        """Along one of the axes that the user sees."""
        if variable.length:
            return cls.flat(variable.grid, 1, variable.length)
        extents = variable.extents
        return cls.flat(variable.grid, math.prod(extents[axis + 1 :]), extents[axis])

    def at(self, place: Place, grid: Triple) -> Any:
        common = math.gcd(self.divisor, *self.weights)
        weights, divisor = [weight // common for weight in self.weights], self.divisor // common
        value = total(_times(place(axis), weight) for axis, weight in enumerate(weights) if weight)
        largest = sum(weight * (n - 1) for weight, n in zip(weights, grid, strict=True)) // divisor
        value = _part(
            value, divisor, self.modulus if self.modulus and largest >= self.modulus else None
        )
        value = _part(value + self.shift if self.shift else value, self.repeats, None)
        if self.limit is not None:
            value = (
                0 if isinstance(value, int) else np.minimum(np.maximum(value, 0), self.limit - 1)
            )
        return _times(value, self.factor)


@dataclass(frozen=True)
class Coordinate:
    """`(constant + digits + index arrays) // divisor % modulus`.

    `arrays` has the extent of the axis that each array indexes, and the factor that it is taken by.
    """

    constant: int = 0
    digits: tuple[Digit, ...] = ()
    arrays: tuple[tuple[int, int], ...] = ()
    divisor: int = 1
    modulus: int | None = None

    def scaled(self, factor: int) -> Coordinate:
        digits = tuple(replace(digit, factor=factor * digit.factor) for digit in self.digits)
        arrays = tuple((extent, factor * own) for extent, own in self.arrays)
        return Coordinate(factor * self.constant, digits, arrays)

    def __add__(self, other: Coordinate) -> Coordinate:
        return Coordinate(
            self.constant + other.constant, self.digits + other.digits, self.arrays + other.arrays
        )

    def grid_within(self, whole: Triple) -> Triple:
        """The grid on which its digits vary."""
        varies = (any(digit.weights[axis] for digit in self.digits) for axis in range(3))
        return triple(n if is_so else 1 for n, is_so in zip(whole, varies, strict=True))

    def at(self, place: Place, grid: Triple, arrays: Sequence[Any] = ()) -> Any:
        parts = [digit.at(place, grid) for digit in self.digits]
        for index, (extent, factor) in zip(arrays, self.arrays, strict=True):
            parts.append(_times(np.where(index < 0, index + extent, index), factor))
        return _part(total([*parts, self.constant]), self.divisor, self.modulus)


def total(terms: Any) -> Any:
    """A sum that adds no zero, which would be an operation of a kernel."""
    first, *rest = [term for term in terms if not (isinstance(term, int) and term == 0)] or [0]
    return sum(rest, first)


def _times(value: Any, factor: int) -> Any:
    return value if factor == 1 else value * factor


def _part(value: Any, divisor: int, modulus: int | None) -> Any:
    """Powers of two take a shift and a mask, which are quicker than a division."""
    if divisor > 1:
        value = value >> divisor.bit_length() - 1 if divisor.bit_count() == 1 else value // divisor
    if modulus is None:
        return value
    return value & modulus - 1 if modulus.bit_count() == 1 else value % modulus
