"""A routine as the programs of Tensix workers, with the optimisations that the placement allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile

from emu.machines.schema import TensixParameters
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.residency import BUFFERS_SHARE
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Buffer, Step, counted_steps, target_of
from emu.plan.summa import SummaRoutine
from emu.targets.rounds.program import CoreProgram, Lowered, core_program, in_step
from emu.targets.tensix.blocks import blocked
from emu.targets.tensix.chains import chained
from emu.targets.tensix.dataflow import (
    scalars_first,
    shared_scratch,
    unbroadcast,
    with_steps,
    with_views,
)
from emu.targets.tensix.padding import padded
from emu.targets.tensix.products import PanelProduct
from emu.targets.tensix.spills import Homes
from emu.targets.tensix.widening import widened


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
        self._known: dict[tuple[Sequence[AnyStep], frozenset[Buffer]], list[AnyStep]] = {}

    def programs(self) -> WorkerPrograms:
        cores, row_kinds, column_kinds = core_roles(self._routine, self._placement)
        programs = in_step(list(map(self.program, cores)))
        return WorkerPrograms(programs, row_kinds, column_kinds, self._homes)

    def program(self, core: CoreRole) -> CoreProgram:
        program = self.draft(core)
        if self._product or not self._placement.optimized:
            return program
        return with_steps(program, partial(self._grouped_once, shared=shared_scratch(program)))

    def draft(self, core: CoreRole) -> CoreProgram:
        """A core's program before it has chains and blocks, which is enough to rank placements."""
        if self._product:
            return self._product.program(core)
        program = core_program(steps_at(self._routine, self._placement, core))
        if not self._placement.optimized:
            return program
        if not self._placement.spills:
            program = widened(self._params, program)
        return with_steps(program, partial(padded, self._params))

    def _grouped_once(self, steps: Sequence[AnyStep], shared: frozenset[Buffer]) -> list[AnyStep]:
        """Cores that differ only in their halos share their arithmetic, which is rewritten once."""
        moves = list(takewhile(lambda step: isinstance(step, Step) and not step.operation, steps))
        rest = tuple(steps[len(moves) :])
        key = rest, shared & {target_of(step).buffer for step, _ in counted_steps(rest)}
        if (grouped := self._known.get(key)) is None:
            grouped = self._known[key] = self._grouped(*key)
        return moves + grouped

    def _grouped(self, steps: Sequence[AnyStep], shared: frozenset[Buffer]) -> list[AnyStep]:
        """Steps in chains, and in blocks if the placement spills."""
        plain: list[AnyStep] = [
            Loop(step.count, tuple(self._grouped(step.body, shared)))
            if isinstance(step, Loop)
            else with_views(step, unbroadcast)
            for step in scalars_first(steps)
        ]
        chains = chained(plain, shared)
        return blocked(chains, shared, self._homes, self._room) if self._homes.spills else chains

    @cached_property
    def _product(self) -> PanelProduct | None:
        routine, placement = self._routine, self._placement
        if isinstance(routine, SummaRoutine) and routine.fetches_panels(placement, self._chips):
            return PanelProduct(self._params, routine, placement, self._homes, self._room)
        return None
