"""The pass that follows a kernel with f64 shadows, and measures each of its operations.

The new graph takes each input's value, shadow and own value in turn. It gives the shadows of the
outputs, then the own values that are carried, and then the probes. It repeats the kernel's nodes
under their numbers, so that it draws the same random bits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from precision.formats import BOOL, F64, Arithmetic, FloatFormat, Format
from precision.kernel import transcendentals
from precision.kernel.builder import GraphBuilder
from precision.kernel.graph import Graph, Node, Op, Operation, SourceLine
from precision.kernel.probes import probe

PLANES = 3

_LEAVES = (Op.INPUT, Op.PARAMETER, Op.CONSTANT, Op.INDEX, Op.RANDOM)
_MOST_GROWTH = 100  # The nodes that one node becomes.


@dataclass(frozen=True)
class Shadowed:
    """Row n of the tallies is about `sites[n]`."""

    graph: Graph
    sites: tuple[Node, ...]


def shadow_format(format: Format) -> Format:
    return F64 if isinstance(format, FloatFormat) else format


@lru_cache(maxsize=256)
def shadowed(graph: Graph, carries: tuple[tuple[int, int], ...], has_one_point: bool) -> Shadowed:
    """Each of `carries` is an input and the output that becomes it in the next pass of a loop."""
    written, _ = graph.as_written
    follower = _Follower(graph, {slot: written.outputs[n].source for slot, n in carries})
    probes: dict[Node, Node] = {}
    with follower.builder.active():
        for node in written.nodes:
            follower.follow(node)
            if (node.varying or has_one_point) and _is_measured(node, written):
                probes[node] = follower.probe(node, len(probes))
    outputs = [follower.shadows[node] for node in written.outputs]
    outputs += [follower.owns[written.outputs[n]] for _, n in carries]
    return Shadowed(follower.builder.finish([*outputs, *probes.values()]), tuple(probes))


@lru_cache(maxsize=64)
def in_f64(graph: Graph) -> Graph:
    """The kernel on its inputs' shadows alone."""
    follower = _Follower(graph, {}, shadows_only=True)
    written, _ = graph.as_written
    with follower.builder.active():
        for node in written.nodes:
            follower.follow(node)
    return follower.builder.finish([follower.shadows[node] for node in written.outputs])


def updates(graph: Graph, slot: int, output: int) -> bool:
    """Whether the line that gives an output reads that input."""
    written, _ = graph.as_written
    readers = (node for node in written.nodes if node.source == written.outputs[output].source)
    operands = (_origin(each) for node in readers for each in node.operands)
    return any(each.op is Op.INPUT and each.slot == slot for each in operands)


@lru_cache(maxsize=64)
def rounding_graph(format: Format) -> Graph:
    """From a shadow to the nearest value."""
    builder = GraphBuilder.on_points("rounding", [shadow_format(format)], file=__file__)
    (wide,) = builder.inputs()
    return builder.finish([builder.convert(wide, format)])


@lru_cache(maxsize=64)
def measuring_graph(format: FloatFormat) -> Graph:
    """Of the three planes of a result that is given. Its one output is the value."""
    builder = GraphBuilder.on_points("measuring", [format, F64, format], file=__file__)
    planes = builder.inputs()
    arguments = [builder.convert(True, BOOL), *planes]
    return builder.finish([planes[0], probe(builder, 0, None, format, arguments)])


def _is_measured(node: Node, written: Graph) -> bool:
    """The operations on floats, and the conversions that store a result."""
    is_inner = node.op is Op.WHERE or (node.op is Op.CAST and node not in written.outputs)
    return node.operation.arithmetic is not None and not is_inner


def _origin(node: Node) -> Node:
    return _origin(node.operands[0]) if node.op in (Op.SHIFT, Op.CAST) else node


class _Follower:
    def __init__(
        self, graph: Graph, carried: Mapping[int, SourceLine], shadows_only: bool = False
    ) -> None:
        (self._written, became), self._carried = graph.as_written, carried
        self._planes = 1 if shadows_only else PLANES
        arrays = []
        for array in graph.signature.arrays:
            wide = replace(array, format=shadow_format(array.format))
            arrays += [wide] if shadows_only else [array, wide, array]
        self.builder = GraphBuilder(graph.name, replace(graph.signature, arrays=tuple(arrays)))
        self.builder.most_nodes *= _MOST_GROWTH
        copies = self.builder.continue_from(graph, self._planes)
        self.values = {node: copies[became[node]] for node in self._written.nodes}
        self.shadows: dict[Node, Node] = {}
        self.owns: dict[Node, Node] = {}
        self._lines: dict[Node, SourceLine | None] = {}  # The one on which an own value holds.

    def follow(self, node: Node) -> None:
        builder = self.builder
        builder.source, builder.scope = node.source, node.scope
        wide = shadow_format(node.format)
        if node.op in _LEAVES:
            self.shadows[node], self.owns[node] = self._leaf_shadow(node, wide), self.values[node]
            self._lines[node] = self._carried.get(node.slot) if node.op is Op.INPUT else node.source
            if node.op is Op.INPUT and self._lines[node]:
                self.owns[node] = builder.add(node.operation, slot=PLANES * node.slot + 2)
            return
        shadows = [self.shadows[each] for each in node.operands]
        exact = node.operation.arithmetic and Arithmetic(F64)
        if node.op is Op.CAST and shadows[0].format == wide:
            self.shadows[node] = shadows[0]
        else:
            self.shadows[node] = self._apply(node, Operation(node.op, wide, exact), shadows)
        # A shift or a conversion is shared by the lines that use it, and belongs to none of them.
        is_shared = node.op in (Op.SHIFT, Op.CAST)
        line = self._lines[node] = self._lines[node.operands[0]] if is_shared else node.source
        owns = [self._own(each, line) for each in node.operands]
        self.owns[node] = self._apply(node, node.operation, owns)

    def probe(self, node: Node, row: int) -> Node:
        builder, arithmetic = self.builder, node.operation.arithmetic
        assert arithmetic is not None
        guard = builder.convert(True, BOOL)
        for mask, holds in node.guard:
            condition = self.values[mask] if holds else builder.operate(Op.NOT, self.values[mask])
            guard = builder.operate(Op.AND, guard, condition)
        planes = [each[node] for each in (self.values, self.shadows, self.owns)]
        sources = [each.operands[0] if each.op is Op.CAST else each for each in node.operands]
        operands = [self.values[each] for each in sources]
        return probe(builder, row, node.op, arithmetic.format, [guard, *planes, *operands])

    def _leaf_shadow(self, node: Node, wide: Format) -> Node:
        builder = self.builder
        if node.op is Op.INPUT:
            slot = self._planes * node.slot + self._planes // 2
            return builder.add(Operation(Op.INPUT, wide), slot=slot)
        if node.op is Op.PARAMETER:
            return builder.add(Operation(Op.PARAMETER, wide), slot=node.slot)
        builder.arithmetic = Arithmetic(F64)
        return builder.convert(node.literal if node.op is Op.CONSTANT else self.values[node], wide)

    def _own(self, operand: Node, line: SourceLine | None) -> Node:
        if line is not None and self._lines[operand] == line:
            return self.owns[operand]
        self.builder.arithmetic = Arithmetic(F64)
        return self.builder.convert(self.shadows[operand], operand.format)

    def _apply(self, node: Node, operation: Operation, operands: list[Node]) -> Node:
        if node.op is Op.SHIFT:
            return self.builder.shift(operands[0], node.offset)
        return transcendentals.applied(self.builder, operation, operands)
