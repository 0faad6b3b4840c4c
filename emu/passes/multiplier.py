"""A product of real matrices or vectors: by multiply-adds, on a matrix engine, or by BLAS."""

from dataclasses import dataclass, replace

from emu.ir.builder import Builder
from emu.ir.composites import ALGORITHMS, product_result, product_tree
from emu.ir.operations import Product, Reduce, VectorProduct
from emu.ir.trees import AnyTree
from emu.ir.variable import Variable
from emu.passes.transposes import Transposer
from precision.formats import F32, F32X2, F64, FloatFormat
from precision.kernel.functions import arithmetic, fma
from precision.kernel.graph import Op, Operation
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from precision.matrix_engine import Engine


@kernel
def _products(a: Value, b: Value, format: str) -> Value:
    with arithmetic(format):
        return a * b if format == F32X2.name else fma(a, b, 0.0)


@dataclass(frozen=True)
class Multiplier:
    """Emits products. With a side of 1, `algorithm` and `group` are those of a reduction."""

    moves: Transposer
    algorithm: str | None = None
    group: int | None = None
    engine: Engine | None = None

    @property
    def builder(self) -> Builder:
        return self.moves.builder

    def multiply(self, left: Variable, right: Variable, format: FloatFormat) -> Variable:
        left, right = (self.builder.within(factor, format) for factor in (left, right))
        result = product_result(left, right, format)
        tree = product_tree(left.shape, right.shape, format, self.algorithm, self.group)
        if tree is None:
            return self._of_matrices(left, right, format, result)
        if left.shape[-1] > 1:
            return self._with_a_vector(left, right, format, tree, result)
        (outer,) = self.builder.apply(_products, *self._both_flat(left, right), format.name)
        return self.builder.with_axes(outer, result.axes)

    def multiply_transposed(self, left: Variable, right: Variable, format: FloatFormat) -> Variable:
        """`left.T @ right`. Only BLAS needs no transpose first."""
        is_plain = self.group is None and self.algorithm in (None, *ALGORITHMS)
        if not (is_plain and _are_matrices(left, right) and self._is_left_to_blas(format)):
            transposed = self.moves.permuted(left, range(len(left.axes))[::-1])
            return self.multiply(transposed, right, format)
        flat = {
            factor: self._laid(self.builder.within(factor, format), 1, 2)
            for factor in dict.fromkeys((left, right))
        }
        grid = (1, left.shape[1], right.shape[1])
        result = replace(flat[left], grid=grid, axes=(1, 2), format=format)
        operation = self.builder.operation(Op.FMA, format)
        statement = Product((flat[left], flat[right]), (result,), operation, None, True)
        return self.builder.emit(statement)[0]

    def on_engine(self, left: Variable, right: Variable, format: FloatFormat) -> Operation | None:
        """The matrix engine's operation for these factors and sums, if it has one."""
        if not (self.engine and _are_matrices(left, right)) or self.algorithm == "stationary":
            return None
        return self.engine.product(left.format, right.format, format)

    def laid_flat(self, factor: Variable, is_left: bool) -> Variable:
        """A factor along (y, x). A vector is a row on the left, and a column on the right."""
        return self._laid(factor, *(1, 2)[-len(factor.axes) if is_left else 0 :])

    def _both_flat(self, left: Variable, right: Variable) -> tuple[Variable, Variable]:
        return self.laid_flat(left, True), self.laid_flat(right, False)

    def _of_matrices(
        self, left: Variable, right: Variable, format: FloatFormat, result: Variable
    ) -> Variable:
        chosen = None if self._is_left_to_blas(format) else ALGORITHMS[self.algorithm or "summa"]
        operation = self.on_engine(left, right, format) or self.builder.operation(Op.FMA, format)
        sums = replace(result, format=operation.format)
        self.builder.emit(Product(self._both_flat(left, right), (sums,), operation, chosen))
        return self.builder.converted(sums, format)

    def _with_a_vector(
        self, left: Variable, right: Variable, format: FloatFormat, tree: AnyTree, result: Variable
    ) -> Variable:
        builder, ndim = self.builder, len(left.axes)
        if result.grid[2] == 1:
            axis, reads = 2, (self._laid(left, *(1, 2)[-ndim:]), self._laid(right, 2))
        else:
            axis, reads = 1, (self._laid(right, 1, 2), self._laid(left, *(None, 1)[-ndim:]))
        if format == F32X2:
            terms = builder.apply(_products, *reads, format.name)
            statement = Reduce(terms, (result,), builder.operation(Op.ADD, format), axis, tree)
            return builder.emit(statement)[0]
        operation = builder.operation(Op.FMA, format)
        adding = None if self._is_left_to_blas(format) else tree
        return builder.emit(VectorProduct(reads, (result,), operation, axis, adding))[0]

    def _is_left_to_blas(self, format: FloatFormat) -> bool:
        return self.moves.target.uses_libraries(self.builder) and format in (F32, F64)

    def _laid(self, variable: Variable, *axes: int | None) -> Variable:
        pairs = zip(variable.axes, axes, strict=False)
        return self.moves.moved(variable, {old: new for old, new in pairs if new is not None})


def _are_matrices(left: Variable, right: Variable) -> bool:
    sides = (*left.shape, *right.shape)
    return len(sides) == 4 and 1 not in sides
