"""A rectangle of cores with colours, routes and programs, and the host's side of running them."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.family import Bench
from emu.host.slabs import to_format
from emu.measurement import Measurement, Reading, measured
from emu.report.summary import Memory
from emu.wafer.by_hand.descriptors import Colour
from emu.wafer.by_hand.program import Allocation, Program
from emu.wafer.by_hand.regions import Where, core_numbers, mistake, name_cores
from emu.wafer.by_hand.routing import Routing, ports
from emu.wafer.fabric import free_colours
from emu.wafer.instructions import element_bytes, vector_instructions
from precision.arrays import real_array
from precision.encoding import decode, encode
from precision.environment import keeping_subnormals
from waferio.errors import DeadlockError, DoesNotFitError, NonFiniteError

if TYPE_CHECKING:
    from emu.wafer.cycle.simulation import Simulation
    from emu.wafer.family import WaferFamily

_WAIT_CAUSES = ("fabric_wait", "fabric_wait", "idle")


class Layout:
    """Describe it whole; then `load`, `launch` and `read` as often as you like.

    `at=(x, y)` names cores by column and row, each a number, a slice or a list; by default all.
    """

    def __init__(self, family: WaferFamily, bench: Bench) -> None:
        self.columns, self.rows = bench.cores
        self._family, self._bench, self._shape = family, bench, (self.rows, self.columns)
        self._routing = Routing(self._shape)
        self._colours: list[str] = []
        self._programs: list[Program] = []
        self._program_of = np.full(self.rows * self.columns, -1, np.int32)
        self._transfer_seconds, self._seconds, self._has_failed = 0.0, 0.0, False

    def colour(self, name: str) -> Colour:
        self._require_open()
        free = free_colours(self._family.parameters)
        if len(self._colours) >= free:
            raise mistake(
                f"Colour '{name}' is one too many: every core of {self._family.name} has {free} "
                "that host transfer leaves free. Routes that never meet in a router can share one.",
                DoesNotFitError,
            )
        self._colours.append(str(name))
        return Colour(len(self._colours) - 1, str(name))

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
        """Ports are west, east, north (towards row 0), south and ramp (the core itself).

        A colour's switch starts at `position` 0. With `ring`, the last leads back to the first.
        """
        self._require_open()
        if not isinstance(colour, Colour) or self._colours[colour.number :][:1] != [colour.name]:
            raise mistake(f"{colour!r} is not a colour of this layout. Use layout.colour.")
        cores = np.unique(core_numbers(at, self._shape))
        self._routing.add(colour, cores, ports(receive), ports(send), position)
        if ring:
            self._routing.make_ring(colour, cores)

    def program(self, at: Where = None) -> Program:
        """One program for these cores. A core without any only routes."""
        self._require_open()
        cores = np.unique(core_numbers(at, self._shape))
        if len(taken := cores[self._program_of[cores] >= 0]):
            raise mistake(f"There is a program for {name_cores(taken, self.columns)} already.")
        self._program_of[cores], label = len(self._programs), name_cores(cores, self.columns)
        self._programs.append(
            Program(self._family.parameters, self._bench.arithmetic, cores, label)
        )
        return self._programs[-1]

    def load(self, name: str, values: ArrayLike, at: Where = None) -> None:
        """Copy from the host. `values` broadcasts to (rows, columns, *the array's shape)."""
        cores = core_numbers(at, self._shape)
        array = self._common(name, cores)
        try:
            spread = np.broadcast_to(real_array(values), (*cores.shape, *array.descriptor.shape))
        except ValueError:
            raise mistake(
                f"Values of shape {np.shape(values)} do not fit '{name}' on these cores, which is "
                f"{(*cores.shape, *array.descriptor.shape)} by row, column and element."
            ) from None
        self._write(self._simulation, name, cores.reshape(-1), spread)
        self._charge(array, cores.size, inward=True)

    def read(self, name: str, at: Where = None) -> NDArray[Any]:
        """Copy to the host, as (rows, columns, *the array's shape), on every rank."""
        cores = core_numbers(at, self._shape)
        array, flat, world = self._common(name, cores), cores.reshape(-1), self._bench.world
        asked, wide = slice(flat.size * (world.rank == 0)), element_bytes(array.buffer.format) == 4
        answer = self._simulation.read(flat[asked], self._addresses(name, flat)[asked], wide)
        codes, written = world.broadcast(answer)
        if not written.all():
            core, element = np.argwhere(~written)[0]
            raise mistake(
                f"Element {element} of '{name}' was never written on "
                f"{name_cores(flat[core], self.columns)}. Choose the cores with at=, or give fill=."
            )
        self._charge(array, cores.size, inward=False)
        return decode(codes, array.buffer.format).reshape(cores.shape + array.descriptor.shape)

    @keeping_subnormals()
    def launch(self, task: str = "main", *, max_cycles: int = 10**8) -> int:
        """Activate this task wherever it exists, run until all is quiet, and return the cycles."""
        from emu.wafer.cycle import diagnosis, readout

        starts = {each: t for each in self._programs for t in each._tasks if t.name == task}
        if not starts or any(each._first for each in starts.values()):
            raise mistake(f"Launching needs a local task '{task}'. Make it with program.task.")
        if self._has_failed:
            raise mistake("An earlier launch failed, and left the cores as they were. Start anew.")
        simulation, self._has_failed = self._simulation, True
        for program, each in starts.items():
            simulation.state.cores["active"][simulation.share.local(program._cores)] |= (
                1 << each._number
            )
        started, first = time.perf_counter(), readout.join(simulation)
        simulation.wake_all(first)
        is_unfinished = simulation.run(first + int(max_cycles))
        diagnosis.raise_fault(simulation, self._non_finite)
        if is_unfinished:
            raise DeadlockError(
                f"After {max_cycles:,} cycles, {diagnosis.still_running(simulation)}. Look for an "
                "endless loop, or give launch a larger max_cycles."
            )
        diagnosis.raise_if_stuck(simulation)
        self._seconds, self._has_failed = self._seconds + time.perf_counter() - started, False
        return readout.join(simulation) - first

    def _read(self) -> Reading:
        from emu.wafer.cycle import readout

        names = [f"task {task.name}" for program in self._programs for task in program._tasks]
        seen = readout.read_activity(self._simulation, _WAIT_CAUSES, lambda kind, n: names[n])
        sizes = [(each._data_bytes, each._code_bytes) for each in self._programs]
        memory = Memory(*max(sizes, key=sum, default=(0, 0)), self._family.reserved_bytes)
        own = seen and measured(self._family, seen, memory, self._transfer_seconds)
        shared = own and seen and (own.figures, int(seen.per_core["flops"].sum()))
        figures, flops = self._bench.world.broadcast(shared)
        unused = self._bench.probes.after(readout.words_on_flipped_links(self._simulation))
        return Reading(own or Measurement(figures, None), flops, self._seconds, unused)

    @cached_property
    def _simulation(self) -> Simulation:
        from emu.wafer.by_hand.loading import load  # Numba: only its users pay for it.

        self._family.check(set(self._formats()), 1)
        simulation = load(
            self._family.parameters, self._bench, self._programs, self._routing, self._colours
        )
        for program in self._programs:
            for name, array in program._arrays.items():
                if array.fill is not None:
                    values = np.full(
                        (len(program._cores), array.buffer.size), real_array(array.fill)
                    )
                    self._write(simulation, name, program._cores, values)
        self._bench.when_loaded()
        return simulation

    def _formats(self) -> Iterator[Any]:
        for program in self._programs:
            yield from (each.buffer.format for each in program._arrays.values())
            for task in program._tasks:
                yield from (each.carried for each in vector_instructions(task._body or ()))

    def _common(self, name: str, cores: NDArray[Any]) -> Allocation:
        """The array, which all the cores must have in one shape and format."""
        if not cores.size:
            raise mistake("at= names no core.")
        found: dict[object, Allocation] = {}
        for number in np.unique(self._program_of[cores]):
            array = self._programs[number]._arrays.get(name) if number >= 0 else None
            if array is not None:
                found[array.descriptor.shape, array.buffer.format] = array
            if array is None or len(found) > 1:
                others = name_cores(cores[self._program_of[cores] == number], self.columns)
                problem = "differs in shape or format" if array else "is not"
                raise mistake(f"Array '{name}' {problem} on {others}. Choose the cores with at=.")
        return next(iter(found.values()))

    def _addresses(self, name: str, cores: NDArray[Any]) -> NDArray[Any]:
        """In 16-bit words, by core and element."""
        arrays = [program._arrays.get(name) for program in self._programs]
        starts = np.array([each.address if each else 0 for each in arrays])[self._program_of[cores]]
        buffer = self._common(name, cores).buffer
        offsets = np.arange(buffer.size) * element_bytes(buffer.format)
        return np.asarray(np.add.outer(starts, offsets) // 2)

    def _write(
        self, simulation: Simulation, name: str, cores: NDArray[Any], values: NDArray[Any]
    ) -> None:
        if not len(cores):
            return
        format = self._common(name, cores).buffer.format
        mine = simulation.share.owners(cores) == self._bench.world.rank
        rounded = to_format(values.reshape(len(cores), -1), format, self._bench.checks)[mine]
        addresses = self._addresses(name, cores)[mine]
        simulation.write(
            cores[mine], addresses, encode(rounded, format), element_bytes(format) == 4
        )

    def _charge(self, array: Allocation, cores: int, inward: bool) -> None:
        size = cores * math.prod(array.descriptor.shape) * element_bytes(array.buffer.format)
        self._transfer_seconds += self._family.transfer_seconds(size, inward)

    def _non_finite(self, number: int, core: str) -> NonFiniteError:
        from emu.wafer.cycle.readout import source_of

        simulation = self._simulation
        origin = simulation.image.assembler.origins[simulation.state.engine["fault_pc"][0]]
        return NonFiniteError(
            f"{source_of(origin)}: {core}, in {origin.scope.name}, stores an infinity or a NaN. If "
            "that is meant, make the device with allow_non_finite=True."
        )

    def _require_open(self) -> None:
        if "_simulation" in vars(self):
            raise mistake("The layout is on the wafer. Finish it before load or launch.")
