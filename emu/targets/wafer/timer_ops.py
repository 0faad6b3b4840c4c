"""A core's instructions, as the timer's ops."""

from collections.abc import Iterator, Sequence

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.steps import Wait
from emu.targets.timer.model import NONE, Kind, TimerOp
from emu.targets.wafer.costs import cost, total_cost
from emu.targets.wafer.instructions import AnyInstruction, CountedLoop, Instruction

Code = Sequence[AnyInstruction]

_SHORT_WORDS, _SHORT_GAP = 16, 9


def cut_at_loops(code: Code) -> list[tuple[int, Code]]:
    """The loops that send or receive, and the code between them, each with its passes.

    A loop that has such loops inside is unrolled.
    """
    parts: list[tuple[int, Code]] = []
    start = 0
    for index, item in enumerate(code):
        if isinstance(item, CountedLoop) and item.exchanges:
            body = (*item.body, CountedLoop(1, ()))
            inner = cut_at_loops(body)
            parts.append((1, code[start:index]))
            parts += inner * item.count if inner[1:] else [(item.count, body)]
            start = index + 1
    return [*parts, (1, code[start:])]


def timer_ops(
    code: Code, channels: Sequence[Channel], parameters: WaferParameters
) -> list[TimerOp]:
    """Short moves in a row on one channel become one op, which is quicker to time."""
    ops: list[TimerOp] = []
    for op in _single_ops(code, channels, parameters):
        if len(ops) > 1 and _continues(ops[-2], ops[-1], op):
            gap, last = ops.pop(), ops.pop()
            op = op._replace(
                cycles=last.cycles + gap.cycles + op.cycles, words=last.words + op.words
            )
        ops.append(op)
    return ops


def _continues(last: TimerOp, gap: TimerOp, op: TimerOp) -> bool:
    is_alike = last._replace(cycles=0, words=0) == op._replace(cycles=0, words=0)
    is_short = last.words + op.words <= _SHORT_WORDS and gap.cycles <= _SHORT_GAP
    return op.kind == Kind.STREAM and NONE in (op.incoming, op.outgoing) and is_alike and is_short


def _single_ops(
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
            is_loop = isinstance(instruction, CountedLoop)
            spent = (
                total_cost([instruction], parameters) if is_loop else cost(instruction, parameters)
            )
            busy += spent.cycles
            continue
        yield TimerOp(Kind.BUSY, busy)
        yield op
        busy = 0
    yield TimerOp(Kind.BUSY, busy)
    yield TimerOp(Kind.END)
