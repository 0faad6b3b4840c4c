"""A worker's program as text: its rounds of work and messages, with the cycles of the work."""

from collections.abc import Iterator

from emu.ir.printer import indented
from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop, SectionOrder
from emu.plan.printer import operand_text, step_lines
from emu.targets.rounds.program import CoreProgram, Round
from emu.targets.tensix.costs import work_cost


def listing(
    params: TensixParameters, program: CoreProgram, order: SectionOrder | None = None
) -> Iterator[str]:
    for part in program.order if order is None else order:
        if isinstance(part, Loop):
            yield f"loop {part.count} times:"
            yield from indented(listing(params, program, part.body))
        else:
            for round in program.sections[part]:
                cycles = work_cost(params, [*round.opening, *round.meanwhile]).cycles
                yield f"round:  # {cycles} cycles of work"
                yield from indented(_round_lines(round))


def _round_lines(round: Round) -> Iterator[str]:
    yield from step_lines(round.opening)
    for verb, messages in (("send", round.sends), ("receive", round.receives)):
        for channel, view in messages:
            yield f"{verb} {operand_text(view)} on {operand_text(channel)}"
    yield from step_lines(round.meanwhile)
