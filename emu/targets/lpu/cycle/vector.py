"""What the VXM makes of the vectors that reach it."""

import numpy as np

from emu.plan.steps import along
from emu.targets.lpu.cycle.processor import Execution
from emu.targets.lpu.cycle.streams import Vectors
from emu.targets.lpu.instructions import Calculation
from emu.targets.rounds.arithmetic import Calculator, needs_points


def calculate(
    calculator: Calculator, execution: Execution, of: Calculation, taken: list[Vectors]
) -> Vectors:
    """The `calculator` is that of this chip alone."""
    step, axis, shape, lanes = of.step, of.axis, of.target.view.shape, execution.block.chip.lanes
    places, spread = (execution.places(of.target, axis, pitch)[None] for pitch in (0, of.pitch))
    points, slide = None, step.place and step.place.slide
    if needs_points(step):
        start = along(of.start, axis, of.start[axis] + of.stride * execution.context.turn)
        points = calculator.points(step, execution.integer(slide[1]) if slide else 0, start, shape)

    inputs = [each.reshape(-1) for each in taken]
    total = of.inputs[step.operands.index(step.target)] if step.target in step.operands else None
    results = np.zeros(of.target.count(lanes) * lanes, np.uint32)
    for term in range(shape[axis] if of.pitch else 1):
        box = (*[slice(None)] * (1 + axis), slice(term, term + 1) if of.pitch else slice(None))
        operands = [
            calculator.constant(each)
            if flow is None
            else inputs[flow][(places if flow == total else spread)[box]]
            for each, flow in zip(step.operands, of.inputs, strict=True)
        ]
        where = None if points is None else points[:, *box]
        results[places[box]] = calculator.perform(step, operands, places[box].shape, where)
        if total is not None:  # It goes round in the ALU.
            inputs[total] = results
    return results.reshape(-1, lanes)
