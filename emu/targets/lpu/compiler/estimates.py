"""Rough times of steps, for the choices that are made before anything is scheduled."""

import math

from emu.plan.steps import Step, View, counted_steps, target_of
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.chains import is_streamable
from emu.targets.lpu.compiler.matrix import is_product
from emu.targets.lpu.compiler.panels import panels_of
from emu.targets.lpu.memory import most_rows
from emu.targets.rounds.program import CoreProgram, views_among

_CONCURRENCY = 3  # The operations in flight that schedules of long tensors reach.
_LATENCY = 30


def rough_cycles(chip: Chip, step: Step) -> float:
    """A step's cycles, without scheduling it. They only rank choices."""
    target, lanes = step.target, chip.lanes
    assert isinstance(target, View)
    if is_product(step):
        terms, rows, columns = target.shape
        sets = math.ceil(terms / chip.terms) * math.ceil(columns / lanes)
        return sets * max(rows, 2 * chip.terms) / 2
    terms = math.prod(
        n for n, stride in zip(target.shape, target.strides, strict=True) if not stride
    )
    views = views_among(step.operands)
    read = max((most_rows(view.shape, view.strides, lanes) for view in views), default=0)
    rows = most_rows(target.shape, target.strides, lanes)
    return _LATENCY + max(read / _CONCURRENCY, terms * max(rows / _CONCURRENCY, chip.vxm_cycles))


def optimizable_share(chip: Chip, program: CoreProgram) -> float:
    """The share of a program's rough cycles that is in steps which become chains or panels.

    Moves and integers that steer addresses do not count, for they gain little.
    """
    total = share = 0.0
    for round, rounds in program.rounds():
        for step, times in counted_steps([*round.opening, *round.meanwhile]):
            cycles = rounds * times * rough_cycles(chip, step)
            total += cycles
            counts = step.operation is not None and target_of(step).size > 1
            if counts and (is_streamable(chip, step) or panels_of(chip, step)):
                share += cycles
    return share / total if total else 0.0
