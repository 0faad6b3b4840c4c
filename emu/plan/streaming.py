"""A kernel whose halos would not fit, strip-mined along z: a block of levels at a time."""

from collections.abc import Sequence
from dataclasses import replace

from emu.plan.compute import BoxComputation, staged_outputs
from emu.plan.exchange import Field, exchange_phases
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole
from emu.plan.routines import with_ghosts
from emu.plan.scalars import assign, int_op, int_var, offset_steps
from emu.plan.steps import AnyStep, Buffer, along, move
from precision.kernel.graph import HERE, Graph, Op


def streamed_steps(
    graph: Graph,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    fields: Sequence[Field],
    core: CoreRole,
    block: int,
) -> list[AnyStep]:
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
