"""The Cerebras family, as the rest of the emulator sees it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from emu.machines.schema import WaferMachine, WaferParameters
from emu.machines.system import System
from emu.plan.channels import Channel
from emu.plan.cost_model import MemoryNeeds, RoughCost
from emu.plan.placement import CoreRole, Placement
from emu.plan.printer import program_lines
from emu.plan.routines import Routine
from emu.plan.timeline import Event
from emu.targets.common.activity import Timing
from emu.targets.common.compiled import CycleJob, CycleRun
from emu.targets.common.costs import by_counter
from emu.targets.common.family import CoreWork, Family, LayoutContext, Timer, Values
from emu.targets.timer.model import TimedRoutine
from emu.targets.wafer.borders import border_links
from emu.targets.wafer.costs import peak_rate, total_cost
from emu.targets.wafer.descriptors import loop_registers
from emu.targets.wafer.fabric import buffer_depths, free_colours
from emu.targets.wafer.instructions import element_bytes, flatten
from emu.targets.wafer.listing import listing
from emu.targets.wafer.lowering import CoreProgram, Lowered, Lowerer
from emu.targets.wafer.ranking import rough_cycles
from emu.targets.wafer.rerouting import colours_needed, with_rerouting
from emu.targets.wafer.routes import Routes, colour_count, link_loads, link_words
from emu.targets.wafer.timing import TimingModel, timer_sample
from precision.formats import F32, BlockFormat, Format, float_format
from precision.kernel.graph import Operation
from precision.products.units import MatrixUnit
from waferio.errors import DoesNotFitError, WaferbenchError


class WaferFamily(Family):
    parameters: WaferParameters
    faults = ("cut", "flip")
    has_mixed_sums = True

    def __init__(self, machine: WaferMachine, chips: int | None = None) -> None:
        super().__init__(machine, chips)
        parameters = machine.parameters
        self.columns, self.rows = parameters.fabric_columns.value, parameters.fabric_rows.value
        if parameters.host_border.value:
            self.columns -= parameters.border_columns.value
            self.rows -= parameters.border_rows.value
        if min(self.columns, self.rows) < 1:
            raise WaferbenchError(
                f"The border for host transfer leaves {self.name} no cores. Enlarge fabric_columns "
                "and fabric_rows, or --set host_border=false."
            )
        self.system = System(self.name, parameters, chips)
        self.columns *= self.system.across
        self.rows *= self.system.down
        self.capacity_bytes = parameters.sram_bytes.value
        self.reserved_bytes = parameters.runtime_bytes.value
        self.stream_words = sum(buffer_depths(parameters))
        self.loop_registers = loop_registers(parameters)
        self.flushes = parameters.flush_subnormals.value
        self._formats = [float_format(name) for name in machine.formats]
        if any(format.bits > 32 for format in self._formats):
            raise WaferbenchError(f"{self.name} lists a format of over 32 bits; a wafer has none.")
        self._format_names = [format.name for format in self._formats]
        self.default_format = F32 if F32 in self._formats else self._formats[0]
        # A core has no matrix unit but its multiply-add, which is quickest on narrow factors.
        factors = [format for format in self._formats if F32.contains(format)]
        factors = sorted(factors, key=element_bytes) if F32 in self._formats else []
        self.units: Sequence[MatrixUnit] = [MatrixUnit(format.name) for format in factors]
        self._borders = lru_cache(maxsize=256)(partial(border_links, self.system, parameters))
        self._lowerer = Lowerer(parameters)
        self._rerouted = lru_cache(maxsize=1024)(partial(with_rerouting, parameters=parameters))

    def check(self, formats: Collection[Format | BlockFormat]) -> None:
        super().check(formats)
        used = [format for format in self._formats if format in formats]
        narrow = sorted(format.name for format in used if format.bits == 16)
        if len(narrow) > 1:
            raise WaferbenchError(
                f"The program uses {' and '.join(narrow)}, but {self.name} allows one 16-bit "
                "format in a program. Keep to one, or use --machine host."
            )

    def element_bytes(self, format: Format) -> int:
        return element_bytes(format)

    def route(self, routines: Sequence[Routine], placement: Placement) -> Routes:
        senders = defaultdict[Channel, set[int]](set)
        programs = [self.lower(routine, placement) for routine in routines]
        for lowered in programs:
            for channel, positions in lowered.senders.items():
                senders[channel] |= positions
        routes = Routes(placement, senders.keys(), senders)
        free = free_colours(self.parameters)
        if placement.reroutes:
            needed = colours_needed(routes, programs, placement)
        else:
            needed = colour_count(routes.all)
        if needed > free:
            raise DoesNotFitError(
                f"The routes need {needed} colours, more than the {free} colours that are free. "
                "Use one reduction algorithm (chain needs fewest), --wrap long, or "
                "--set colours=N."
            )
        return routes

    def lower(self, routine: Routine, placement: Placement) -> Lowered:
        lowered = self._lowerer.lower(routine, placement)
        return self._rerouted(lowered, placement) if placement.reroutes else lowered

    def listing(self, lowered: Lowered) -> Iterator[str]:
        def lines(program: CoreProgram) -> Iterator[str]:
            return listing(program.instructions, self.parameters)

        return program_lines(lowered.programs, lowered.assignment, lines)

    def cost(
        self, core_programs: Mapping[Routine, Lowered], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        routes = self.route(list(core_programs), placement)
        borders = self._borders(placement.columns, placement.rows)
        channels = {routine: lowered.channels for routine, lowered in core_programs.items()}
        sample = timer_sample(channels, placement, borders)
        model = TimingModel(list(routes.of), sample, self.parameters, borders)
        work, timed = [], []
        for routine, lowered in core_programs.items():
            costs = [total_cost(core.instructions, self.parameters) for core in lowered.programs]
            timed.append(TimedRoutine(model.segments(routine, lowered), routine.waits_for))
            work.append(
                CoreWork(lowered.assignment, by_counter(costs), link_words(lowered, routes))
            )

        def timer(events: Sequence[Event]) -> Timing:
            from emu.targets.timer.clock import time_run  # Only one rank loads Numba.

            return time_run(events, timed, model.network)

        return work, timer

    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        routes = self.route(list(calls), placement)
        loads = (n * link_loads(self.lower(call, placement), routes) for call, n in calls.items())
        return {"words": np.asarray(sum(loads))}

    def core_peaks(self) -> tuple[dict[str, float], float]:
        given = self.parameters
        narrow, wide = given.rate_16bit.value, given.rate_f32_multiply.value
        # An addition reads two operands and writes one.
        memory = 3 * max(2 * narrow, 4 * given.rate_f32_add.value)
        return {"16-bit multiply-add": 2 * narrow, "f32 multiply-add": 2 * wide}, memory

    def peak_rate(self, operation: Operation) -> float:
        return peak_rate(operation, self.parameters)

    def cycle_run(self, job: CycleJob) -> CycleRun:
        from emu.targets.wafer.cycle.planned import PlannedRun  # Loads Numba.

        routes = self.route(job.compiled.plan.routines, job.placement)
        borders = self._borders(job.placement.columns, job.placement.rows)
        return PlannedRun(self.parameters, borders, job, routes)

    def layout(self, context: LayoutContext) -> Any:
        from emu.targets.wafer.by_hand.layout import WaferLayout

        return WaferLayout(self, self.parameters, context)

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float:
        parameters = self.parameters
        rate = (
            parameters.host_in_bytes_per_second if inward else parameters.host_out_bytes_per_second
        )
        return parameters.host_latency_seconds.value + size_bytes / rate.value

    def _rough_cost(self, routine: Routine, placement: Placement, core: CoreRole) -> RoughCost:
        program = self._lowerer.lower_core(routine, placement, core)
        borders = self._borders(placement.columns, placement.rows)
        cycles = rough_cycles(program, routine, placement, self.parameters, borders)
        return RoughCost(self._needs_of([program]), cycles)

    def _needs(self, routine: Routine, placement: Placement) -> MemoryNeeds:
        return self._needs_of(self.lower(routine, placement).programs)

    def _needs_of(self, programs: list[CoreProgram]) -> MemoryNeeds:
        longest = max(len(list(flatten(p.instructions))) - p.runtime_instructions for p in programs)
        scratch = max(program.scratch.bytes for program in programs)
        return MemoryNeeds(scratch, longest * self.parameters.instruction_bytes.value)
