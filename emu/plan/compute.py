"""A kernel's graph as vector steps on one box of a tile, in the order written."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from emu.plan.masks import Box, TileMasks, hull, volume
from emu.plan.steps import UNIT, AnyStep, Buffer, Immediate, Place, Step, View, move
from precision.formats import BOOL
from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved

_NOT_COMPUTED = (Op.INPUT, Op.PARAMETER, Op.CONSTANT, Op.SHIFT)
_NO_AXES = (False,) * 3
_NO_MASKS = TileMasks()


class BoxComputation:
    """Computes the outputs on a box, and each other value on the box on which it is needed.

    That is larger where stencils read a margin, and smaller or empty under one of the `masks`.
    An output may be one of the input buffers: it is then written only when the input is dead.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        box: Box,
        masks: TileMasks = _NO_MASKS,
    ) -> None:
        self.graph, self.inputs, self.outputs = graph, inputs, outputs
        self.start, self.shape = box
        self.buffers: dict[Node, Buffer] = {}
        self._boxes: dict[Node, Box] = {}
        # For a known mask, or a `where` on one: the boxes where it is true, and where it is false.
        self._cells: dict[Node, tuple[list[Box], list[Box]]] = {}
        self._taken: dict[Node, Node] = {}  # For a `where` that takes one side only: that side.
        self._find_boxes(masks)
        self._computed = [node for node in graph.nodes if self._is_computed(node)]
        self._order = {node: number for number, node in enumerate(self._computed)}
        self._last_reader: dict[Node | Buffer, float] = {}
        self._readers = Counter[Node]()
        self._read_at_offsets: set[Node] = set()
        readers = [(self._order[node], self._operands(node)) for node in self._computed]
        for number, operands in [*readers, (math.inf, graph.outputs)]:
            for source, offset in map(self._resolve, operands):
                self._last_reader[self._holder(source)] = number
                self._readers[source] += 1
                self._read_at_offsets.update([source] if offset != HERE else [])
        self._destinations = dict(self._find_destinations())

    def steps(self) -> list[AnyStep]:
        computed = [step for node in self._computed for step in self._steps_of(node)]
        return [*computed, *self._output_moves()]

    def _find_boxes(self, masks: TileMasks) -> None:
        known = masks.known(self.graph)

        def need(node: Node, box: Box) -> None:
            box = (moved(box[0], node.offset), box[1]) if node.varying else (HERE, UNIT)
            source = node.operands[0] if node.op is Op.SHIFT else node
            earlier = self._boxes.get(source, box)
            self._boxes[source] = box if earlier == box else hull([earlier, box])

        for output in self.graph.outputs:
            need(output, (self.start, self.shape))
        for node in reversed(self.graph.nodes):
            if not (box := self._boxes.get(node)):
                continue
            if node in known and node.varying:
                self._cells[node] = masks.cells(node, box)
            elif node.op is Op.WHERE and node.operands[0] in known and node.varying:
                self._cells[node] = sides = masks.cells(node.operands[0], box)
                for operand, cells in zip(node.operands[1:], sides, strict=True):
                    if cells:
                        need(operand, hull(cells))
                        self._taken.update({} if all(sides) else {node: operand})
            else:
                for operand in node.operands:
                    need(operand, box)

    def _is_computed(self, node: Node) -> bool:
        return node in self._boxes and node.op not in _NOT_COMPUTED and node not in self._taken

    def _operands(self, node: Node) -> Sequence[Node]:
        """The operands that a node's steps read. A condition that is known in advance is not."""
        if node not in self._cells:
            return node.operands
        return node.operands[1:] if node.op is Op.WHERE else ()

    def _resolve(self, node: Node) -> tuple[Node, Triple]:
        """The node whose values `node` stands for, and at what offset."""
        offset = HERE
        while node.op is Op.SHIFT or node in self._taken:
            node, offset = self._taken.get(node) or node.operands[0], moved(offset, node.offset)
        return node, offset

    def _holder(self, source: Node) -> Node | Buffer:
        return self.inputs[source.slot] if source.op is Op.INPUT else source

    def _find_destinations(self) -> Iterator[tuple[Node, Buffer]]:
        """The output that each node had best be computed in.

        The larger side of a `where` goes there too, so that only the other is moved.
        """
        for output, buffer in reversed(list(zip(self.graph.outputs, self.outputs, strict=True))):
            node, offset = self._resolve(output)
            while offset == HERE and node not in self._read_at_offsets:
                if self._boxes.get(node) != (self.start, self.shape):
                    break
                yield node, buffer
                if node not in self._cells or node.op is not Op.WHERE:
                    break
                true, false = map(volume, self._cells[node])
                node, offset = self._resolve(node.operands[1 if true > false else 2])
                if self._readers[node] > 1:
                    break

    def _steps_of(self, node: Node) -> list[Step]:
        start, shape = self._boxes[node]
        self.buffers[node] = buffer = self._allocate(node, start, shape)
        if node in self._cells:
            return list(self._patches(node, buffer))
        operands = tuple(self._read(operand, start, shape) for operand in node.operands)
        place = Place(node.number, start if node.varying else None, node.slot)
        return [
            Step(node.operation, buffer.view(start, shape), operands, place, source=node.source)
        ]

    def _patches(self, node: Node, buffer: Buffer) -> Iterator[Step]:
        """The moves that put a known mask together, or a `where` on one."""
        for side, cells in enumerate(self._cells[node]):
            for cell in cells:
                source: View | Immediate = Immediate(BOOL, not side)
                if node.op is Op.WHERE:
                    source = self._read(node.operands[1 + side], *cell)
                if source != (target := buffer.view(*cell)):
                    yield move(target, source)

    def _read(self, operand: Node, start: Triple, shape: Triple) -> View | Immediate:
        source, offset = self._resolve(operand)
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
        destination = self._destinations.get(node)
        if destination is not None and self._is_dead(destination, node):
            return destination
        for operand, _ in map(self._resolve, self._operands(node)):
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
        sources = map(self._resolve, self._operands(writer))
        shifted = [self._holder(source) for source, offset in sources if offset != HERE]
        return self._last_reader.get(value, -1) <= self._order[writer] and value not in shifted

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
