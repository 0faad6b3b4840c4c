"""Pass: compose each reduction in f32x2 of reductions in f32."""

from emu.ir.builder import Builder
from emu.ir.operations import IndexMap, Reduce
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.trees import AnyTree
from emu.ir.variable import Variable
from emu.passes.rewriting import Target, builder_for, rewrite
from precision.formats import F32, F32X2
from precision.kernel.functions import arithmetic, cast, maximum, minimum, where
from precision.kernel.graph import Op
from precision.kernel.trace import kernel
from precision.kernel.value import Value, operate
from precision.products.backend import word_kernel
from precision.products.wide import ROUNDER, power_of_two

_MOST_TERMS = 1 << 18  # Each slice of so many has 5 bits.


def lower_pair_reductions(program: Program, target: Target) -> Program:
    return rewrite(program, _lower)


def _lower(reduce: Statement) -> list[Statement]:
    if not isinstance(reduce, Reduce) or reduce.reads[0].format != F32X2:
        return [reduce]
    builder, op = builder_for(reduce), reduce.operation.op
    by_words = _sum_of_pairs if op is Op.ADD else _extreme_of_pairs
    result = by_words(builder, op, reduce.reads[0], reduce.axis, reduce.tree)
    return builder.finish([builder.with_axes(result, reduce.writes[0].axes)], reduce.writes)


def _reduced(builder: Builder, op: Op, words: Variable, axis: int, tree: AnyTree) -> Variable:
    operation, result = builder.operation(op, words.format), words.collapsed(axis, keepdims=True)
    return builder.emit(Reduce((words,), (result,), operation, axis, tree))[0]


def _sum_of_pairs(builder: Builder, op: Op, terms: Variable, axis: int, tree: AnyTree) -> Variable:
    """Terms are cut into slices whose sums are exact in f32 (Rump, Ogita and Oishi, 2008)."""
    count, apply = terms.grid[axis], builder.apply
    if count > _MOST_TERMS:
        cuts = (count // 2, IndexMap()), (count - count // 2, IndexMap(count // 2))
        halves = (builder.sliced(terms, axis, *cut) for cut in cuts)
        return apply(_added, *(_sum_of_pairs(builder, op, half, axis, tree) for half in halves))[0]
    largest = _reduced(builder, Op.MAX, apply(_size, terms)[0], axis, tree)
    rests, totals = apply(_scaled_words, terms, largest), []
    headroom, bound = (count - 1).bit_length(), 2.0
    while 2 * count * bound > 2.0 ** -(F32X2.precision + 1):
        step = bound * 2.0 ** (headroom + 2 - F32.precision)
        piece, *remaining = apply(_sliced, *rests, ROUNDER * step)
        totals.append(_reduced(builder, op, piece, axis, tree))
        rests, bound = tuple(remaining), step / 2
    return apply(_unscaled, largest, *totals[::-1])[0]


def _extreme_of_pairs(
    builder: Builder, op: Op, values: Variable, axis: int, tree: AnyTree
) -> Variable:
    """Find the extreme of the high words, and then that of the low words beside it."""
    high = _reduced(builder, op, builder.converted(values, F32), axis, tree)
    (lows,) = builder.apply(_low_words, values, high, op.name)
    return builder.apply(_joined, high, _reduced(builder, op, lows, axis, tree))[0]


def _exponent(largest: Value) -> Value:
    """The exponent of a number, kept to where its power of two and the inverse are normal."""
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
