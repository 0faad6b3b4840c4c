"""A kernel on every tile: the halo exchange, and the work that may overlap it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import count
from operator import or_

from emu.ir.boundaries import Boundary, Edge
from emu.machines.schema import WorkKind
from emu.plan.compute import BoxComputation, staged_outputs
from emu.plan.exchange import Field, exchange_phases, exchanged_halo
from emu.plan.loops import Loop
from emu.plan.masks import Box, TileMasks, profiles_in_tile
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.rims import Stage, stages_of
from emu.plan.routines import Routine, TileLayout, with_ghosts
from emu.plan.scalars import assign, int_op, int_var, offset_steps
from emu.plan.steps import AnyStep, Buffer, along, move
from precision.kernel.editing import with_late_leaves
from precision.kernel.graph import HERE, TRANSCENDENTAL, Graph, Op, Triple, triple
from precision.kernel.reach import Halo, reaches


@dataclass(frozen=True)
class KernelRoutine(Routine):
    """`inputs` and `outputs` index `arguments`; an output may take an input's place.

    In a loop, the routine has some `registers` to itself, if the machine has any.
    """

    graph: Graph
    arguments: tuple[TileLayout, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    boundaries: tuple[tuple[Boundary, ...], ...]
    registers: range = range(0)

    waits_for = "halo_wait"

    @property
    def grid(self) -> Triple:
        return self.arguments[self.outputs[0]].grid

    @property
    def name(self) -> str:
        return f"kernel {self.graph.name}"

    @property
    def kind(self) -> WorkKind:  # type: ignore[override]
        if any(node.op in TRANSCENDENTAL for node in self.graph.nodes):
            return "functions"
        return "stencils" if self.halos else "pointwise kernels"

    @property
    def results(self) -> Sequence[int]:
        return self.outputs

    @cached_property
    def halos(self) -> dict[int, Halo]:
        """The halo of each argument that has one, merged if an array is passed twice."""
        merged: dict[int, Halo] = {}
        for slot, halo in enumerate(reaches(self.graph)[1]):
            if halo:
                wanted = exchanged_halo(halo, self.boundaries[slot])
                merged[self.inputs[slot]] = merged.get(self.inputs[slot], Halo()) | wanted
        return merged

    @property
    def can_stream(self) -> bool:  # type: ignore[override]
        crosses = any(any(halo.before[1:] + halo.after[1:]) for halo in self.halos.values())
        return crosses and self.grid[0] > 1

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The parts between which rims may be exchanged. There are none if they may not."""
        return stages_of(self.graph, self.boundaries)

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        role = placement.role_among_holders(self.grid, axis, tile)
        if axis not in self._bounded_axes:  # The ends of a ring are like its middle.
            role = replace(role, first=role.alone, last=role.alone)
        if not placement.optimized or (placement.block and self.can_stream):
            return role
        split = placement.split(axis, self.grid[axis])
        origin = split.start(tile % split.parts)
        seen = profiles_in_tile(self.graph, self.grid, axis, origin, role.extent)
        return replace(role, variant=seen) if seen and role.extent else role

    @cached_property
    def _bounded_axes(self) -> set[int]:
        edges = (self.boundaries[self.inputs.index(argument)] for argument in self.halos)
        return {n for own in edges for n in range(3) if own[n].edge is not Edge.PERIODIC}

    def rings(self, placement: Placement) -> Sequence[int]:
        return [axis for axis in (1, 2) if len(self._periodic_sides(axis)) == 1]

    def wraps(self, placement: Placement) -> bool:
        return any(
            self._periodic_sides(axis) and placement.split(axis, self.grid[axis]).parts > 2
            for axis in (1, 2)
        )

    def _periodic_sides(self, axis: int) -> set[int]:
        return {
            side
            for argument, halo in self.halos.items()
            if self.boundaries[self.inputs.index(argument)][axis].edge is Edge.PERIODIC
            for side, widths in enumerate((halo.before, halo.after))
            if widths[axis]
        }

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers = self.buffers(placement)
        inputs, outputs = [buffers[n] for n in self.inputs], [buffers[n] for n in self.outputs]
        fields, masks = [], TileMasks.of([role.variant for role in core.roles])
        for argument, halo in self.halos.items():
            slot = self.inputs.index(argument)
            spans = self.graph.signature.arrays[slot].spans
            fields.append(Field(buffers[argument], spans, self.boundaries[slot], halo))
        if placement.block and any(field.crosses_cores for field in fields):
            return _streamed_steps(self.graph, inputs, outputs, fields, core, placement.block)
        stream_words = 0 if placement.overlap else placement.stream_words
        if placement.exchanges_rims and self.stages:
            return _staged_steps(self.stages, inputs, outputs, core, masks, stream_words)
        phases = exchange_phases(fields, core, stream_words=stream_words)
        graph = with_late_leaves(self.graph) if placement.optimized else self.graph
        if placement.strips > 1:
            exchange = [step for phase in phases for step in phase.start + phase.finish]
            return exchange + _strip_steps(graph, inputs, outputs, fields, core, placement, masks)
        waiting = [phase for phase in phases if phase.waits]
        overlaps = placement.overlap and bool(waiting)
        early, late = _compute_steps(self, graph, buffers, core.tile, overlaps, masks)
        steps: list[AnyStep] = []
        done = 0
        for phase in phases:
            steps += phase.start
            if phase.waits:
                share = len(early) * (waiting.index(phase) + 1) // len(waiting)
                steps += early[done:share]
                done = share
            steps += phase.finish
        return steps + late


