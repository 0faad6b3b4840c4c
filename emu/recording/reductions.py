"""Recording reductions. Those in f32x2 are composed of scans and of reductions in f32."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from emu.program import Reduce, Scan, Take, Variable, upright_axes
from emu.recording.application import application
from emu.recording.axes import grid_axis, without
from emu.trees import Tree
from precision.formats import BOOL, F32, F32X2, FloatFormat
from precision.kernel.functions import arithmetic, cast, where
from precision.kernel.graph import Op, Operation
from precision.kernel.trace import kernel
from precision.kernel.value import Value

if TYPE_CHECKING:
    from emu.recording.recorder import Recorder


def reduce(
    recorder: Recorder,
    op: Op,
    variable: Variable,
    axis: int | None,
    keepdims: bool,
    tree: Tree,
    everywhere: bool,
) -> Variable:
    if variable.format == BOOL:
        op = Op.OR if op is Op.MAX else Op.AND
    for each in variable.axes if axis is None else [grid_axis(variable, axis)]:
        result = without(variable, each, keepdims)
        if not everywhere and each and variable.grid[each] > 1 and variable.format != F32X2:
            roots = (tree if a == each else root for a, root in enumerate(result.roots))
            result = replace(result, roots=tuple(roots))
        variable = along_axis(recorder, op, variable, each, tree, result)
    return variable


def along_axis(
    recorder: Recorder, op: Op, variable: Variable, axis: int, tree: Tree, result: Variable
) -> Variable:
    format = variable.format
    if format == F32X2 and op is Op.ADD:
        return _sum_of_pairs(recorder, variable, axis, result)
    if format == F32X2:
        extreme = _extreme_of_pairs(recorder, op, variable, axis, tree)
        return recorder.arranger.seen_as(extreme, result.axes)
    rule = replace(recorder.arithmetic, format=format) if isinstance(format, FloatFormat) else None
    return recorder.emit(Reduce(Operation(op, format, rule), axis, tree, (variable,), (result,)))[0]


def _sum_of_pairs(recorder: Recorder, terms: Variable, axis: int, result: Variable) -> Variable:
    """From the first term to the last, whatever the cores."""
    zeros, _ = application(_zeros.bind(), (), result.grid, terms.boundaries, recorder.arithmetic)
    (start,) = recorder.emit(zeros)
    whole = replace(terms, axes=upright_axes(3))
    call = _running_sum.bind(*[recorder.handle(whole)] * 2)
    plain, _ = application(call, (whole, whole), (), terms.boundaries, recorder.arithmetic)
    sums = replace(terms)
    recorder.emit(
        Scan(plain.graph, (start, terms), (), (sums,), plain.caller, axis=axis, reverse=False)
    )
    return recorder.emit(Take(axis, terms.grid[axis] - 1, (sums,), (result,)))[0]


def _extreme_of_pairs(
    recorder: Recorder, op: Op, values: Variable, axis: int, tree: Tree
) -> Variable:
    """That of the high words, and then that of the low words beside it."""

    def extreme(words: Variable) -> Variable:
        return along_axis(recorder, op, words, axis, tree, without(words, axis, keepdims=True))

    high = extreme(recorder.converted(values, F32))
    (lows,) = recorder.apply_on_grid(_low_words, values, high, op.name)
    return recorder.apply_on_grid(_joined, high, extreme(lows))[0]


@kernel
def _zeros() -> Value:
    return cast(0.0, F32X2.name)


@kernel
def _running_sum(total: Value, term: Value) -> Value:
    with arithmetic(F32X2.name):
        return total + term


@kernel
def _low_words(value: Value, high: Value, op: str) -> Value:
    with arithmetic(F32X2.name, "nearest-even"):
        low = cast(value - high, F32.name)
    with arithmetic(F32.name, "nearest-even"):
        loser = F32.largest if op == Op.MIN.name else -F32.largest
        return where(cast(value, F32.name) == high, low, loser)


@kernel
def _joined(high: Value, low: Value) -> Value:
    with arithmetic(F32X2.name, "nearest-even"):
        return where(low == low, cast(high, F32X2.name) + low, high)
