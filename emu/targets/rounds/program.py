"""A plan's steps as a core does them: work on its own memory, and exchanges of whole messages."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from emu.plan.channels import Channel
from emu.plan.loops import Loop, SectionOrder, with_counts
from emu.plan.memory import Lifetime, LiveRanges, MemoryMap, allocate
from emu.plan.steps import AnyStep, Buffer, Step, View, Wait, counted_steps, exchanges, move
from emu.targets.common.family import Programs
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

    @property
    def views(self) -> list[View]:
        """The memory that data movement uses throughout the round."""
        return [message.view for message in self.messages]


@dataclass(frozen=True, eq=False)
class CoreProgram:
    """One core's rounds, cut into sections at the loops with messages, which every core has."""

    sections: list[list[Round]]
    order: SectionOrder

    def rounds(self) -> Iterator[tuple[Round, int]]:
        """Each round, with how often it runs."""
        return ((round, n) for part, n in with_counts(self.order) for round in self.sections[part])

    @cached_property
    def length(self) -> int:
        """The size of the program, in operations and messages."""
        rounds = [round for round, _ in self.rounds()]
        steps = [step for round in rounds for step in (*round.opening, *round.meanwhile)]
        return len(list(counted_steps(steps))) + sum(len(round.messages) for round in rounds)

    @cached_property
    def scratch(self) -> dict[Buffer, Lifetime]:
        """The lifetime of each scratch buffer, with its size in elements."""
        ranges = LiveRanges[Buffer]()
        self._mark_uses(self.order, ranges)
        return ranges.lifetimes

    def scratch_map(self, buffer_bytes: Callable[[Buffer], int]) -> MemoryMap[Buffer]:
        uses = self.scratch.items()
        return allocate({buffer: use._replace(bytes=buffer_bytes(buffer)) for buffer, use in uses})

    def _mark_uses(self, order: SectionOrder, ranges: LiveRanges[Buffer]) -> None:
        for part in order:
            if isinstance(part, Loop):
                with ranges.loop() if part.count > 1 else nullcontext():
                    self._mark_uses(part.body, ranges)
                continue
            for round in self.sections[part]:
                for steps in (round.opening, round.meanwhile):
                    _mark_step_uses(steps, ranges)
                    _use_scratch(round.views, ranges)


class Lowered(Programs[CoreProgram]):
    """A routine's core programs, which all have the same sections and loops."""

    @property
    def order(self) -> SectionOrder:
        return self.programs[0].order

    @cached_property
    def channels(self) -> list[Channel]:
        rounds = (round for program in self.programs for round, _ in program.rounds())
        return list(
            dict.fromkeys(message.channel for round in rounds for message in round.messages)
        )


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


def in_step(programs: Sequence[CoreProgram]) -> list[CoreProgram]:
    """The programs with the same sections and loops. Idle cores have none of their own."""
    longest = max(programs, key=lambda program: len(program.sections))
    blank: list[list[Round]] = [[]] * len(longest.sections)
    return [
        CoreProgram(program.sections + blank[len(program.sections) :], longest.order)
        for program in programs
    ]


def _rounds(steps: Iterable[AnyStep]) -> list[Round]:
    """Cut steps into rounds. A message with gaps is packed to be sent, and unpacked on arrival."""
    rounds, local, unpacking = list[Round](), list[AnyStep](), list[AnyStep]()
    sends, receives, start = list[Message](), list[Message](), 0
    for step in (part for whole in _without_empty(steps) for part in _store_and_forward(whole)):
        if isinstance(step, Step) and step.background:
            ends = (step.target, *step.operands)
            name = f"message {len(rounds)}.{len(sends) + len(receives)}"
            (channel,) = (end for end in ends if isinstance(end, Channel))
            (view,) = (end for end in ends if isinstance(end, View))
            packed = view if view.is_packed else scratch_like(name, view)
            if isinstance(step.target, Channel):
                sends.append(Message(channel, packed))
                if packed is not view:
                    local.append(move(packed, view))
            else:
                receives.append(Message(channel, packed))
                if packed is not view:
                    unpacking.append(move(view, packed))
            start = len(local)
        elif not isinstance(step, Wait):
            local.append(step)
        elif sends or receives:
            rounds.append(Round(local[:start], sends, receives, local[start:]))
            local, unpacking, sends, receives = unpacking, [], [], []
    return [*rounds, Round(local)] if local else rounds


def _without_empty(steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
    for step in steps:
        if isinstance(step, Loop):
            yield replace(step, body=tuple(_without_empty(step.body)))
        elif not (isinstance(step, Step) and step.is_empty):
            yield step


def _store_and_forward(step: AnyStep) -> list[AnyStep]:
    """Split a step on a channel into messages and local work: no engine computes on a channel."""
    if not isinstance(step, Step) or step.background:
        return [step]
    ends = (step.target, *step.operands)
    if not any(isinstance(end, Channel) for end in ends):
        return [step]
    if step.operation is None:
        return [replace(step, background=True), Wait()]
    staged = scratch_like("operand", next(end for end in ends if isinstance(end, View)))
    operands = tuple(staged if isinstance(end, Channel) else end for end in step.operands)
    steps: list[AnyStep] = []
    for channel in (end for end in step.operands if isinstance(end, Channel)):
        steps += [move(staged, channel, background=True), Wait()]
    if isinstance(step.target, View):
        return [*steps, replace(step, operands=operands)]
    computing = replace(step, target=staged, operands=operands)
    return [*steps, computing, move(step.target, staged, background=True), Wait()]


def scratch_like(name: str, like: View) -> View:
    return Buffer(name, like.buffer.format, like.shape).whole()


def views_among(operands: Iterable[object]) -> list[View]:
    return [operand for operand in operands if isinstance(operand, View)]


def step_views(step: Step) -> list[View]:
    """A step's target, its operands and the integer that it slides by, where they are in memory."""
    slide = step.place and step.place.slide
    return views_among((step.target, *step.operands, *(slide or ())))


def buffers_read(step: Step) -> list[Buffer]:
    """The buffers of a step's operands, and of the integers that shift its views."""
    target, *operands = step_views(step)
    indices = (view.index for view in (target, *operands) if view.index)
    return [view.buffer for view in (*operands, *indices)]


def _mark_step_uses(steps: Iterable[AnyStep], ranges: LiveRanges[Buffer]) -> None:
    for step in steps:
        if isinstance(step, Loop):
            with ranges.loop():
                _mark_step_uses(step.body, ranges)
        elif isinstance(step, Step):
            _use_scratch(step_views(step), ranges)


def _use_scratch(views: Sequence[View], ranges: LiveRanges[Buffer]) -> None:
    ranges.now += 1
    for view in (*views, *(view.index for view in views if view.index)):
        if view.buffer.argument is None:
            ranges.use(view.buffer, view.buffer.size)
