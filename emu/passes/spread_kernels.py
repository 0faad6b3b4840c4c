"""A kernel on vectors, for when they are spread row by row over a grid. It keeps its bits."""

from dataclasses import replace
from functools import lru_cache

from emu.ir.spreading import Plane
from precision.formats import INT32
from precision.kernel import transcendentals
from precision.kernel.builder import GraphBuilder
from precision.kernel.graph import Graph, Node, Op, Operation

_COPIED = ("slot", "constant", "literal", "regions", "function")


@lru_cache(maxsize=1024)
def on_rows(graph: Graph, plane: Plane, length: int) -> Graph:
    """Beyond the vector's `length` it gives zeros, so that no value there can stop a run."""
    written, old = graph.as_written[0], graph.signature
    arrays = tuple(
        replace(array, ndim=2, spans=(False, True, True)) if array.spans[2] else array
        for array in old.arrays
    )
    signature = replace(old, arrays=arrays, ndim=2, periodic=(True, old.periodic[2], True))
    rewriter = _Rewriter(GraphBuilder(graph.name, signature), plane[1])
    for node in written.nodes:
        rewriter.copy(node)
    outputs = [rewriter.copies[node] for node in written.outputs]
    if length < plane[0] * plane[1]:
        outputs = [rewriter.unpadded(node, length) for node in outputs]
    return _numbered_like(graph, transcendentals.expand(rewriter.builder.finish(outputs)))


class _Rewriter:
    def __init__(self, builder: GraphBuilder, width: int) -> None:
        self.builder, self._width, self.copies = builder, width, dict[Node, Node]()
        builder.most_nodes *= 8

    def copy(self, node: Node) -> None:
        builder, operands = self.builder, [self.copies[operand] for operand in node.operands]
        builder.source, builder.scope = node.source, node.scope
        if node.op is Op.INDEX:
            first = builder.operate(Op.MULTIPLY, self._index(1), self._width)
            self.copies[node] = builder.operate(Op.ADD, first, self._index(2))
        elif node.op is Op.SHIFT:
            self.copies[node] = self._shifted(operands[0], node.offset[2])
        else:
            attributes = {name: getattr(node, name) for name in _COPIED}
            guard = tuple(
                (self.copies[mask], holds) for mask, holds in node.guard if mask in self.copies
            )
            self.copies[node] = builder.add(node.operation, operands, guard=guard, **attributes)

    def unpadded(self, node: Node, length: int) -> Node:
        builder, (row, column) = self.builder, divmod(length, self._width)
        is_above = builder.operate(Op.LESS, self._index(1), row)
        is_left = builder.operate(Op.LESS, self._index(2), column)
        is_on_row = builder.operate(Op.EQUAL, self._index(1), row)
        is_inside = builder.operate(Op.OR, is_above, builder.operate(Op.AND, is_on_row, is_left))
        return builder.choose(is_inside, node, 0)

    def _shifted(self, node: Node, offset: int) -> Node:
        """Rows are periodic, so a neighbour beyond a row's end is one row further on."""
        builder, column = self.builder, self._index(2)
        bounds = (column, self._width - offset) if offset > 0 else (-offset - 1, column)
        sides = (builder.shift(node, (0, rows, offset)) for rows in (0, 1 if offset > 0 else -1))
        return builder.choose(builder.operate(Op.LESS, *bounds), *sides)

    def _index(self, axis: int) -> Node:
        return self.builder.add(Operation(Op.INDEX, INT32), slot=axis)


def _numbered_like(original: Graph, graph: Graph) -> Graph:
    """With the original's numbers on the nodes that draw, since those key the random bits."""
    if not graph.draws:
        return graph
    seeds = (node.number for node in original.nodes if node.operation.draws)
    later = original.nodes[-1].number + 1
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        number = next(seeds) if node.operation.draws else later + node.number
        guard = tuple((copies[mask], holds) for mask, holds in node.guard if mask in copies)
        operands = tuple(copies[operand] for operand in node.operands)
        copies[node] = replace(node, number=number, operands=operands, guard=guard)
    written = graph.written and (
        graph.written[0],
        {node: copies.get(became, became) for node, became in graph.written[1].items()},
    )
    outputs = tuple(copies[node] for node in graph.outputs)
    return replace(graph, nodes=tuple(copies.values()), outputs=outputs, written=written)
