"""Cutting graphs up and putting them together. Nothing here changes a value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from precision.kernel.graph import (
    HERE,
    ArrayType,
    Graph,
    Node,
    Op,
    Operation,
    Signature,
    Triple,
    moved,
    needed_for,
)


class GraphEditor:
    """Builds a graph from copies of other graphs' nodes. Equal operations become one node.

    Unless it `renumbers`, a copy keeps its node's number, which keys its random bits.
    """

    def __init__(self, renumbers: bool = True) -> None:
        self._nodes: list[Node] = []
        self._equal: dict[tuple[Any, ...], Node] = {}
        self._renumbers = renumbers

    def add(self, like: Node, *operands: Node, **changes: Any) -> Node:
        """A copy of `like` on other operands, with `changes` to its fields."""
        if operands:
            changes["varying"] = any(operand.varying for operand in operands)
        if self._renumbers:
            changes["number"] = len(self._nodes)
        node = replace(like, operands=operands, guard=(), **changes)
        key = (node.operation, *operands, node.slot, repr(node.constant), node.offset)
        if node.operation.draws or key not in self._equal:
            self._equal[key] = node
            self._nodes.append(node)
        return self._equal[key]

    def new(self, like: Node, operation: Operation, *operands: Node, **fields: Any) -> Node:
        """Another operation, at the source line of `like`."""
        blank = {"slot": 0, "constant": 0.0, "offset": HERE, "varying": False}
        return self.add(like, *operands, operation=operation, **blank | fields)

    def input(self, like: Node, slot: int) -> Node:
        """An input in place of a node."""
        return self.new(like, Operation(Op.INPUT, like.format), slot=slot, varying=like.varying)

    def shifted(self, node: Node, offset: Triple, like: Node | None = None) -> Node:
        if node.op is Op.SHIFT:
            node, offset = node.operands[0], moved(node.offset, offset)
        if offset == HERE or not node.varying:
            return node
        return self.new(like or node, Operation(Op.SHIFT, node.format), node, offset=offset)

    def copy(self, node: Node, copies: Mapping[Node, Node]) -> Node:
        """A copy of a node, on the `copies` of its operands."""
        operands = [copies[operand] for operand in node.operands]
        if node.op is Op.SHIFT:
            return self.shifted(operands[0], node.offset, node)
        return self.add(node, *operands)

    def finish(self, name: str, signature: Signature, outputs: Sequence[Node]) -> Graph:
        return Graph(name, signature, needed_for(outputs, self._nodes), tuple(outputs))


def subgraph(graph: Graph, outputs: Sequence[Node], given: Sequence[Node] = ()) -> Graph:
    """The part of a graph that computes some nodes. The `given` ones become further inputs."""
    editor, first = GraphEditor(renumbers=False), len(graph.signature.arrays)
    slots, copies = {node: first + n for n, node in enumerate(given)}, dict[Node, Node]()
    for node in graph.nodes:
        is_given = node in slots
        copies[node] = editor.input(node, slots[node]) if is_given else editor.copy(node, copies)
    added = (ArrayType(node.format, graph.signature.ndim, (True,) * 3) for node in given)
    signature = replace(graph.signature, arrays=(*graph.signature.arrays, *added))
    return editor.finish(graph.name, signature, [copies[node] for node in outputs])


@lru_cache(maxsize=64)
def translated(graph: Graph, offset: Triple) -> Graph:
    """The kernel on inputs that are all read `offset` further on, along the axes that they span."""
    editor, copies = GraphEditor(), dict[Node, Node]()
    for node in graph.nodes:
        copies[node] = editor.copy(node, copies)
        if node.op is Op.INPUT:
            copies[node] = editor.shifted(copies[node], graph.offset_into(node, offset))
    return editor.finish(graph.name, graph.signature, [copies[node] for node in graph.outputs])


def users_of(graph: Graph) -> dict[Node, list[Node | None]]:
    """The nodes that read each node, and None for each output that it is."""
    users: dict[Node, list[Node | None]] = {node: [] for node in graph.nodes}
    for node in graph.nodes:
        for operand in node.operands:
            users[operand].append(node)
    for node in graph.outputs:
        users[node].append(None)
    return users


@lru_cache(maxsize=1024)
def position_axes(graph: Graph) -> dict[Node, frozenset[int]]:
    """The nodes that depend only on constants and on a point's indices, and on which indices."""
    axes: dict[Node, frozenset[int]] = {}
    for node in graph.nodes:
        is_given = node.op in (Op.INPUT, Op.PARAMETER) or node.operation.draws
        if node.op is Op.INDEX:
            axes[node] = frozenset({node.slot})
        elif not is_given and all(operand in axes for operand in node.operands):
            axes[node] = frozenset().union(*map(axes.__getitem__, node.operands))
    return axes


def shifted_axes(nodes: Iterable[Node]) -> set[int]:
    """The axes along which these nodes read other points."""
    return {axis for node in nodes for axis in range(3) if node.offset[axis]}


@lru_cache(maxsize=256)
def with_late_leaves(graph: Graph) -> Graph:
    """The same nodes in an order that needs fewer temporaries.

    An operation on inputs and constants alone waits until just before its first use.
    """
    given = {node for node in graph.nodes if not node.operands}
    given.update(node for node in graph.nodes if node.op is Op.SHIFT and node.operands[0] in given)
    order: dict[Node, None] = {}
    for node in graph.nodes:
        if node in given or not given.issuperset(node.operands):
            order.update(dict.fromkeys((*node.operands, node)))
    return replace(graph, nodes=tuple(order | dict.fromkeys(graph.outputs)))


def is_periodic(graph: Graph, wrapping: Sequence[bool], axis: int) -> bool:
    """Whether every value of a kernel is the same beyond an edge as at the opposite one.

    `wrapping` says of each input whether it is periodic along the axis.
    """
    for node in graph.nodes:
        if node.op is Op.INDEX and node.slot == axis and not graph.signature.periodic[axis]:
            return False
        spans = node.op is Op.INPUT and graph.signature.arrays[node.slot].spans[axis]
        if spans and not wrapping[node.slot]:
            return False
    return True
