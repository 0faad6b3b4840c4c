"""The pass that makes every overflow, NaN and wrapped integer show in the outputs that it reaches.

Most operations hand an infinity or a NaN on. A few can hide one: a division by it, a minimum, a
comparison, a cast to an integer. After this pass those give NaN instead, so that one test of the
outputs finds all that no `where` has discarded. While the outputs are finite they have the
kernel's own bits; once they are not, `judging` says whether any harm was done.
"""

import math
from dataclasses import replace
from functools import lru_cache, reduce

from precision.formats import BOOL, F32, INT32, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel.graph import (
    HERE,
    ROUNDED,
    TRANSCENDENTAL,
    Graph,
    Node,
    Op,
    Operation,
    Triple,
    moved,
    needed_for,
)
from precision.kernel.reach import resolve

_HIDING = frozenset({Op.MIN, Op.MAX, Op.EXP, Op.TANH, Op.POWER, Op.POWER_OF_TWO, Op.EXPONENT})
_WRAPPING = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE, Op.ABS, Op.QUOTIENT})
_DIRECTED = frozenset({Rounding.TOWARD_ZERO, Rounding.UP, Rounding.DOWN})
_NEARLY_WRAPS = 2.0**31 - 2.0**11  # An estimate in f32 is off by less than the margin.


def stops_at_largest(operation: Operation) -> bool:
    """Whether an overflow may give the largest number, as it does when rounded toward zero."""
    arithmetic = operation.arithmetic
    if arithmetic is None or operation.op not in ROUNDED | TRANSCENDENTAL:
        return False
    return arithmetic.rounding in _DIRECTED and not arithmetic.saturate


def may_fault(graph: Graph, node: Node) -> bool:
    """Whether a node can itself overflow, wrap round or be undefined, on operands that do not."""
    op, format = node.op, node.format
    if not isinstance(format, FloatFormat):
        return op in _WRAPPING
    if op is Op.CONSTANT:
        return math.isnan(node.constant) or (
            math.isinf(node.constant) and math.isfinite(node.literal)
        )
    if op is Op.SHIFT:
        source = node.operands[0]
        return source.op is Op.INPUT and graph.signature.arrays[source.slot].beyond is not None
    if op is Op.CAST:
        return node.operands[0].format.largest > format.largest
    return op in ROUNDED | TRANSCENDENTAL | {Op.PARAMETER, Op.DOT}


@lru_cache(maxsize=256)
def screened(graph: Graph) -> Graph:
    """The graph itself, if it can hide no fault."""
    if graph.signature.minds_its_range:
        return graph
    screen = _Screen(graph)
    return screen.finish() if screen.has_changed else graph


class _Screen:
    """Copies a graph. An integer or a condition cannot be NaN, so it gets a taint beside it."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._nodes = graph, list[Node]()
        self._copies: dict[Node, Node] = {}
        self._taints: dict[Node, Node] = {}  # These two are by the nodes as they were written.
        self._may_be_non_finite: set[Node] = set()
        self.has_changed = False
        self._written, self._expansions = graph.as_written
        written_as = {self._expansions[node]: node for node in self._written.nodes}
        for node in graph.nodes:
            operands = tuple(self._copies[operand] for operand in node.operands)
            self._like = self._copies[node] = replace(node, operands=operands)
            self._nodes.append(self._like)
            if node in written_as:
                self._copies[node] = self._screened(written_as[node])

    def finish(self) -> Graph:
        outputs = [self._copies[node] for node in self._graph.outputs]
        alarms = [
            self._spoiled(self._constant(0.0, F32), self._taints[node])
            for node in self._written.outputs
            if node in self._taints
        ]
        nodes = needed_for(outputs + alarms, self._nodes)
        return Graph(
            self._graph.name, self._graph.signature, nodes, (*outputs, *alarms), alarms=len(alarms)
        )

    def _screened(self, node: Node) -> Node:
        value, doubts = self._value(node), self._doubts(node)
        if may_fault(self._graph, node) or self._may_be_non_finite.intersection(node.operands):
            self._may_be_non_finite.add(node)
        if not doubts:
            return value
        self.has_changed = True
        taint = reduce(lambda a, b: self._add(Operation(Op.OR, BOOL), a, b), doubts)
        if isinstance(node.format, FloatFormat):
            self._may_be_non_finite.add(node)
            return self._spoiled(value, taint)
        self._taints[node] = taint
        return value

    def _doubts(self, node: Node) -> list[Node]:
        """The conditions under which a node's finite value may stem from a fault."""
        doubts = [self._taints[operand] for operand in node.operands if operand in self._taints]
        if node.op is Op.SHIFT:
            return [self._shifted(taint, node) for taint in doubts]
        doubts += [
            self._reaches(self._value(operand), math.inf)
            for operand in dict.fromkeys(_hidden_operands(node))
            if operand in self._may_be_non_finite and isinstance(operand.format, FloatFormat)
        ]
        if may_fault(self._graph, node) and node.format == INT32:
            doubts.append(self._reaches(self._estimate(node), _NEARLY_WRAPS))
        elif may_fault(self._graph, node) and stops_at_largest(node.operation):
            doubts.append(self._reaches(self._value(node), node.format.largest))
        return doubts

    def _estimate(self, node: Node) -> Node:
        """An operation on integers, in f32."""
        to_f32 = Operation(Op.CAST, F32, Arithmetic(F32))
        operands = (self._add(to_f32, self._value(operand)) for operand in node.operands)
        op = Op.DIVIDE if node.op is Op.QUOTIENT else node.op
        return self._add(Operation(op, F32, Arithmetic(F32)), *operands)

    def _reaches(self, value: Node, bound: float) -> Node:
        """Whether a value is NaN, or at least `bound` in magnitude."""
        size = self._add(Operation(Op.ABS, value.format), value)
        is_below = self._add(Operation(Op.LESS, BOOL), size, self._constant(bound, value.format))
        return self._add(Operation(Op.NOT, BOOL), is_below)

    def _spoiled(self, value: Node, taint: Node) -> Node:
        nan = self._constant(math.nan, value.format)
        return self._add(Operation(Op.WHERE, value.format), taint, nan, value)

    def _shifted(self, taint: Node, shift: Node) -> Node:
        if not taint.varying:
            return taint
        source, offset = resolve(taint)
        return self._add(Operation(Op.SHIFT, BOOL), source, offset=moved(offset, shift.offset))

    def _value(self, written: Node) -> Node:
        return self._copies[self._expansions[written]]

    def _constant(self, value: float, format: Format) -> Node:
        return self._add(Operation(Op.CONSTANT, format), constant=value)

    def _add(
        self, operation: Operation, *operands: Node, offset: Triple = HERE, constant: float = 0.0
    ) -> Node:
        """The kernel's own nodes keep their numbers, which key their random bits."""
        node = replace(
            self._like,
            number=self._graph.nodes[-1].number + 1 + len(self._nodes),
            operation=operation,
            operands=operands,
            varying=any(operand.varying for operand in operands),
            offset=offset,
            constant=constant,
        )
        self._nodes.append(node)
        return node


def _hidden_operands(node: Node) -> tuple[Node, ...]:
    """The operands whose infinity or NaN may leave the result finite."""
    arithmetic = node.operation.arithmetic
    saturates = arithmetic is not None and arithmetic.saturate and node.op is not Op.WHERE
    if node.op in _HIDING or saturates or not isinstance(node.format, FloatFormat):
        return node.operands
    return node.operands[1:] if node.op is Op.DIVIDE else ()
