"""Blocks that are shifted round a ring of cores, one neighbour at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from emu.ir.displacements import Hops
from emu.plan.channels import Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import Placement
from emu.plan.steps import AnyStep, Buffer, Step, View, Wait, counted_steps, exchanges, move


@dataclass(frozen=True)
class Belt:
    """The ring of the first `members` cores along an axis, or else of all."""

    axis: int
    members: int | None

    @classmethod
    def of(cls, placement: Placement, axis: int, hops: Hops) -> "Belt":
        return cls(axis, hops.members if hops.members < placement.cores[axis] else None)

    def passed(self, step: int, sent: View, received: View) -> list[AnyStep]:
        """Send to the core `step` ahead, which is 1 or -1, and receive from the other side."""
        channel = Channel(self.axis, Ring(step, self.members))
        return [move(channel, sent, True), move(received, channel, True), Wait()]

    def shift(self, step: int, blocks: Iterable[View]) -> list[AnyStep]:
        """Replace each block by that of the core `step` behind."""
        steps: list[AnyStep] = []
        for block in blocks:
            spare = Buffer(f"next {block.buffer.name}", block.buffer.format, block.shape).whole()
            steps += [*self.passed(step, block, spare), move(block, spare)]
        return steps


def repeated(count: int, body: Sequence[AnyStep]) -> list[AnyStep]:
    """A loop, unless it has fewer than two passes."""
    return [Loop(count, tuple(body))] if count > 1 and body else list(body) * count


def only_loops(steps: Iterable[AnyStep]) -> list[AnyStep]:
    """For a core that takes no part: the loops with messages, which every core must have, empty."""
    loops: list[AnyStep] = []
    for loop in steps:
        if isinstance(loop, Loop) and exchanges(loop):
            loops.append(Loop(loop.count, tuple(only_loops(loop.body) or [_no_message(loop)])))
    return loops


def _no_message(loop: AnyStep) -> Step:
    ends = [end for step, _ in counted_steps([loop]) for end in (step.target, *step.operands)]
    channel = next(end for end in ends if isinstance(end, Channel))
    view = next(end for end in ends if isinstance(end, View))
    return move(channel, view.cropped((0, 0, 0)))
