"""A pass from the graph of one time step to that of several, with the same bits.

Each step becomes a stage of the compiled kernel, so its values stay in the cache for the next.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from precision.formats import BOOL, INT32, FloatFormat
from precision.kernel.graph import HERE, Graph, Node, Op, Operation, moved, needed_for

_KEEPING = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.FMA, Op.NEGATE, Op.ABS})


@dataclass(frozen=True)
class Wall:
    """Beyond the `extent` of an axis, each output has a fixed value. Other axes are periodic."""

    axis: int
    extent: int
    values: tuple[float, ...]


@dataclass(frozen=True)
class Unrolling:
    """So many `steps` of a graph, whose output n is the next step's input `slots[n]`."""

    slots: tuple[int, ...]
    walls: tuple[Wall, ...]
    steps: int


@lru_cache(maxsize=64)
def unrolled(graph: Graph, unrolling: Unrolling | None) -> Graph:
    """The graph must draw no random numbers, and have no alarms."""
    if unrolling is None:
        return graph
    copier = _Copier(graph)
    outputs = copier.step({})
    for _ in range(unrolling.steps - 1):
        for wall in unrolling.walls:
            outputs = copier.within(wall, outputs)
        outputs = copier.step(dict(zip(unrolling.slots, map(copier.kept, outputs), strict=True)))
    # A step may leave a carried condition or integer unread.
    return Graph(graph.name, graph.signature, needed_for(outputs, copier.nodes), tuple(outputs))


def keeps_non_finite(graph: Graph, slots: Sequence[int]) -> bool:
    """Whether an infinity or a NaN in the state is sure to be at its point a step later."""
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        arithmetic = node.operation.arithmetic
        if node in needed and node.op in _KEEPING and not (arithmetic and arithmetic.saturate):
            needed.update(node.operands)
    kept = {node.slot for node in needed if node.op is Op.INPUT}
    pairs = zip(slots, graph.outputs, strict=True)
    return all(slot in kept for slot, node in pairs if isinstance(node.format, FloatFormat))


class _Copier:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._shared = [x for x in graph.nodes if x.op is Op.INPUT or not x.varying]
        self.nodes = list(self._shared)

    def step(self, state: Mapping[int, Node]) -> list[Node]:
        copies = {x: state.get(x.slot, x) if x.op is Op.INPUT else x for x in self._shared}
        for node in (each for each in self._graph.nodes if each not in copies):
            operands, offset = [copies[each] for each in node.operands], node.offset
            if node.op is Op.SHIFT and operands[0].op is Op.SHIFT:
                operands, offset = list(operands[0].operands), moved(operands[0].offset, offset)
            copies[node] = self._add(node, node.operation, *operands, offset=offset)
        return [copies[each] for each in self._graph.outputs]

    def kept(self, node: Node) -> Node:
        """A shift by nothing ends a stage, so that later steps do not compute the node again."""
        if node.op in (Op.INPUT, Op.SHIFT):
            return node
        return self._add(node, Operation(Op.SHIFT, node.format), node, offset=HERE)

    def within(self, wall: Wall, outputs: Sequence[Node]) -> list[Node]:
        def add(op: Op, format: Any, *operands: Node, **attributes: Any) -> Node:
            varying = op is not Op.CONSTANT
            blank = {"varying": varying, "offset": HERE, **attributes}
            return self._add(outputs[0], Operation(op, format), *operands, **blank)

        index = add(Op.INDEX, INT32, slot=wall.axis)
        low, high = (add(Op.CONSTANT, INT32, constant=each) for each in (-1, wall.extent))
        inside = add(Op.AND, BOOL, add(Op.LESS, BOOL, low, index), add(Op.LESS, BOOL, index, high))
        return [
            add(Op.WHERE, x.format, inside, x, add(Op.CONSTANT, x.format, constant=value))
            for x, value in zip(outputs, wall.values, strict=True)
        ]

    def _add(self, like: Node, operation: Operation, *operands: Node, **attributes: Any) -> Node:
        number = self._graph.nodes[-1].number + len(self.nodes)
        node = replace(like, number=number, operation=operation, operands=operands, **attributes)
        self.nodes.append(node)
        return node
