"""The pass that rewrites a graph with f32x2 values into one with f32 words.

An f32x2 input or output becomes two, the high word first. Each scalar argument becomes three:
itself, for uses in other formats, and its two words.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from precision import pairs
from precision.formats import (
    BOOL,
    F32,
    F32X2,
    INT32,
    Arithmetic,
    FloatFormat,
    Format,
    IntegerFormat,
)
from precision.kernel import pair_arithmetic
from precision.kernel.builder import GraphBuilder
from precision.kernel.functions import cast, where
from precision.kernel.graph import ArrayType, Graph, Node, Op, Operation
from precision.kernel.pair_arithmetic import RULES, Pair
from precision.kernel.value import Value

_MOST_GROWTH = 30  # The nodes that one node becomes.
_WORDS_OF_A_NUMBER = 3


def has_pairs(graph: Graph) -> bool:
    formats = [node.format for node in graph.nodes] + [x.format for x in graph.signature.arrays]
    return F32X2 in formats


def numbers_in_words(numbers: Sequence[float]) -> tuple[float, ...]:
    """The scalar arguments of a rewritten graph."""
    return tuple(word for each in numbers for word in (each, *map(float, pairs.split(each))))


@lru_cache(maxsize=256)
def in_words(graph: Graph) -> Graph:
    rewriter = _Rewriter(graph)
    with rewriter.builder.active():
        for node in graph.nodes:
            rewriter.rewrite(node)
        outputs = [word for node in graph.outputs for word in rewriter.words(node)]
    return rewriter.builder.finish(outputs)


@lru_cache(maxsize=256)
def operation_in_words(operation: Operation, arity: int) -> Graph:
    """One operation on arrays. In any other format than f32x2, that is one node."""
    assert operation.arithmetic is not None
    name, formats = operation.op.name.lower(), [operation.format] * arity
    builder = GraphBuilder.on_points(name, formats, operation.arithmetic)
    return in_words(builder.finish([builder.add(operation, builder.inputs())]))


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        arrays: list[ArrayType] = []
        self._slots = []
        for array in graph.signature.arrays:
            self._slots.append(len(arrays))
            arrays += [replace(array, format=F32)] * 2 if array.format == F32X2 else [array]
        self.builder = GraphBuilder(graph.name, replace(graph.signature, arrays=tuple(arrays)))
        self.builder.most_nodes *= _MOST_GROWTH
        self._done: dict[Node, Pair] = {}  # A value of any other format is its `high` alone.

    def words(self, node: Node) -> list[Node]:
        pair = self._done[node]
        if node.format != F32X2:
            return [pair.high.node]
        low = self.builder.convert(0.0, F32) if pair.low is None else pair.low.node
        return [pair.high.node, low]

    def rewrite(self, node: Node) -> None:
        builder = self.builder
        builder.source, builder.scope = node.source, node.scope
        operands = [self._done[each] for each in node.operands]
        if F32X2 not in (each.format for each in (node, *node.operands)):
            self._done[node] = Pair(self._copy(node, [each.high.node for each in operands]))
            return
        own = node.operation.arithmetic or builder.signature.arithmetic
        if node.operation.arithmetic and node.format == F32X2:
            pairs.require_nearest_even(f"{node.source}: f32x2", own)
        builder.arithmetic = Arithmetic(F32, flush=own.flush)
        self._done[node] = self._in_words(node, operands)

    def _in_words(self, node: Node, operands: list[Pair]) -> Pair:
        if node.op in (Op.INPUT, Op.PARAMETER):
            is_input = node.op is Op.INPUT
            first = self._slots[node.slot] if is_input else _WORDS_OF_A_NUMBER * node.slot + 1
            words = (self.builder.add(Operation(node.op, F32), slot=first + n) for n in range(2))
            return Pair(*map(self._value, words))
        if node.op is Op.CONSTANT:
            return self._constant(node.constant)
        if node.op is Op.SHIFT:
            return operands[0].each(lambda x: self._value(self.builder.shift(x.node, node.offset)))
        if node.op is Op.CAST and node.format == F32X2:
            return self._widened(operands[0].high, node.operands[0].format)
        if node.op is Op.CAST:
            return Pair(self._narrowed(operands[0], node.operation))
        return RULES[node.op](*operands)

    def _copy(self, node: Node, operands: list[Node]) -> Value:
        slot = self._slots[node.slot] if node.op is Op.INPUT else node.slot
        slot *= _WORDS_OF_A_NUMBER if node.op is Op.PARAMETER else 1
        if node.op is Op.SHIFT:
            return self._value(self.builder.shift(operands[0], node.offset))
        attributes = {"slot": slot, "constant": node.constant, "literal": node.literal}
        return self._value(self.builder.add(node.operation, operands, **attributes))

    def _constant(self, number: float) -> Pair:
        high, low = map(float, pairs.split(number))
        return Pair(cast(high, F32.name), cast(low, F32.name) if low else None)

    def _widened(self, value: Value, source: Format) -> Pair:
        if source == INT32:
            return pair_arithmetic.from_int32(value)
        high = cast(value, F32.name)
        if isinstance(source, IntegerFormat) or F32.contains(source):
            return Pair(high)
        words, self.builder.arithmetic = self.builder.arithmetic, Arithmetic(source)
        rest = where(abs(high) <= min(F32.largest, source.largest), value - high, 0.0)
        self.builder.arithmetic = words
        total, low = pairs.fast_two_sum(high, cast(rest, F32.name))
        return Pair(total, where(total - total == 0.0, low, 0.0))

    def _narrowed(self, pair: Pair, operation: Operation) -> Value:
        """A format that is narrower than f32 gets the high word, rounded."""
        format = operation.format
        if format == BOOL:
            return pair.high != 0.0
        if not isinstance(format, FloatFormat):
            ends = map(self._constant, (-format.largest - 1, format.largest))
            return cast(pair_arithmetic.to_int32(pair, *ends), format.name)
        assert operation.arithmetic is not None
        self.builder.arithmetic = operation.arithmetic
        if pair.low is None or operation.arithmetic == Arithmetic(F32) or not format.contains(F32):
            return cast(pair.high, format.name)
        return pair.high + pair.low

    def _value(self, node: Node) -> Value:
        return Value(self.builder, node, 0)
