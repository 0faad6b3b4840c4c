"""The Groq family, as the rest of the emulator sees it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from emu.machines.schema import EmulatedMachine, LpuMachine, LpuParameters
from emu.plan.loops import Loop
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Buffer, counted_steps
from emu.plan.timeline import Event, HostCopy, tally
from emu.report.peaks import Peak
from emu.report.summary import CompilerFigures
from emu.targets.common.activity import Timing
from emu.targets.common.compiled import Compiled, CycleJob, CycleRun
from emu.targets.common.family import CoreWork, LayoutContext, Timer, Values
from emu.targets.lpu.chip import BANKS, PLANES, Chip
from emu.targets.lpu.code import Region
from emu.targets.lpu.compiler.estimates import rough_cycles
from emu.targets.lpu.compiler.matrix import with_packed_factors
from emu.targets.lpu.compiler.programs import vector_count
from emu.targets.lpu.compiler.routines import Compiler, ScheduledRoutine, weighted_sum
from emu.targets.lpu.compiler.sections import wire_cycles
from emu.targets.lpu.compiler.vector import chained_alus
from emu.targets.lpu.listing import listing
from emu.targets.lpu.memory import buffer_bytes
from emu.targets.lpu.report import compiler_figures, padded
from emu.targets.lpu.topology import LpuSystem
from emu.targets.rounds.family import RoundsFamily
from emu.targets.rounds.program import (
    Round,
    element_bytes,
)
from emu.targets.rounds.run import PlannedRun
from precision.formats import F16, F32
from precision.kernel.graph import Operation
from precision.matrix_engine import WideEngine
from precision.products.units import MatrixUnit


class LpuFamily(RoundsFamily):
    """The back end for Groq's LPU. A chip counts as one core."""

    parameters: LpuParameters
    has_library = False
    flushes = False
    default_format = F32
    reserved_bytes = 0
    faults = ("upset",)
    most_candidates = 2  # Timing a placement means compiling for it.

    def __init__(self, machine: LpuMachine, chips: int | None = None) -> None:
        super().__init__(machine, chips)
        parameters = machine.parameters
        self.chip, self.system = Chip(parameters), LpuSystem(machine.name, parameters, chips)
        self.columns = self.rows = self.system.chips
        self.capacity_bytes = self.chip.memory_bytes
        self.matrix_engine = WideEngine(self.chip.terms)
        self.units = [MatrixUnit(F16.name, self.chip.terms)]
        assumed = [key for key, item in parameters if item.status == "assumed" and key != "effort"]
        self.assumptions = [f"Assumed parameters: {', '.join(assumed)}."]
        compiler = partial(Compiler, self.chip, self.system, self._lowered)
        self._compiler, self._uncapped = compiler(parameters.power_cap_watts.value), compiler(0)

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        assert isinstance(machine, LpuMachine)
        parameters = machine.parameters
        chip, chips = Chip(parameters), parameters.chips.value
        vectors, lanes = chips * parameters.clock_hz.value * chip.lanes, chip.lanes
        links = 2 * chips * parameters.ports.value * parameters.link_bytes_per_second.value
        memory = chips * chip.memory_bytes
        return [
            Peak("MXM, int8", 2 * vectors * lanes * 2 * PLANES, "Op/s", "a product on every plane"),
            Peak("MXM, f16", 2 * vectors * chip.terms * 2, "Flop/s", "one on each side's planes"),
            Peak("VXM", vectors * parameters.vxm_alus.value, "Op/s", "32 bits on every ALU"),
            Peak("SRAM", vectors * chip.slices * BANKS, "B/s", "a read and a write on every slice"),
            Peak("links", links, "B/s", "every port, both ways"),
            Peak("SRAM capacity", memory, "B", f"{memory / 2**20:,g} MiB"),
        ]

    @property
    def most_cores(self) -> int:
        return self.system.chips

    def buffer_bytes(self, buffer: Buffer) -> int:
        return buffer_bytes(self.chip, buffer)

    def lower(self, routine: Routine, placement: Placement) -> ScheduledRoutine:
        return self._compiler.compile(routine, placement)

    def listing(self, lowered: ScheduledRoutine) -> Iterator[str]:
        yield f"chip 0, {lowered.length} cycles:"
        yield from listing(lowered.code_for(0), "  ")

    def cost(
        self, core_programs: Mapping[Routine, ScheduledRoutine], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        routines = list(core_programs.values())
        return [routine.work for routine in routines], partial(_timing, routines)

    def compiler_figures(
        self, compiled: Compiled, events: Sequence[Event], memory_bytes: int
    ) -> CompilerFigures | None:
        codes = [scheduled.code_for(0) for scheduled in compiled.core_programs.values()]
        uncapped = None
        if self.parameters.power_cap_watts.value:
            schedule = partial(self._uncapped.compile, placement=compiled.placement)
            uncapped = _timing(list(map(schedule, compiled.core_programs)), events).cycles
        code, sizes = _program_code(events, codes), _host_bytes(self.chip, events)
        return compiler_figures(self.chip, code, sizes, memory_bytes, uncapped)

    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        words = np.zeros((self.system.chips,) * 2, np.int64)
        for routine, times in calls.items():
            for link, load in self.lower(routine, placement).loads.items():
                words[link] += times * load
        return {"between_chips": words}

    def core_peaks(self) -> tuple[dict[str, float], float]:
        chip = self.chip
        flops: dict[str, float] = {
            "MXM, f16": 4 * chip.lanes * chip.terms,
            "VXM multiply-add": 2 * chip.lanes * chip.parameters.vxm_alus.value,
        }
        return flops, chip.lanes * chip.slices * BANKS

    def peak_rate(self, operation: Operation) -> float:
        chip = self.chip
        if operation.terms:
            return 2 * chip.lanes * chip.terms
        return chip.lanes * chip.parameters.vxm_alus.value / chained_alus(chip, operation)

    def cycle_run(self, job: CycleJob) -> CycleRun:
        from emu.targets.lpu.cycle.clock import ScheduleClock
        from emu.targets.lpu.cycle.values import ChipValues

        cores = partial(ChipValues, self.chip, job)
        return PlannedRun(job, cores, ScheduleClock(self.chip, self.system, job))

    def layout(self, context: LayoutContext) -> Any:
        from emu.targets.lpu.by_hand.layout import LpuLayout

        return LpuLayout(self, self.chip, context)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        parameters = self.parameters
        copy = padded(self.chip, size_bytes) / parameters.host_bytes_per_second.value
        return parameters.host_latency_seconds.value + copy

    def _rewritten(self, steps: Iterable[AnyStep]) -> Iterable[AnyStep]:
        return with_packed_factors(self.chip, steps)

    def _rough_round(self, round: Round, placement: Placement) -> tuple[float, float, float]:
        chip = self.chip
        opening, meanwhile = (
            sum(times * rough_cycles(chip, step) for step, times in counted_steps(steps))
            for steps in (round.opening, round.meanwhile)
        )
        sizes = (vector_count(chip, message) for message in round.messages)
        exchanges = (chip.hop_cycles + wire_cycles(chip, self.system, size) for size in sizes)
        return opening, meanwhile, max(exchanges, default=0)


def _timing(routines: Sequence[ScheduledRoutine], events: Sequence[Event]) -> Timing:
    """The time of the calls among the events, which is the length of their schedules."""
    calls = [(routines[n], times) for n, times in tally(events).items() if isinstance(n, int)]
    cycles = sum(times * routine.length for routine, times in calls)
    return Timing(cycles, weighted_sum((routine.waits, times) for routine, times in calls))


def _host_bytes(chip: Chip, events: Sequence[Event]) -> tuple[int, int]:
    """The bytes that come from the host, and the bytes that go to it."""
    sizes = Counter[bool]()
    for event, times in tally(events).items():
        if isinstance(event, HostCopy):
            for format, size in event.arrays:
                sizes[event.inward] += times * padded(chip, round(size * element_bytes(format)))
    return sizes[True], sizes[False]


def _program_code(events: Sequence[Event], codes: Sequence[Region]) -> Region:
    return Region.chain(
        (_program_code(event.body, codes), event.count)
        if isinstance(event, Loop)
        else (codes[event], 1)
        for event in events
        if not isinstance(event, HostCopy)
    )
