"""Rewriting a kernel's graph so that it does less work, with the same bits."""

from collections.abc import Sequence
from functools import lru_cache

from precision import exact
from precision.formats import BOOL
from precision.kernel.builder import COMPARISONS
from precision.kernel.editing import GraphEditor, position_axes, users_of
from precision.kernel.graph import ROUNDED, Graph, Node, Op, Operation, needed_for


@lru_cache(maxsize=1024)
def simplified(graph: Graph) -> Graph:
    """Without common subexpressions, and with the choices by position made last.

    `x + where(m, a, 0)` becomes `where(m, x + a, x + 0)`. Each side can then be computed on its own
    points, with no pass over the whole tile to put the `where` together.
    """
    editor, copies = GraphEditor(renumbers=not graph.draws), dict[Node, Node]()
    masks = {node for node in position_axes(graph) if node.format == BOOL and node.varying}
    users, choices = users_of(graph), dict[Node, tuple[Node, ...]]()
    for node in graph.nodes:
        sunk = [n for n, x in enumerate(node.operands) if x in choices and len(users[x]) == 1]
        if graph.draws or not masks:
            pass
        elif node.op is Op.CAST and node.operands[0] in masks and node.format != BOOL:
            constant = Operation(Op.CONSTANT, node.format)
            sides = (editor.new(node, constant, constant=value) for value in (1, 0))
            choices[node] = (copies[node.operands[0]], *sides)
        elif node.op is Op.WHERE and node.operands[0] in masks:
            if not all(side.varying for side in node.operands[1:]):
                choices[node] = tuple(copies[operand] for operand in node.operands)
        elif sunk and node.op in ROUNDED:
            mask, *both = choices[node.operands[sunk[0]]]
            operands = [copies[operand] for operand in node.operands]
            before, after = operands[: sunk[0]], operands[sunk[0] + 1 :]
            results = [editor.add(node, *before, side, *after) for side in both]
            copies[node] = editor.new(node, Operation(Op.WHERE, node.format), mask, *results)
            if not all(result.varying for result in results):
                choices[node] = (mask, *results)
            continue
        if node in choices and node.op is Op.CAST:
            copies[node] = editor.new(node, Operation(Op.WHERE, node.format), *choices[node])
        else:
            copies[node] = editor.copy(node, copies)
    result = editor.finish(graph.name, graph.signature, [copies[x] for x in graph.outputs])
    return graph if _work(result) == _work(graph) else result


def _work(graph: Graph) -> list[Operation]:
    return [node.operation for node in graph.nodes if node.operands and node.op is not Op.SHIFT]


@lru_cache(maxsize=1024)
def position_parameters(graph: Graph) -> frozenset[int]:
    """The scalar arguments that a kernel compares with positions, as a source's place is."""
    free: set[Node] = set()
    for node in graph.nodes:
        if node.op is not Op.INPUT and not node.operation.draws and free.issuperset(node.operands):
            free.add(node)
    tests = [node for node in free if node.op in COMPARISONS and node.varying]
    return frozenset(x.slot for x in needed_for(tests, graph.nodes) if x.op is Op.PARAMETER)


@lru_cache(maxsize=1024)
def with_constants(graph: Graph, spellings: Sequence[tuple[int, str]]) -> Graph:
    """With constants for some scalar arguments. Each is given by its slot and its hex spelling."""
    editor, copies, values = GraphEditor(renumbers=False), dict[Node, Node](), dict(spellings)
    for node in graph.nodes:
        if node.op is Op.PARAMETER and node.slot in values:
            value = exact.literal(float.fromhex(values[node.slot]), node.format)
            copies[node] = editor.new(node, Operation(Op.CONSTANT, node.format), constant=value)
        else:
            copies[node] = editor.copy(node, copies)
    return editor.finish(graph.name, graph.signature, [copies[x] for x in graph.outputs])
