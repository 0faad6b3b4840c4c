"""The pass that says whether an overflow, a NaN or a wrapped integer changes what a kernel stores.

From a fault onwards, each value has a true value beside it, computed in f64, and the fault that
is to blame for their difference. They part until they agree again, as they do when `where` or
`minimum` discards the faulty one. An output that still differs becomes NaN, through `Op.FAULT`.

Where f64 overflows too, the true value is taken to be the largest f64. That is the least that it
can be, and the kernel's infinity is the most; so if both give one result, any value would.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

from precision.formats import BOOL, F32, F64, INT32, Arithmetic, FloatFormat
from precision.kernel import transcendentals
from precision.kernel.builder import COMPARISONS, GraphBuilder
from precision.kernel.functions import floor, maximum, minimum, where
from precision.kernel.graph import BITWISE, NO_CULPRIT, Graph, Node, Op, Operation
from precision.kernel.screening import may_fault, stops_at_largest
from precision.kernel.value import Number, Value, operate

_MOST_GROWTH = 200  # The nodes that one node becomes.
_GIVEN = (Op.CONSTANT, Op.PARAMETER, Op.SHIFT)


@dataclass(frozen=True)
class Judged:
    """The second operand of each FAULT in the graph is an index into `culprits`."""

    graph: Graph
    culprits: tuple[Node, ...]


@dataclass(frozen=True)
class _Truth:
    """A node's true value, in which NaN is unknown. It equals the kernel's without a `culprit`."""

    value: Value
    culprit: Value


@lru_cache(maxsize=64)
def judged(graph: Graph) -> Judged:
    judge = _Judge(graph)
    with judge.builder.active():
        for node in judge.written.nodes:
            judge.follow(node)
        return Judged(judge.finish(), judge.culprits)


def negligible_change(culprit: Node) -> float:
    """How far a fault at this node may move a result, and still count as harmless.

    An overflow may cost what an underflow would. That of `exp` may cost more, as it only cuts off
    a function's tail: `x / (1 + exp(-x))` is harmless. A number that was given may cost nothing.
    """
    format = culprit.format
    if not isinstance(format, FloatFormat) or culprit.op in _GIVEN:
        return 0.0
    if culprit.op is not Op.EXP:
        return format.smallest_normal
    tail = min(math.sqrt(format.smallest_normal), 2.0**-format.precision)
    return max(format.smallest_normal, tail)


class _Judge:
    def __init__(self, graph: Graph) -> None:
        self.builder = builder = GraphBuilder(graph.name, graph.signature)
        builder.most_nodes *= _MOST_GROWTH
        copies = builder.continue_from(graph, 1)
        self.written, expansions = graph.as_written
        self._copies = {node: copies[expansions[node]] for node in self.written.nodes}
        suspects = (node for node in self.written.nodes if may_fault(graph, node))
        # Of two culprits the one with the lower index is blamed, so the strictest come first.
        self.culprits = tuple(sorted(suspects, key=negligible_change))
        self._indices = {node: index for index, node in enumerate(self.culprits)}
        self._truths: dict[Node, _Truth] = {}  # For the nodes that a fault can reach.
        self._guards: dict[Node, Value] = {}  # Where each choice has discarded a NaN, by that NaN.

    def follow(self, node: Node) -> None:
        builder = self.builder
        builder.source, builder.scope, builder.arithmetic = node.source, node.scope, Arithmetic(F64)
        inherited = [self._truths[operand] for operand in node.operands if operand in self._truths]
        if node.op is Op.SHIFT and inherited:
            planes = inherited[0].value, inherited[0].culprit
            shifted = (self._wrapped(builder.shift(x.node, node.offset)) for x in planes)
            self._truths[node] = _Truth(*shifted)
        elif (inherited or node in self._indices) and not _tests_for_a_fault(node):
            self._truths[node] = self._truth(node)

    def finish(self) -> Graph:
        outputs, alarms = [], []
        for node in self.written.outputs:
            stored = self._copies[node]
            if node in self._truths and isinstance(node.format, FloatFormat):
                stored = self._faulted(stored, node)
            elif node in self._truths:
                alarms.append(self._faulted(self.builder.convert(0.0, F32), node))
            outputs.append(stored)
        return replace(self.builder.finish(outputs + alarms), alarms=len(alarms))

    def _faulted(self, value: Node, output: Node) -> Node:
        culprit = self._forgiven(output).culprit.node
        return self.builder.add(Operation(Op.FAULT, value.format), [value, culprit])

    def _truth(self, node: Node) -> _Truth:
        # A condition or an integer would blow a negligible change up to a whole one.
        is_float = isinstance(node.format, FloatFormat)
        operands = [(self._of if is_float else self._forgiven)(x) for x in node.operands]
        value, computed = self._exact(node, [x.value for x in operands]), self._computed(node)
        if node.op is Op.WHERE:
            condition, chosen, otherwise = (operand.culprit for operand in operands)
            culprit = minimum(condition, where(self._raw(node.operands[0]), chosen, otherwise))
        else:
            culprit = reduce(minimum, (operand.culprit for operand in operands), self._nobody())
        if node in self._indices:
            is_own = (culprit == NO_CULPRIT) & self._has_faulted(node, value)
            culprit = where(is_own, self._indices[node], culprit)
        return self._reconciled(_Truth(value, culprit), computed, _agree(node, value, computed))

    def _has_faulted(self, node: Node, true: Value) -> Value:
        computed = self._computed(node)
        if not isinstance(node.format, FloatFormat):
            return true != computed
        limit = node.format.largest if stops_at_largest(node.operation) else math.inf
        return ~(abs(computed) < limit)

    def _forgiven(self, node: Node) -> _Truth:
        """A node's truth, without the differences that are negligible."""
        truth, computed = self._of(node), self._computed(node)
        if node not in self._truths or not isinstance(node.format, FloatFormat):
            return truth
        allowance: Number = 0.0
        first_indices = {negligible_change(x): n for x, n in reversed(self._indices.items())}
        for change, first in sorted(first_indices.items()):
            allowance = where(truth.culprit >= first, change, allowance)
        return self._reconciled(truth, computed, abs(truth.value - computed) <= allowance)

    def _reconciled(self, truth: _Truth, computed: Value, agree: Value) -> _Truth:
        culprit = where(agree, NO_CULPRIT, truth.culprit)
        return _Truth(where(culprit == NO_CULPRIT, computed, truth.value), culprit)

    def _exact(self, node: Node, operands: list[Value]) -> Value:
        """A node's operation on true values. A condition is 0, 1 or unknown."""
        if node.op in _GIVEN:
            return self._given(node)
        if node.op is Op.WHERE:
            return self._choice(node, *operands)
        if node.op in COMPARISONS:
            return _comparison(node.op, *operands)
        if node.op in _LOGIC:
            return _LOGIC[node.op](*operands)
        if node.op in BITWISE:
            return self._on_bits(node, operands)
        if node.op is Op.DOT:
            return self._computed(node)
        if node.op is Op.QUOTIENT:
            return floor(operands[0] / operands[1])
        result = operands[0] if node.op is Op.CAST else self._in_f64(node, operands)
        if node.format == BOOL:
            return where(result == result, result != 0.0, math.nan)
        largest, arithmetic = float(node.format.largest), node.operation.arithmetic
        if node.op is Op.CAST and arithmetic is None:
            whole = where(result < 0.0, -floor(-result), floor(result))
            return minimum(maximum(whole, -largest - 1), largest)
        if arithmetic is not None and arithmetic.saturate:
            return minimum(maximum(result, -largest), largest)
        return result

    def _on_bits(self, node: Node, operands: list[Value]) -> Value:
        """Unknown if an operand is wrong. But `&` asks for low bits, which a wrapped one has."""
        result = self._computed(node)
        for true, operand in zip(operands, node.operands, strict=True):
            is_right = true == (true if node.op is Op.BIT_AND else self._computed(operand))
            result = where(is_right, result, math.nan)
        return result

    def _choice(self, node: Node, condition: Value, chosen: Value, otherwise: Value) -> Value:
        """An unknown condition is a guard if it discards a NaN, as in `where(r > 0, r, 0)`.

        So is one that leads to such a guard, as in `where(r > 1, 1, where(r > 0, r, 0))`.
        """
        taken, branches = self._raw(node.operands[0]), node.operands[1:]
        kept, discarded = where(taken, chosen, otherwise), where(taken, otherwise, chosen)
        inner = where(taken, *(self._guards.get(branch, False) for branch in branches))
        guards = self._guards[node] = inner | ((condition != condition) & (discarded != discarded))
        unknown = where(guards | (discarded == kept), kept, math.nan)
        return where(condition == 1.0, chosen, where(condition == 0.0, otherwise, unknown))

    def _in_f64(self, node: Node, operands: list[Value]) -> Value:
        operation = Operation(node.op, F64, Arithmetic(F64))
        nodes = [operand.node for operand in operands]
        result = self._wrapped(transcendentals.applied(self.builder, operation, nodes))
        if node not in self._indices or node.op is Op.LOG:
            return result
        overflows = ~(abs(self._computed(node)) < math.inf)
        for operand in operands:
            overflows &= abs(operand) < math.inf
        if node.op in (Op.DIVIDE, Op.POWER):  # At a pole, the infinity is exact.
            overflows &= operands[node.op is Op.DIVIDE] != 0.0
        return where(overflows, minimum(maximum(result, -F64.largest), F64.largest), result)

    def _given(self, node: Node) -> Value:
        """A constant, a scalar argument or a boundary, before it was rounded."""
        builder, computed = self.builder, self._computed(node)
        if node.op is Op.PARAMETER:
            return self._wrapped(builder.add(Operation(Op.PARAMETER, F64), slot=node.slot))
        if node.op is Op.CONSTANT:
            number = node.constant if math.isnan(node.constant) else node.literal
            return self._wrapped(builder.convert(float(number), F64))
        size = builder.signature.arrays[node.operands[0].slot].beyond
        assert size is not None
        return where(abs(computed) < math.inf, computed, where(computed < 0.0, -size, size))

    def _of(self, node: Node) -> _Truth:
        return self._truths.get(node) or _Truth(self._computed(node), self._nobody())

    def _computed(self, node: Node) -> Value:
        """The kernel's own value, in f64."""
        return self._wrapped(self.builder.convert(self._copies[node], F64))

    def _raw(self, node: Node) -> Value:
        return self._wrapped(self._copies[node])

    def _nobody(self) -> Value:
        return self._wrapped(self.builder.convert(NO_CULPRIT, INT32))

    def _wrapped(self, node: Node) -> Value:
        return Value(self.builder, node, 0)


