"""Steps on the VXM."""

import math
from typing import NamedTuple

from emu.plan.steps import Step, View, along
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.pieces import box_count, box_for, box_within, boxes, part_of
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.instructions import Calculation, Instruction, Kind, Rearrangement
from emu.targets.lpu.memory import Window, most_rows
from precision.kernel.graph import Op, Operation, Triple

_PIECES = 8  # Of a whole tensor: as many as the streams can feed at once.
_LEAST_ROWS = 16
_SINGLE_VECTORS = 32  # A longer tensor is cut into so many runs of them.
_MOST_PIECES = 512  # Of a sum, before it becomes a loop.
_FEW_TERMS = 8
_ITERATED = (Op.DIVIDE, Op.SQRT, Op.QUOTIENT)


class Layers(NamedTuple):
    """`count` layers of a step along `axis`, from `first` on, and the next in each of the turns."""

    step: Step
    axis: int
    first: int
    count: int  # type: ignore[assignment]
    turns: int = 1


def layers_of(chip: Chip, step: Step) -> list[Layers]:
    """A target that stands still along an axis adds up, so those layers go in turn.

    The totals stay in an ALU for many terms, or, if they are many, go back to memory after each.
    """
    target = _target(step)
    axis = next((n for n in range(3) if target.shape[n] > 1 and not target.strides[n]), 0)
    terms = target.shape[axis]
    if target.strides[axis] or terms == 1:
        return [Layers(step, axis, 0, terms)]
    layer = along(target.shape, axis, 1)
    pieces = box_count(layer, _held_box(chip, layer, target.strides))
    in_alu = pieces == 1 or (terms > _FEW_TERMS and pieces <= _MOST_PIECES)
    count = min(terms, chip.parameters.sxm_vectors.value // _held_rows(chip)) if in_alu else 1
    turns, rest = divmod(terms, count)
    whole = [Layers(step, axis, 0, count, turns)]
    if turns <= (_MOST_PIECES // pieces if in_alu else _FEW_TERMS):
        whole = [Layers(step, axis, turn * count, count) for turn in range(turns)]
    return whole + [Layers(step, axis, terms - rest, rest)] * bool(rest)


def schedule_layers(scheduler: Scheduler, layers: Layers, single_vectors: bool) -> None:
    chip, step, axis = scheduler.chip, layers.step, layers.axis
    target, most = _target(step), chip.parameters.sxm_vectors.value
    whole = along(target.shape, axis, layers.count)
    if layers.count > 1 and not target.strides[axis]:
        shape = along(_held_box(chip, whole, target.strides), axis, layers.count)
    else:
        rows = most_rows(whole, target.strides, chip.lanes)
        pieces, least = (_SINGLE_VECTORS, 2) if single_vectors else (_PIECES, _LEAST_ROWS)
        rows = min(most, max(least, math.ceil(rows / pieces) + 1))
        operands = [each for each in step.operands if isinstance(each, View)]
        shape = box_for(target.cropped(whole), operands, rows, most, chip.lanes)
    for start, own in boxes(whole, shape):
        _schedule_box(scheduler, layers, along(start, axis, start[axis] + layers.first), own)
    scheduler.end_step()


def chained_alus(chip: Chip, operation: Operation | None) -> int:
    if operation is None:
        return 1
    given = chip.parameters
    iterates = operation.op in _ITERATED or operation.op is Op.RANDOM
    return given.iteration_alus.value if iterates else 1


def _target(step: Step) -> View:
    assert isinstance(step.target, View)
    return step.target


def _held_rows(chip: Chip) -> int:
    """The totals that go round in an ALU's pipeline."""
    return max(2, chip.vxm_cycles)


def _held_box(chip: Chip, whole: Triple, strides: Triple) -> Triple:
    return box_within(whole, strides, _held_rows(chip), chip.lanes)


def _schedule_box(scheduler: Scheduler, layers: Layers, start: Triple, shape: Triple) -> None:
    chip, draft, step, axis = scheduler.chip, scheduler.draft(), layers.step, layers.axis
    stride = layers.count * (layers.turns > 1)

    def window(view: View) -> Window:
        return Window(part_of(view, start, shape), stride * view.strides[axis], layers.turns)

    target, alus = window(_target(step)), chained_alus(chip, step.operation)
    rows, latency = target.count(chip.lanes), alus * chip.vxm_cycles
    adds_up = shape[axis] > 1 and not target.view.strides[axis]
    pitch = max(rows, latency) * adds_up
    length = rows + pitch * (shape[axis] - 1)
    given = draft.store(Rearrangement(target, target), rows, 0, length - rows + latency)
    views = list(dict.fromkeys(each for each in step.operands if isinstance(each, View)))
    takes = [
        draft.fetch(Rearrangement(target, target), rows, 0, 0)
        if each == step.target
        else draft.fetch(Rearrangement(window(each), target, axis, pitch), length, 0, 0)
        for each in views
    ]
    if step.place and step.place.slide:
        draft.indices.append(step.place.slide[1])
    inputs = tuple(views.index(x) if isinstance(x, View) else None for x in step.operands)
    operation, size = step.operation, math.prod(shape)
    draft.instructions.append(
        Instruction(
            f"{operation.op.name.lower()} {operation.format.name}" if operation else "pass",
            Calculation(step, start, target, inputs, axis, pitch, stride),
            0,
            length,
            0,
            tuple(draft.unit(Kind.VXM, 0, 0, length) for _ in range(alus)),
            tuple(takes),
            (given,),
            flops=size * operation.flops if operation else 0,
            operations=size * max(alus, operation.flops) if operation else 0,
        )
    )
    scheduler.place([draft])
