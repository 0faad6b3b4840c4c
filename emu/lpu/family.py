"""The Groq family, as the rest of the emulator sees it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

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
from emu.lpu.chip import BANKS, Chip
from emu.lpu.code import Run
from emu.lpu.compiler.matrix import with_packed_factors
from emu.lpu.compiler.routines import Compiled, Compiler
from emu.lpu.memory import buffer_bytes
from emu.lpu.nodes import Nodes
from emu.lpu.peaks import peaks
from emu.lpu.ranking import rough_cycles
from emu.lpu.report import compiler_figures, padded
from emu.machines.schema import EmulatedMachine, LpuMachine, LpuParameters
from emu.plan.placement import Placement, Site
from emu.plan.routines import Routine
from emu.plan.sites import steps_at
from emu.plan.steps import Buffer
from emu.plan.timeline import Cycle, Event, HostCopy, tally
from emu.report.peaks import Peak
from emu.report.summary import CompilerFigures
from emu.rounds.lowering import needs_of
from emu.rounds.program import CoreProgram, core_program, element_bytes
from emu.timer.clock import Timing
from precision.formats import F16, F32, Format
from precision.matrix_engine import WideEngine
from precision.products.units import MatrixUnit

if TYPE_CHECKING:
    from emu.lpu.by_hand.layout import Layout


class LpuFamily(Family):
    """A chip counts as one core."""

    parameters: LpuParameters
    flushes = False
    default_format = F32
    reserved_bytes = 0
    faults = ("upset",)
    most_rivals = 2  # Timing a placement means compiling for it.

    def __init__(self, machine: LpuMachine, chips: int | None = None) -> None:
        super().__init__(machine, chips)
        given = machine.parameters
        self.chip, self.system = Chip(given), Nodes(machine.name, given, chips)
        self.columns = self.rows = self.system.chips
        self.capacity_bytes = self.chip.memory_bytes
        self.matrix_engine = WideEngine(self.chip.terms)
        self.units = [MatrixUnit(F16.name, self.chip.terms)]
        assumed = [key for key, each in given if each.status == "assumed" and key != "effort"]
        self.assumptions = [f"Assumed parameters: {', '.join(assumed)}."]
        self._compiler = Compiler(self.chip, self.system, given.power_cap_watts.value)

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        assert isinstance(machine, LpuMachine)
        return peaks(machine.parameters)

    @property
    def most_cores(self) -> int:
        return self.system.chips

    def element_bytes(self, format: Format) -> float:
        return element_bytes(format)

    def buffer_bytes(self, buffer: Buffer) -> int:
        return buffer_bytes(self.chip, buffer)

    def build(
        self, routines: Sequence[Routine], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        compiled = [self._compiler.compile(each, placement) for each in routines]
        return [each.work for each in compiled], lambda events: _timing(compiled, events)

    def compiler_figures(
        self,
        routines: Sequence[Routine],
        placement: Placement,
        events: Sequence[Event],
        memory_bytes: int,
    ) -> CompilerFigures | None:
        runs = [self._compiler.compile(each, placement).run_of(0) for each in routines]
        uncapped = None
        if self.parameters.power_cap_watts.value:
            free = [self._uncapped.compile(each, placement) for each in routines]
            uncapped = _timing(free, events).cycles
        code, sizes = _whole(events, runs.__getitem__), _host_bytes(self.chip, events)
        return compiler_figures(self.chip, code, sizes, memory_bytes, uncapped)

    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        words = np.zeros((self.system.chips,) * 2, np.int64)
        for routine, times in calls.items():
            for link, load in self._compiler.compile(routine, placement).loads.items():
                words[link] += times * load
        return {"between_chips": words}

    def core_peaks(self) -> tuple[dict[str, float], float]:
        chip = self.chip
        flops: dict[str, float] = {
            "MXM, f16": 4 * chip.lanes * chip.terms,
            "VXM multiply-add": 2 * chip.lanes * chip.parameters.vxm_alus.value,
        }
        return flops, chip.lanes * chip.slices * BANKS

    def cycle_run(self, job: CycleJob) -> CycleRun:
        from emu.lpu.cycle.planned import PlannedRun

        compiled = {x: self._compiler.compile(x, job.placement) for x in job.schedule.routines}
        return PlannedRun(self.chip, self.system, job, compiled)

    def layout(self, bench: Bench) -> "Layout":
        from emu.lpu.by_hand.layout import Layout

        return Layout(self, bench)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        given = self.parameters
        copy = padded(self.chip, size_bytes) / given.host_bytes_per_second.value
        return given.host_latency_seconds.value + copy

    @cached_property
    def _uncapped(self) -> Compiler:
        return Compiler(self.chip, self.system, 0)

    def _sketch(self, routine: Routine, placement: Placement, site: Site) -> Sketch:
        program = core_program(with_packed_factors(self.chip, steps_at(routine, placement, site)))
        cycles = rough_cycles(self.chip, self.system, program, routine, placement)
        return Sketch(self._needs_of([program]), cycles)

    def _needs(self, routine: Routine, placement: Placement) -> Needs:
        return self._needs_of(self._compiler.lower(routine, placement).programs)

    def _needs_of(self, programs: Sequence[CoreProgram]) -> Needs:
        return needs_of(programs, self.buffer_bytes, self.parameters.instruction_bytes.value)


def _timing(compiled: Sequence[Compiled], events: Sequence[Event]) -> Timing:
    """Time is the length of the schedule."""
    cycles, waits = 0, Counter[str]()
    for number, times in tally(events).items():
        if isinstance(number, int):
            cycles += times * compiled[number].length
            waits.update({cause: times * n for cause, n in compiled[number].waits.items()})
    return Timing(cycles, waits)


def _host_bytes(chip: Chip, events: Sequence[Event]) -> tuple[int, int]:
    """From the host, and to it."""
    sizes = Counter[bool]()
    for event, times in tally(events).items():
        if isinstance(event, HostCopy):
            for format, size in event.arrays:
                sizes[event.inward] += times * padded(chip, round(size * element_bytes(format)))
    return sizes[True], sizes[False]


def _whole(events: Sequence[Event], run_of: Callable[[int], Run]) -> Run:
    return Run.of(
        (_whole(x.body, run_of), x.count) if isinstance(x, Cycle) else (run_of(x), 1)
        for x in events
        if not isinstance(x, HostCopy)
    )
