"""What Tensix and the LPU share as families: lowering to rounds, and the planner's costs."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache

from emu.machines.schema import EmulatedMachine
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.cost_model import MemoryNeeds, RoughCost
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import LookupSizes, Routine
from emu.plan.steps import AnyStep
from emu.targets.common.family import Family
from emu.targets.rounds.program import (
    CoreProgram,
    Lowered,
    Round,
    core_program,
    element_bytes,
    in_step,
)
from precision.formats import Format

_LANES = 4096


class RoundsFamily(Family):
    def __init__(self, machine: EmulatedMachine, chips: int | None) -> None:
        super().__init__(machine, chips)
        self._lowered = lru_cache(maxsize=256)(self._lower_to_rounds)

    @property
    def lookup_sizes(self) -> LookupSizes:  # type: ignore[override]
        """Integers go through the vector unit, and a window may take a quarter of the memory."""
        return LookupSizes(_LANES, self.capacity_bytes // 16)

    def element_bytes(self, format: Format) -> float:
        return element_bytes(format)

    def _rewritten(self, steps: Iterable[AnyStep]) -> Iterable[AnyStep]:
        """A core's steps after the family's own rewrites, if it has any."""
        return steps

    @abstractmethod
    def _rough_round(self, round: Round, placement: Placement) -> tuple[float, float, float]:
        """Rough cycles of a round's opening, of its steps meanwhile, and of its slowest message."""

    def _program(self, routine: Routine, placement: Placement, core: CoreRole) -> CoreProgram:
        return core_program(self._rewritten(steps_at(routine, placement, core)))

    def _lower_to_rounds(self, routine: Routine, placement: Placement) -> Lowered:
        cores, row_kinds, column_kinds = core_roles(routine, placement)
        programs = [self._program(routine, placement, core) for core in cores]
        return Lowered(in_step(programs), row_kinds, column_kinds)

    def _rough_cost(self, routine: Routine, placement: Placement, core: CoreRole) -> RoughCost:
        program = self._program(routine, placement, core)
        cycles = slowest = 0.0
        for round_, times in program.rounds():
            opening, meanwhile, exchange = self._rough_round(round_, placement)
            cycles += times * (opening + max(meanwhile, exchange))
            slowest = max(slowest, exchange)
        cycles = cycles * routine.turns(placement) + routine.relays(placement)[0] * slowest
        return RoughCost(self._needs_of([program]), round(cycles))

    def _needs(self, routine: Routine, placement: Placement) -> MemoryNeeds:
        return self._needs_of(self._lowered(routine, placement).programs)

    def _needs_of(self, programs: Sequence[CoreProgram]) -> MemoryNeeds:
        scratch = max(program.scratch_map(self.buffer_bytes).bytes for program in programs)
        length = max(program.length for program in programs)
        return MemoryNeeds(scratch, length * self.parameters.instruction_bytes.value)