@lru_cache(maxsize=64)
def _compute_steps(
    routine: KernelRoutine,
    graph: Graph,
    buffers: tuple[Buffer, ...],
    tile: Triple,
    overlap: bool,
    masks: TileMasks,
) -> tuple[list[AnyStep], list[AnyStep]]:
    """The steps that can run while the halos travel, and the steps that need the halos."""
    inputs = [buffers[n] for n in routine.inputs]
    outputs = [buffers[n] for n in routine.outputs]
    halo = reduce(or_, routine.halos.values(), Halo())
    start = (0, halo.before[1], halo.before[2])
    shape = (tile[0], *(tile[axis] - halo.before[axis] - halo.after[axis] for axis in (1, 2)))
    if not overlap or min(shape) < 1:
        return [], BoxComputation(graph, inputs, outputs, (HERE, tile), masks).steps()

    # The outer strips still read the old values of arrays that are updated in place.
    staged, write_back = staged_outputs(outputs, [buffers[n] for n in routine.halos], tile)
    interior = (start, triple(shape))
    early = BoxComputation(graph, inputs, staged, interior, masks).steps()
    late = [
        step
        for box in _outer_strips(tile, interior)
        for step in BoxComputation(graph, inputs, staged, box, masks).steps()
    ]
    return early, late + write_back


def _outer_strips(tile: Triple, interior: Box) -> Iterator[Box]:
    (_, top, left), (depth, height, width) = interior
    boxes = [
        ((0, 0, 0), (depth, top, tile[2])),
        ((0, top + height, 0), (depth, tile[1] - top - height, tile[2])),
        ((0, top, 0), (depth, height, left)),
        ((0, top, left + width), (depth, height, tile[2] - left - width)),
    ]
    return (box for box in boxes if all(box[1]))


