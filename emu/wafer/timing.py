"""Core programs and the fabric, in the terms of the timer."""

from collections.abc import Iterator, Sequence

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.placement import Placement
from emu.plan.steps import Channel, Direction, Wait
from emu.timer.model import NONE, Kind, Network, Programs
from emu.wafer.builder import CoreProgram, Instruction
from emu.wafer.costs import cost
from emu.wafer.fabric import STEPS, Fabric
from emu.wafer.lowering import Lowered

Row = tuple[int, int, int, int, int]


def network(fabric: Fabric, parameters: WaferParameters) -> Network:
    rows, columns = fabric.shape
    return Network(
        fabric.exits.reshape(fabric.colours, rows * columns),
        np.array([down * columns + right for down, right in STEPS.values()], np.int64),
        parameters.hop_cycles.value,
        parameters.ramp_cycles.value,
        parameters.relay_cycles.value,
        float(parameters.cycles_per_wavelet.value),
        parameters.router_buffer_words.value,
        min(parameters.input_queue_words.value) + min(parameters.output_queue_words.value),
    )


def timed_programs(lowered: Lowered, fabric: Fabric, parameters: WaferParameters) -> Programs:
    channels = sorted(lowered.channels, key=str)
    code: list[Row] = []
    entries = []
    for program in lowered.programs:
        entries.append(len(code))
        code += _rows(program, channels, parameters)
    shape = (len(channels), lowered.assignment.size)
    return Programs(
        np.array(code, np.int64),
        np.array(entries, np.int32)[lowered.assignment].reshape(-1),
        np.array([fabric.receiving[each] for each in channels], np.int8).reshape(shape),
        np.array([fabric.sending[each] for each in channels], np.int8).reshape(shape),
    )


def rough_cycles(program: CoreProgram, placement: Placement, parameters: WaferParameters) -> int:
    """One core's program, if each message takes as long as it would on the longest link.

    This only ranks placements. Reported cycles always come from the timer.
    """
    channels = [Channel(axis, direction) for axis in (1, 2) for direction in Direction]
    clock, arrival = 0.0, 0.0
    for kind, cycles, words, incoming, _ in _rows(program, channels, parameters):
        if kind == Kind.RECEIVE:
            flow = words * parameters.cycles_per_wavelet.value
            arrival = max(
                arrival, clock + flow + _latency(channels[incoming], placement, parameters)
            )
        clock = (max(clock, arrival) if kind == Kind.WAIT else clock) + cycles
    return round(clock)


def _latency(channel: Channel, placement: Placement, parameters: WaferParameters) -> int:
    links, hop = placement.cores[channel.axis] - 1, parameters.hop_cycles.value
    ramps, folded = 2 * parameters.ramp_cycles.value, placement.wrap == "folded"
    if channel.direction is Direction.BROADCAST:  # It comes only after the whole chain.
        return links * (ramps + parameters.relay_cycles.value + (3 if folded else 2) * hop)
    return ramps + hop * (min(2, links) if folded else links)


def _rows(
    program: CoreProgram, channels: Sequence[Channel], parameters: WaferParameters
) -> Iterator[Row]:
    busy = 0
    for instruction in program.instructions:
        spent = cost(instruction, parameters)
        cycles = spent.arithmetic + spent.copy
        if isinstance(instruction, Wait):
            row: Row = (Kind.WAIT, spent.issue, 0, NONE, NONE)
        elif isinstance(instruction, Instruction) and (
            instruction.incoming or instruction.outgoing
        ):
            busy += spent.issue
            ends = (instruction.incoming, instruction.outgoing)
            source, target = (channels.index(end.channel) if end else NONE for end in ends)
            kind = Kind.SEND if instruction.outgoing else Kind.RECEIVE
            kind = Kind.STREAM if instruction.microthread is None else kind
            row = (kind, cycles, instruction.wavelets, source, target)
        else:
            busy += spent.issue + cycles
            continue
        yield (Kind.BUSY, busy, 0, NONE, NONE)
        yield row
        busy = 0
    yield (Kind.BUSY, busy, 0, NONE, NONE)
    yield (Kind.END, 0, 0, NONE, NONE)
