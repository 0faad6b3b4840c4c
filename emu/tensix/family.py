"""The Tenstorrent family, as the rest of the emulator sees it."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from emu.cluster.system import System
from emu.family import (
    Bench,
    CoreWork,
    CycleJob,
    CycleRun,
    Family,
    Needs,
    Sketch,
    Timer,
    Values,
)
from emu.machines.schema import FIDELITIES, EmulatedMachine, TensixMachine, TensixParameters
from emu.plan.placement import Placement, Site
from emu.plan.routines import Routine
from emu.plan.sites import steps_at
from emu.plan.timeline import Event
from emu.report.peaks import Peak
from emu.rounds.lowering import lower, needs_of
from emu.rounds.program import CoreProgram, core_program, element_bytes
from emu.tensix.chip import Chip
from emu.tensix.kernels import Composer
from emu.tensix.loads import link_loads
from emu.tensix.lowering import work_of
from emu.tensix.ranking import rough_cycles
from emu.timer.clock import Timing
from precision.formats import F32, FloatFormat, Format, any_format
from precision.matrix_engine import UNITS, PhasedEngine
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.tensix.by_hand.layout import Layout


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
        self.lower = lru_cache(maxsize=256)(lower)

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        from emu.tensix.peaks import peaks  # It brings the benchmarks.

        assert isinstance(machine, TensixMachine)
        return peaks(machine.parameters, emulated)

    def element_bytes(self, format: Format) -> float:
        return element_bytes(format)

    def spill_bytes(self, placement: Placement) -> int:
        shares = self.system.shares(placement.columns, placement.rows)
        dram = len(self.chip.banks) * self.parameters.bank_bytes.value
        return dram // math.prod(each.largest for each in shares)

    def build(
        self, routines: Sequence[Routine], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        composer = Composer(self.chip, self.system, placement, coarse=True)
        lowered = {routine: self.lower(routine, placement) for routine in routines}

        def timer(events: Sequence[Event]) -> Timing:
            from emu.tensix.abridging import time_abridged  # Numba: only one rank pays for it.

            return time_abridged(composer, [composer.add(*x) for x in lowered.items()], events)

        work = [
            work_of(self.parameters, each, composer.messenger(each).link_words())
            for each in lowered.values()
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
        from emu.tensix.cycle.planned import PlannedRun

        routines = job.schedule.routines
        lowered = {routine: self.lower(routine, job.placement) for routine in routines}
        return PlannedRun(self.chip, self.system, job, lowered)

    def layout(self, bench: Bench) -> "Layout":
        from emu.tensix.by_hand.layout import Layout

        return Layout(self, bench)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        """A result comes from a launch."""
        given = self.parameters
        launch = given.dispatch_seconds.value + given.launch_cycles.value / self.clock_hz
        copy = given.host_latency_seconds.value + size_bytes / given.host_bytes_per_second.value
        return copy if inward else copy + launch

    def _sketch(self, routine: Routine, placement: Placement, site: Site) -> Sketch:
        program = core_program(steps_at(routine, placement, site))
        cycles = rough_cycles(self.chip, self.system, program, routine, placement)
        return Sketch(self._needs_of([program]), cycles)

    def _needs(self, routine: Routine, placement: Placement) -> Needs:
        return self._needs_of(self.lower(routine, placement).programs)

    def _needs_of(self, programs: Sequence[CoreProgram]) -> Needs:
        return needs_of(programs, self.buffer_bytes, self.parameters.instruction_bytes.value)
