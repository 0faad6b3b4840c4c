"""A routine's time from one chip's program. It only ranks placements, and is never reported."""

import math
from collections.abc import Sequence

from emu.machines.system import System
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Step, View, counted_steps
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.matrix import is_product
from emu.targets.lpu.compiler.programs import vector_count
from emu.targets.lpu.compiler.sections import hop_cycles, wire_cycles
from emu.targets.lpu.memory import most_rows
from emu.targets.rounds.program import CoreProgram, operand_views

_CONCURRENCY = 3  # The operations in flight that schedules of long tensors reach.
_LATENCY = 30


def rough_cycles(
    chip: Chip, system: System, program: CoreProgram, routine: Routine, placement: Placement
) -> int:
    def work(steps: Sequence[AnyStep]) -> float:
        return sum(times * _cycles(chip, step) for step, times in counted_steps(steps))

    cycles = slowest = 0.0
    for round_, times in program.rounds():
        sizes = [vector_count(chip, message) for message in round_.messages]
        exchange = max((hop_cycles(chip) + wire_cycles(chip, system, n) for n in sizes), default=0)
        cycles += times * (work(round_.opening) + max(work(round_.meanwhile), exchange))
        slowest = max(slowest, exchange)
    return round(cycles * routine.turns(placement) + routine.relays(placement)[0] * slowest)


def _cycles(chip: Chip, step: Step) -> float:
    target, lanes = step.target, chip.lanes
    assert isinstance(target, View)
    if is_product(step):
        terms, rows, columns = target.shape
        sets = math.ceil(terms / chip.terms) * math.ceil(columns / lanes)
        return sets * max(rows, 2 * chip.terms) / 2
    terms = math.prod(
        n for n, stride in zip(target.shape, target.strides, strict=True) if not stride
    )
    views = operand_views(step)
    read = max((most_rows(view.shape, view.strides, lanes) for view in views), default=0)
    rows = most_rows(target.shape, target.strides, lanes)
    return _LATENCY + max(read / _CONCURRENCY, terms * max(rows / _CONCURRENCY, chip.vxm_cycles))
