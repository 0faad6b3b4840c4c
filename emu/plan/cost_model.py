"""What the planner asks about a machine, to choose a placement. Each family answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from emu.machines.system import System
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import LookupSizes, Routine
from emu.plan.steps import Buffer
from precision.formats import Format


@dataclass(frozen=True)
class MemoryNeeds:
    """The most that a routine takes of any core's memory, beyond its arguments."""

    scratch_bytes: int
    code_bytes: int


@dataclass(frozen=True)
class RoughCost:
    """A routine's cost on one core. It ranks placements, and is never reported."""

    needs: MemoryNeeds
    cycles: int


class CostModel(ABC):
    """A machine's sizes and costs. A subclass sets the attributes that have no value here."""

    name: str
    system: System
    clock_hz: float
    columns: int  # Columns and rows of cores, on all chips together.
    rows: int
    reserved_lines = (0, 0)  # Further columns and rows, which only a user's own `cores` take.
    capacity_bytes: int  # The size of one core's local memory.
    reserved_bytes: int
    stream_words = 0  # What the network takes of a message that a core itself sends, at the least.
    loop_registers = 0  # The registers that the kernels of a loop may share out, and keep loaded.
    lookup_sizes = LookupSizes()
    most_candidates: int = 4  # At most this many placements are timed, if rough costs are close.

    def __init__(self) -> None:
        self.rough_cost = lru_cache(maxsize=1 << 14)(self._rough_cost_of_first_core)
        self.needs = lru_cache(maxsize=1024)(self._needs)

    @property
    def most_cores(self) -> int:
        return self.columns * self.rows

    @abstractmethod
    def element_bytes(self, format: Format) -> float: ...

    def buffer_bytes(self, buffer: Buffer) -> int:
        return math.ceil(buffer.size * self.element_bytes(buffer.format))

    def spill_bytes(self, placement: Placement) -> int:
        """Each core's share of DRAM, if there is any."""
        return 0

    def route(self, routines: Sequence[Routine], placement: Placement) -> object:
        """Raise DoesNotFitError if the network cannot carry these routines' messages."""
        return None

    @abstractmethod
    def _rough_cost(self, routine: Routine, placement: Placement, core: CoreRole) -> RoughCost: ...

    @abstractmethod
    def _needs(self, routine: Routine, placement: Placement) -> MemoryNeeds: ...

    def _rough_cost_of_first_core(self, routine: Routine, placement: Placement) -> RoughCost:
        core = CoreRole(tuple(routine.role(placement, axis, 0) for axis in range(3)))
        return self._rough_cost(routine, placement, core)
