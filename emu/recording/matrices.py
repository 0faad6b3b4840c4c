"""Recording products of matrices and vectors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from emu.program import Product, Variable, VectorProduct
from emu.trees import Tree
from precision.formats import F32, F64, FloatFormat, float_format
from precision.kernel.functions import arithmetic, fma
from precision.kernel.graph import Op, Operation
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from waferio.errors import WaferbenchError, unknown_name

if TYPE_CHECKING:
    from emu.array import Array
    from emu.recording.recorder import Recorder

_ALGORITHMS: dict[str, Literal["summa", "cannon"]] = {"summa": "summa", "cannon": "cannon"}


@kernel
def _outer_product(a: Value, b: Value, format: str) -> Value:
    with arithmetic(format):
        return fma(a, b, 0.0)


def multiply(
    recorder: Recorder,
    a: Array,
    b: Array,
    accumulate: str | None = None,
    algorithm: str | None = None,
    group: int | None = None,
) -> Array:
    left, right = recorder.operand(a), recorder.operand(b)
    if not {len(left.axes), len(right.axes)} <= {1, 2} or left.shape[-1] != right.shape[0]:
        raise WaferbenchError(
            f"Shapes {left.shape} and {right.shape} cannot be multiplied. Give matrices or "
            "vectors, with the last axis of the first as long as the first axis of the second."
        )
    format = float_format(accumulate) if accumulate else recorder.arithmetic.format
    left, right = (_within(recorder, each, format) for each in (left, right))
    operation = Operation(Op.FMA, format, replace(recorder.arithmetic, format=format))
    by_library = recorder.uses_libraries and format in (F32, F64)

    # The result's rows lie along y and its columns along x, where it has them.
    rows, columns = (left.shape[:-1] or (1,))[0], (right.shape[1:] or (1,))[0]
    axes = (1,) * (len(left.axes) - 1) + (2,) * (len(right.axes) - 1)
    result = replace(left, grid=(1, rows, columns), axes=axes, format=format)
    is_thin = 1 in (rows, columns, left.shape[-1])
    if is_thin:
        tree = Tree("two-phase" if algorithm in (None, *_ALGORITHMS) else str(algorithm), group)
    elif (algorithm or "summa") not in _ALGORITHMS:
        raise unknown_name("algorithm for two matrices", str(algorithm), _ALGORITHMS)
    elif group is not None:
        raise WaferbenchError("Only a product with a vector has groups of cores. Leave out group.")

    def laid(variable: Variable, *axes: int | None) -> Variable:
        moves = zip(variable.axes, axes, strict=False)
        return recorder.arranger.moved(variable, {a: b for a, b in moves if b is not None})

    def as_matrices() -> tuple[Variable, Variable]:
        return laid(left, *(1, 2)[-len(left.axes) :]), laid(right, 1, 2)

    if left.shape[-1] == 1:
        (outer,) = recorder.apply_on_grid(_outer_product, *as_matrices(), format.name)
        return recorder.handle(recorder.arranger.seen_as(outer, axes))
    if not is_thin:
        chosen = None if by_library else _ALGORITHMS[algorithm or "summa"]
        recorder.emit(Product(operation, chosen, as_matrices(), (result,)))
        return recorder.handle(result)
    if columns == 1:
        axis, reads = 2, (laid(left, *(1, 2)[-len(left.axes) :]), laid(right, 2))
    else:
        axis, reads = 1, (laid(right, 1, 2), laid(left, *(None, 1)[-len(left.axes) :]))
    recorder.emit(VectorProduct(operation, axis, None if by_library else tree, reads, (result,)))
    return recorder.handle(result)


def _within(recorder: Recorder, variable: Variable, format: FloatFormat) -> Variable:
    """A factor may be narrower than the sum that it goes into, but no wider."""
    held = variable.format
    if isinstance(held, FloatFormat) and format.contains(held):
        return variable
    return recorder.converted(variable, format)
