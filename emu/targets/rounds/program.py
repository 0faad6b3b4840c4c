"""A plan's steps as a worker does them: work on its own memory, and exchanges of whole messages."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from emu.plan.channels import Channel
from emu.plan.loops import Loop, SectionOrder, with_counts
from emu.plan.memory import Lifetime, LiveRanges
from emu.plan.steps import AnyStep, Buffer, Step, View, Wait, counted_steps, exchanges, move
from precision.formats import Format, HeldBlock


def element_bytes(format: Format) -> float:
    if isinstance(format, HeldBlock):
        return format.stored_bits / 8
    return 4 if format.bits > 16 else 2 if format.bits > 8 else 1


class Message(NamedTuple):
    channel: Channel
    view: View  # Without gaps.

    @property
    def bytes(self) -> int:
        return math.ceil(self.view.size * element_bytes(self.view.buffer.format))

    @property
    def words(self) -> int:
        return math.ceil(self.bytes / 4)


@dataclass(frozen=True, eq=False)
class Round:
    """The `opening` steps are done, the messages start, and the steps `meanwhile` are done.

    The round ends when all its messages have left and arrived.
    """

    opening: Sequence[AnyStep]
    sends: Sequence[Message] = ()
    receives: Sequence[Message] = ()
    meanwhile: Sequence[AnyStep] = ()

    @property
    def messages(self) -> list[Message]:
        return [*self.sends, *self.receives]


@dataclass(frozen=True, eq=False)
class CoreProgram:
    """It is cut into sections at its loops of messages, which every core has."""

    sections: list[list[Round]]
    order: SectionOrder

    def rounds(self) -> Iterator[tuple[Round, int]]:
        """Each with how often it runs."""
        return ((x, times) for n, times in with_counts(self.order) for x in self.sections[n])

    @cached_property
    def length(self) -> int:
        """In operations and messages."""
        rounds = [each for each, _ in self.rounds()]
        steps = [step for each in rounds for step in (*each.opening, *each.meanwhile)]
        return len(list(counted_steps(steps))) + sum(len(each.messages) for each in rounds)

    @cached_property
    def scratch(self) -> dict[Buffer, Lifetime]:
        """Their sizes are in elements."""
        ranges = LiveRanges[Buffer]()
        self._follow(self.order, ranges)
        return ranges.lifetimes

    def _follow(self, order: SectionOrder, ranges: LiveRanges[Buffer]) -> None:
        for part in order:
            if isinstance(part, Loop):
                with ranges.loop() if part.count > 1 else nullcontext():
                    self._follow(part.body, ranges)
                continue
            for round in self.sections[part]:
                for steps in (round.opening, round.meanwhile):
                    _follow_steps(steps, ranges)
                    _use_scratch([message.view for message in round.messages], ranges)


def core_program(steps: Iterable[AnyStep]) -> CoreProgram:
    sections: list[list[Round]] = []

    def section(plain: list[AnyStep]) -> int:
        sections.append(_rounds(plain))
        return len(sections) - 1

    def cut(block: Iterable[AnyStep]) -> SectionOrder:
        order, plain = list[int | Loop[int]](), list[AnyStep]()
        for step in block:
            if isinstance(step, Loop) and exchanges(step):
                order += [section(plain), Loop(step.count, cut(step.body))]
                plain = []
            else:
                plain.append(step)
        return *order, section(plain)

    return CoreProgram(sections, cut(steps))


def _rounds(steps: Iterable[AnyStep]) -> list[Round]:
    """A message with gaps is packed before it is sent, or unpacked once it has arrived."""
    rounds, local, unpacking = list[Round](), list[AnyStep](), list[AnyStep]()
    sends, receives, start = list[Message](), list[Message](), 0
    for step in (each for whole in _with_points(steps) for each in _store_and_forward(whole)):
        if isinstance(step, Step) and step.background:
            ends, number = (step.target, *step.operands), len(sends) + len(receives)
            (channel,) = (each for each in ends if isinstance(each, Channel))
            (view,) = (each for each in ends if isinstance(each, View))
            packed = view if view.is_packed else _room(f"message {len(rounds)}.{number}", view)
            if isinstance(step.target, Channel):
                sends.append(Message(channel, packed))
                local += [move(packed, view)] * (packed is not view)
            else:
                receives.append(Message(channel, packed))
                unpacking += [move(view, packed)] * (packed is not view)
            start = len(local)
        elif not isinstance(step, Wait):
            local.append(step)
        elif sends or receives:
            rounds.append(Round(local[:start], sends, receives, local[start:]))
            local, unpacking, sends, receives = unpacking, [], [], []
    return rounds + [Round(local)] * bool(local)


def _with_points(steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
    for step in steps:
        if isinstance(step, Loop):
            yield replace(step, body=tuple(_with_points(step.body)))
        elif not (isinstance(step, Step) and step.is_empty):
            yield step


def _store_and_forward(step: AnyStep) -> list[AnyStep]:
    """No engine computes on the network: a message lies whole in memory at both ends."""
    if not isinstance(step, Step) or step.background:
        return [step]
    ends = (step.target, *step.operands)
    if not any(isinstance(each, Channel) for each in ends):
        return [step]
    if step.operation is None:
        return [replace(step, background=True), Wait()]
    room = _room("operand", next(each for each in ends if isinstance(each, View)))
    operands = tuple(room if isinstance(each, Channel) else each for each in step.operands)
    steps: list[AnyStep] = []
    for channel in (each for each in step.operands if isinstance(each, Channel)):
        steps += [move(room, channel, background=True), Wait()]
    if isinstance(step.target, View):
        return [*steps, replace(step, operands=operands)]
    computing = replace(step, target=room, operands=operands)
    return [*steps, computing, move(step.target, room, background=True), Wait()]


def _room(name: str, like: View) -> View:
    return Buffer(name, like.buffer.format, like.shape).whole()


def _follow_steps(steps: Iterable[AnyStep], ranges: LiveRanges[Buffer]) -> None:
    for step in steps:
        if isinstance(step, Loop):
            with ranges.loop():
                _follow_steps(step.body, ranges)
        elif isinstance(step, Step):
            slide = step.place and step.place.slide
            ends = (step.target, *step.operands, *(slide or ()))
            _use_scratch([end for end in ends if isinstance(end, View)], ranges)


def _use_scratch(views: Sequence[View], ranges: LiveRanges[Buffer]) -> None:
    ranges.now += 1
    for view in (*views, *(view.index for view in views if view.index)):
        if view.buffer.argument is None:
            ranges.use(view.buffer, view.buffer.size)
