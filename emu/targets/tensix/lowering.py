"""A routine as the programs of Tensix workers, with the optimisations that the placement allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from emu.machines.schema import TensixParameters
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.residency import BUFFERS_SHARE
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Buffer
from emu.plan.summa import SummaRoutine
from emu.targets.rounds.program import CoreProgram, Lowered, core_program, in_step
from emu.targets.tensix.blocks import blocked
from emu.targets.tensix.chains import chained
from emu.targets.tensix.dataflow import scalars_first, shared_scratch
from emu.targets.tensix.padding import padded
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
        program = core_program(steps_at(self._routine, self._placement, core))
        if not self._placement.optimized:
            return program
        improved = partial(self._improved, shared=shared_scratch(program))
        sections = [
            [
                replace(round, opening=improved(round.opening), meanwhile=improved(round.meanwhile))
                for round in rounds
            ]
            for rounds in program.sections
        ]
        return CoreProgram(sections, program.order)

    def _improved(self, steps: Sequence[AnyStep], shared: frozenset[Buffer]) -> list[AnyStep]:
        """Steps with padded moves, in chains, and in blocks if the placement spills."""
        improved: list[AnyStep] = []
        for step in scalars_first(steps):
            if isinstance(step, Loop):
                improved.append(Loop(step.count, tuple(self._improved(step.body, shared))))
            else:
                improved += padded(self._params, step)
        improved = chained(improved, shared)
        if self._placement.spills:
            return blocked(improved, shared, self._homes, self._room)
        return improved

    @cached_property
    def _product(self) -> PanelProduct | None:
        routine, placement = self._routine, self._placement
        if isinstance(routine, SummaRoutine) and routine.fetches_panels(placement, self._chips):
            return PanelProduct(self._params, routine, placement, self._homes, self._room)
        return None
