"""From a routine of the plan to a program on every core, and what each program costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.family import Needs
from emu.machines.schema import TensixParameters
from emu.plan.channels import Channel
from emu.plan.memory import allocate
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.sites import assignment_of, sites_of, steps_at
from emu.plan.steps import AnyStep
from emu.tensix.costs import Cost, element_bytes, step_cost, total
from emu.tensix.program import CoreProgram, Round, core_program
from emu.timer.model import Order


@dataclass(frozen=True, eq=False)
class Lowered:
    """A few programs, and which of them runs in each physical row and column."""

    programs: list[CoreProgram]
    row_kinds: NDArray[np.int16]
    column_kinds: NDArray[np.int16]

    @property
    def assignment(self) -> NDArray[np.int16]:
        return assignment_of(self.row_kinds, self.column_kinds)

    @property
    def order(self) -> Order:
        return self.programs[0].order

    @cached_property
    def channels(self) -> list[Channel]:
        rounds = (each for program in self.programs for each, _ in program.rounds())
        return list(dict.fromkeys(x.channel for each in rounds for x in each.messages))


def lower(routine: Routine, placement: Placement) -> Lowered:
    sites, row_kinds, column_kinds = sites_of(routine, placement)
    programs = [core_program(steps_at(routine, placement, site)) for site in sites]
    longest = max(programs, key=lambda each: len(each.sections))
    padded = [  # Idle cores have none of the loops.
        CoreProgram(x.sections + [[]] * (len(longest.sections) - len(x.sections)), longest.order)
        for x in programs
    ]
    return Lowered(padded, row_kinds, column_kinds)


def needs_of(given: TensixParameters, programs: Sequence[CoreProgram]) -> Needs:
    def scratch_bytes(program: CoreProgram) -> int:
        lives = {
            buffer: life._replace(bytes=math.ceil(buffer.size * element_bytes(buffer.format)))
            for buffer, life in program.scratch.items()
        }
        return allocate(lives).bytes

    longest = max(each.length for each in programs)
    return Needs(max(map(scratch_bytes, programs)), longest * given.instruction_bytes.value)


def work_cost(given: TensixParameters, steps: Sequence[AnyStep]) -> Cost:
    return total(step_cost(given, each) for each in steps)


def exchange_cost(given: TensixParameters, of: Round) -> Cost:
    """The compute kernel hands each message's buffer to a mover, or takes it from one."""
    calls = len(of.messages) * given.buffer_call_cycles.value
    size, words = sum(x.bytes for x in of.messages), sum(x.words for x in of.sends)
    return Cost(calls, bytes=size, words_sent=words)


def _program_cost(given: TensixParameters, program: CoreProgram) -> Cost:
    return total(
        cost.times(passes)
        for each, passes in program.rounds()
        for cost in (work_cost(given, [*each.opening, *each.meanwhile]), exchange_cost(given, each))
    )


def counters_of(given: TensixParameters, lowered: Lowered) -> dict[str, NDArray[Any]]:
    costs = [_program_cost(given, each) for each in lowered.programs]
    return dict(zip(Cost._fields, map(np.array, zip(*costs, strict=True)), strict=True))
