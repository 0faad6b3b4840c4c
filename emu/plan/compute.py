"""A kernel's graph as vector steps on one box of a tile, in the order written."""

import math
from collections.abc import Sequence

from emu.plan.steps import UNIT, AnyStep, Buffer, Immediate, Place, Step, View, move
from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved, triple
from precision.kernel.reach import Reach, reaches, resolve

_NOT_COMPUTED = (Op.INPUT, Op.PARAMETER, Op.CONSTANT, Op.SHIFT)
_NOWHERE = (False,) * 3


class BoxComputation:
    """Computes the outputs on the box at `start`, and whatever rim their stages need.

    An output may be one of the input buffers: it is then written only when the input is spent.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        box: tuple[Triple, Triple],
    ) -> None:
        self.graph, self.inputs, self.outputs = graph, inputs, outputs
        self.start, self.shape = box
        self.reaches = reaches(graph)[0]
        self.homes: dict[Node, Buffer] = {}
        self.last_reader: dict[Node | Buffer, float] = {}
        readers = [(node.number, node.operands) for node in graph.nodes if node.op is not Op.SHIFT]
        for number, operands in [*readers, (math.inf, graph.outputs)]:
            for source, _ in map(resolve, operands):
                self.last_reader[inputs[source.slot] if source.op is Op.INPUT else source] = number

    def steps(self) -> list[AnyStep]:
        computed = [self._step(node) for node in self.graph.nodes if node.op not in _NOT_COMPUTED]
        return [*computed, *self._deliveries()]

    def _step(self, node: Node) -> Step:
        start, shape = HERE, UNIT
        if node.varying:
            reach = self.reaches[node]
            start = moved(self.start, reach.low)
            shape = triple(self.shape[a] + reach.high[a] - reach.low[a] for a in range(3))
        operands = tuple(self._read(each, start, shape) for each in node.operands)
        self.homes[node] = self._home(node, start, shape)
        place = Place(node.number, start if node.varying else None, node.slot)
        target = self.homes[node].view(start, shape)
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
            return self.homes[source].view(HERE, shape, _NOWHERE)
        return self.homes[source].view(moved(start, offset), shape)

    def _home(self, node: Node, start: Triple, shape: Triple) -> Buffer:
        """The output itself if that is safe, or else a spent operand's buffer, or a new one."""
        is_whole_box = (start, shape) == (self.start, self.shape)
        if is_whole_box and self.reaches.get(node, Reach()) == Reach():
            for output, buffer in zip(self.graph.outputs, self.outputs, strict=True):
                if output is node and self._is_spent(buffer, node):
                    return buffer
        for operand in node.operands:
            home = self.homes.get(operand)
            if (
                home is not None
                and home not in self.outputs
                and (home.format, home.start, home.shape) == (node.format, start, shape)
                and self._is_spent(operand, node)
            ):
                return home
        return Buffer(f"node {node.number} at {self.start}", node.format, shape, start)

    def _is_spent(self, what: Node | Buffer, writer: Node) -> bool:
        """Whether `writer` may overwrite it: nothing reads it later, or now at an offset."""
        shifted = [each.operands[0] for each in writer.operands if each.op is Op.SHIFT]
        holders = [self.inputs[each.slot] if each.op is Op.INPUT else each for each in shifted]
        return self.last_reader.get(what, -1) <= writer.number and what not in holders

    def _deliveries(self) -> list[AnyStep]:
        """Move the remaining outputs home, setting aside any source that a move would spoil."""
        pending = {
            buffer.view(self.start, self.shape): self._read(node, self.start, self.shape)
            for node, buffer in zip(self.graph.outputs, self.outputs, strict=True)
        }
        pending = {target: source for target, source in pending.items() if target != source}
        steps: list[AnyStep] = []
        while pending:
            sources = {target: each for target, each in pending.items() if isinstance(each, View)}
            in_use = {source.buffer for source in sources.values()}
            free = next((target for target in pending if target.buffer not in in_use), None)
            if free is not None:
                steps.append(move(free, pending.pop(free)))
                continue
            overwritten = {target.buffer for target in pending}
            target = next(each for each in sources if sources[each].buffer in overwritten)
            name = f"aside {len(steps)} at {self.start}"
            aside = Buffer(name, target.buffer.format, self.shape).whole()
            steps.append(move(aside, sources[target]))
            pending[target] = aside
        return steps
