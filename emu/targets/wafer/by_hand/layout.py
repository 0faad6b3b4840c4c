"""A rectangle of cores with colours, routes and programs, and the host's side of running them."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.machines.schema import WaferParameters
from emu.report.summary import Memory
from emu.targets.common.activity import Activity
from emu.targets.common.by_hand import int_if_round, mistake
from emu.targets.common.family import Family, LayoutContext
from emu.targets.common.measurement import Reading, measured, read_on_root
from emu.targets.wafer.borders import border_links
from emu.targets.wafer.by_hand.colours import Colour, ColourTable, Queues
from emu.targets.wafer.by_hand.copies import NO_PROGRAM, HostArray, encoded, find_array
from emu.targets.wafer.by_hand.definition import ProgramDef, Task, TaskCode
from emu.targets.wafer.by_hand.program import Program
from emu.targets.wafer.by_hand.regions import Where, core_numbers, is_int_in, name_cores
from emu.targets.wafer.by_hand.routing import Routing, checked_position, ports
from emu.targets.wafer.fabric import free_colours, host_queues
from precision.environment import keeping_subnormals
from waferio.errors import DoesNotFitError, WaferbenchError, unknown_name

if TYPE_CHECKING:
    from emu.targets.wafer.cycle.simulation import Simulation

MAX_CYCLES = 10**12  # In one launch. The engine's clocks have room for a hundred such launches.

_WAIT_CAUSES = ("fabric_wait", "fabric_wait", "idle")


class WaferLayout:
    """Describe the whole layout; then `load`, `launch` and `read` as often as you like.

    `at=(x, y)` names cores by column and row, each a number, a slice or a list; by default all.
    """

    def __init__(self, family: Family, parameters: WaferParameters, context: LayoutContext) -> None:
        self.columns, self.rows = context.cores
        self._family, self._parameters, self._context = family, parameters, context
        self._shape = (self.rows, self.columns)
        self._colours = ColourTable(family.name, free_colours(parameters))
        self._routing = Routing(self._shape, self._colours.names)
        self._programs: list[ProgramDef] = []
        self._program_of = np.full(self._shape, NO_PROGRAM, np.int32)
        self._transfer_seconds, self._seconds, self._has_failed = 0.0, 0.0, False

    def colour(self, name: str) -> Colour:
        self._require_open()
        return self._colours.add(str(name))

    def route(
        self,
        colour: Colour,
        receive: str,
        send: str | Iterable[str],
        *,
        at: Where = None,
        position: int = 0,
        ring: bool = False,
    ) -> None:
        """Route a colour. Ports are west, east, north (towards row 0), south and ramp (the core).

        A colour's switch starts at `position` 0. With `ring`, the last leads back to the first.
        """
        self._require_open()
        self._colours.require_own(colour)
        cores = np.unique(core_numbers(at, self._shape))
        self._routing.add(colour, cores, ports(receive), ports(send), checked_position(position))
        if ring:
            self._routing.make_ring(colour, cores)

    def program(self, at: Where = None) -> Program:
        """One program for these cores. A core without any only routes."""
        self._require_open()
        cores = np.unique(core_numbers(at, self._shape))
        taken = cores[self._program_of.flat[cores] != NO_PROGRAM]
        if taken.size:
            raise mistake(f"There is a program for {name_cores(taken, self.columns)} already.")
        parameters, label = self._parameters, name_cores(cores, self.columns)
        inputs = Queues(
            "input",
            parameters.input_queue_words.value,
            self._colours,
            label,
            host_queues(parameters),
        )
        outputs = Queues(
            "output",
            parameters.output_queue_words.value,
            self._colours,
            label,
            host_queues(parameters),
        )
        self._program_of.flat[cores] = len(self._programs)
        self._programs.append(ProgramDef(cores, label, inputs, outputs))
        return Program(parameters, self._context, self._colours, self._programs[-1])

    def load(self, name: str, values: ArrayLike, at: Where = None) -> None:
        """Copy from the host. `values` broadcasts to the shape that `read` returns."""
        found = self._find(name, at)
        codes = encoded(values, found.array.buffer, found.shape, self._context.checks)
        found.write(self._simulation, codes)
        self._transfer_seconds += self._family.transfer_seconds(found.bytes, inward=True)

    def read(self, name: str, at: Where = None) -> NDArray[Any]:
        """Copy to the host, on every rank, as (rows, columns, *the array's shape).

        A single number in `at` leaves its axis out.
        """
        found = self._find(name, at)
        values = found.read(self._simulation)
        self._transfer_seconds += self._family.transfer_seconds(found.bytes, inward=False)
        return values

    @keeping_subnormals()
    def launch(self, task: str = "main", *, max_cycles: int = 10**8) -> int:
        """Activate this task wherever it exists, run until all is quiet, and return the cycles."""
        from emu.targets.wafer.by_hand.launching import run_launch  # Loads Numba.

        starts, limit = self._tasks_named(task), _checked_limit(max_cycles)
        if self._has_failed:
            raise mistake("An earlier launch failed, and left the cores as they were. Start anew.")
        simulation = self._simulation
        for program, code in starts.items():
            mine = simulation.partition.local(program.cores)
            simulation.state.cores["active"][mine] |= 1 << code.number
        started, self._has_failed = time.perf_counter(), True
        try:
            cycles = run_launch(simulation, limit)
        except WaferbenchError as error:
            self._context.when_failed(error)
            raise
        self._seconds += time.perf_counter() - started
        self._has_failed = False
        return cycles

    def _read(self) -> Reading:
        from emu.targets.wafer.cycle import readout

        simulation = self._simulation
        unused = self._context.probes.after(readout.words_on_flipped_links(simulation))
        activity = readout.read_activity(simulation, _WAIT_CAUSES)

        def read() -> Reading:
            assert activity is not None
            measurement = measured(self._family, activity, self._memory(), self._transfer_seconds)
            flops = int(activity.per_core["flops"].sum())
            return Reading(measurement, flops, self._seconds, unused, tuple(self._notes(activity)))

        return read_on_root(self._context.world, read)

    def _notes(self, activity: Activity) -> Iterator[str]:
        if most := int(activity.per_core["background_arithmetic"].max()):
            yield (
                f"Microthreads did up to {most:,} cycles of arithmetic on a core. It is assumed to "
                "slow neither the core nor other microthreads, and is not in the breakdown's "
                "arithmetic."
            )
        if any(own.takes_the_hosts for p in self._programs for own in (p.inputs, p.outputs)):
            yield "A program uses a queue that host transfer takes, so the two could not overlap."

    @cached_property
    def _simulation(self) -> Simulation:
        from emu.targets.wafer.by_hand.loading import load

        family, programs = self._family, self._programs
        family.check({format for program in programs for format in program.formats()})
        borders = border_links(family.system, self._parameters, self.columns, self.rows)
        try:
            simulation = load(self._parameters, borders, self._context, programs, self._routing)
        except MemoryError:
            size = sum(program.data_bytes * len(program.cores) for program in programs)
            raise DoesNotFitError(
                f"The host has too little memory for {self.columns}x{self.rows} cores whose arrays "
                f"take {size:,} bytes. Use fewer cores, smaller arrays, or more nodes."
            ) from None
        self._context.when_loaded()
        return simulation

    def _memory(self) -> Memory:
        """The memory use of the fullest core."""
        parameters = self._parameters
        sizes = [(program.data_bytes, program.code_bytes(parameters)) for program in self._programs]
        data_bytes, code_bytes = max(sizes, key=sum, default=(0, 0))
        return Memory(data_bytes, code_bytes, self._family.reserved_bytes)

    def _find(self, name: str, at: Where) -> HostArray:
        return find_array(name, core_numbers(at, self._shape), self._programs, self._program_of)

    def _tasks_named(self, name: object) -> dict[ProgramDef, TaskCode]:
        if isinstance(name, Task):
            raise mistake(
                "A launch starts the tasks of one name in every program. Give the name, as in "
                f"launch('{name.name}')."
            )
        tasks = [(program, task) for program in self._programs for task in program.tasks]
        found = {program: task for program, task in tasks if task.name == str(name)}
        for program, task in found.items():
            if task.trigger is not None:
                raise mistake(
                    f"Task '{name}' of {program.label} is started by wavelets. Launch a local task."
                )
        if found:
            return found
        if local := sorted({task.name for _, task in tasks if task.trigger is None}):
            raise mistake(str(unknown_name("task", str(name), local)))
        raise mistake(f"Launching needs a local task '{name}'. Make it with program.task.")

    def _require_open(self) -> None:
        if "_simulation" in vars(self):
            raise mistake("The layout is on the wafer. Finish it before load or launch.")


def _checked_limit(max_cycles: float) -> int:
    if not is_int_in(int_if_round(max_cycles), 1, MAX_CYCLES):
        raise mistake(f"max_cycles={max_cycles!r} is no limit. Give a whole number, 1 to 10**12.")
    return int(max_cycles)
