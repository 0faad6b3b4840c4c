"""What the programs of a routine cost."""

from collections.abc import Sequence

import numpy as np

from emu.machines.schema import TensixParameters
from emu.plan.steps import AnyStep
from emu.targets.common.costs import Cost, by_counter, total
from emu.targets.common.family import CoreWork
from emu.targets.rounds.lowering import Lowered
from emu.targets.rounds.program import CoreProgram, Round
from emu.targets.tensix.costs import step_cost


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


def work_of(given: TensixParameters, lowered: Lowered, link_words: int = 0) -> CoreWork:
    counters = by_counter([_program_cost(given, each) for each in lowered.programs])
    counters["bytes"] = counters["bytes"].astype(np.float64)  # In every format, as in block ones.
    return CoreWork(lowered.assignment, counters, link_words)
