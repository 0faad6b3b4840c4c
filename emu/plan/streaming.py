"""A kernel whose halos would not fit: they come a block of levels at a time, into windows."""

from collections.abc import Sequence
from dataclasses import replace

from emu.plan.bookkeeping import cell, integer, slid
from emu.plan.compute import BoxComputation
from emu.plan.exchange import Field, exchange_phases
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole
from emu.plan.routines import with_ghosts
from emu.plan.steps import AnyStep, Buffer, along, move
from precision.kernel.graph import HERE, Graph, Op


def streamed(
    graph: Graph,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    fields: Sequence[Field],
    core: CoreRole,
    block: int,
) -> list[AnyStep]:
    # Later blocks still read the old levels, so outputs that replace such inputs are held back.
    reread = [each.buffer for each in fields if each.halo.before[0] or each.halo.after[0]]
    staged = [
        Buffer(f"staged {each.name}", each.format, core.tile) if each in reread else each
        for each in outputs
    ]
    level, (passes, rest) = cell("level"), divmod(core.tile[0], block)
    crossing = [each for each in fields if each.crosses_cores]

    def one_block(levels: int) -> list[AnyStep]:
        part = CoreRole((replace(core.roles[0], extent=levels), *core.roles[1:]))
        windows = {each.buffer: _window(each, part) for each in crossing}
        steps = [_fill(window, buffer, part) for buffer, window in windows.items()]
        for phase in exchange_phases(list(windows.values()), part, along=(1, 2)):
            steps += phase.opening + phase.closing
        sources = [windows[each].buffer if each in windows else each for each in inputs]
        steps += BoxComputation(graph, sources, staged, (HERE, part.tile)).steps()
        return slid(steps, 0, level, {*inputs, *staged})

    steps = [step for each in exchange_phases(fields, core, along=(0,)) for step in each.opening]
    steps.append(integer(None, level, 0))
    if passes:
        steps.append(Loop(passes, (*one_block(block), integer(Op.ADD, level, level, block))))
    if rest:
        steps += one_block(rest)
    pairs = zip(outputs, staged, strict=True)
    return steps + [move(a.view(HERE, core.tile), b.whole()) for a, b in pairs if a is not b]


def _window(field: Field, part: CoreRole) -> Field:
    shape, start = with_ghosts(field.part_of(part.tile), field.halo)
    name = f"window on {field.buffer.name}"
    return replace(field, buffer=Buffer(name, field.buffer.format, shape, start))


def _fill(window: Field, source: Buffer, part: CoreRole) -> AnyStep:
    """The core's own points, with their ghosts along z."""
    start = along(HERE, 0, window.buffer.start[0])
    shape = along(window.part_of(part.tile), 0, window.buffer.shape[0])
    return move(window.buffer.view(start, shape), source.view(start, shape, window.spans))
