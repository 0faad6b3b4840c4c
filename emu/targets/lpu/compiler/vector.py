"""Scheduling steps on the VXM."""

import math
from typing import NamedTuple

from emu.plan.steps import Step, View, along, target_of
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.bundles import Bundle
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.compiler.tiling import box_count, box_for, box_within, boxes, part_of
from emu.targets.lpu.instructions import Calculation, Flow, Instruction, Kind, Rearrangement
from emu.targets.lpu.memory import Window, most_rows
from emu.targets.rounds.program import views_among
from precision.kernel.graph import HERE, Op, Operation, Triple

_BOXES = 8  # A whole tensor is cut into as many boxes as the streams can feed at once.
_LEAST_ROWS = 16
_FINE_BOXES = 32  # When scheduling single vectors, a longer tensor is cut into so many boxes.
_MOST_BOXES = 512  # A sum of more boxes than this becomes a loop.
_FEW_TERMS = 8
_ITERATED = (Op.DIVIDE, Op.SQRT, Op.QUOTIENT, Op.RANDOM)


class Layers(NamedTuple):
    """`count` layers of a step along `axis` from `first` on, and the next in each iteration."""

    step: Step
    axis: int
    first: int
    count: int  # type: ignore[assignment]
    iterations: int = 1


def layers_of(chip: Chip, step: Step) -> list[Layers]:
    """Cut a step into layers. A target with stride 0 along an axis is a reduction along it.

    The totals stay in an ALU for many terms, or, if they are many, go back to memory after each.
    """
    target = target_of(step)
    axis = next((n for n in range(3) if target.shape[n] > 1 and not target.strides[n]), 0)
    terms = target.shape[axis]
    if target.strides[axis] or terms == 1:
        return [Layers(step, axis, 0, terms)]
    layer = along(target.shape, axis, 1)
    parts = box_count(layer, _held_box(chip, layer, target.strides))
    in_alu = parts == 1 or (terms > _FEW_TERMS and parts <= _MOST_BOXES)
    count = min(terms, chip.parameters.sxm_vectors.value // held_rows(chip)) if in_alu else 1
    iterations, rest = divmod(terms, count)
    whole = [Layers(step, axis, 0, count, iterations)]
    if iterations <= (_MOST_BOXES // parts if in_alu else _FEW_TERMS):
        whole = [Layers(step, axis, iteration * count, count) for iteration in range(iterations)]
    return [*whole, Layers(step, axis, terms - rest, rest)] if rest else whole


def schedule_layers(scheduler: Scheduler, layers: Layers, single_vectors: bool) -> None:
    chip, step, axis = scheduler.chip, layers.step, layers.axis
    target, most = target_of(step), chip.parameters.sxm_vectors.value
    whole = along(target.shape, axis, layers.count)
    if layers.count > 1 and not target.strides[axis]:
        shape = along(_held_box(chip, whole, target.strides), axis, layers.count)
    else:
        rows = most_rows(whole, target.strides, chip.lanes)
        parts, least = (_FINE_BOXES, 2) if single_vectors else (_BOXES, _LEAST_ROWS)
        rows = min(most, max(least, math.ceil(rows / parts) + 1))
        shape = box_for(target.cropped(whole), views_among(step.operands), rows, most, chip.lanes)
    for start, box in boxes(whole, shape):
        _schedule_box(scheduler, layers, along(start, axis, start[axis] + layers.first), box)
    scheduler.end_step()


def chained_alus(chip: Chip, operation: Operation | None) -> int:
    return chip.parameters.iteration_alus.value if operation and operation.op in _ITERATED else 1


def calculation(
    bundle: Bundle,
    detail: Calculation,
    cycle: int,
    length: int,
    inputs: tuple[Flow, ...],
    outputs: tuple[Flow, ...],
) -> Instruction:
    """An instruction for the VXM, whose ALUs the bundle requests."""
    operation, size = detail.step.operation, detail.target.view.size
    alus = chained_alus(bundle.chip, operation)
    return Instruction(
        f"{operation.op.name.lower()} {operation.format.name}" if operation else "pass",
        detail,
        cycle,
        length,
        0,
        tuple(bundle.unit(Kind.VXM, 0, cycle, length) for _ in range(alus)),
        inputs,
        outputs,
        flops=size * operation.flops if operation else 0,
        operations=size * max(alus, operation.flops) if operation else 0,
    )


def held_rows(chip: Chip) -> int:
    """The rows of running totals that an ALU's pipeline holds."""
    return max(2, chip.vxm_cycles)


def _held_box(chip: Chip, whole: Triple, strides: Triple) -> Triple:
    return box_within(whole, strides, held_rows(chip), chip.lanes)


def _schedule_box(scheduler: Scheduler, layers: Layers, start: Triple, shape: Triple) -> None:
    chip, bundle, step, axis = scheduler.chip, scheduler.bundle(), layers.step, layers.axis
    stride = layers.count if layers.iterations > 1 else 0

    def window(view: View) -> Window:
        return Window(part_of(view, start, shape), stride * view.strides[axis], layers.iterations)

    target, alus = window(target_of(step)), chained_alus(chip, step.operation)
    rows, latency = target.count(chip.lanes), alus * chip.vxm_cycles
    reduces = shape[axis] > 1 and not target.view.strides[axis]
    pitch = max(rows, latency) if reduces else 0
    length = rows + pitch * (shape[axis] - 1)
    result = bundle.store(Rearrangement(target, target), rows, 0, length - rows + latency)
    views = list(dict.fromkeys(views_among(step.operands)))
    inputs = [
        bundle.fetch(Rearrangement(target, target), rows, 0, 0)
        if view == step.target
        else bundle.fetch(Rearrangement(window(view), target, axis, pitch), length, 0, 0)
        for view in views
    ]
    if step.place and step.place.slide:
        bundle.indices.append(step.place.slide[1])
    sources = tuple((views.index(arg),) if isinstance(arg, View) else () for arg in step.operands)
    detail = Calculation(step, start, target, sources, axis, pitch, along(HERE, axis, stride))
    bundle.instructions.append(calculation(bundle, detail, 0, length, tuple(inputs), (result,)))
    scheduler.place([bundle])