def _strip_steps(
    graph: Graph,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    fields: Sequence[Field],
    core: CoreRole,
    placement: Placement,
    masks: TileMasks,
) -> list[AnyStep]:
    """A kernel strip by strip. What the next strip still reads is overwritten only after it."""
    (depth, height, width), reread = core.tile, {field.buffer for field in fields}
    above = max((field.halo.before[1] for field in fields), default=0)
    rows = max(above, math.ceil(height / placement.strips))
    steps, write_back = list[AnyStep](), list[AnyStep]()
    for top in range(0, height, rows):
        box = (0, top, 0), (depth, min(rows, height - top), width)
        staged = [
            Buffer(f"row {top} of {output.name}", output.format, box[1], box[0])
            if output in reread
            else output
            for output in outputs
        ]
        steps += [*BoxComputation(graph, inputs, staged, box, masks).steps(), *write_back]
        pairs = zip(outputs, staged, strict=True)
        write_back = [
            move(output.view(*box), own.whole()) for output, own in pairs if own != output
        ]
    return steps + write_back


def _staged_steps(
    stages: Sequence[Stage],
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    core: CoreRole,
    masks: TileMasks,
    stream_words: int,
) -> list[AnyStep]:
    """A kernel that exchanges its rims: each stage has an exchange of its own."""
    steps, held, periodic = list[AnyStep](), list(inputs), (Boundary(),) * 3
    for stage in stages:
        fields: dict[Buffer, Field] = {}
        arrays = stage.graph.signature.arrays
        for buffer, array, halo in zip(held, arrays, reaches(stage.graph)[1], strict=True):
            if halo:
                wider = fields[buffer].halo | halo if buffer in fields else halo
                fields[buffer] = Field(buffer, array.spans, periodic, wider)
        for phase in exchange_phases(list(fields.values()), core, stream_words=stream_words):
            steps += phase.start + phase.finish
        results = [
            Buffer(f"shared {slot}", node.format, *with_ghosts(core.tile, ghosts))
            for slot, node, ghosts in zip(count(len(held)), stage.graph.outputs, stage.ghosts)
        ]
        steps += BoxComputation(
            stage.graph, held, results or outputs, (HERE, core.tile), masks
        ).steps()
        held += results
    return steps


def _streamed_steps(
    graph: Graph,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    fields: Sequence[Field],
    core: CoreRole,
    block: int,
) -> list[AnyStep]:
    """A kernel whose halos would not fit, strip-mined along z: `block` levels at a time."""
    # Later blocks still read the old levels of arrays that are updated in place.
    reread = [field.buffer for field in fields if field.halo.before[0] or field.halo.after[0]]
    staged, write_back = staged_outputs(outputs, reread, core.tile)
    level, (full_blocks, rest) = int_var("level"), divmod(core.tile[0], block)
    crossing = [field for field in fields if field.crosses_cores]

    def one_block(levels: int) -> list[AnyStep]:
        part = core.with_depth(levels)
        windows = {field.buffer: _window(field, part) for field in crossing}
        steps = [_fill(window, buffer, part) for buffer, window in windows.items()]
        for phase in exchange_phases(list(windows.values()), part, along=(1, 2)):
            steps += phase.start + phase.finish
        sources = [windows[array].buffer if array in windows else array for array in inputs]
        steps += BoxComputation(graph, sources, staged, (HERE, part.tile)).steps()
        return offset_steps(steps, 0, level, {*inputs, *staged})

    steps = [step for phase in exchange_phases(fields, core, along=(0,)) for step in phase.start]
    steps.append(assign(level, 0))
    if full_blocks:
        steps.append(Loop(full_blocks, (*one_block(block), int_op(Op.ADD, level, level, block))))
    if rest:
        steps += one_block(rest)
    return steps + write_back


def _window(field: Field, part: CoreRole) -> Field:
    shape, start = with_ghosts(field.shape_in(part.tile), field.halo)
    name = f"window on {field.buffer.name}"
    return replace(field, buffer=Buffer(name, field.buffer.format, shape, start))


def _fill(window: Field, source: Buffer, part: CoreRole) -> AnyStep:
    """Copy the core's own points into a window, with their ghosts along z."""
    start = along(HERE, 0, window.buffer.start[0])
    shape = along(window.shape_in(part.tile), 0, window.buffer.shape[0])
    return move(window.buffer.view(start, shape), source.view(start, shape, window.spans))
