"""The pass that gives each linear stencil among a kernel's outputs to the matrix engine.

Its terms are gathered, one for each input and offset, in the order in which they are first written.
Their coefficients are the same at every point, and are worked out in f32.
"""

from functools import lru_cache

from precision.formats import F32, TF32, Arithmetic, FloatFormat
from precision.kernel.builder import GraphBuilder
from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved
from precision.matrix_engine import engine_operation, is_factor, is_sum

Coefficient = Node | float
Form = dict[tuple[Node, Triple], Coefficient]  # Of each input at each offset.


@lru_cache(maxsize=256)
def on_matrix_engine(graph: Graph, phases: int) -> Graph:
    """The graph itself, if no output is a linear stencil. For `phases`, see `engine_operation`."""
    if not any(node.op is Op.SHIFT for node in graph.nodes):
        return graph
    rewriter = _Rewriter(graph)
    written = [rewriter.copies[node] for node in graph.outputs]
    outputs = [rewriter.rewritten(node, phases) for node in written]
    return graph if outputs == written else rewriter.builder.finish(outputs)


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.builder = builder = GraphBuilder(graph.name, graph.signature)
        builder.most_nodes *= 100
        builder.arithmetic = Arithmetic(F32, flush=graph.signature.arithmetic.flush)
        self.copies = builder.continue_from(graph, 1)
        self._forms: dict[Node, Form | None] = {}
        self._results: dict[tuple[object, ...], Node] = {}
        for node in self.copies.values():
            builder.source, builder.scope = node.source, node.scope
            self._forms[node] = self._form(node)

    def rewritten(self, output: Node, phases: int) -> Node:
        builder, form, format = self.builder, self._forms[output], output.format
        if not (form and len(form) > 1 and any(at != HERE for _, at in form) and is_sum(format)):
            return output
        builder.source, builder.scope = output.source, output.scope
        operands = []
        for (source, offset), coefficient in form.items():
            operands += [builder.convert(coefficient, F32), builder.shift(source, offset)]
        held, *others = {source.format for source, _ in form}
        assert isinstance(format, FloatFormat) and isinstance(held, FloatFormat)
        factors = TF32, held if is_factor(held) and not others else TF32
        operation = engine_operation(factors, format, phases, len(form))
        return builder.convert(builder.add(operation, operands), format)

    def _form(self, node: Node) -> Form | None:
        """None if it is not linear, or is in a format that is wider than the engine's sums."""
        format, operands = node.format, node.operands
        if not (isinstance(format, FloatFormat) and F32.contains(format)):
            return None
        if not node.varying:
            return {} if node.op is Op.CONSTANT and node.constant == 0 else None
        forms = [self._forms[each] for each in operands]
        match node.op:
            case Op.INPUT:
                return {(node, HERE): 1.0}
            case Op.SHIFT if forms[0] is not None:
                return {(x, moved(at, node.offset)): c for (x, at), c in forms[0].items()}
            case Op.CAST if isinstance(source := operands[0].format, FloatFormat):
                return forms[0] if format.contains(source) else None
            case Op.NEGATE:
                return self._scaled(Op.MULTIPLY, forms[0], -1.0)
            case Op.ADD:
                return self._sum(*forms)
            case Op.SUBTRACT:
                return self._sum(forms[0], self._scaled(Op.MULTIPLY, forms[1], -1.0))
            case Op.MULTIPLY:
                return self._product(*operands)
            case Op.FMA:
                return self._sum(self._product(*operands[:2]), forms[2])
            case Op.DIVIDE if not operands[1].varying:
                return self._scaled(Op.DIVIDE, forms[0], _coefficient(operands[1]))
        return None

    def _product(self, a: Node, b: Node) -> Form | None:
        factor, other = (b, a) if a.varying else (a, b)
        if factor.varying:
            return None
        return self._scaled(Op.MULTIPLY, self._forms[other], _coefficient(factor))

    def _scaled(self, op: Op, form: Form | None, factor: Coefficient) -> Form | None:
        return form and {term: self._combined(op, each, factor) for term, each in form.items()}

    def _sum(self, a: Form | None, b: Form | None) -> Form | None:
        if a is None or b is None:
            return None
        return a | {x: self._combined(Op.ADD, a[x], c) if x in a else c for x, c in b.items()}

    def _combined(self, op: Op, a: Coefficient, b: Coefficient) -> Coefficient:
        """Numbers are combined now, and the rest once for all the terms that share them."""
        if not isinstance(a, Node) and not isinstance(b, Node) and (op is not Op.DIVIDE or b):
            return a + b if op is Op.ADD else a * b if op is Op.MULTIPLY else a / b
        if op is Op.MULTIPLY and 1.0 in (a, b):
            return b if a == 1.0 else a
        if (op, a, b) not in self._results:
            self._results[op, a, b] = self.builder.operate(op, a, b)
        return self._results[op, a, b]


def _coefficient(node: Node) -> Coefficient:
    return float(node.constant) if node.op is Op.CONSTANT else node
