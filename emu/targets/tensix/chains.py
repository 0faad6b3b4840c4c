"""Joins elementwise steps into chains, whose values stay in the destination register."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from emu.plan.steps import AnyStep, Buffer, Step, View, move, target_of
from emu.targets.rounds.program import views_among
from emu.targets.tensix.costs import distinct_values, is_on_matrix_engine, register_count
from emu.targets.tensix.dataflow import is_elementwise, live_after
from emu.targets.tensix.instructions import Chain, Register
from precision.formats import FloatFormat

_LEAST_INTEGERS = 128  # A RISC-V core may be faster than the vector engine on fewer.


def chained(steps: Sequence[AnyStep], shared: frozenset[Buffer]) -> list[AnyStep]:
    """`shared` is the scratch that other steps than these may read."""
    groups = [group for run in _runs(steps) for group in _within_registers(run)]
    if len(groups) == len(steps):
        return list(steps)
    return [
        _chain(_plain(group), live) if len(group) > 1 else group[0]
        for group, live in zip(groups, live_after(groups, shared), strict=True)
    ]


def _plain(steps: Sequence[AnyStep]) -> list[Step]:
    return [step for step in steps if isinstance(step, Step)]


def _can_be_chained(step: Step) -> bool:
    operation = step.operation
    if operation is None or operation.engine or not is_elementwise(step):
        return False
    return isinstance(operation.format, FloatFormat) or target_of(step).size >= _LEAST_INTEGERS


def _runs(steps: Sequence[AnyStep]) -> Iterator[list[AnyStep]]:
    """Cut steps into runs that may go tile by tile: a buffer that is written has one view only."""
    run, views, written = list[AnyStep](), dict[Buffer, set[View]](), set[Buffer]()
    for step in steps:
        if not (isinstance(step, Step) and _can_be_chained(step)):
            yield from filter(None, (run, [step]))
            run, views, written = [], {}, set()
            continue
        target, sources = target_of(step), views_among(step.operands)
        same = (target, *(view for view in sources if view.buffer in written))
        clashes = any(views.get(view.buffer, {view}) != {view} for view in same)
        if run and (clashes or target.shape != target_of(_plain(run[:1])[0]).shape):
            yield run
            run, views, written = [], {}, set()
        run.append(step)
        written.add(target.buffer)
        for view in (target, *sources):
            views.setdefault(view.buffer, set()).add(view)
    if run:
        yield run


def _producers(steps: Sequence[Step]) -> tuple[list[dict[View, int]], dict[int, int]]:
    """By step: which steps made its operands. And by step: the last that reads its result."""
    latest, producers, last_readers = dict[View, int](), [], dict[int, int]()
    for number, step in enumerate(steps):
        made = {view: latest[view] for view in views_among(step.operands) if view in latest}
        producers.append(made)
        last_readers |= dict.fromkeys(made.values(), number)
        latest[target_of(step)] = number
    return producers, last_readers


def _within_registers(run: list[AnyStep]) -> Iterator[list[AnyStep]]:
    """Cut a run wherever its values and a step's unpacked operands would outgrow the registers.

    The matrix engine takes at most one operand from the registers, so a cut goes before two.
    """
    if len(run) == 1:
        yield run
        return
    steps, start, demands, held_until = _plain(run), 0, list[int](), list[int]()
    room = register_count({view.buffer.format for step in steps for view in _tiles(step)})
    for number, (step, made) in enumerate(zip(steps, _producers(steps)[0], strict=True)):
        inside = {view: producer for view, producer in made.items() if producer >= start}
        demands.append(max(1, len(set(_tiles(step)[1:]) - inside.keys())))
        held_until.append(number)
        for producer in inside.values():
            for passed in range(held_until[producer] + 1, number + 1):
                demands[passed] += 1
            held_until[producer] = number
        is_full = max(demands[start:]) > room
        if inside and (is_full or (len(inside) == 2 and is_on_matrix_engine(step))):
            yield run[start:number]
            start, demands[number] = number, len(set(_tiles(step)[1:]))
    yield run[start:]


def _tiles(step: Step) -> list[View]:
    """A step's target, and its operands that are more than one number."""
    sources = (view for view in views_among(step.operands) if distinct_values(view) > 1)
    return [target_of(step), *sources]


def _chain(steps: Sequence[Step], live: set[Buffer]) -> Chain:
    """Give each result a register, and pack the last value of each buffer that is read later."""
    producers, last_readers = _producers(steps)
    finals = {target_of(step).buffer: number for number, step in enumerate(steps)}
    body, numbers, registers = list[Step](), dict[int, int](), dict[int, View]()
    for number, step in enumerate(steps):
        target, made = target_of(step), producers[number]
        operands = tuple(
            registers[made[operand]] if isinstance(operand, View) and operand in made else operand
            for operand in step.operands
        )
        numbers = {value: n for value, n in numbers.items() if last_readers.get(value, 0) > number}
        numbers[number] = next(n for n in count() if n not in numbers.values())
        name = f"register {numbers[number]}"
        registers[number] = Register(name, target.buffer.format, target.shape, is_near=True).whole()
        body.append(replace(step, target=registers[number], operands=operands))
        is_read_later = target.buffer.argument is not None or target.buffer in live
        if is_read_later and finals[target.buffer] == number:
            body.append(replace(move(target, registers[number]), place=step.place))
    return Chain(1, tuple(body))
