"""Recording reductions. Those in f32x2 are composed of reductions in f32."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from emu.api.recording.axes import grid_axis, without
from emu.ir.operations import IndexMap, Reduce
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from precision.formats import BOOL, F32, F32X2, HeldBlock
from precision.kernel.functions import arithmetic, cast, maximum, minimum, where
from precision.kernel.graph import Op
from precision.kernel.trace import kernel
from precision.kernel.value import Value, operate
from precision.products.backend import word_kernel
from precision.products.wide import ROUNDER, power_of_two

if TYPE_CHECKING:
    from emu.api.recording.recorder import Recorder

_MOST_TERMS = 1 << 18  # Each slice of so many has 5 bits.


def reduce(
    recorder: Recorder,
    op: Op,
    variable: Variable,
    axis: int | None,
    keepdims: bool,
    tree: Tree,
    everywhere: bool,
) -> Variable:
    if isinstance(variable.format, HeldBlock):
        variable = recorder.converted(variable, F32)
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
    if format == F32X2:
        by_words = _sum_of_pairs if op is Op.ADD else _extreme_of_pairs
        return recorder.arranger.seen_as(by_words(recorder, op, variable, axis, tree), result.axes)
    operation = recorder.operation(op, format)
    return recorder.emit(Reduce(operation, axis, tree, (variable,), (result,)))[0]


def _kept(recorder: Recorder, op: Op, words: Variable, axis: int, tree: Tree) -> Variable:
    return along_axis(recorder, op, words, axis, tree, without(words, axis, keepdims=True))


def _sum_of_pairs(recorder: Recorder, op: Op, terms: Variable, axis: int, tree: Tree) -> Variable:
    """Terms are cut into slices whose sums are exact in f32 (Rump, Ogita and Oishi, 2008)."""
    count, apply = terms.grid[axis], recorder.apply_on_grid
    if count > _MOST_TERMS:
        cuts = (count // 2, IndexMap()), (count - count // 2, IndexMap(count // 2))
        halves = (recorder.arranger.cut(terms, axis, *each) for each in cuts)
        return apply(_added, *(_sum_of_pairs(recorder, op, x, axis, tree) for x in halves))[0]
    largest = _kept(recorder, Op.MAX, apply(_size, terms)[0], axis, tree)
    rests, totals = apply(_scaled_words, terms, largest), []
    headroom, bound = (count - 1).bit_length(), 2.0
    while 2 * count * bound > 2.0 ** -(F32X2.precision + 1):
        step = bound * 2.0 ** (headroom + 2 - F32.precision)
        piece, *remaining = apply(_sliced, *rests, ROUNDER * step)
        totals.append(_kept(recorder, op, piece, axis, tree))
        rests, bound = tuple(remaining), step / 2
    return apply(_unscaled, largest, *totals[::-1])[0]


def _extreme_of_pairs(
    recorder: Recorder, op: Op, values: Variable, axis: int, tree: Tree
) -> Variable:
    """That of the high words, and then that of the low words beside it."""
    high = _kept(recorder, op, recorder.converted(values, F32), axis, tree)
    (lows,) = recorder.apply_on_grid(_low_words, values, high, op.name)
    return recorder.apply_on_grid(_joined, high, _kept(recorder, op, lows, axis, tree))[0]


def _exponent(largest: Value) -> Value:
    """Its power of two and the inverse of that are normal."""
    return operate(Op.EXPONENT, minimum(maximum(largest, F32.smallest_normal), 2.0**126))


@word_kernel
def _size(term: Value) -> Value:
    return abs(cast(term, F32.name))


@word_kernel
def _scaled_words(term: Value, largest: Value) -> tuple[Value, Value]:
    high, factor = cast(term, F32.name), power_of_two(-_exponent(largest)) * 0.5
    with arithmetic(F32X2.name):
        low = cast(term - high, F32.name)
    return high * factor, low * factor


@word_kernel
def _sliced(high: Value, low: Value, rounder: Value) -> tuple[Value, Value, Value]:
    first, second = ((word + rounder) - rounder for word in (high, low))
    return first + second, high - first, low - second


@word_kernel
def _unscaled(largest: Value, *totals: Value) -> Value:
    factor = power_of_two(_exponent(largest) + 1.0)
    with arithmetic(F32X2.name):
        return sum(totals[1:], cast(totals[0], F32X2.name)) * factor


@word_kernel
def _added(first: Value, second: Value) -> Value:
    with arithmetic(F32X2.name):
        return first + second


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
