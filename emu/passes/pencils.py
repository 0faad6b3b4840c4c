"""A forward transform along one axis, as transposes and transforms within the cores."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Fourier, IndexMap, Slice
from emu.ir.variable import Variable
from emu.passes.transposes import Transposer
from emu.plan.fourier import Transform, flops_per_pencil, radices, unit_circle
from emu.plan.steps import UNIT, along
from precision.kernel.functions import fma
from precision.kernel.graph import Op, Triple
from precision.kernel.trace import kernel
from precision.kernel.value import Value

Pair = tuple[Variable, ...]  # The real part, and the imaginary.
Values = NDArray[Any]

_LONGEST_PENCIL = 1024  # Of an axis that could be shared among cores instead.
_LEAST_FACTOR = 4


@kernel
def _twiddled(real: Value, imag: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    return fma(-imag, sin, real * cos), fma(real, sin, imag * cos)


def lesser_factor(number: int) -> int:
    """The smaller of the two factors of a number that are closest to each other."""
    return max(n for n in range(1, math.isqrt(number) + 1) if number % n == 0)


class Pencils:
    """Emits transforms that are scaled by `length ** -power`. No step depends on the cores."""

    def __init__(self, moves: Transposer, power: float) -> None:
        self._builder, self._moves, self._power = moves.builder, moves, power
        self._tables: dict[int, Variable] = {}

    def transform(self, pair: Pair, axis: int) -> Pair:
        """Transform along a grid axis. The result may be left with that axis and z exchanged."""
        grid = pair[0].grid
        length, is_flat = grid[axis], axis != 0 and grid[0] == 1
        if length == 1:
            return pair
        is_shared = is_flat and (length > _LONGEST_PENCIL or grid[3 - axis] == 1)
        if radices(length) is None and (axis == 0 or (is_shared and length > _LONGEST_PENCIL)):
            return self._by_convolution(pair, axis)
        if axis == 0:
            return self._within_cores(pair)
        if is_shared and (short := lesser_factor(length)) >= _LEAST_FACTOR:
            return self._in_four_steps(pair, axis, short, length // short)
        if is_flat and grid[3 - axis] > 1:
            return self._beside_a_fold(pair, axis)
        return self.transform(self._swapped(pair, axis), 0)

    def table(self, axis: int, extent: int, function: Callable[[Values], Values]) -> Variable:
        """A constant that holds `function` of the index along one axis."""
        return self._constant(along(UNIT, axis, extent), lambda *indices: function(indices[axis]))

    def _within_cores(self, pair: Pair) -> Pair:
        arithmetic, length = self._builder.arithmetic, pair[0].grid[0]
        if length not in self._tables:
            plan = Transform(length, self._power, arithmetic)
            self._tables[length] = self.table(0, plan.table_size, lambda n: plan.table()[n])
        flops = flops_per_pencil(length, self._power, arithmetic) * (pair[0].size // length)
        results = tuple(replace(pair[0]) for _ in pair)
        reads, addition = (
            (*pair, self._tables[length]),
            self._builder.operation(Op.ADD, arithmetic.format),
        )
        return self._builder.emit(Fourier(reads, results, addition, flops, self._power))

    def _beside_a_fold(self, pair: Pair, axis: int) -> Pair:
        """A plane has no z to exchange with, so its other axis is folded to make one."""
        other, extent = 3 - axis, pair[0].grid[3 - axis]
        columns = lesser_factor(extent)
        columns = columns if 4 * columns**2 >= extent else math.isqrt(extent)
        rows = math.ceil(extent / columns)
        levels, points = (columns, rows) if other == 1 else (rows, columns)
        folded = self._on_parts(self._folded, pair, other, levels, points)
        return self._on_parts(self._unfolded, self._along_z_and_back(folded, axis), other, pair[0])

    def _in_four_steps(self, pair: Pair, axis: int, short: int, long: int) -> Pair:
        """Point `i + short * j` is taken as (i, j), and coefficient `long * p + q` as (p, q)."""
        like = pair[0]
        pair = self._swapped(self._on_parts(self._folded, pair, axis, short, long), axis)
        pair = self._times(
            self.transform(pair, 0),
            along((long, 1, 1), axis, short),
            lambda *indices: unit_circle(indices[0] * indices[axis], short * long),
        )
        return self._on_parts(self._unfolded, self._along_z_and_back(pair, axis), axis, like)

    def _by_convolution(self, pair: Pair, axis: int) -> Pair:
        """Bluestein's way: jk = (j² + k² - (k - j)²) / 2, so a longer transform can do the work."""
        length = pair[0].grid[axis]
        longer = next(n for n in count(2 * length - 1) if (found := radices(n)) and max(found) <= 5)

        def chirp(index: Values) -> Values:
            return unit_circle(index * index, 2 * length)

        @cache
        def response() -> Values:
            distance = np.minimum(np.arange(longer), longer - np.arange(longer))
            spectrum = np.fft.fft(np.where(distance < length, chirp(distance).conj(), 0))
            return np.asarray(spectrum * length**-self._power)

        def times(pair: Pair, extent: int, factor: Callable[[Values], Values]) -> Pair:
            return self._times(pair, along(UNIT, axis, extent), lambda *at: factor(at[axis]))

        def in_same_layout(pair: Pair) -> Pair:
            done = inner.transform(pair, axis)
            return self._on_parts(self._moves.along, done, pair[0].axes)

        inner = Pencils(self._moves, 0.5)
        pair = self._on_parts(
            self._builder.sliced, times(pair, length, chirp), axis, longer, IndexMap()
        )
        pair = times(in_same_layout(pair), longer, lambda index: response()[index])
        pair = self._on_parts(
            self._builder.sliced, in_same_layout(pair[::-1])[::-1], axis, length, IndexMap()
        )
        return times(pair, length, chirp)

    def _folded(self, part: Variable, axis: int, levels: int, points: int) -> Variable:
        result = part.resized(0, levels).resized(axis, points)
        return self._builder.emit(Slice((part,), (result,), axis, IndexMap(folds=True)))[0]

    def _unfolded(self, part: Variable, axis: int, like: Variable) -> Variable:
        return self._builder.emit(Slice((part,), (replace(like),), axis, IndexMap(unfolds=True)))[0]

    def _along_z_and_back(self, pair: Pair, axis: int) -> Pair:
        return self._swapped(self.transform(self._swapped(pair, axis), 0), axis)

    def _swapped(self, pair: Pair, axis: int) -> Pair:
        return self._moves.exchanged(pair, (0, axis))

    def _times(self, pair: Pair, grid: Triple, factor: Callable[..., Values]) -> Pair:
        return self._builder.apply(_twiddled, *pair, *self._complex_constant(grid, factor))

    def _complex_constant(self, grid: Triple, function: Callable[..., Values]) -> Pair:
        real = self._constant(grid, lambda *indices: function(*indices).real)
        return real, self._constant(grid, lambda *indices: function(*indices).imag)

    def _constant(self, grid: Triple, function: Callable[..., Values]) -> Variable:
        format = self._builder.arithmetic.format
        return self._builder.constant(lambda box: function(*np.ogrid[box]), grid, format)

    @staticmethod
    def _on_parts(function: Callable[..., Variable], pair: Pair, *arguments: Any) -> Pair:
        return tuple(function(part, *arguments) for part in pair)
