"""Recording products of real matrices and vectors, by multiply-adds or on a matrix engine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

from emu.api.recording import reductions
from emu.ir.operations import Algorithm, Product, VectorProduct
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from precision.formats import F32, F32X2, F64, FloatFormat
from precision.kernel.functions import arithmetic, fma
from precision.kernel.graph import Op, Operation
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from precision.matrix_engine import Engine
from waferio.errors import WaferbenchError, unknown_name

if TYPE_CHECKING:
    from emu.api.recording.recorder import Recorder

_ALGORITHMS: dict[str, Algorithm] = {name: name for name in get_args(Algorithm)}


@kernel
def _products(a: Value, b: Value, format: str) -> Value:
    with arithmetic(format):
        return a * b if format == F32X2.name else fma(a, b, 0.0)


@dataclass(frozen=True)
class Multiplier:
    """With a side of 1, the algorithm and `group` are a reduction's.

    Without an `engine`, no product goes on one.
    """

    recorder: Recorder
    algorithm: str | None = None
    group: int | None = None
    engine: Engine | None = None

    def multiply(self, left: Variable, right: Variable, format: FloatFormat) -> Variable:
        """The result's rows lie along y and its columns along x, where it has them."""
        left, right = (self.within(each, format) for each in (left, right))
        rows, columns = (left.shape[:-1] or (1,))[0], (right.shape[1:] or (1,))[0]
        result = replace(
            left, grid=(1, rows, columns), axes=result_axes(left, right), format=format
        )
        if 1 not in (rows, columns, left.shape[-1]):
            return self._of_matrices(left, right, format, result)
        is_named = self.algorithm not in (None, *_ALGORITHMS)
        tree = Tree(str(self.algorithm) if is_named else "two-phase", self.group)
        if left.shape[-1] > 1:
            return self._with_a_vector(left, right, format, tree, result)
        (outer,) = self.recorder.apply_on_grid(
            _products, *self._both_flat(left, right), format.name
        )
        return self.recorder.arranger.seen_as(outer, result.axes)

    def on_engine(self, left: Variable, right: Variable, format: FloatFormat) -> Operation | None:
        """For factors that are `within` the format already."""
        if not (self.engine and _are_matrices(left, right)) or self.algorithm == "stationary":
            return None
        return self.engine.product(left.format, right.format, format)

    def takes_transposed(self, left: Variable, right: Variable, format: FloatFormat) -> bool:
        """Whether `left.T @ right` needs no transpose first."""
        is_plain = self.group is None and self.algorithm in (None, *_ALGORITHMS)
        return is_plain and _are_matrices(left, right) and self._is_left_to_blas(format)

    def multiply_transposed(self, left: Variable, right: Variable, format: FloatFormat) -> Variable:
        flat = {x: self._laid(self.within(x, format), 1, 2) for x in dict.fromkeys((left, right))}
        grid = (1, left.shape[1], right.shape[1])
        result = replace(flat[left], grid=grid, axes=(1, 2), format=format)
        operation = self.recorder.operation(Op.FMA, format)
        statement = Product(operation, None, (flat[left], flat[right]), (result,), True)
        return self.recorder.emit(statement)[0]

    def laid_flat(self, factor: Variable, is_left: bool) -> Variable:
        """Along (y, x). A vector is a row on the left, and a column on the right."""
        return self._laid(factor, *(1, 2)[-len(factor.axes) if is_left else 0 :])

    def _both_flat(self, left: Variable, right: Variable) -> tuple[Variable, Variable]:
        return self.laid_flat(left, True), self.laid_flat(right, False)

    def _of_matrices(
        self, left: Variable, right: Variable, format: FloatFormat, result: Variable
    ) -> Variable:
        if (self.algorithm or "summa") not in _ALGORITHMS:
            raise unknown_name("algorithm for two matrices", str(self.algorithm), _ALGORITHMS)
        if self.group is not None:
            raise WaferbenchError(
                "Only a product with a vector has groups of cores. Leave out group."
            )
        if self.algorithm == "stationary" and format == F32X2:
            raise WaferbenchError("A stationary product has no f32x2. Use summa or cannon.")
        chosen = None if self._is_left_to_blas(format) else _ALGORITHMS[self.algorithm or "summa"]
        operation = self.on_engine(left, right, format)
        operation = operation or self.recorder.operation(Op.FMA, format)
        sums = replace(result, format=operation.format)
        self.recorder.emit(Product(operation, chosen, self._both_flat(left, right), (sums,)))
        return self.recorder.converted(sums, format)

    def _with_a_vector(
        self, left: Variable, right: Variable, format: FloatFormat, tree: Tree, result: Variable
    ) -> Variable:
        recorder, rows = self.recorder, len(left.axes)
        if result.grid[2] == 1:
            axis, reads = 2, (self._laid(left, *(1, 2)[-rows:]), self._laid(right, 2))
        else:
            axis, reads = 1, (self._laid(right, 1, 2), self._laid(left, *(None, 1)[-rows:]))
        if format == F32X2:
            (terms,) = recorder.apply_on_grid(_products, *reads, format.name)
            return reductions.along_axis(recorder, Op.ADD, terms, axis, tree, result)
        operation = self.recorder.operation(Op.FMA, format)
        adding = None if self._is_left_to_blas(format) else tree
        return recorder.emit(VectorProduct(operation, axis, adding, reads, (result,)))[0]

    def _is_left_to_blas(self, format: FloatFormat) -> bool:
        return self.recorder.uses_libraries and format in (F32, F64)

    def _laid(self, variable: Variable, *axes: int | None) -> Variable:
        moves = zip(variable.axes, axes, strict=False)
        return self.recorder.arranger.moved(variable, {a: b for a, b in moves if b is not None})

    def within(self, variable: Variable, format: FloatFormat) -> Variable:
        """A factor may be narrower than the sum that it goes into, but no wider."""
        held = variable.format
        if isinstance(held, FloatFormat) and format.contains(held) and F32X2 not in (held, format):
            return variable
        return self.recorder.converted(variable, format)


def _are_matrices(left: Variable, right: Variable) -> bool:
    sides = (*left.shape, *right.shape)
    return len(sides) == 4 and 1 not in sides


def result_axes(left: Variable, right: Variable) -> tuple[int, ...]:
    return (1,) * (len(left.axes) - 1) + (2,) * (len(right.axes) - 1)
