"""The plan as text: its tasks, its placement and memory map, and its routines' steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from emu.ir.printer import dimensions, indented, operation_text
from emu.plan.channels import Channel
from emu.plan.core_roles import Kinds, assignment_of, core_roles, steps_at
from emu.plan.fitting import Footprint
from emu.plan.loops import Loop
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Coordinate, Immediate, Step, View
from emu.plan.tasks import Call, Plan, Storage, Task, Transfer
from precision.kernel.graph import Operation

P = TypeVar("P")

_MOST_PROGRAMS = 9  # How many of a routine's distinct programs are shown.


def plan_lines(plan: Plan, placement: Placement, footprint: Footprint) -> Iterator[str]:
    names = {storage: f"s{number}" for number, storage in enumerate(plan.storages)}
    numbers = {routine: number for number, routine in enumerate(plan.routines)}

    def listed(storages: Iterable[Storage]) -> str:
        return ", ".join(map(names.__getitem__, storages))

    def task_lines(tasks: Sequence[Task]) -> Iterator[str]:
        for task in tasks:
            if isinstance(task, Call):
                routine = f"routine {numbers[task.routine]} ({task.routine.name})"
                operands = f" of {listed(task.inputs)}" if task.inputs else ""
                results = f"{listed(task.outputs)} = " if task.outputs else ""
                yield f"{task.number}: {results}{routine}{operands}"
            elif isinstance(task, Transfer):
                yield f"{task.statement.name} {listed(task.storages)}"
            else:
                until = f", or until {names[task.stop]}" if task.stop else ""
                yield f"repeat {task.statement.count} times{until}:"
                yield from indented(task_lines(task.body))

    yield (
        f"placement: {placement.columns}x{placement.rows} cores, wrap={placement.wrap}, "
        f"overlap={placement.overlap}, block={placement.block}, spills={placement.spills}"
    )
    yield (
        f"memory of a core: {footprint.data.bytes} bytes of data, {footprint.code_bytes} of code, "
        f"{footprint.reserved_bytes} reserved"
    )
    for storage, name in names.items():
        first, last, size = footprint.data.lifetimes[storage]
        tile = dimensions(storage.layout.buffer(0, placement).shape)
        yield (
            f"  {name}: {storage.format.name}[{tile}] of {dimensions(storage.grid)}, {size} bytes "
            f"at {footprint.data.addresses[storage]}, live from task {first} to {last}"
        )
    yield "tasks:"
    yield from indented(task_lines(plan.tasks))


def routine_lines(routine: Routine, placement: Placement) -> Iterator[str]:
    roles, *kinds = core_roles(routine, placement)
    return program_lines(
        roles, assignment_of(*kinds), lambda core: step_lines(steps_at(routine, placement, core))
    )


def program_lines(
    programs: Sequence[P], assignment: Kinds, lines_of: Callable[[P], Iterable[str]]
) -> Iterator[str]:
    """The programs that most cores run. `assignment` has each core's index into `programs`."""
    numbers, firsts, counts = np.unique(assignment, return_index=True, return_counts=True)
    groups: dict[tuple[str, ...], list[int]] = {}  # Programs that read alike are shown once.
    for place in np.argsort(-counts, kind="stable")[:_MOST_PROGRAMS]:
        groups.setdefault(tuple(lines_of(programs[numbers[place]])), []).append(place)
    for lines, places in groups.items():
        row, column = divmod(firsts[places[0]], assignment.shape[1])
        count = counts[places].sum()
        yield f"{f'{count} cores, such as' if count > 1 else 'core'} ({column}, {row}):"
        yield from indented(lines)
    if len(numbers) > _MOST_PROGRAMS:
        yield f"the programs of {np.sort(counts)[:-_MOST_PROGRAMS].sum()} more cores are not shown"


def step_lines(steps: Iterable[AnyStep]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Loop):
            yield f"loop {step.count} times:"
            yield from indented(step_lines(step.body))
        elif not isinstance(step, Step):
            yield type(step).__name__.lower()
        elif not step.is_empty:
            ends = list(map(operand_text, (step.target, *step.operands)))
            yield assignment_text(step.operation, ends, step.background)


def assignment_text(operation: Operation | None, ends: Sequence[str], background: bool) -> str:
    """A vector operation or a move. `ends` are its target, and then its operands."""
    name = operation_text(operation) if operation else "move"
    return f"{ends[0]} = {name} {', '.join(ends[1:])}{' &' if background else ''}".rstrip()


def operand_text(operand: View | Immediate | Coordinate | Channel) -> str:
    """A view reads `buffer[offset:shape]`, with `/strides` if it has gaps or repeats."""
    match operand:
        case View(buffer, offset, shape, strides, index, pitch):
            moving = f"+{pitch}*{operand_text(index)}" if index else ""
            gaps = "" if operand.is_packed else f"/{','.join(map(str, strides))}"
            name = buffer.name.replace(", ", ",").replace(" ", "_")
            return f"{name}[{offset}{moving}:{dimensions(shape)}{gaps}]"
        case Immediate(_, value, slot):
            return f"{value:g}" if slot is None else f"number_{slot}"
        case Coordinate(axis):
            return f"tile_{'zyx'[axis]}"
    return f"channel({'zyx'[operand.axis]}, {operand.pattern})"
