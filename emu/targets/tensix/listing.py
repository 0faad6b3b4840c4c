"""A worker's program as text: its rounds of work and messages, with the cycles of the work."""

from collections.abc import Iterable, Iterator

from emu.ir.printer import indented
from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop, SectionOrder
from emu.plan.printer import operand_text, step_lines
from emu.plan.steps import AnyStep, counted_steps, target_of
from emu.targets.rounds.program import CoreProgram, Round
from emu.targets.tensix.costs import work_cost
from emu.targets.tensix.fetches import fetches_of
from emu.targets.tensix.instructions import (
    Blocks,
    Chain,
    CircularBuffer,
    Compaction,
    Merge,
)
from emu.targets.tensix.lowering import WorkerPrograms


def home_lines(lowered: WorkerPrograms) -> Iterator[str]:
    """The arguments that stay in SRAM, though the placement spills."""
    for argument, share in sorted(lowered.homes.kept.items()):
        yield f"array_{argument}: {share:.0%} in SRAM"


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
    yield from _work_lines(round.opening)
    for fetch in fetches_of(round):
        tiles = ", ".join(f"{terms} from tile {tile}" for tile, terms in fetch.owners)
        yield (
            f"{operand_text(fetch.target)} = fetch {operand_text(fetch.source)} from term "
            f"{operand_text(fetch.first)} along {'zyx'[fetch.axis]}: {tiles or 'from DRAM'}"
        )
    for verb, messages in (("send", round.sends), ("receive", round.receives)):
        for channel, view in messages:
            yield f"{verb} {operand_text(view)} on {operand_text(channel)}"
    yield from _work_lines(round.meanwhile)


def _work_lines(steps: Iterable[AnyStep]) -> Iterator[str]:
    for step in steps:
        match step:
            case Blocks():
                yield f"in blocks of {step.layers} along {'zyx'[step.axis]}:"
                yield from indented(_block_lines(step))
            case Loop():
                yield "tile by tile:" if isinstance(step, Chain) else f"loop {step.count} times:"
                yield from indented(_work_lines(step.body))
            case Merge():
                ends = [operand_text(end) for end in (step.target, *step.operands)]
                yield f"{ends[0]} = merge {step.lanes} lanes of {ends[1]} into {ends[2]}"
            case Compaction():
                yield f"{operand_text(step.target)} = compact {operand_text(step.operands[0])}"
            case _:
                yield from step_lines([step])


def _block_lines(blocks: Blocks) -> Iterator[str]:
    for buffer in dict.fromkeys(target_of(step).buffer for step, _ in counted_steps([blocks])):
        if isinstance(buffer, CircularBuffer):
            name = operand_text(buffer.whole())
            yield f"{name} is a circular buffer of {buffer.layers} layers"
    for step, lag in zip(blocks.body, blocks.lags, strict=True):
        first, *rest = _work_lines([step])
        yield f"{first}  # {lag} behind" if lag else first
        yield from rest
