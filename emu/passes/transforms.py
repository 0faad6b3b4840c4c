"""Pass: replace each Fourier transform by transposes and transforms within the cores, or SciPy.

With --fast-math, products on a matrix engine take their place where that is estimated to be faster.
"""

import math
from dataclasses import replace

import numpy as np

from emu.ir.composites import FORWARD_POWERS, Transform
from emu.ir.operations import IndexMap, LibraryFourier
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.matrix_pencils import MatrixPencils
from emu.passes.pencils import Pair, Pencils, lesser_factor
from emu.passes.rewriting import Target, builder_for, rewrite
from emu.passes.transposes import Transposer
from precision.formats import F32, F64
from precision.kernel.functions import cast
from precision.kernel.graph import Op
from precision.kernel.trace import kernel
from precision.kernel.value import Value

_WORTH_CHANGING = 0.95  # Products must take less than this share of the butterflies' time.


@kernel
def _zero_like(value: Value, format: str) -> Value:
    return cast(0.0, format)


@kernel
def _weighted(real: Value, imag: Value, weight: Value) -> tuple[Value, Value]:
    return real * weight, imag * weight


def lower_transforms(program: Program, target: Target) -> Program:
    def rule(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Transform):
            return [statement]
        lowering = _fastest(statement, target)
        return lowering.builder.finish(lowering.results, statement.writes)

    return rewrite(program, rule)


def expand(transform: Transform, target: Target) -> tuple[list[Statement], Pair]:
    """The statements for a transform, and their results."""
    lowering = _fastest(transform, target)
    return lowering.builder.statements, lowering.results


def _fastest(transform: Transform, target: Target) -> "_Lowering":
    """By butterflies, by one product along each axis, or by two."""
    butterflies, estimate = _Lowering(transform, target), target.estimate
    suits = MatrixPencils.suits(target, butterflies.builder.arithmetic)
    if not (target.fast_math and estimate and suits):
        return butterflies

    def cycles(lowering: _Lowering, is_rough: bool = True) -> float:
        return estimate(lowering.builder.statements, is_rough)

    shapes = transform.reads[0].shape, transform.writes[0].shape
    lengths = [max(shape[axis] for shape in shapes) for axis in transform.axes]
    sizes = {*lengths, max(length // lesser_factor(length) for length in lengths)}
    products = min((_Lowering(transform, target, size) for size in sorted(sizes)), key=cycles)
    is_faster = all(
        cycles(products, is_rough) < _WORTH_CHANGING * cycles(butterflies, is_rough)
        for is_rough in (True, False)
    )
    return products if is_faster else butterflies


class _Lowering:
    """One way to compute a transform: the statements in `builder`, which give `results`.

    With a `matrix_size`, it multiplies by DFT matrices of up to so many rows.
    """

    def __init__(self, transform: Transform, target: Target, matrix_size: int = 0) -> None:
        self.builder = builder_for(transform)
        self._transform, self._moves = transform, Transposer(self.builder, target)
        power = FORWARD_POWERS[transform.norm]
        power = 1 - power if transform.inverse else power
        self._pencils = (
            MatrixPencils(self._moves, power, matrix_size)
            if matrix_size
            else Pencils(self._moves, power)
        )
        self.results = self._emit()

    def _emit(self) -> Pair:
        builder, transform, format = self.builder, self._transform, self.builder.arithmetic.format
        aligned = [self._moves.along(part, transform.reads[0].axes) for part in transform.reads]
        pair = tuple(builder.converted(part, format) for part in aligned)
        by_library = self._moves.target.uses_libraries(builder) and format in (F32, F64)
        is_from_real = transform.is_half and not transform.inverse
        if len(pair) == 1 and not (by_library and is_from_real):
            pair += builder.apply(_zero_like, pair[0], format.name)
        *others, last = transform.axes
        length = transform.writes[0].shape[last]
        if by_library:
            return self._by_library(pair, last, length)
        if not transform.is_half:
            return self._transformed(pair, [*others, last])
        if is_from_real:  # The last axis is transformed as if it were complex, and half is kept.
            half = self._resized(self._transformed(pair, [last]), last, length)
            return self._transformed(half, others)
        return self._to_real(self._transformed(pair, others), last, length)

    def _to_real(self, pair: Pair, axis: int, length: int) -> Pair:
        """The missing half is the conjugate of the given one, so that counts twice."""
        weights = self._pencils.table(
            pair[0].axes[axis],
            pair[0].shape[axis],
            lambda k: np.where((k == 0) | (2 * k == length), 1.0, 2.0),
        )
        whole = self._resized(self.builder.apply(_weighted, *pair, weights), axis, length)
        return self._transformed(whole, [axis])[:1]

    def _transformed(self, pair: Pair, axes: list[int]) -> Pair:
        """The inverse is the forward transform, with the parts exchanged before and after."""
        turned = slice(None, None, -1 if self._transform.inverse else 1)
        pair, remaining = pair[turned], list(axes)
        while remaining:
            # An axis that lies along z goes first, as it needs no transpose.
            axis = min(remaining, key=lambda own: (0, 2, 1).index(pair[0].axes[own]))
            pair = self._pencils.transform(pair, pair[0].axes[axis])
            remaining.remove(axis)
        return pair[turned]

    def _resized(self, pair: Pair, axis: int, extent: int) -> Pair:
        return tuple(self.builder.sliced(v, v.axes[axis], extent, IndexMap()) for v in pair)

    def _by_library(self, reads: Pair, last: int, length: int) -> Pair:
        """The flops are the customary 5 n log2 n, and half of that for real values."""
        transform, result = self._transform, reads[0].resized(reads[0].axes[last], length)
        writes = tuple(replace(result) for _ in transform.writes)
        whole = reads[0] if len(reads) <= len(writes) else result
        axes = tuple(whole.axes[own] for own in transform.axes)
        halves = min(len(reads), len(writes))
        flops = round(2.5 * halves * whole.size * sum(math.log2(whole.grid[a]) for a in axes))
        addition, how = self.builder.operation(Op.ADD, result.format), transform.inverse
        return self.builder.emit(
            LibraryFourier(reads, writes, addition, flops, axes, how, transform.norm)
        )
