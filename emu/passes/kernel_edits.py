"""Joining kernel statements and cutting them up, for the optimiser and for schedules.

Nothing here asks whether that is legal. Equal edits give the same graph, so that they share code.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

from emu.ir.boundaries import Boundary
from emu.ir.operations import Apply
from emu.ir.variable import Variable
from precision.kernel.editing import GraphEditor, subgraph
from precision.kernel.graph import ArrayType, Graph, Node, Op

_MOST_NAMES = 4


def with_graph(statement: Apply, graph: Graph, **changes: object) -> Apply:
    """The statement with another graph, less the operands that this does not read."""
    reads = changes.pop("reads", statement.reads)
    assert isinstance(reads, tuple)
    graph, slots = _without_unused_inputs(graph)
    reads = tuple(reads[slot] for slot in slots)
    return replace(statement, reads=reads, graph=graph, core_graph=None, **changes)  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _without_unused_inputs(graph: Graph) -> tuple[Graph, tuple[int, ...]]:
    slots = tuple(sorted({node.slot for node in graph.nodes if node.op is Op.INPUT}))
    if len(slots) == len(graph.signature.arrays):
        return graph, slots
    editor, copies = GraphEditor(renumbers=False), dict[Node, Node]()
    for node in graph.nodes:
        is_input = node.op is Op.INPUT
        copies[node] = (
            editor.input(node, slots.index(node.slot)) if is_input else editor.copy(node, copies)
        )
    signature = replace(graph.signature, arrays=tuple(graph.signature.arrays[n] for n in slots))
    return editor.finish(graph.name, signature, [copies[x] for x in graph.outputs]), slots


def only_writing(statement: Apply, wanted: Collection[Variable]) -> Apply:
    kept = tuple(n for n, variable in enumerate(statement.writes) if variable in wanted)
    if len(kept) == len(statement.writes):
        return statement
    writes = tuple(statement.writes[n] for n in kept)
    return with_graph(statement, _with_outputs(statement.on_cores, kept), writes=writes)


@lru_cache(maxsize=1024)
def _with_outputs(graph: Graph, kept: tuple[int, ...]) -> Graph:
    return subgraph(graph, [graph.outputs[n] for n in kept])


def fused(first: Apply, second: Apply, wanted: Collection[Variable]) -> Apply:
    """One kernel that does both. Of the first's results, it writes those that are `wanted`."""
    operands = list(zip(first.reads, first.on_cores.signature.arrays, strict=True))
    sources = []
    for operand in zip(second.reads, second.on_cores.signature.arrays, strict=True):
        if operand[0] in first.writes:
            sources.append(-1 - first.writes.index(operand[0]))
            continue
        operands += [] if operand in operands else [operand]
        sources.append(operands.index(operand))
    kept = tuple(n for n, variable in enumerate(first.writes) if variable in wanted)
    arrays = tuple(array for _, array in operands)
    graph = _fused(
        first.on_cores, second.on_cores, arrays, tuple(sources), kept, len(first.numbers)
    )
    return with_graph(
        second,
        graph,
        reads=tuple(variable for variable, _ in operands),
        writes=(*(first.writes[n] for n in kept), *second.writes),
        numbers=(*first.numbers, *second.numbers),
        is_conversion=False,
    )


@lru_cache(maxsize=4096)
def _fused(
    first: Graph,
    second: Graph,
    arrays: tuple[ArrayType, ...],
    sources: tuple[int, ...],
    kept: tuple[int, ...],
    scalars: int,
) -> Graph:
    """The second's input n is slot `sources[n]`, or else the first's output `-1 - sources[n]`."""
    editor, copies = GraphEditor(), dict[Node, Node]()
    for node in first.nodes:
        copies[node] = editor.copy(node, copies)
    results, copies = [copies[node] for node in first.outputs], {}
    for node in second.nodes:
        if node.op is Op.INPUT:
            source = sources[node.slot]
            copies[node] = results[-1 - source] if source < 0 else editor.input(node, source)
        elif node.op is Op.PARAMETER:
            copies[node] = editor.add(node, slot=node.slot + scalars)
        elif node.op is Op.SHIFT:
            offset = second.offset_into(node.operands[0], node.offset)
            copies[node] = editor.shifted(copies[node.operands[0]], offset, node)
        else:
            copies[node] = editor.copy(node, copies)
    names = list(dict.fromkeys(f"{first.name}+{second.name}".split("+")))[:_MOST_NAMES]
    signature = replace((first if first.index_axes else second).signature, arrays=arrays)
    outputs = [*(results[n] for n in kept), *(copies[node] for node in second.outputs)]
    return editor.finish("+".join(names), signature, outputs)


def split(statement: Apply, nodes: Sequence[Node]) -> tuple[Apply, Apply]:
    """A kernel that stores some of a statement's values in periodic arrays, and the rest."""
    first, second = _split(statement.on_cores, tuple(nodes))
    model = replace(statement.writes[0], boundaries=(Boundary(),) * 3)
    stored = tuple(replace(model, format=node.format) for node in nodes)
    reads = (*statement.reads, *stored)
    return with_graph(statement, first, writes=stored), with_graph(statement, second, reads=reads)


@lru_cache(maxsize=256)
def _split(graph: Graph, nodes: tuple[Node, ...]) -> tuple[Graph, Graph]:
    return subgraph(graph, nodes), subgraph(graph, graph.outputs, nodes)
