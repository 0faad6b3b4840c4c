"""A core's instructions, as the timer's ops."""

from collections.abc import Iterator, Sequence

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.steps import Wait
from emu.targets.timer.model import NONE, Kind, TimerOp
from emu.targets.wafer.costs import cost, total_cost
from emu.targets.wafer.instructions import AnyInstruction, CountedLoop, Instruction

Code = Sequence[AnyInstruction]


def cut_at_loops(code: Code) -> list[tuple[int, Code]]:
    """The loops that send or receive, and the code between them, each with its passes."""
    parts: list[tuple[int, Code]] = []
    start = 0
    for index, item in enumerate(code):
        if isinstance(item, CountedLoop) and item.exchanges:
            parts += [(1, code[start:index]), (item.count, (*item.body, CountedLoop(1, ())))]
            start = index + 1
    return [*parts, (1, code[start:])]


def timer_ops(
    code: Code, channels: Sequence[Channel], parameters: WaferParameters
) -> Iterator[TimerOp]:
    busy = 0
    for instruction in code:
        if isinstance(instruction, Wait):
            op = TimerOp(Kind.WAIT, cost(instruction, parameters).issue)
        elif isinstance(instruction, Instruction) and instruction.wavelets:
            spent = cost(instruction, parameters)
            busy += spent.issue
            ends = (instruction.incoming, instruction.outgoing)
            source, target = (channels.index(end.channel) if end else NONE for end in ends)
            kind = Kind.SEND if instruction.outgoing else Kind.RECEIVE
            op = TimerOp(
                kind if instruction.background else Kind.STREAM,
                spent.arithmetic + spent.copy,
                instruction.wavelets,
                source,
                target,
                parameters.relay_cycles.value if instruction.relays else 0,
            )
        else:
            busy += total_cost([instruction], parameters).cycles
            continue
        yield TimerOp(Kind.BUSY, busy)
        yield op
        busy = 0
    yield TimerOp(Kind.BUSY, busy)
    yield TimerOp(Kind.END)
