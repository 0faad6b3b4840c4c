"""Core programs and their routes, in the terms of the timer."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel, Ring
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import Wait
from emu.timer.model import NONE, ROW, STOP, Kind, Network, Programs, Row, Segment, Stop
from emu.wafer.builder import CoreProgram
from emu.wafer.costs import busy_cycles, cost
from emu.wafer.fabric import Port, room
from emu.wafer.instructions import AnyInstruction, Counted, Instruction, vector_instructions
from emu.wafer.lowering import Lowered
from emu.wafer.routes import Route, Routes

_WAY_IN, _WAY_OUT = len(Port), len(Port) + 1

Code = Sequence[AnyInstruction]


class Timetable:
    """The timer's network for some routes, and the programs that use it."""

    def __init__(self, routes: Routes, parameters: WaferParameters) -> None:
        self._parameters, self._columns = parameters, routes.shape[1]
        numbers: dict[tuple[Stop, ...], int] = {}
        self._paths = {
            channel: routes.spread(
                channel.axis,
                {r.source: numbers.setdefault(tuple(self._stops(r)), len(numbers)) for r in each},
            )
            for channel, each in routes.of.items()
        }
        self.network = Network(
            np.array([stop for path in numbers for stop in path], STOP),
            np.array([0, *accumulate(map(len, numbers))]),
            _WAY_OUT + 1,
            float(parameters.cycles_per_wavelet.value),
        )

    def segments(self, lowered: Lowered) -> list[Segment]:
        channels, assignment = lowered.channels, lowered.assignment.reshape(-1)
        paths = np.array([self._paths[each] for each in channels], np.int16)
        paths = paths.reshape(len(channels), assignment.size)
        segments = []
        for parts in zip(*(_cut(each.instructions) for each in lowered.programs), strict=True):
            rows = [list(_rows(code, channels, self._parameters)) for _, code in parts]
            code = np.array([row for each in rows for row in each], ROW)
            entries = np.array([0, *accumulate(map(len, rows))])
            busy = [busy_cycles(code, self._parameters) for _, code in parts]
            programs = Programs(code, entries, assignment, paths)
            segments.append(Segment(parts[0][0], programs, int(lowered.users @ busy)))
        return segments

    def _stops(self, route: Route) -> Iterator[Stop]:
        hop, ramp = self._parameters.hop_cycles.value, self._parameters.ramp_cycles.value
        sizes, stride = room(self._parameters), self._columns if route.axis == 1 else 1
        yield Stop(0, _WAY_OUT, 0, 0, 0)
        for position, _, exits in route.hops():
            core, hops = (position - route.source) * stride, abs(position - route.source)
            latency, held = ramp + hops * hop, sizes.output + hops * sizes.router
            for port in sorted(exits, reverse=True):
                yield Stop(
                    core, port.number, latency, held, hops + 1, is_link=port is not Port.RAMP
                )
            if Port.RAMP in exits:
                yield Stop(
                    core, _WAY_IN, latency + ramp, held + sizes.input, hops + 2, arrives=True
                )


def rough_cycles(
    program: CoreProgram, routine: Routine, placement: Placement, parameters: WaferParameters
) -> int:
    """One core's program, if each message takes as long as it would on the longest link.

    This only ranks placements. Reported cycles always come from an engine.
    """
    hop, ramps = parameters.hop_cycles.value, 2 * parameters.ramp_cycles.value
    folded, channels = placement.wrap == "folded", program.channels
    relays, tiles = routine.relays(placement)
    total = relays * (ramps + parameters.relay_cycles.value) + tiles * hop * (1.0 + folded)
    for passes, code in _cut(program.instructions):
        clock, arrival = 0.0, 0.0
        for row in _rows(code, channels, parameters):
            flow = row.words * parameters.cycles_per_wavelet.value
            if row.kind == Kind.RECEIVE and isinstance(channels[row.incoming].pattern, Ring):
                links = placement.cores[channels[row.incoming].axis] - 1
                arrival = max(
                    arrival, clock + flow + ramps + hop * min(links, 2 if folded else links)
                )
            clock = max(clock, arrival) if row.kind == Kind.WAIT else clock
            clock += max(row.cycles, flow) if row.kind == Kind.STREAM else row.cycles
        total += passes * clock
    return round(total)


def _cut(code: Code) -> list[tuple[int, Code]]:
    """The loops that send or receive, and the code between them, each with its passes."""
    parts: list[tuple[int, Code]] = []
    start = 0
    for place, each in enumerate(code):
        if isinstance(each, Counted) and any(i.wavelets for i in vector_instructions(each.body)):
            parts += [(1, code[start:place]), (each.count, (*each.body, Counted(1, ())))]
            start = place + 1
    return [*parts, (1, code[start:])]


def _rows(code: Code, channels: Sequence[Channel], parameters: WaferParameters) -> Iterator[Row]:
    busy = 0
    for instruction in code:
        if isinstance(instruction, Wait):
            row = Row(Kind.WAIT, cost(instruction, parameters).issue)
        elif isinstance(instruction, Instruction) and instruction.wavelets:
            spent = cost(instruction, parameters)
            busy += spent.issue
            ends = (instruction.incoming, instruction.outgoing)
            source, target = (channels.index(end.channel) if end else NONE for end in ends)
            kind = Kind.SEND if instruction.outgoing else Kind.RECEIVE
            row = Row(
                kind if instruction.background else Kind.STREAM,
                spent.arithmetic + spent.copy,
                instruction.wavelets,
                source,
                target,
                instruction.relays * parameters.relay_cycles.value,
            )
        else:
            busy += busy_cycles([instruction], parameters)
            continue
        yield Row(Kind.BUSY, busy)
        yield row
        busy = 0
    yield Row(Kind.BUSY, busy)
    yield Row(Kind.END)
