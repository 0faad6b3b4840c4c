"""A routine as the programs of Tensix workers, with the optimisations that the placement allows."""

from dataclasses import dataclass
from functools import cached_property

from emu.machines.schema import TensixParameters
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.placement import CoreRole, Placement
from emu.plan.residency import BUFFERS_SHARE
from emu.plan.routines import Routine
from emu.plan.summa import SummaRoutine
from emu.targets.rounds.program import CoreProgram, Lowered, core_program, in_step
from emu.targets.tensix.products import PanelProduct
from emu.targets.tensix.spills import Homes


@dataclass(frozen=True, eq=False)
class WorkerPrograms(Lowered):
    """A routine's core programs, and where their buffers lie."""

    homes: Homes


class RoutineLowering:
    """Lowers one routine on one placement of a system of so many `chips`."""

    def __init__(
        self, params: TensixParameters, chips: int, routine: Routine, placement: Placement
    ) -> None:
        self._params, self._chips = params, chips
        self._routine, self._placement = routine, placement
        self._homes = Homes(params, placement.spills, placement.shares_kept(routine))
        free = params.sram_bytes.value - params.runtime_bytes.value
        self._room = placement.room or int(BUFFERS_SHARE * free)

    def programs(self) -> WorkerPrograms:
        cores, *kinds = core_roles(self._routine, self._placement)
        return WorkerPrograms(in_step(list(map(self.program, cores))), *kinds, self._homes)

    def program(self, core: CoreRole) -> CoreProgram:
        if self._product:
            return self._product.program(core)
        return core_program(steps_at(self._routine, self._placement, core))

    @cached_property
    def _product(self) -> PanelProduct | None:
        routine, placement = self._routine, self._placement
        if isinstance(routine, SummaRoutine) and routine.fetches_panels(placement, self._chips):
            return PanelProduct(self._params, routine, placement, self._homes, self._room)
        return None
