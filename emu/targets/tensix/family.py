"""The Tenstorrent family, as the rest of the emulator sees it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from emu.machines.schema import FIDELITIES, EmulatedMachine, TensixMachine, TensixParameters
from emu.machines.system import System
from emu.plan.core_roles import steps_at
from emu.plan.cost_model import MemoryNeeds, RoughCost
from emu.plan.placement import CoreRole, Placement
from emu.plan.printer import program_lines
from emu.plan.routines import Routine
from emu.plan.timeline import Event
from emu.report.peaks import Peak
from emu.targets.common.activity import Timing
from emu.targets.common.compiled import CycleJob, CycleRun
from emu.targets.common.family import CoreWork, Family, LayoutContext, Timer, Values
from emu.targets.rounds.lowering import Lowered, lower, needs_of
from emu.targets.rounds.program import CoreProgram, core_program, element_bytes
from emu.targets.rounds.run import PlannedRun
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.kernels import Composer
from emu.targets.tensix.listing import listing
from emu.targets.tensix.loads import link_loads
from emu.targets.tensix.lowering import work_of
from emu.targets.tensix.ranking import rough_cycles
from precision.formats import F32, FloatFormat, Format, any_format
from precision.matrix_engine import UNITS, PhasedEngine
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError


class TensixFamily(Family):
    parameters: TensixParameters
    flushes = True

    def __init__(self, machine: TensixMachine, chips: int | None = None) -> None:
        super().__init__(machine, chips)
        given, self.chip = machine.parameters, Chip(machine.parameters)
        self.system = System(self.name, given, chips)
        self.columns = self.chip.workers[0] * self.system.across
        self.rows = self.chip.workers[1] * self.system.down
        self.capacity_bytes = given.sram_bytes.value
        self.reserved_bytes = given.runtime_bytes.value
        formats = list(map(any_format, machine.formats))
        floats = [each for each in formats if isinstance(each, FloatFormat)]
        if not floats or any(each.bits > 32 for each in floats):
            raise WaferbenchError(
                f"{self.name} must list a floating-point format, and none of over 32 bits."
            )
        self._format_names = [each.name for each in formats]
        self.default_format = F32 if F32 in floats else floats[0]
        phases = FIDELITIES.index(given.fidelity.value)
        self.matrix_engine = PhasedEngine(phases)
        self.stencil_phases = phases if given.linear_stencils.value == "matrix" else None
        self.units: Sequence[MatrixUnit] = [
            each for each in UNITS if F32 in floats and each.operands in self._format_names
        ]
        self._lower = lru_cache(maxsize=256)(lower)

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        from emu.targets.tensix.peaks import peaks  # It brings the benchmarks.

        assert isinstance(machine, TensixMachine)
        return peaks(machine.parameters, emulated)

    def element_bytes(self, format: Format) -> float:
        return element_bytes(format)

    def spill_bytes(self, placement: Placement) -> int:
        shares = self.system.shares(placement.columns, placement.rows)
        dram = len(self.chip.banks) * self.parameters.bank_bytes.value
        return dram // math.prod(each.largest for each in shares)

    def lower(self, routine: Routine, placement: Placement) -> Lowered:
        return self._lower(routine, placement)

    def listing(self, lowered: Lowered) -> Iterator[str]:
        return program_lines(
            lowered.programs, lowered.assignment, lambda x: listing(self.parameters, x, x.order)
        )

    def cost(
        self, core_programs: Mapping[Routine, Lowered], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        composer = Composer(self.chip, self.system, placement, coarse=True)

        def timer(events: Sequence[Event]) -> Timing:
            from emu.targets.tensix.abridging import (
                time_abridged,  # Numba: only one rank pays for it.
            )

            return time_abridged(
                composer, [composer.add(*x) for x in core_programs.items()], events
            )

        work = [
            work_of(self.parameters, each, composer.messenger(each).link_words())
            for each in core_programs.values()
        ]
        return work, timer

    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        composer = Composer(self.chip, self.system, placement, coarse=True)
        traffic = [
            (ways, times * words)
            for routine, times in calls.items()
            for ways, words in composer.messenger(self.lower(routine, placement)).traffic()
        ]
        by_way = np.zeros(len(composer.score.ways.hops), np.int64)
        for ways, words in traffic:
            np.add.at(by_way, ways, np.broadcast_to(words, ways.shape))
        return {"words": link_loads(composer.score.ways, by_way)}

    def core_peaks(self) -> tuple[dict[str, float], float]:
        given = self.parameters
        flops = {
            "matrix engine, one phase": given.matrix_flops_per_cycle.value,
            "vector engine": 2 * given.vector_lanes.value / given.vector_cycles.value,
        }
        return flops, given.unpack_bytes_per_cycle.value + given.pack_bytes_per_cycle.value

    def cycle_run(self, job: CycleJob) -> CycleRun:
        from emu.targets.tensix.cycle.clock import NocClock  # Numba: only its users pay for it.
        from emu.targets.tensix.cycle.values import WorkerValues

        cores = partial(WorkerValues, self.chip, self.system, job)
        return PlannedRun(job, cores, NocClock(self.chip, self.system, job))

    def layout(self, bench: LayoutContext) -> Any:
        from emu.targets.tensix.by_hand.layout import TensixLayout

        return TensixLayout(self, bench)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        """A result comes from a launch."""
        given = self.parameters
        launch = given.dispatch_seconds.value + given.launch_cycles.value / self.clock_hz
        copy = given.host_latency_seconds.value + size_bytes / given.host_bytes_per_second.value
        return copy if inward else copy + launch

    def _rough_cost(self, routine: Routine, placement: Placement, core: CoreRole) -> RoughCost:
        program = core_program(steps_at(routine, placement, core))
        cycles = rough_cycles(self.chip, self.system, program, routine, placement)
        return RoughCost(self._needs_of([program]), cycles)

    def _needs(self, routine: Routine, placement: Placement) -> MemoryNeeds:
        return self._needs_of(self.lower(routine, placement).programs)

    def _needs_of(self, programs: Sequence[CoreProgram]) -> MemoryNeeds:
        return needs_of(programs, self.buffer_bytes, self.parameters.instruction_bytes.value)
