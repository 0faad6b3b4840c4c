"""What a worker's steps read and write, for the passes that regroup them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps, packed, target_of
from emu.targets.rounds.program import CoreProgram, Round, buffers_read, views_among
from precision.kernel.graph import triple


def is_whole(view: View) -> bool:
    return view.shape == view.buffer.shape and view.is_packed


def is_elementwise(step: AnyStep) -> bool:
    """Whether each element of a step's result is its own, so that any part can be done alone."""
    if type(step) is not Step or step.by_rows or (step.place and step.place.counted):
        return False
    target = target_of(step)
    if target.stands_still:
        return False
    return all(
        view == target if view.buffer == target.buffer else view.shape == target.shape
        for view in views_among(step.operands)
    )


def shared_scratch(program: CoreProgram) -> frozenset[Buffer]:
    """The buffers whose values may pass from one list of steps to another, or into a message."""
    shared: set[Buffer] = set()
    for round, _ in program.rounds():
        shared.update(view.buffer for view in round.views)
        shared.update(view.index.buffer for view in round.views if view.index)
        for steps in (round.opening, round.meanwhile):
            shared.update(_read_before_written(steps))
    return frozenset(shared)


def live_after(groups: Sequence[Sequence[AnyStep]], shared: frozenset[Buffer]) -> list[set[Buffer]]:
    """For each group of one list's steps: the scratch that is read after it.

    Arguments are always live, and are not listed.
    """
    live, found = set(shared), []
    for group in reversed(groups):
        found.append(live | shared)
        for step, times in reversed(list(counted_steps(group))):
            if times and is_whole(target_of(step)):
                live.discard(target_of(step).buffer)
            live.update(buffers_read(step))
    return found[::-1]


def scalars_first(steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
    """Move each step on one value ahead of the longer steps that it does not depend on."""
    passed, read, written = list[AnyStep](), set[Buffer](), set[Buffer]()
    for step in steps:
        if isinstance(step, Step):
            target, sources = target_of(step), buffers_read(step)
            if target.size > 1:
                passed.append(step)
                read.update(sources)
                written.add(target.buffer)
                continue
            if target.buffer not in read and written.isdisjoint((target.buffer, *sources)):
                yield step
                continue
        yield from (*passed, step)
        passed, read, written = [], set(), set()
    yield from passed


def with_views(step: AnyStep, changed: Callable[[View], View]) -> AnyStep:
    """A step, a chain or a loop, with each target and operand in memory `changed`."""
    if isinstance(step, Loop):
        return replace(step, body=tuple(with_views(part, changed) for part in step.body))
    if not isinstance(step, Step):
        return step
    operands = tuple(changed(each) if isinstance(each, View) else each for each in step.operands)
    return replace(step, target=changed(target_of(step)), operands=operands)


def rehoused(step: AnyStep, buffers: Mapping[Buffer, Buffer]) -> AnyStep:
    return with_views(
        step, lambda view: replace(view, buffer=buffers.get(view.buffer, view.buffer))
    )


def unbroadcast(view: View) -> View:
    """A view without broadcasts to one layer, so that views of the same elements are equal."""
    if (1, 0) not in zip(view.shape, view.strides, strict=True):
        return view
    axes = zip(view.shape, view.strides, packed(view.buffer.shape), strict=True)
    return replace(view, strides=triple(own if n == 1 else stride for n, stride, own in axes))


def with_steps(
    program: CoreProgram, rewritten: Callable[[Sequence[AnyStep]], Sequence[AnyStep]]
) -> CoreProgram:
    """A program in which each list of a round's steps is `rewritten`."""

    def new(round: Round) -> Round:
        opening, meanwhile = rewritten(round.opening), rewritten(round.meanwhile)
        return replace(round, opening=opening, meanwhile=meanwhile)

    return CoreProgram([list(map(new, rounds)) for rounds in program.sections], program.order)


def _read_before_written(steps: Iterable[AnyStep]) -> Iterator[Buffer]:
    written: set[Buffer] = set()
    for step in steps:
        if isinstance(step, Loop):
            yield from _read_before_written(step.body)
            written -= {target_of(part).buffer for part, _ in counted_steps(step.body)}
        elif isinstance(step, Step):
            yield from (buffer for buffer in buffers_read(step) if buffer not in written)
            if is_whole(target_of(step)):
                written.add(target_of(step).buffer)
