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
from emu.targets.wafer.by_hand.contents import Contents, TaskCode
from emu.targets.wafer.by_hand.copies import HostArray
from emu.targets.wafer.by_hand.regions import name_cores
from emu.targets.wafer.by_hand.routing import Routing
from emu.targets.wafer.cycle import records
from emu.targets.wafer.cycle.assembler import Assembler, Scope
from emu.targets.wafer.cycle.records import NONE, Code, Trigger, Wavelet
from emu.targets.wafer.cycle.simulation import Image, Simulation
from emu.targets.wafer.cycle.streams import MAX_MICROTHREADS
from emu.targets.wafer.cycle.wiring import Binding
from emu.targets.wafer.fabric import room
from emu.targets.wafer.instructions import Control, FabricEnd, Instruction, Reroute, unnested
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError


class _Use(NamedTuple):
    end: FabricEnd
    sends: bool
    source: SourceLine | None


def load(
    parameters: WaferParameters,
    borders: Borders,
    bench: LayoutContext,
    programs: Sequence[Contents],
    routing: Routing,
    colours: Sequence[str],
) -> Simulation:
    routing.check()
    for program in programs:
        if program.unopened:
            raise WaferbenchError(next(iter(program.unopened.values())))
        for task in program.tasks:
            _check_ramps(program, task, routing, colours)
            _check_switches(program, task, routing, colours)
    image = _image(parameters, bench, programs, routing, colours)
    simulation = Simulation(bench.world, parameters, borders, image, bench.probes, bench.seed)
    cores, first = simulation.state.cores, 0
    for program in programs:
        mine = simulation.share.local(program.cores)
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
    bench: LayoutContext,
    programs: Sequence[Contents],
    routing: Routing,
    colours: Sequence[str],
) -> Image:
    shape, numbers = routing.fabric.shape, range(len(colours))
    assembler = Assembler(parameters, bench.checks, {colour: colour for colour in numbers})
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


def _add_task(assembler: Assembler, program: Contents, task: TaskCode) -> tuple[int, int, int]:
    """Returns its record."""

    def address(buffer: Buffer) -> tuple[int, int]:
        return 0, program.arrays[buffer.name].address

    scope = Scope(f"task '{task.name}'", address, is_result=lambda buffer: True, checks_sends=True)
    entry, trigger = assembler.here, Trigger.LOCAL
    if task.intake is not None:
        trigger = Trigger.DATA
        assembler.add([task.intake], replace(scope, is_free=True))
    elif task.trigger is not None:
        trigger = Trigger.CONTROL
        assembler.control(None, scope, Wavelet.CONTROL, incoming=task.trigger)
    assembler.add(task.body, scope)
    assembler.row(Code.END, scope)
    return entry, NONE if task.trigger is None else assembler.channel(task.trigger.channel), trigger


def _uses(task: TaskCode) -> Iterator[_Use]:
    if task.trigger is not None:
        yield _Use(task.trigger, False, task.source)
    for each, _ in unnested(task.body):
        if isinstance(each, Instruction) and each.incoming:
            yield _Use(each.incoming, False, each.source)
        if isinstance(each, Instruction) and each.outgoing:
            yield _Use(each.outgoing, True, each.source)
        if isinstance(each, Control):
            yield _Use(each.end, True, each.source)


def _check_ramps(
    program: Contents, task: TaskCode, routing: Routing, colours: Sequence[str]
) -> None:
    checked = set()
    for end, sends, source in _uses(task):
        if (end, sends) in checked:
            continue
        checked.add((end, sends))
        assert isinstance(end.channel, int)
        unable = routing.unable(end.channel, program.cores, sends)
        if unable.size:
            action, way = ("sends", "from") if sends else ("receives", "to")
            raise WaferbenchError(
                f"{source}: task '{task.name}' {action} on colour '{colours[end.channel]}', which "
                f"is not routed {way} the ramp at {name_cores(unable, routing.fabric.shape[1])}. "
                "Add a route."
            )


def _check_switches(
    program: Contents, task: TaskCode, routing: Routing, colours: Sequence[str]
) -> None:
    for each, _ in unnested(task.body):
        if not isinstance(each, Reroute):
            continue
        lacking = routing.without_position(each.colour, program.cores, each.position)
        if lacking.size:
            raise WaferbenchError(
                f"{each.source}: colour '{colours[each.colour]}' has no switch position "
                f"{each.position} at {name_cores(lacking, routing.fabric.shape[1])}. Add a route "
                "for it."
            )


def _binding(
    parameters: WaferParameters, programs: Sequence[Contents], colour: int, shape: tuple[int, int]
) -> Binding:
    output_room, input_room = np.zeros((2, math.prod(shape)), np.int64)
    takes_control = np.zeros(math.prod(shape), np.bool_)
    for program in programs:
        if depth := program.outputs.depth(colour):
            output_room[program.cores] = room(parameters, output_words=depth).output
        if depth := program.inputs.depth(colour):
            input_room[program.cores] = room(parameters, input_words=depth).input
            takes_control[program.cores] = any(
                task.trigger and task.trigger.channel == colour and task.intake is None
                for task in program.tasks
            )
    sized = (each.reshape(shape) for each in (output_room, input_room, takes_control))
    return Binding(colour, colour, *sized)
