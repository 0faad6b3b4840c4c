"""A plan in the cycle engine. Every core runs one list of calls, each into its own routine."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.variable import Variable
from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.loops import Loop
from emu.plan.routines import Routine
from emu.plan.steps import UNIT, Buffer, Immediate, View
from emu.plan.tasks import Call, LoopTask, Storage, Task, Transfer
from emu.plan.timeline import Event, HostCopy
from emu.targets.common import faults
from emu.targets.common.activity import Activity
from emu.targets.common.compiled import CycleJob
from emu.targets.common.family import WAIT_CAUSES
from emu.targets.common.probes import Probes
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.cycle import diagnosis, readout, records
from emu.targets.wafer.cycle.assembler import Assembler, Fields, Scope, code_of
from emu.targets.wafer.cycle.records import NONE, Mode, Opcode
from emu.targets.wafer.cycle.simulation import Image, Simulation
from emu.targets.wafer.cycle.wiring import Binding
from emu.targets.wafer.instructions import Instruction, element_bytes, vector_instructions
from emu.targets.wafer.lowering import CoreProgram, Lowered
from emu.targets.wafer.routes import Routes
from precision.encoding import decode, encode
from precision.formats import INT32
from waferio.errors import NonFiniteError

Values = NDArray[Any]

_SCRATCH = 0  # A frame's words: this address, the arguments' addresses, and then the scalars.
_TRACE_STRIDE = 512  # Cycles between checks of whether the timeline is full.


class _Frame(NamedTuple):
    call: Call
    step: Storage | None  # The counter of the loop around the call.


class PlannedRun:
    def __init__(
        self, parameters: WaferParameters, borders: Borders, job: CycleJob, routes: Routes
    ) -> None:
        self.trips: list[tuple[Variable, int]] = []
        lowered: Mapping[Routine, Lowered] = job.compiled.core_programs
        memory = job.compiled.footprint.data
        self._job, self._addresses = job, dict[Any, int](memory.addresses)
        self._top = memory.bytes
        self._assembler = assembler = Assembler(parameters, job.checks and job.seed is not None)
        self._driver = Scope("the host's loop", self._address_of, is_free=True)
        self._frames: list[_Frame] = []
        self._halts: dict[int, Transfer | None] = {}
        # By a log entry's tag: the loop that has ended, or None for a report of progress.
        self._logged_loops: list[LoopTask | None] = []
        self._scalars: dict[Routine, dict[Immediate, int]] = {routine: {} for routine in lowered}
        self._entries: dict[Routine, list[int]] = {
            routine: [self._add_program(routine, program) for program in programs.programs]
            for routine, programs in lowered.items()
        }
        assembler.level, start = assembler.depth, assembler.next_pc
        if job.seed is None:
            self._add_events(job.events)
        else:
            self._add_tasks(job.tasks, None)
        self._halt(None)

        channels = [channel for channel in assembler.channels if isinstance(channel, Channel)]
        bindings = [Binding(routes.sending(key), routes.receiving(key)) for key in channels]
        image = Image(
            assembler,
            routes.fabric(),
            bindings,
            memory_bytes=self._top if job.seed is not None else 0,
            microthreads=_microthreads(lowered.values()),
            **self._tables(lowered),
        )
        self._simulation = Simulation(job.world, parameters, borders, image, job.probes, job.seed)
        cores = self._simulation.cores
        cores["pc"], cores["launches"] = start, job.launches
        for axis in (1, 2):
            tiles = np.array(job.placement.tiles(axis))
            cores["tile"][:, axis] = tiles[cores["coordinates"][:, axis]]

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None:
        size, codes = element_bytes(storage.format), encode(values, storage.format)
        addresses = self._addresses[storage] + size * elements
        self._simulation.write(cores, addresses, codes.astype(np.uint32), size)

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        size = element_bytes(holder.format)
        addresses = self._addresses[holder] + size * elements
        return decode(self._simulation.read(cores, addresses, size)[0], holder.format)

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        simulation, world = self._simulation, self._job.world
        trips: list[tuple[int, int]] = []

        def log(tag: int, step: int) -> None:
            if loop := self._logged_loops[tag]:
                trips.append((tag, step - loop.statement.start))
            elif observer is not None:
                observer(step - 1)

        remaining = True
        while remaining:
            self._resume()
            simulation.run(on_log=log)
            diagnosis.raise_fault(simulation, self._non_finite)
            diagnosis.raise_if_stuck(simulation)
            halt = self._of_first_core("pc")
            remaining = halt < self._assembler.next_pc
            if transfer := self._halts[halt]:
                yield transfer
        for tag, passes in world.broadcast(trips):
            loop = self._logged_loops[tag]
            assert loop is not None
            self.trips.append((loop.statement.step, passes))

    def fill_trace(self) -> None:
        simulation, last = self._simulation, 0
        self._resume()
        while not readout.trace_is_full(simulation):
            last += _TRACE_STRIDE
            if simulation.run(last):
                continue
            if self._of_first_core("pc") == self._assembler.next_pc:
                return
            self._resume()

    def activity(self) -> Activity | None:
        return readout.read_activity(self._simulation, WAIT_CAUSES)

    def probes(self) -> Probes:
        return self._job.probes.after(readout.words_on_flipped_links(self._simulation))

    def _of_first_core(self, field: str) -> int:
        return int(self._job.world.broadcast(int(self._simulation.cores[field][:1].sum())))

    def _resume(self) -> None:
        self._simulation.wake_all(readout.join(self._simulation))
        self._simulation.cores["mode"] = Mode.RUNNING

    def _add_program(self, routine: Routine, program: CoreProgram) -> int:
        scalars, start = self._scalars[routine], self._assembler.next_pc

        def address(buffer: Buffer) -> tuple[int, int]:
            if buffer.argument is None:
                return _SCRATCH, program.scratch.addresses[buffer]
            return 1 + buffer.argument, 0

        scope = Scope(
            routine.name,
            address,
            lambda scalar: 1 + len(routine.arguments) + scalars.setdefault(scalar, len(scalars)),
            lambda buffer: buffer.argument in routine.results,
        )
        self._assembler.add(program.instructions, scope)
        self._assembler.emit(Opcode.RETURN, scope)
        return start

    def _add_tasks(self, tasks: Sequence[Task], step: Storage | None) -> None:
        for task in tasks:
            if isinstance(task, Call):
                self._call(task, step)
            elif isinstance(task, Transfer):
                self._halt(task)
            elif task.statement.count:
                self._add_loop(task, is_outermost=step is None)
            for variable, storage in self._job.kept.get(task, ()):
                self._snapshot(variable, storage)

    def _add_loop(self, loop: LoopTask, is_outermost: bool) -> None:
        assembler, scope, counter = self._assembler, self._driver, self._scalar(loop.step)
        first = Immediate(INT32, loop.statement.start)
        assembler.add([Instruction(None, counter, (first,), UNIT, INT32)], scope)
        leaving: Fields = {}
        with assembler.loop(loop.statement.count, scope):
            self._add_tasks(loop.body, loop.step)
            if is_outermost:
                self._log(None, counter)
            if loop.stop is not None:
                flag = assembler.add_scalar(self._scalar(loop.stop), scope)
                leaving = assembler.emit(Opcode.JUMP_IF, scope, b=1, operands=flag)
        leaving["a"] = assembler.next_pc
        if loop.stop is not None:
            self._log(loop, counter)

    def _add_events(self, events: Sequence[Event]) -> None:
        plan = self._job.compiled.plan
        calls = {call.routine: call for call in plan.calls}
        for event in events:
            if isinstance(event, HostCopy):
                self._halt(None)
            elif isinstance(event, Loop):
                with self._assembler.loop(event.count, self._driver):
                    self._add_events(event.body)
            else:
                self._call(calls[plan.routines[event]], None)

    def _call(self, call: Call, step: Storage | None) -> None:
        self._frames.append(_Frame(call, step))
        self._assembler.emit(Opcode.CALL, self._driver, a=len(self._frames))  # 0 is the host's.

    def _halt(self, transfer: Transfer | None) -> None:
        self._assembler.emit(Opcode.HALT, self._driver)
        self._halts[self._assembler.next_pc] = transfer

    def _log(self, loop: LoopTask | None, counter: View) -> None:
        operand = self._assembler.add_scalar(counter, self._driver)
        self._assembler.emit(Opcode.LOG, self._driver, a=len(self._logged_loops), operands=operand)
        self._logged_loops.append(loop)

    def _snapshot(self, variable: Variable, storage: Storage) -> None:
        size = storage.layout.buffer(0, self._job.placement).size * element_bytes(storage.format)
        self._addresses[variable], self._top = self._top, self._top + size
        a, b = (self._addresses[holder] // 2 for holder in (storage, variable))
        self._assembler.emit(Opcode.SNAPSHOT, self._driver, a=a, b=b, size=size // 2)

    def _scalar(self, storage: Storage) -> View:
        """A view of a scalar. The host's loop has no frame, so it names one by its address."""
        return Buffer("scalar", storage.format, UNIT, argument=self._addresses[storage]).whole()

    def _address_of(self, scalar: Buffer) -> tuple[int, int]:
        return _SCRATCH, scalar.argument or 0

    def _tables(self, lowered: Mapping[Routine, Lowered]) -> dict[str, Any]:
        placement, entries = self._job.placement, [0]
        tile_info = np.zeros((len(lowered), 3, max(placement.cores)), records.TILE_INFO)
        known: dict[Routine, tuple[int, int]] = {}
        for number, (routine, programs) in enumerate(lowered.items()):
            known[routine] = number, len(entries)
            entries += self._entries[routine]
            kinds = (programs.assignment[:, 0] - programs.column_kinds[0], programs.column_kinds)
            for axis, line in zip((1, 2), kinds, strict=True):
                split = placement.split(axis, routine.grid[axis])
                tiles = np.array(placement.tiles(axis))
                tile_info["kind"][number, axis, : len(line)] = line
                tile_info["origin"][number, axis, : len(line)] = split.edges()[tiles % split.parts]

        frames, words = np.zeros(1 + len(self._frames), records.FRAME), [[0]]
        for frame, (call, _) in zip(frames[1:], self._frames, strict=True):
            routine = call.routine
            frame["routine"], frame["first_entry"] = known[routine]
            frame["grid"], frame["counted"] = routine.grid, call.counted
            frame["cause"] = WAIT_CAUSES.index(routine.waits_for)
            addresses = [self._addresses[holder] // 2 for holder in (call, *call.arguments)]
            scalars = self._scalars[routine]
            codes = [code_of(call.numbers[scalar.slot or 0], scalar.format) for scalar in scalars]
            words.append(addresses + codes)
            frame["periodic"] = call.periodic
        width = max(map(len, words))
        return {
            "frames": frames,
            "frame_words": np.array([row + [0] * (width - len(row)) for row in words], np.int64),
            "tile_info": tile_info,
            "entries": np.array(entries, np.int32),
        }

    def _non_finite(self, number: int, core: str) -> NonFiniteError:
        state = self._simulation.state
        pc, arose, frame_number = state.engine[["fault_pc", "fault_a", "fault_b"]][0].tolist()
        frame, step = self._frames[frame_number - 1], None
        if frame.step is not None:
            address = self._addresses[frame.step] // 2
            step = int(self._simulation.memory_of(number)[address : address + 2].view(np.int32)[0])
        instruction = self._assembler.origins[pc if arose == NONE else arose].instruction
        place = instruction.place if isinstance(instruction, Instruction) else None
        node = place.node if place else None
        return faults.core_fault(frame.call.statement, frame.call.routine.name, node, core, step)


def _microthreads(routines: Iterable[Lowered]) -> int:
    """The microthreads needed: one to send and one to receive, for each queue that is used."""
    bodies = (program.instructions for lowered in routines for program in lowered.programs)
    vectors = (vector for body in bodies for vector in vector_instructions(body))
    ends = (vector.incoming or vector.outgoing for vector in vectors)
    return 2 * max((end.queue + 1 for end in ends if end), default=0)
