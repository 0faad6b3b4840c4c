"""The Tenstorrent family, as the rest of the emulator sees it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from emu.machines.schema import FIDELITIES, EmulatedMachine, TensixMachine, TensixParameters
from emu.machines.system import System
from emu.plan.placement import CoreRole, Placement
from emu.plan.printer import program_lines
from emu.plan.routines import Routine
from emu.plan.steps import Buffer
from emu.plan.timeline import Event
from emu.report.peaks import Peak
from emu.targets.common.activity import Timing
from emu.targets.common.compiled import CycleJob, CycleRun
from emu.targets.common.family import CoreWork, LayoutContext, Timer, Values
from emu.targets.rounds.family import RoundsFamily
from emu.targets.rounds.program import (
    CoreProgram,
    Message,
    Round,
)
from emu.targets.rounds.run import PlannedRun
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import exchange_cost, vector_cycles, work_cost, work_of
from emu.targets.tensix.fetches import fetches_of
from emu.targets.tensix.instructions import cell_bytes
from emu.targets.tensix.kernels import KernelBuilder
from emu.targets.tensix.listing import home_lines, listing
from emu.targets.tensix.lowering import RoutineLowering, WorkerPrograms
from precision.formats import F32, FloatFormat, any_format
from precision.kernel.graph import Op, Operation
from precision.matrix_engine import UNITS, PhasedEngine
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError

_SIMPLE = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.FMA)  # Independent ones can start in every cycle.


class TensixFamily(RoundsFamily):
    parameters: TensixParameters
    flushes = True

    def __init__(self, machine: TensixMachine, chips: int | None = None) -> None:
        super().__init__(machine, chips)
        params, self.chip = machine.parameters, Chip(machine.parameters)
        self.system = System(self.name, params, chips)
        self._lowering = lru_cache(maxsize=256)(partial(RoutineLowering, params, self.system.chips))
        taken = zip(params.harvested.value, params.dispatch.value, self.chip.workers, strict=True)
        across, down = (min(lost + dispatch, lines - 1) for lost, dispatch, lines in taken)
        self.reserved_lines = across * self.system.across, down * self.system.down
        self.columns = (self.chip.workers[0] - across) * self.system.across
        self.rows = (self.chip.workers[1] - down) * self.system.down
        self.capacity_bytes = params.sram_bytes.value
        self.reserved_bytes = params.runtime_bytes.value
        formats = list(map(any_format, machine.formats))
        floats = [format for format in formats if isinstance(format, FloatFormat)]
        if not floats or any(format.bits > 32 for format in floats):
            raise WaferbenchError(
                f"{self.name} must list a floating-point format, and none of over 32 bits."
            )
        self._format_names = [format.name for format in formats]
        self.default_format = F32 if F32 in floats else floats[0]
        phases = FIDELITIES.index(params.fidelity.value)
        self.matrix_engine = PhasedEngine(phases)
        self.stencil_phases = phases if params.linear_stencils.value == "matrix" else None
        self.units: Sequence[MatrixUnit] = [
            unit for unit in UNITS if F32 in floats and unit.operands in self._format_names
        ]

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        from emu.targets.tensix.peaks import peaks  # Slow: it imports the benchmarks.

        assert isinstance(machine, TensixMachine)
        return peaks(machine.parameters, emulated)

    def notes_on(self, columns: int, rows: int) -> list[str]:
        if columns <= self.columns and rows <= self.rows:
            return []
        return [
            f"{columns}x{rows} cores include workers that harvesting or dispatch takes. A real "
            f"{self.name} offers {self.columns}x{self.rows}."
        ]

    def buffer_bytes(self, buffer: Buffer) -> int:
        return math.ceil(buffer.size * cell_bytes(buffer))

    def spill_bytes(self, placement: Placement) -> int:
        shares = self.system.shares(placement.columns, placement.rows)
        dram = len(self.chip.banks) * self.parameters.bank_bytes.value
        return dram // math.prod(share.largest for share in shares)

    def lower(self, routine: Routine, placement: Placement) -> WorkerPrograms:
        lowered = self._lowered(routine, placement)
        assert isinstance(lowered, WorkerPrograms)
        return lowered

    def listing(self, lowered: WorkerPrograms) -> Iterator[str]:
        lines = partial(listing, self.parameters)
        yield from home_lines(lowered)
        yield from program_lines(lowered.programs, lowered.assignment, lines)

    def cost(
        self, core_programs: Mapping[Routine, WorkerPrograms], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        builder = KernelBuilder(self.chip, self.system, placement, coarse=True)

        def timer(events: Sequence[Event]) -> Timing:
            # Imported here, so that only one rank pays for Numba.
            from emu.targets.tensix.extrapolation import time_extrapolated

            orders = [builder.add(routine, lowered) for routine, lowered in core_programs.items()]
            return time_extrapolated(builder, orders, events)

        work = [
            work_of(self.parameters, lowered, builder.messages(lowered).link_words())
            for lowered in core_programs.values()
        ]
        return work, timer

    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        builder = KernelBuilder(self.chip, self.system, placement, coarse=True)
        traffic = [
            (routes, times * words)
            for routine, times in calls.items()
            for routes, words in builder.messages(self.lower(routine, placement)).traffic()
        ]
        by_route = np.zeros(len(builder.program.routes.hops), np.int64)
        for routes, words in traffic:
            np.add.at(by_route, routes, np.broadcast_to(words, routes.shape))
        return {"words": builder.program.routes.link_loads(by_route)}

    def core_peaks(self) -> tuple[dict[str, float], float]:
        params = self.parameters
        flops = {
            "matrix engine, one phase": params.matrix_flops_per_cycle.value,
            "vector engine": 2 * params.vector_lanes.value / params.vector_cycles.value,
        }
        return flops, params.unpack_bytes_per_cycle.value + params.pack_bytes_per_cycle.value

    def peak_rate(self, operation: Operation) -> float:
        params = self.parameters
        if operation.engine:
            return params.matrix_flops_per_cycle.value / operation.engine.phases / operation.flops
        rate = params.vector_lanes.value / max(1, vector_cycles(params, operation, 0))
        return max(rate, params.vector_lanes.value) if operation.op in _SIMPLE else rate

    def cycle_run(self, job: CycleJob) -> CycleRun:
        from emu.targets.tensix.cycle.clock import NocClock  # Numba: only its users pay for it.
        from emu.targets.tensix.cycle.values import WorkerValues

        cores = partial(WorkerValues, self.chip, self.system, job)
        return PlannedRun(job, cores, NocClock(self.chip, self.system, job))

    def layout(self, context: LayoutContext) -> Any:
        from emu.targets.tensix.by_hand.layout import TensixLayout

        return TensixLayout(self, self.chip, context)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        """The time of a host copy. A copy to the host includes the launch that made the result."""
        params = self.parameters
        launch = params.dispatch_seconds.value + params.launch_cycles.value / self.clock_hz
        copy = params.host_latency_seconds.value + size_bytes / params.host_bytes_per_second.value
        return copy if inward else copy + launch

    def _program(self, routine: Routine, placement: Placement, core: CoreRole) -> CoreProgram:
        return self._lowering(routine, placement).draft(core)

    def _lower_to_rounds(self, routine: Routine, placement: Placement) -> WorkerPrograms:
        return self._lowering(routine, placement).programs()

    def _rough_round(self, round: Round, placement: Placement) -> tuple[float, float, float]:
        params = self.parameters
        opening = work_cost(params, round.opening).cycles + exchange_cost(params, round).cycles
        exchanges = (self._rough_exchange(message, placement) for message in round.messages)
        fetched = (fetch.bytes_of(fetch.target.shape[1]) for fetch in fetches_of(round))
        reading = max(fetched, default=0) / params.read_bytes_per_cycle.value
        moving = reading + max(exchanges, default=0)
        return opening, work_cost(params, round.meanwhile).cycles, moving

    def _rough_exchange(self, message: Message, placement: Placement) -> float:
        """A message's cycles. All of a chip's lines of cores cross its edge at once."""
        params, shares = self.parameters, self.system.shares(placement.columns, placement.rows)
        along, beside = shares if message.channel.axis == 2 else shares[::-1]
        transit = message.bytes / params.write_bytes_per_cycle.value
        if along.parts != 1:
            latency = params.link_latency_seconds.value * self.clock_hz
            rate = self.system.payload_bytes_per_second / self.clock_hz
            transit = 2 * latency + max(transit, beside.largest * message.bytes / rate)
        # A credit, the data, and an acknowledgement that completes the ring.
        handshake = max(self.chip.torus) * params.hop_cycles.value + params.barrier_cycles.value
        return handshake + 4 * params.write_issue_cycles.value + transit
