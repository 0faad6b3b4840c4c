"""Computing on a neighbour's values as they arrive, without putting them into memory first."""

from collections.abc import Sequence
from dataclasses import replace

from emu.plan.channels import Channel
from emu.plan.steps import AnyStep, Step, View

_LOOK_AHEAD = 256  # In steps. It bounds the search for a value's readers.


def with_fabric_operands(steps: Sequence[AnyStep]) -> list[AnyStep]:
    """Replace each single number that the core receives, and reads once, by its channel."""
    code = list(steps)
    for at in reversed(range(len(code))):
        receive = code[at]
        if not (isinstance(receive, Step) and receive.operation is None) or receive.background:
            continue
        ghost, (channel,) = receive.target, receive.operands
        if isinstance(channel, Channel) and isinstance(ghost, View) and ghost.size == 1:
            later = code[at + 1 :]
            if len(later) <= _LOOK_AHEAD and (found := _sole_reader(later, ghost, channel)):
                code[at + 1 + found[0]] = found[1]
                del code[at]
    return code


def _sole_reader(later: list[AnyStep], ghost: View, channel: Channel) -> tuple[int, Step] | None:
    """The place of the one step that reads a ghost, and that step with the channel as an operand.

    The receive then comes later. It may not pass a send, which a neighbour could be waiting for,
    nor another use of its channel.
    """
    found = None
    for at, step in enumerate(later):
        if not isinstance(step, Step):
            return None
        reads = [operand for operand in step.operands if _covers(operand, ghost)]
        channels = [end for end in (step.target, *step.operands) if isinstance(end, Channel)]
        if reads:
            is_alike = isinstance(step.target, View) and step.target.size == 1
            is_alike = is_alike and step.target.buffer.format == ghost.buffer.format  # type: ignore[union-attr]
            if found or channels or len(reads) > 1 or not is_alike:
                return None
            operands = tuple(channel if x is reads[0] else x for x in step.operands)
            found = at, replace(step, operands=operands)
        elif not found and (channel in channels or isinstance(step.target, Channel)):
            return None
        if step.target == ghost:
            break
    return found


def _covers(operand: object, point: View) -> bool:
    """Whether an operand may include a point."""
    if not isinstance(operand, View) or operand.buffer != point.buffer:
        return False
    return operand.index is not None or operand.ends[0] <= point.offset <= operand.ends[1]
