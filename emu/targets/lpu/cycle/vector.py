"""The values that the VXM computes from the vectors that reach it."""

import numpy as np

from emu.plan.steps import along
from emu.targets.lpu.cycle.processor import Execution
from emu.targets.lpu.cycle.streams import Vectors
from emu.targets.lpu.instructions import Calculation
from emu.targets.rounds.arithmetic import Calculator, needs_points


def calculate(
    calculator: Calculator, execution: Execution, calc: Calculation, taken: list[Vectors]
) -> Vectors:
    """The vectors that a calculation gives. The `calculator` serves this chip alone."""
    step, axis, shape = calc.step, calc.axis, calc.target.view.shape
    lanes, iteration = execution.block.chip.lanes, execution.context.iteration
    places, spread = (execution.places(calc.target, axis, pitch)[None] for pitch in (0, calc.pitch))
    points, slide = None, step.place and step.place.slide
    if needs_points(step):
        start = along(calc.start, axis, calc.start[axis] + calc.stride * iteration)
        points = calculator.points(step, execution.integer(slide[1]) if slide else 0, start, shape)

    inputs = [vectors.reshape(-1) for vectors in taken]
    total = calc.flows[step.operands.index(step.target)] if step.target in step.operands else None
    results = np.zeros(calc.target.count(lanes) * lanes, np.uint32)
    for term in range(shape[axis] if calc.pitch else 1):
        box = (*[slice(None)] * (1 + axis), slice(term, term + 1) if calc.pitch else slice(None))
        operands = [
            calculator.constant(operand)
            if flow is None
            else inputs[flow][(places if flow == total else spread)[box]]
            for operand, flow in zip(step.operands, calc.flows, strict=True)
        ]
        where = None if points is None else points[:, *box]
        results[places[box]] = calculator.perform(step, operands, places[box].shape, where)
        if total is not None:  # The running total is fed back within the ALU.
            inputs[total] = results
    return results.reshape(-1, lanes)
