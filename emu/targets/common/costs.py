"""What work costs a core, in the counters that every family reports."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import LibraryParameters
from precision.kernel.graph import Op, Operation


class Cost(NamedTuple):
    """The cost of some work, which holds a core for `issue`, then `arithmetic` or `copy` cycles."""

    issue: int = 0
    arithmetic: int = 0
    copy: int = 0
    flops: int = 0
    operations: float = 0.0  # The number of 32-bit operations that would take the same energy.
    bytes: float = 0
    words_sent: int = 0

    @property
    def cycles(self) -> int:
        return self.issue + self.arithmetic + self.copy

    def times(self, count: int) -> "Cost":
        return Cost._make(count * counter for counter in self)


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(), *costs, strict=True)))


def by_counter(costs: Sequence[Cost]) -> dict[str, NDArray[Any]]:
    columns = zip(*costs, strict=True)
    return dict(zip(Cost._fields, map(np.array, columns), strict=True))


def function_cycles(parameters: LibraryParameters, operation: Operation) -> float:
    """What the vendor's routine for a function takes, in the operation's format."""
    exp, log = parameters.exp_cycles, parameters.log_cycles
    routines = {
        Op.EXP: [exp],
        Op.LOG: [log],
        Op.SIN: [parameters.sine_cycles],
        Op.COS: [parameters.sine_cycles],
        Op.TANH: [parameters.tanh_cycles],
        Op.POWER: [log, exp],
    }
    return sum(routine.value[operation.format.bits <= 16] for routine in routines[operation.op])
