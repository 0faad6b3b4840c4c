"""A forward transform along one axis, as products with DFT matrices on a matrix engine.

The engine multiplies in the arrays' format and adds up in f32, so each product rounds a value once.
"""

import math
from dataclasses import replace

from emu.ir.operations import IndexMap, Product, Slice
from emu.ir.variable import Variable
from emu.passes.pencils import Pair, Pencils, lesser_factor
from emu.passes.rewriting import Target
from emu.passes.transposes import Transposer
from emu.plan.fourier import unit_circle
from emu.plan.steps import along
from precision.formats import F32, Arithmetic, Rounding
from precision.kernel.functions import arithmetic, cast
from precision.kernel.trace import kernel
from precision.kernel.value import Value


@kernel
def _combined(
    real_cos: Value, imag_sin: Value, real_sin: Value, imag_cos: Value, scale: float, format: str
) -> tuple[Value, Value]:
    with arithmetic(F32.name):
        real, imag = (real_cos - imag_sin) * scale, (real_sin + imag_cos) * scale
    return cast(real, format), cast(imag, format)


class MatrixPencils(Pencils):
    """Emits transforms whose matrices have at most `largest` rows.

    A longer one of a line or a plane is split into two factors. The rest is left to butterflies.
    """

    def __init__(self, moves: Transposer, power: float, largest: int) -> None:
        super().__init__(moves, power)
        self._largest = largest
        self._matrices: dict[int, Pair] = {}

    @staticmethod
    def suits(target: Target, rule: Arithmetic) -> bool:
        """Whether the machine's engine takes this arithmetic's format, and gives sums in f32."""
        if (
            not (target.matrix_engine and target.units)
            or rule.rounding is not Rounding.NEAREST_EVEN
        ):
            return False
        return target.matrix_engine.product(rule.format, rule.format, F32) is not None

    def transform(self, pair: Pair, axis: int) -> Pair:
        length = pair[0].grid[axis]
        short = lesser_factor(length)
        if 1 < length <= self._largest and length < pair[0].size:
            return self._by_products(pair, axis)
        if axis and pair[0].grid[0] == 1 and short > 1 and length // short <= self._largest:
            return self._by_two_factors(pair, axis, short, length // short)
        return super().transform(pair, axis)

    def _by_products(self, pair: Pair, axis: int) -> Pair:
        """A product has no z, so any levels are laid along the axis that is not transformed."""
        like = pair[0]
        if axis == 0:
            onto = 2 if like.grid[2] > 1 else 1
            return self._swapped(self._by_products(self._swapped(pair, onto), onto), onto)
        levels, other, length = like.grid[0], 3 - axis, like.grid[axis]
        flat = replace(like, grid=along(along(like.grid, 0, 1), other, levels * like.grid[other]))
        if levels > 1:
            pair = self._on_parts(self._unfolded, pair, other, flat)
        (real, imag), (cos, sin) = pair, self._matrix(length)
        terms = ((real, cos), (imag, sin), (real, sin), (imag, cos))
        sums = [self._product(*(term if axis == 2 else term[::-1]), flat) for term in terms]
        scale, format = math.pow(length, -self._power), like.format.name
        pair = self._builder.apply(_combined, *sums, scale, format)
        return pair if levels == 1 else self._on_parts(self._refolded, pair, other, like)

    def _by_two_factors(self, pair: Pair, axis: int, short: int, long: int) -> Pair:
        """Point `i + short * j` is taken as (i, j), and coefficient `long * p + q` as (q, p)."""
        folded = self._on_parts(self._folded, pair, axis, short, long)
        twiddled = self._times(
            self._by_products(folded, axis),
            along((short, 1, 1), axis, long),
            lambda *indices: unit_circle(indices[0] * indices[axis], short * long),
        )
        done = self._by_products(self._swapped(twiddled, axis), axis)
        return self._on_parts(self._unfolded, done, axis, pair[0])

    def _product(self, left: Variable, right: Variable, like: Variable) -> Variable:
        """The product of two planes, in f32."""
        engine, sums = self._moves.target.matrix_engine, replace(like, format=F32)
        operation = engine.product(left.format, right.format, F32) if engine else None
        assert operation is not None
        return self._builder.emit(Product((left, right), (sums,), operation, "summa"))[0]

    def _refolded(self, part: Variable, axis: int, like: Variable) -> Variable:
        return self._builder.emit(Slice((part,), (replace(like),), axis, IndexMap(folds=True)))[0]

    def _matrix(self, length: int) -> Pair:
        """The real and the imaginary part of the DFT matrix, which is symmetric."""
        if length not in self._matrices:
            self._matrices[length] = self._complex_constant(
                (1, length, length), lambda _, row, column: unit_circle(row * column, length)
            )
        return self._matrices[length]
