"""The ways in which a core goes through its tile of a kernel, and fits the halo exchange in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, takewhile
from operator import or_

from emu.ir.boundaries import Boundary
from emu.plan.compute import BoxComputation, staged_outputs
from emu.plan.exchange import Field, Phase, exchange_phases
from emu.plan.loops import Loop
from emu.plan.masks import Box, TileMasks
from emu.plan.placement import CoreRole
from emu.plan.rims import Stage
from emu.plan.routines import with_ghosts
from emu.plan.scalars import assign, int_op, int_var, offset_steps
from emu.plan.steps import AnyStep, Buffer, Step, View, Wait, along, move, target_of
from precision.kernel.graph import HERE, Graph, Op, Triple, triple
from precision.kernel.reach import Halo, reaches

SIMD_BITS = 16  # Only values this narrow gain by lying in contiguous columns.


@dataclass(frozen=True)
class TileWork:
    """A kernel on one core. `fields` are the inputs with halos. Each method gives its steps."""

    graph: Graph
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    fields: Sequence[Field]
    core: CoreRole
    masks: TileMasks
    stream_words: int

    def whole(self) -> list[AnyStep]:
        """The exchange, and then each operation on the whole tile.

        If only sends are still under way, the wait for them comes when their arrays are written.
        """
        exchange, work = self._exchange(self.fields), self._on(self.outputs, (HERE, self.core.tile))
        if not (self.stream_words and exchange and isinstance(exchange[-1], Wait)):
            return exchange + work
        sent = {field.buffer for field in self.fields}
        early = list(takewhile(lambda step: target_of(step).buffer not in sent, work))
        return [*exchange[:-1], *early, exchange[-1], *work[len(early) :]]

    def overlapped(self, by_operations: bool) -> list[AnyStep]:
        """The interior while the halos travel; or `by_operations`, those that need no ghosts."""
        phases = exchange_phases(self.fields, self.core)
        waiting = [phase for phase in phases if phase.waits]
        late = self._on(self.outputs, (HERE, self.core.tile))
        early = self._without_ghosts(late) if by_operations and waiting else []
        del late[: len(early)]
        if waiting and not early and (interior := self._interior()):
            # The outer strips still read the old values of arrays that are updated in place.
            staged, write_back = staged_outputs(self.outputs, self._reread, self.core.tile)
            early, strips = self._on(staged, interior), _outer_strips(self.core.tile, interior)
            late = [step for box in strips for step in self._on(staged, box)] + write_back
        return [*_interleaved(phases, waiting, early), *late]

    def in_strips(self, strips: int) -> list[AnyStep]:
        """Some rows at a time. What the next strip still reads is overwritten only after it."""
        depth, height, width = self.core.tile
        rows = max(self._halo.before[1], math.ceil(height / strips))
        steps, write_back = self._exchange(self.fields), list[AnyStep]()
        for top in range(0, height, rows):
            start, shape = box = (0, top, 0), (depth, min(rows, height - top), width)
            staged = {
                output: Buffer(f"row {top} of {output.name}", output.format, shape, start)
                for output in self.outputs
                if output in self._reread
            }
            own = self._on([staged.get(output, output) for output in self.outputs], box)
            moves = [move(output.view(*box), buffer.whole()) for output, buffer in staged.items()]
            if len(self.outputs) == len(moves) == 1 and (both := _merged(own[-1], moves[0])):
                own, moves = own[:-1], [both]
            steps, write_back = steps + own + write_back, list(moves)
        return steps + write_back

    def in_stages(self, stages: Sequence[Stage]) -> list[AnyStep]:
        """With an exchange before each stage, in place of rims."""
        steps, held, tile = list[AnyStep](), list(self.inputs), self.core.tile
        for graph, ghosts in stages:
            fields: dict[Buffer, Field] = {}
            for buffer, array, halo in zip(
                held, graph.signature.arrays, reaches(graph)[1], strict=True
            ):
                if halo:
                    wider = fields[buffer].halo | halo if buffer in fields else halo
                    fields[buffer] = Field(buffer, array.spans, (Boundary(),) * 3, wider)
            results = [
                Buffer(f"shared {slot}", node.format, *with_ghosts(tile, own))
                for slot, node, own in zip(count(len(held)), graph.outputs, ghosts)
            ]
            stage = replace(self, graph=graph, inputs=tuple(held), outputs=results or self.outputs)
            steps += replace(stage, fields=list(fields.values())).whole()
            held += results
        return steps

    def streamed(self, block: int) -> list[AnyStep]:
        """For halos that would not fit: strip-mined along z, `block` levels at a time."""
        core, fields = self.core, self.fields
        # Later blocks still read the old levels of arrays that are updated in place.
        reread = [field.buffer for field in fields if field.halo.before[0] or field.halo.after[0]]
        staged, write_back = staged_outputs(self.outputs, reread, core.tile)
        level, (full_blocks, rest) = int_var("level"), divmod(core.tile[0], block)
        crossing = [field for field in fields if field.crosses_cores]

        # A single column of points is a contiguous vector only if its neighbours lie apart.
        by_columns = self.stream_words > 0 and core.tile[1:] == (1, 1)

        def one_block(levels: int) -> list[AnyStep]:
            part = core.with_depth(levels)
            windows = {field.buffer: _window(field, part, by_columns) for field in crossing}
            steps = [_fill(window, buffer, part) for buffer, window in windows.items()]
            for phase in exchange_phases(list(windows.values()), part, along=(1, 2)):
                steps += phase.start + phase.finish
            sources = [windows[x].buffer if x in windows else x for x in self.inputs]
            steps += BoxComputation(self.graph, sources, staged, (HERE, part.tile)).steps()
            return offset_steps(steps, 0, level, {*self.inputs, *staged})

        steps = [
            step for phase in exchange_phases(fields, core, along=(0,)) for step in phase.start
        ]
        steps.append(assign(level, 0))
        if full_blocks:
            steps.append(
                Loop(full_blocks, (*one_block(block), int_op(Op.ADD, level, level, block)))
            )
        if rest:
            steps += one_block(rest)
        return steps + write_back

    @property
    def _halo(self) -> Halo:
        return reduce(or_, (field.halo for field in self.fields), Halo())

    @property
    def _reread(self) -> list[Buffer]:
        return [field.buffer for field in self.fields]

    def _exchange(self, fields: Sequence[Field]) -> list[AnyStep]:
        phases = exchange_phases(fields, self.core, stream_words=self.stream_words)
        return [step for phase in phases for step in phase.start + phase.finish]

    def _on(self, outputs: Sequence[Buffer], box: Box) -> list[AnyStep]:
        return BoxComputation(self.graph, self.inputs, outputs, box, self.masks).steps()

    def _interior(self) -> Box | None:
        """The points that need no ghosts."""
        halo, tile = self._halo, self.core.tile
        shape = (tile[0], *(tile[axis] - halo.before[axis] - halo.after[axis] for axis in (1, 2)))
        return ((0, *halo.before[1:]), triple(shape)) if min(shape) > 0 else None

    def _without_ghosts(self, steps: list[AnyStep]) -> list[AnyStep]:
        """The first steps, if they need no ghosts and have at least as many elements as those."""
        tile = self.core.tile
        own = {field.buffer: field.buffer.view(HERE, tile, field.spans) for field in self.fields}

        def is_early(step: AnyStep) -> bool:
            assert isinstance(step, Step)
            views = (operand for operand in step.operands if isinstance(operand, View))
            return target_of(step).buffer not in own and all(
                own.get(v.buffer, v) == v for v in views
            )

        early = list(takewhile(is_early, steps))
        work = sum(target_of(step).size for step in early)
        return early if work >= sum(buffer.size - math.prod(tile) for buffer in own) > 0 else []


def _interleaved(
    phases: list[Phase], waiting: list[Phase], work: list[AnyStep]
) -> Iterator[AnyStep]:
    """The exchange, with a share of the work before each wait."""
    done = 0
    for phase in phases:
        yield from phase.start
        if phase.waits:
            share = len(work) * (waiting.index(phase) + 1) // len(waiting)
            yield from work[done:share]
            done = share
        yield from phase.finish


def _merged(last: AnyStep, write_back: Step) -> Step | None:
    """The step that fills a staged strip, made to write the output itself, if that may wait."""
    output = write_back.target
    assert isinstance(output, View)
    if not isinstance(last, Step) or (last.target,) != write_back.operands:
        return None
    views = (operand for operand in last.operands if isinstance(operand, View))
    is_safe = all(view.buffer != output.buffer or view == output for view in views)
    return replace(last, target=output) if is_safe else None


def _outer_strips(tile: Triple, interior: Box) -> Iterator[Box]:
    (_, top, left), (depth, height, width) = interior
    boxes = [
        ((0, 0, 0), (depth, top, tile[2])),
        ((0, top + height, 0), (depth, tile[1] - top - height, tile[2])),
        ((0, top, 0), (depth, height, left)),
        ((0, top, left + width), (depth, height, tile[2] - left - width)),
    ]
    return (box for box in boxes if all(box[1]))


def _window(field: Field, part: CoreRole, by_columns: bool) -> Field:
    shape, start = with_ghosts(field.shape_in(part.tile), field.halo)
    name = f"window on {field.buffer.name}"
    format = field.buffer.format
    by_columns = by_columns and format.bits <= SIMD_BITS
    return replace(field, buffer=Buffer(name, format, shape, start, by_columns=by_columns))


def _fill(window: Field, source: Buffer, part: CoreRole) -> AnyStep:
    """Copy the core's own points into a window, with their ghosts along z."""
    start = along(HERE, 0, window.buffer.start[0])
    shape = along(window.shape_in(part.tile), 0, window.buffer.shape[0])
    return move(window.buffer.view(start, shape), source.view(start, shape, window.spans))
