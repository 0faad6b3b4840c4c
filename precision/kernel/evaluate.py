"""The slow, obvious NumPy evaluator of a graph: the reference for every faster path."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision import counter_random, exact
from precision.formats import BOOL, F16, F32, F64, Arithmetic, FloatFormat, IntegerFormat
from precision.kernel.evaluate_dot import dot
from precision.kernel.graph import HERE, NO_CULPRIT, Graph, Node, Op, Operation, Triple, moved

Values = NDArray[Any]

_NUMPY_TYPES = {
    Arithmetic(F64): np.float64,
    Arithmetic(F32): np.float32,
    Arithmetic(F16): np.float16,
}
_BY_FRACTIONS: dict[Op, Callable[..., float]] = {
    Op.ADD: exact.add,
    Op.SUBTRACT: exact.subtract,
    Op.MULTIPLY: exact.multiply,
    Op.DIVIDE: exact.divide,
    Op.FMA: exact.fma,
    Op.SQRT: exact.sqrt,
    Op.CAST: exact.convert,
}
_BY_NUMPY: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.SQRT: np.sqrt,
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.MIN: lambda a, b: np.where((a < b) | (a != a), a, b),
    Op.MAX: lambda a, b: np.where((a > b) | (a != a), a, b),
    Op.FLOOR: np.floor,
    Op.QUOTIENT: np.floor_divide,
    Op.POWER_OF_TWO: lambda k: np.ldexp(np.ones_like(k), k.astype(np.int32)),
    Op.EXPONENT: lambda x: np.frexp(x)[1] - 1,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.EQUAL: np.equal,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
    Op.NOT: np.logical_not,
    Op.WHERE: np.where,
    Op.BIT_AND: np.bitwise_and,
    Op.BIT_OR: np.bitwise_or,
    Op.BIT_XOR: np.bitwise_xor,
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT: np.right_shift,
    Op.BIT_COUNT: lambda a: np.bitwise_count(a.astype(np.uint32)),
    Op.FAULT: lambda value, culprit: np.where(culprit == NO_CULPRIT, value, np.nan),
}


def perform(operation: Operation, operands: Sequence[Values], bits: Values | None) -> Values:
    """One operation on arrays. `bits` holds random words, if the operation draws any."""
    op, format, arithmetic = operation.op, operation.format, operation.arithmetic
    with np.errstate(all="ignore"):
        if op is Op.RANDOM:
            assert bits is not None
            if isinstance(format, FloatFormat):
                result: Values = counter_random.fractions(bits, random_digits(format))
            else:
                result = bits >> np.uint64(32)
        elif op is Op.DOT:
            assert operation.engine is not None and isinstance(format, FloatFormat)
            result = dot(operation.engine, format, operands)
        elif op is Op.CAST and isinstance(format, IntegerFormat):
            result = _to_integer(operands[0], format)
        elif arithmetic is None or op not in _BY_FRACTIONS:
            result = _BY_NUMPY[op](*operands)
        elif arithmetic in _NUMPY_TYPES and op in _BY_NUMPY:
            result = _BY_NUMPY[op](*(each.astype(_NUMPY_TYPES[arithmetic]) for each in operands))
        else:
            chance: Any = 0.0
            if bits is not None:
                chance = counter_random.fractions(bits, counter_random.CHANCE_BITS)
            numbers = [each.astype(np.float64) for each in operands]
            rule = np.frompyfunc(_BY_FRACTIONS[op], len(numbers) + 2, 1)
            result = rule(*numbers, np.array(arithmetic, object), chance)
        return np.asarray(result).astype(format.carrier)


def random_digits(format: FloatFormat) -> int:
    """The most binary places such that the format holds every multiple in [0, 1)."""
    return format.fraction_bits + min(1, -format.min_exponent)


def _to_integer(values: Values, format: IntegerFormat) -> Values:
    if format == BOOL:
        return np.asarray(values != 0)
    wide = np.nan_to_num(values.astype(np.float64))
    return np.asarray(np.trunc(np.clip(wide, -format.largest - 1, format.largest)))


@dataclass(frozen=True)
class Points:
    """Points of a grid, by their global indices, as three arrays that broadcast together."""

    indices: Sequence[Values]
    shape: Triple

    def index(self, axis: int, offset: Triple, wrap: bool) -> Values:
        index = self.indices[axis] + offset[axis]
        return index % self.shape[axis] if wrap else index

    def positions(self, offset: Triple) -> Values:
        """Flat indices, which key the random numbers. They wrap at every edge."""
        z, y, x = (self.index(axis, offset, wrap=True) for axis in range(3))
        return np.asarray((z * self.shape[1] + y) * self.shape[2] + x)


class Evaluation:
    """The value of every node of a graph at some points and the offsets that they need.

    `read(slot, offset)` gives an input's values at the offset points, boundary applied.
    """

    def __init__(
        self,
        graph: Graph,
        points: Points,
        read: Callable[[int, Triple], Values],
        parameters: Sequence[float],
        key: int,
    ) -> None:
        self._graph, self._points, self._read = graph, points, read
        self._parameters, self._key = parameters, key
        self._values: dict[tuple[Node, Triple], Values] = {}
        needed: dict[Node, set[Triple]] = defaultdict(set, {n: {HERE} for n in graph.outputs})
        for node in reversed(graph.nodes):
            for operand in node.operands:
                needed[operand] |= {moved(offset, node.offset) for offset in needed[node]}
        for node in graph.nodes:
            for offset in needed[node]:
                values = np.asarray(self._evaluate(node, offset))
                self._values[node, offset] = values.astype(node.format.carrier)

    def outputs(self) -> list[Values]:
        shape = self._points.positions(HERE).shape
        return [np.broadcast_to(self._values[node, HERE], shape) for node in self._graph.outputs]

    def origin_of_non_finite(self, culprits: Sequence[Node] = ()) -> tuple[Node, bool]:
        """At a single point: the node where an output's infinity or NaN arose.

        The second result is true if a FAULT made the NaN; the node is then one of `culprits`.
        """
        suspects, origin = [(node, HERE) for node in self._graph.outputs], None
        while found := [each for each in suspects if not np.isfinite(self._values[each]).all()]:
            origin, offset = found[0]
            suspects = [(each, moved(offset, origin.offset)) for each in origin.operands]
            if origin.op is Op.WHERE:
                suspects = [suspects[1 if self._values[suspects[0]].all() else 2]]
        assert origin is not None
        if origin.op is Op.FAULT:
            return culprits[self._values[suspects[1]].item()], True
        return origin, False

    def _evaluate(self, node: Node, offset: Triple) -> Values | float:
        match node.op:
            case Op.INPUT:
                return self._read(node.slot, self._graph.offset_into(node, offset))
            case Op.PARAMETER:
                return exact.literal(self._parameters[node.slot], node.format)
            case Op.CONSTANT:
                return node.constant
            case Op.INDEX:
                wrap = self._graph.signature.periodic[node.slot]
                return self._points.index(node.slot, offset, wrap)
            case Op.SHIFT:
                return self._values[node.operands[0], moved(offset, node.offset)]
        bits = None
        if node.operation.draws:
            positions = self._points.positions(offset) if node.varying else np.zeros(1, np.int64)
            bits = counter_random.random_bits(self._key, node.number, positions)
        return perform(node.operation, [self._values[each, offset] for each in node.operands], bits)
