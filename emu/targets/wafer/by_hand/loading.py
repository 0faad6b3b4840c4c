"""Hand-written programs, checked against their routes and put into the cycle engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.steps import Buffer
from emu.targets.common.family import LayoutContext
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.by_hand.copies import HostArray
from emu.targets.wafer.by_hand.definition import ProgramDef, TaskCode
from emu.targets.wafer.by_hand.routing import Routing
from emu.targets.wafer.cycle import records
from emu.targets.wafer.cycle.assembler import Assembler, Scope
from emu.targets.wafer.cycle.records import NONE, Opcode, Trigger, Wavelet
from emu.targets.wafer.cycle.simulation import Image, Simulation
from emu.targets.wafer.cycle.streams import MAX_MICROTHREADS
from emu.targets.wafer.cycle.wiring import Binding
from emu.targets.wafer.fabric import Port, buffer_depths
from emu.targets.wafer.instructions import Control, FabricDsd, Instruction, Reroute, flatten
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError


class _Use(NamedTuple):
    end: FabricDsd
    sends: bool
    source: SourceLine | None


def load(
    parameters: WaferParameters,
    borders: Borders,
    context: LayoutContext,
    programs: Sequence[ProgramDef],
    routing: Routing,
) -> Simulation:
    routing.check()
    for program in programs:
        if program.unopened:
            raise WaferbenchError(next(iter(program.unopened.values())))
        for task in program.tasks:
            _check_ramps(program, task, routing)
            _check_switches(program, task, routing)
    image = _image(parameters, context, programs, routing)
    simulation = Simulation(context.world, parameters, borders, image, context.probes, context.seed)
    cores, first = simulation.state.cores, 0
    for program in programs:
        mine = simulation.partition.local(program.cores)
        cores["first_task"][mine], cores["tasks"][mine] = first, len(program.tasks)
        cores["blocked"][mine] = sum(1 << task.number for task in program.tasks if task.is_blocked)
        first += len(program.tasks)
        for array in program.arrays.values():
            if array.fill is not None:
                everywhere = HostArray(array, program.cores, np.array(array.address))
                everywhere.write(simulation, array.fill)
        program.is_loaded = True
    return simulation


def _image(
    parameters: WaferParameters,
    context: LayoutContext,
    programs: Sequence[ProgramDef],
    routing: Routing,
) -> Image:
    colours = routing.colour_names
    shape, numbers = routing.fabric.shape, range(len(colours))
    assembler = Assembler(parameters, context.checks, {colour: colour for colour in numbers})
    tasks = [_add_task(assembler, program, task) for program in programs for task in program.tasks]
    memory_bytes = np.zeros(shape, np.int64)
    for program in programs:
        memory_bytes.flat[program.cores] = program.data_bytes
    usable = 2 * len(colours)  # One to send and one to receive each colour.
    return Image(
        assembler,
        routing.fabric,
        [_binding(parameters, programs, colour, shape) for colour in numbers],
        memory_bytes,
        microthreads=min(parameters.microthreads.value, usable, MAX_MICROTHREADS),
        colour_names=colours,
        tasks=np.array(tasks, records.TASK),
    )


def _add_task(assembler: Assembler, program: ProgramDef, task: TaskCode) -> tuple[int, int, int]:
    """Assemble a task, and return its `records.TASK`."""

    def address(buffer: Buffer) -> tuple[int, int]:
        return 0, program.arrays[buffer.name].address

    scope = Scope(f"task '{task.name}'", address, is_result=lambda buffer: True, checks_sends=True)
    entry, trigger = assembler.next_pc, Trigger.LOCAL
    if task.store is not None:
        trigger = Trigger.DATA
        assembler.add([task.store], replace(scope, is_free=True))
    elif task.trigger is not None:
        trigger = Trigger.CONTROL
        assembler.control(None, scope, Wavelet.CONTROL, incoming=task.trigger)
    assembler.add(task.body, scope)
    assembler.emit(Opcode.END, scope)
    return entry, NONE if task.trigger is None else assembler.channel(task.trigger.channel), trigger


def _uses(task: TaskCode) -> Iterator[_Use]:
    if task.trigger is not None:
        yield _Use(task.trigger, False, task.source)
    for instruction, _ in flatten(task.body):
        if isinstance(instruction, Instruction) and instruction.incoming:
            yield _Use(instruction.incoming, False, instruction.source)
        if isinstance(instruction, Instruction) and instruction.outgoing:
            yield _Use(instruction.outgoing, True, instruction.source)
        if isinstance(instruction, Control):
            yield _Use(instruction.end, True, instruction.source)


def _check_ramps(program: ProgramDef, task: TaskCode, routing: Routing) -> None:
    colours, checked = routing.colour_names, set()
    for end, sends, source in _uses(task):
        if (end, sends) in checked:
            continue
        checked.add((end, sends))
        assert isinstance(end.channel, int)
        unrouted = routing.without_port(end.channel, program.cores, Port.RAMP, as_entry=sends)
        if unrouted.size:
            action, way = ("sends", "from") if sends else ("receives", "to")
            raise WaferbenchError(
                f"{source}: task '{task.name}' {action} on colour '{colours[end.channel]}', which "
                f"is not routed {way} the ramp at {routing.name(unrouted)}. Add a route."
            )


def _check_switches(program: ProgramDef, task: TaskCode, routing: Routing) -> None:
    for switch, _ in flatten(task.body):
        if not isinstance(switch, Reroute):
            continue
        lacking = routing.without_position(switch.colour, program.cores, switch.position)
        if lacking.size:
            raise WaferbenchError(
                f"{switch.source}: colour '{routing.colour_names[switch.colour]}' has no switch "
                f"position {switch.position} at {routing.name(lacking)}. Add a route for it."
            )


def _binding(
    parameters: WaferParameters,
    programs: Sequence[ProgramDef],
    colour: int,
    shape: tuple[int, int],
) -> Binding:
    output_depth, input_depth = np.zeros((2, math.prod(shape)), np.int64)
    takes_control = np.zeros(math.prod(shape), np.bool_)
    for program in programs:
        if depth := program.outputs.depth(colour):
            output_depth[program.cores] = buffer_depths(parameters, output_words=depth).output
        if depth := program.inputs.depth(colour):
            input_depth[program.cores] = buffer_depths(parameters, input_words=depth).input
            takes_control[program.cores] = any(
                task.trigger and task.trigger.channel == colour and task.store is None
                for task in program.tasks
            )
    sized = (by_core.reshape(shape) for by_core in (output_depth, input_depth, takes_control))
    return Binding(colour, colour, *sized)
