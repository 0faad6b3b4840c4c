"""A kernel's graph as vector steps on one box of a tile, in the order written."""

import math
from collections.abc import Sequence

from emu.plan.steps import UNIT, AnyStep, Buffer, Immediate, Place, Step, View, move
from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved, triple
from precision.kernel.reach import Reach, reaches, resolve

Box = tuple[Triple, Triple]  # Start and shape.

_NOT_COMPUTED = (Op.INPUT, Op.PARAMETER, Op.CONSTANT, Op.SHIFT)
_NO_AXES = (False,) * 3


class BoxComputation:
    """Computes the outputs on a box, and intermediate values on whatever margin stencils read.

    An output may be one of the input buffers: it is then written only when the input is dead.
    """

    def __init__(
        self, graph: Graph, inputs: Sequence[Buffer], outputs: Sequence[Buffer], box: Box
    ) -> None:
        self.graph, self.inputs, self.outputs = graph, inputs, outputs
        self.start, self.shape = box
        self.reaches = reaches(graph)[0]
        self.buffers: dict[Node, Buffer] = {}
        self.last_reader: dict[Node | Buffer, float] = {}
        readers = [(node.number, node.operands) for node in graph.nodes if node.op is not Op.SHIFT]
        for number, operands in [*readers, (math.inf, graph.outputs)]:
            for source, _ in map(resolve, operands):
                self.last_reader[inputs[source.slot] if source.op is Op.INPUT else source] = number

    def steps(self) -> list[AnyStep]:
        computed = [self._step(node) for node in self.graph.nodes if node.op not in _NOT_COMPUTED]
        return [*computed, *self._output_moves()]

    def _step(self, node: Node) -> Step:
        start, shape = HERE, UNIT
        if node.varying:
            reach = self.reaches[node]
            start = moved(self.start, reach.low)
            shape = triple(self.shape[n] + reach.high[n] - reach.low[n] for n in range(3))
        operands = tuple(self._read(operand, start, shape) for operand in node.operands)
        self.buffers[node] = self._allocate(node, start, shape)
        place = Place(node.number, start if node.varying else None, node.slot)
        target = self.buffers[node].view(start, shape)
        return Step(node.operation, target, operands, place, source=node.source)

    def _read(self, operand: Node, start: Triple, shape: Triple) -> View | Immediate:
        source, offset = resolve(operand)
        if source.op is Op.CONSTANT:
            return Immediate(source.format, source.constant)
        if source.op is Op.PARAMETER:
            return Immediate(source.format, slot=source.slot)
        if source.op is Op.INPUT:
            spans = self.graph.signature.arrays[source.slot].spans
            return self.inputs[source.slot].view(moved(start, offset), shape, spans)
        if not source.varying:
            return self.buffers[source].view(HERE, shape, _NO_AXES)
        return self.buffers[source].view(moved(start, offset), shape)

    def _allocate(self, node: Node, start: Triple, shape: Triple) -> Buffer:
        """Choose a node's buffer: the output if that is safe, a dead operand's, or a new one."""
        is_whole_box = (start, shape) == (self.start, self.shape)
        if is_whole_box and self.reaches.get(node, Reach()) == Reach():
            for output, buffer in zip(self.graph.outputs, self.outputs, strict=True):
                if output is node and self._is_dead(buffer, node):
                    return buffer
        for operand in node.operands:
            reusable = self.buffers.get(operand)
            if (
                reusable is not None
                and reusable not in self.outputs
                and (reusable.format, reusable.start, reusable.shape) == (node.format, start, shape)
                and self._is_dead(operand, node)
            ):
                return reusable
        return Buffer(f"node {node.number} at {self.start}", node.format, shape, start)

    def _is_dead(self, value: Node | Buffer, writer: Node) -> bool:
        """Whether `writer` may overwrite `value`: nothing reads it later, or now at an offset."""
        shifted = [node.operands[0] for node in writer.operands if node.op is Op.SHIFT]
        holders = [self.inputs[node.slot] if node.op is Op.INPUT else node for node in shifted]
        return self.last_reader.get(value, -1) <= writer.number and value not in holders

    def _output_moves(self) -> list[AnyStep]:
        """Copy the remaining outputs as a parallel move, breaking cycles with temporaries."""
        pending = {
            buffer.view(self.start, self.shape): self._read(node, self.start, self.shape)
            for node, buffer in zip(self.graph.outputs, self.outputs, strict=True)
        }
        pending = {target: source for target, source in pending.items() if target != source}
        steps: list[AnyStep] = []
        while pending:
            sources = {target: view for target, view in pending.items() if isinstance(view, View)}
            in_use = {source.buffer for source in sources.values()}
            free = next((target for target in pending if target.buffer not in in_use), None)
            if free is not None:
                steps.append(move(free, pending.pop(free)))
                continue
            overwritten = {target.buffer for target in pending}
            target = next(view for view in sources if sources[view].buffer in overwritten)
            name = f"aside {len(steps)} at {self.start}"
            temporary = Buffer(name, target.buffer.format, self.shape).whole()
            steps.append(move(temporary, sources[target]))
            pending[target] = temporary
        return steps


def staged_outputs(
    outputs: Sequence[Buffer], still_read: Sequence[Buffer], tile: Triple
) -> tuple[list[Buffer], list[AnyStep]]:
    """The outputs, with temporaries for any that are `still_read`, and the copies back."""
    staged, write_back = list(outputs), list[AnyStep]()
    for n, output in enumerate(outputs):
        if output in still_read:
            staged[n] = Buffer(f"staged {output.name}", output.format, tile)
            write_back.append(move(output.view(HERE, tile), staged[n].whole()))
    return staged, write_back
