"""Hand-written programs, checked against their routes and put into the cycle engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from emu.family import Bench
from emu.machines.schema import WaferParameters
from emu.plan.steps import Buffer
from emu.wafer.by_hand.program import Program, Task
from emu.wafer.by_hand.regions import name_cores
from emu.wafer.by_hand.routing import Routing
from emu.wafer.cycle import records
from emu.wafer.cycle.assembler import Assembler, Scope
from emu.wafer.cycle.records import NONE, Code, Trigger, Wavelet
from emu.wafer.cycle.simulation import Image, Simulation
from emu.wafer.cycle.wiring import Binding
from emu.wafer.fabric import room
from emu.wafer.instructions import Control, FabricEnd, Instruction, Reroute, unnested
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError


def load(
    parameters: WaferParameters,
    bench: Bench,
    programs: Sequence[Program],
    routing: Routing,
    colours: Sequence[str],
) -> Simulation:
    routing.check()
    assembler = Assembler(parameters, bench.checks, {n: n for n in range(len(colours))})
    for program in programs:
        program._is_loaded = True
        _check_ends(program, routing, colours)
    tasks = [_add_task(assembler, program, task) for program in programs for task in program._tasks]
    image = Image(
        assembler,
        routing.fabric,
        [_binding(parameters, programs, n, routing.fabric.shape) for n in range(len(colours))],
        memory_bytes=max((each._data_bytes for each in programs), default=0),
        microthreads=min(parameters.microthreads.value, len(colours) * 2, 62),
        colour_names=colours,
        tasks=np.array([*tasks, (0, 0, 0)], records.TASK),
    )
    simulation = Simulation(bench.world, parameters, image, bench.probes, bench.seed)
    cores, first = simulation.state.cores, 0
    for program in programs:
        mine = simulation.share.local(program._cores)
        cores["first_task"][mine], cores["tasks"][mine] = first, len(program._tasks)
        cores["blocked"][mine] = sum(task._blocked << task._number for task in program._tasks)
        first += len(program._tasks)
    return simulation


def _add_task(assembler: Assembler, program: Program, task: Task) -> tuple[int, int, int]:
    def address(buffer: Buffer) -> tuple[int, int]:
        return 0, program._arrays[buffer.name].address

    scope = Scope(f"task '{task.name}'", address, is_result=lambda buffer: True)
    entry, first, channel, trigger = assembler.here, task._first, NONE, Trigger.LOCAL
    if isinstance(first, FabricEnd):
        channel, trigger = assembler.channel(first.channel), Trigger.CONTROL
        assembler.control(None, scope, Wavelet.CONTROL, incoming=first)
    elif first is not None and first.incoming:
        channel, trigger = assembler.channel(first.incoming.channel), Trigger.DATA
        assembler.add([first], replace(scope, is_free=True))
    assembler.add(task._body or (), scope)
    assembler.row(Code.END, scope)
    return entry, channel, trigger


def _ends(task: Task) -> Iterator[tuple[FabricEnd | None, bool, SourceLine | None]]:
    """Each fabric descriptor, whether it sends, and its line."""
    first = task._first
    yield first.incoming if isinstance(first, Instruction) else first, False, task._source
    for each, _ in unnested(task._body or ()):
        if isinstance(each, Instruction):
            yield from ((each.incoming, False, each.source), (each.outgoing, True, each.source))
        elif isinstance(each, Control):
            yield each.end, True, each.source


def _check_ends(program: Program, routing: Routing, colours: Sequence[str]) -> None:
    cores, columns = program._cores, routing.fabric.shape[1]
    for task in program._tasks:
        ends = {(end.channel, sends): line for end, sends, line in reversed([*_ends(task)]) if end}
        for (colour, sends), source in ends.items():
            assert isinstance(colour, int)
            if len(unable := routing.unable(colour, cores, sends)):
                action, way = ("sends", "from") if sends else ("receives", "to")
                raise WaferbenchError(
                    f"{source}: task '{task.name}' {action} on colour '{colours[colour]}', which "
                    f"is not routed {way} the ramp at {name_cores(unable, columns)}. Add a route."
                )
        for each, _ in unnested(task._body or ()):
            if isinstance(each, Reroute) and len(
                lacking := routing.without_position(each.colour, cores, each.position)
            ):
                raise WaferbenchError(
                    f"{each.source}: colour '{colours[each.colour]}' has no switch position "
                    f"{each.position!r} at {name_cores(lacking, columns)}. Add a route for it."
                )


def _binding(
    parameters: WaferParameters, programs: Sequence[Program], colour: int, shape: tuple[int, int]
) -> Binding:
    output_room, input_room = np.zeros((2, math.prod(shape)), np.int64)
    takes_control = np.zeros(math.prod(shape), np.bool_)
    for program in programs:
        if (queue := program._queues["output"].get(colour)) is not None:
            depth = parameters.output_queue_words.value[queue]
            output_room[program._cores] = room(parameters, output_words=depth).output
        if (queue := program._queues["input"].get(colour)) is not None:
            depth = parameters.input_queue_words.value[queue]
            input_room[program._cores] = room(parameters, input_words=depth).input
            takes_control[program._cores] = any(
                task._first == FabricEnd(colour, queue) for task in program._tasks
            )
    sized = (each.reshape(shape) for each in (output_room, input_room, takes_control))
    return Binding(colour, colour, *sized)
