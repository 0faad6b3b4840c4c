"""Pads 16-bit values to 32-bit cells, where only then a tile's rows fill a word of the unpackers.

A routine copies such an array into wide cells, works there, and copies it back if it changed it.
"""

from collections import Counter
from dataclasses import replace

from emu.machines.schema import TensixParameters
from emu.plan.steps import Buffer, View, counted_steps, move, target_of
from emu.targets.rounds.program import CoreProgram, Round, step_views
from emu.targets.tensix.costs import distinct_values, is_scattered, step_cost
from emu.targets.tensix.dataflow import rehoused, with_steps
from emu.targets.tensix.instructions import Repacking, WideBuffer


def widened(params: TensixParameters, program: CoreProgram) -> CoreProgram:
    """The program with wide cells for each buffer whose copies cost less than they save."""
    rounds = [round for round, _ in program.rounds()]
    lists = (part for round in rounds for part in (round.opening, round.meanwhile))
    steps = [step for part in lists for step, _ in counted_steps(part)]
    gathered = Counter[Buffer]()  # The values that wide cells would spare a RISC-V core.
    for view in (view for step in steps if step.operation for view in step_views(step)):
        if view.buffer.format.bits == 16 and _fills_half_a_word(params, view):
            gathered[view.buffer] += distinct_values(view)
    in_messages = {view.buffer for round in rounds for view in round.views}
    twins = {
        buffer: _twin(buffer)
        for buffer, values in gathered.items()
        if buffer not in in_messages
        and values * params.scalar_cycles.value > _copying_cycles(params, buffer)
    }
    if not twins:
        return program
    written = {target_of(step).buffer for step in steps}
    arrays = [
        (own.whole(), twin.whole()) for own, twin in twins.items() if own.argument is not None
    ]
    first = Round([Repacking(None, twin, (own,)) for own, twin in arrays])
    last = Round([Repacking(None, own, (twin,)) for own, twin in arrays if own.buffer in written])
    sections = with_steps(program, lambda part: [rehoused(step, twins) for step in part]).sections
    sections[0].insert(0, first)
    sections[-1].append(last)
    return CoreProgram(sections, program.order)


def _twin(buffer: Buffer) -> WideBuffer:
    name = f"wide {buffer.name}"
    return WideBuffer(name, buffer.format, buffer.shape, buffer.start, original=buffer)


def _fills_half_a_word(params: TensixParameters, view: View) -> bool:
    if not is_scattered(params, view):
        return False
    return not is_scattered(params, replace(view, buffer=_twin(view.buffer)))


def _copying_cycles(params: TensixParameters, buffer: Buffer) -> float:
    """The cycles of copying an array to wide cells and back. Scratch needs no copies."""
    if buffer.argument is None:
        return 0
    return 2 * step_cost(params, move(_twin(buffer).whole(), buffer.whole())).cycles
