"""Lowering of f32x2 (double-single) steps to steps on their high and low f32 words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from emu.plan.steps import Buffer, Immediate, Step, View, packed
from precision import pairs
from precision.formats import F32
from precision.kernel.double_single import operation_in_words
from precision.kernel.graph import Node, Op, Operation

Words = Sequence[View | Immediate]  # The high word, and the low one.


def in_words(steps: Sequence[Step], low_words: Mapping[Buffer, Buffer]) -> list[Step]:
    """Lower f32x2 steps, which refer to each value by the buffer of its high word."""

    def views(view: object) -> list[View]:
        assert isinstance(view, View)
        return [view, replace(view, buffer=low_words[view.buffer])]

    def words(operand: object) -> Words:
        if isinstance(operand, Immediate):
            return [Immediate(F32, float(word)) for word in pairs.split(operand.value)]
        return views(operand)

    lowered = []
    for step in steps:
        lowered += word_steps(step.operation, views(step.target), [*map(words, step.operands)])
    return lowered


def word_steps(
    operation: Operation | None, target: Sequence[View], operands: Sequence[Words]
) -> list[Step]:
    """Lower one f32x2 operation. The target may be an operand, and may have stride 0 along z."""
    shape, steps = target[0].shape, list[Step]()
    if shape[0] > 1 and not target[0].strides[0]:
        for z in range(shape[0]):
            layers = [_layer(operand, z) for operand in operands]
            steps += word_steps(operation, _layer(target, z), layers)
        return steps
    if operation is None:
        return [Step(None, view, (word,)) for view, word in zip(target, operands[0], strict=True)]
    graph = operation_in_words(operation, len(operands))
    inputs = [word for operand in operands for word in operand]
    locations = {node: inputs[node.slot] for node in graph.nodes if node.op is Op.INPUT}
    locations.update(zip(graph.outputs, target, strict=True))
    last_reader = {operand: node for node in graph.nodes for operand in node.operands}
    live: dict[Node, int] = {}  # The number of the scratch buffer that holds each live value.
    for node in graph.nodes:
        if node.op is Op.INPUT:
            continue
        live = {value: n for value, n in live.items() if last_reader[value] is not node}
        if node not in locations:
            live[node] = min(set(range(len(live) + 1)) - set(live.values()))
            scratch = Buffer(f"word {live[node]}", F32, (1, 1, target[0].size))
            locations[node] = View(scratch, 0, shape, packed(shape))
        result = locations[node]
        assert isinstance(result, View)
        steps.append(Step(node.operation, result, tuple(map(locations.__getitem__, node.operands))))
    return steps


def _layer(words: Words, z: int) -> list[View]:
    return [word.layers(0, z, 1) if isinstance(word, View) else word for word in words]  # type: ignore[misc]
