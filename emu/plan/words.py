"""An f32x2 operation on views, as the steps on their f32 words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from emu.plan.steps import Buffer, Immediate, Step, View
from precision import pairs
from precision.formats import F32
from precision.kernel.double_single import operation_in_words
from precision.kernel.graph import Node, Op, Operation

Words = Sequence[View | Immediate]  # The high word, and the low one.


def in_words(steps: Sequence[Step], low_words: Mapping[Buffer, Buffer]) -> list[Step]:
    """Steps that name the high words' buffers as if those held whole values."""

    def views(view: object) -> list[View]:
        assert isinstance(view, View)
        return [view, replace(view, buffer=low_words[view.buffer])]

    def words(operand: object) -> Words:
        if isinstance(operand, Immediate):
            return [Immediate(F32, float(word)) for word in pairs.split(operand.value)]
        return views(operand)

    return [
        each
        for step in steps
        for each in word_steps(step.operation, views(step.target), [*map(words, step.operands)])
    ]


def word_steps(
    operation: Operation | None, target: Sequence[View], operands: Sequence[Words]
) -> list[Step]:
    """The target is written last, so it may be an operand. It may stand still along z."""
    depth, height, width = target[0].shape
    if depth > 1 and not target[0].strides[0]:
        return [
            step
            for z in range(depth)
            for step in word_steps(operation, _layer(target, z), [_layer(x, z) for x in operands])
        ]
    if operation is None:
        return [Step(None, view, (word,)) for view, word in zip(target, operands[0], strict=True)]
    graph = operation_in_words(operation, len(operands))
    inputs = [word for each in operands for word in each]
    homes: dict[Node, View | Immediate] = {
        x: inputs[x.slot] for x in graph.nodes if x.op is Op.INPUT
    }
    homes.update(zip(graph.outputs, target, strict=True))
    last_reader = {operand: node for node in graph.nodes for operand in node.operands}
    size, held, steps = math.prod(target[0].shape), dict[Node, int](), []
    for node in (each for each in graph.nodes if each.op is not Op.INPUT):
        held = {each: n for each, n in held.items() if last_reader[each] is not node}
        if node not in homes:
            held[node] = min(set(range(len(held) + 1)) - set(held.values()))
            scratch = Buffer(f"word {held[node]}", F32, (1, 1, size))
            homes[node] = View(scratch, 0, target[0].shape, (height * width, width, 1))
        home = homes[node]
        assert isinstance(home, View)
        steps.append(Step(node.operation, home, tuple(homes[each] for each in node.operands)))
    return steps


def _layer(words: Words, z: int) -> list[View]:
    return [x.layers(0, z, 1) if isinstance(x, View) else x for x in words]  # type: ignore[misc]
