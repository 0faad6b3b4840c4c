"""A core's instructions, as the timer's rows."""

from collections.abc import Iterator, Sequence

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.steps import Wait
from emu.targets.timer.model import NONE, Kind, Row
from emu.targets.wafer.costs import cost, total_cost
from emu.targets.wafer.instructions import AnyInstruction, Counted, Instruction

Code = Sequence[AnyInstruction]


def cut_at_loops(code: Code) -> list[tuple[int, Code]]:
    """The loops that send or receive, and the code between them, each with its passes."""
    parts: list[tuple[int, Code]] = []
    start = 0
    for place, each in enumerate(code):
        if isinstance(each, Counted) and each.exchanges:
            parts += [(1, code[start:place]), (each.count, (*each.body, Counted(1, ())))]
            start = place + 1
    return [*parts, (1, code[start:])]


def timer_rows(
    code: Code, channels: Sequence[Channel], parameters: WaferParameters
) -> Iterator[Row]:
    busy = 0
    for instruction in code:
        if isinstance(instruction, Wait):
            row = Row(Kind.WAIT, cost(instruction, parameters).issue)
        elif isinstance(instruction, Instruction) and instruction.wavelets:
            spent = cost(instruction, parameters)
            busy += spent.issue
            ends = (instruction.incoming, instruction.outgoing)
            source, target = (channels.index(end.channel) if end else NONE for end in ends)
            kind = Kind.SEND if instruction.outgoing else Kind.RECEIVE
            row = Row(
                kind if instruction.background else Kind.STREAM,
                spent.arithmetic + spent.copy,
                instruction.wavelets,
                source,
                target,
                instruction.relays * parameters.relay_cycles.value,
            )
        else:
            busy += total_cost([instruction], parameters).cycles
            continue
        yield Row(Kind.BUSY, busy)
        yield row
        busy = 0
    yield Row(Kind.BUSY, busy)
    yield Row(Kind.END)
