"""Pass: have the cores call the vendor's library for exp, log and the other functions.

A traced kernel has each function as a polynomial. For the cores, that becomes one operation again,
which costs what the library's does. It computes the same polynomial, so no bit changes.
"""

from dataclasses import replace
from functools import lru_cache

from emu.ir.operations import KernelStatement
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.rewriting import Target, rewrite
from precision.formats import FloatFormat, HeldBlock
from precision.kernel.graph import Graph, Node, Op, needed_for


def call_libraries(program: Program, target: Target) -> Program:
    def rule(statement: Statement) -> list[Statement]:
        if isinstance(statement, KernelStatement) and (graph := with_calls(statement.graph)):
            return [replace(statement, core_graph=graph)]
        return [statement]

    return rewrite(program, rule) if target.has_library else program


@lru_cache(maxsize=1024)
def with_calls(graph: Graph) -> Graph | None:
    """The graph for the cores, if it differs. Nodes keep their numbers, which key random bits.

    A conversion from a block format goes too, since the unpacker does that on the way in.
    """
    written, became = graph.as_written
    if tuple(became[node] for node in written.outputs) != graph.outputs:
        return None  # Another pass has rewritten the polynomials since.
    if written is graph and not any(map(_only_unpacks, graph.nodes)):
        return None
    copies: dict[Node, Node] = {}
    for node in written.nodes:
        skips = node.op is not Op.SHIFT
        operands = (x.operands[0] if skips and _only_unpacks(x) else x for x in node.operands)
        own = tuple(copies[operand] for operand in operands)
        copies[node] = replace(node, number=became[node].number, operands=own)
    outputs = tuple(copies[node] for node in written.outputs)
    return Graph(graph.name, graph.signature, needed_for(outputs, list(copies.values())), outputs)


def _only_unpacks(node: Node) -> bool:
    source = node.operands[0].format if node.op is Op.CAST else None
    is_float = isinstance(node.format, FloatFormat)
    return isinstance(source, HeldBlock) and is_float and node.format.contains(source)  # type: ignore[union-attr]