def _tests_for_a_fault(node: Node) -> bool:
    """Whether the kernel itself asks, as in `x != x` or `abs(x) < inf`. Its answer then stands."""
    if node.op not in COMPARISONS:
        return False
    infinities = (x.op is Op.CONSTANT and math.isinf(x.literal) for x in node.operands)
    return node.operands[0] is node.operands[1] or any(infinities)


def _agree(node: Node, true: Value, computed: Value) -> Value:
    """Whether the two differ by no more than the rounding of the node's format."""
    format, arithmetic = node.format, node.operation.arithmetic
    if not isinstance(format, FloatFormat):
        return true == computed
    epsilon = 2.0**-format.fraction_bits
    vanishing = format.smallest_normal * (1.0 if arithmetic and arithmetic.flush else epsilon / 2)
    rounding = maximum(epsilon * minimum(abs(true), abs(computed)), vanishing)
    return (true == computed) | (abs(true - computed) <= rounding)


def _comparison(op: Op, a: Value, b: Value) -> Value:
    """Unknown for a NaN, and for two values that are both beyond f64."""
    are_beyond = (a == b) & (abs(a) == F64.largest)
    return where((a == a) & (b == b) & ~are_beyond, operate(op, a, b), math.nan)


_LOGIC: dict[Op, Callable[..., Value]] = {
    Op.NOT: lambda a: 1.0 - a,
    Op.AND: lambda a, b: where((a == 0.0) | (b == 0.0), 0.0, a * b),
    Op.OR: lambda a, b: where((a == 1.0) | (b == 1.0), 1.0, a + b),
}
