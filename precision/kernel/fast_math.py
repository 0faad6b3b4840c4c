"""Rewriting a kernel's graph so that it does less work, though its bits change."""

from dataclasses import replace
from functools import lru_cache

from precision.formats import FloatFormat
from precision.kernel.editing import GraphEditor, subgraph, users_of
from precision.kernel.graph import Graph, Node, Op, Operation

_SUMS = (Op.ADD, Op.SUBTRACT)


@lru_cache(maxsize=1024)
def with_fast_math(graph: Graph) -> Graph:
    """With reciprocals for divisions by a number, with factors gathered, and with multiply-adds."""
    graph = subgraph(graph, graph.outputs)
    for rule in (_Rewriter.reciprocal, _Rewriter.gathered, _Rewriter.contracted):
        rewriter = _Rewriter(graph)
        for node in graph.nodes:
            is_float = node.varying and isinstance(node.format, FloatFormat)
            new = rule(rewriter, node) if is_float else None
            rewriter.copies[node] = new or rewriter.editor.copy(node, rewriter.copies)
        outputs = [rewriter.copies[node] for node in graph.outputs]
        graph = rewriter.editor.finish(graph.name, graph.signature, outputs)
    return graph


class _Rewriter:
    """Each rule gives a node's replacement, or None. A number is the same at every point."""

    def __init__(self, graph: Graph) -> None:
        self.editor, self.copies, self._users = GraphEditor(), dict[Node, Node](), users_of(graph)

    def reciprocal(self, node: Node) -> Node | None:
        if node.op is not Op.DIVIDE or node.operands[1].varying:
            return None
        dividend, divisor = map(self.copies.__getitem__, node.operands)
        one = self.editor.new(node, Operation(Op.CONSTANT, node.format), constant=1.0, literal=1.0)
        return self._do(Op.MULTIPLY, node, self._do(Op.DIVIDE, node, one, divisor), dividend)

    def gathered(self, node: Node) -> Node | None:
        """`k * (m * x)` becomes `(k * m) * x`, and `k * x + k * y` becomes `k * (x + y)`."""
        scaled = [self._scaled(operand, node) for operand in node.operands]
        if node.op is Op.MULTIPLY and not all(operand.varying for operand in node.operands):
            outer = self.copies[min(node.operands, key=lambda operand: operand.varying)]
            if inner := scaled[0] or scaled[1]:
                return self._do(
                    Op.MULTIPLY, node, self._do(Op.MULTIPLY, node, outer, inner[0]), inner[1]
                )
        if node.op in _SUMS and scaled[0] and scaled[1] and scaled[0][0] is scaled[1][0]:
            total = self._do(node.op, node, scaled[0][1], scaled[1][1])
            return self._do(Op.MULTIPLY, node, scaled[0][0], total)
        return None

    def contracted(self, node: Node) -> Node | None:
        for side in (1, 0) if node.op in _SUMS else ():
            product, other = node.operands[side], self.copies[node.operands[1 - side]]
            if not self._is_only_for(product, node):
                continue
            a, b = sorted(self.copies[product].operands, key=lambda factor: factor.varying)
            if node.op is Op.ADD:
                return self._do(Op.FMA, node, a, b, other)
            if side == 1 and not a.varying:
                return self._do(Op.FMA, node, self._do(Op.NEGATE, node, a), b, other)
            if side == 0 and not other.varying:
                return self._do(Op.FMA, node, a, b, self._do(Op.NEGATE, node, other))
        return None

    def _is_only_for(self, product: Node, user: Node) -> bool:
        is_alike = self.copies[product].operation == replace(user.operation, op=Op.MULTIPLY)
        return is_alike and product.varying and len(self._users[product]) == 1

    def _scaled(self, product: Node, user: Node) -> tuple[Node, Node] | None:
        """The number and the array of a product that only `user` reads."""
        if not self._is_only_for(product, user):
            return None
        number, array = sorted(self.copies[product].operands, key=lambda factor: factor.varying)
        return None if number.varying else (number, array)

    def _do(self, op: Op, like: Node, *operands: Node) -> Node:
        return self.editor.new(like, replace(like.operation, op=op), *operands)
