"""Core programs and their routes, in the terms of the timer."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.channels import Chain, Channel, Ring
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.sample import Sample
from emu.plan.steps import Wait
from emu.timer.model import NONE, STOP, Kind, Network, Row, Segment, Stop
from emu.wafer.builder import CoreProgram
from emu.wafer.costs import busy_cycles, cost
from emu.wafer.fabric import STEPS, Port, room
from emu.wafer.instructions import AnyInstruction, Counted, Instruction
from emu.wafer.lowering import Lowered
from emu.wafer.routes import Route, Routes

_WAY_OUT = len(Port)

Code = Sequence[AnyInstruction]


class _Gaps(NamedTuple):
    """What the cores that a sample lacks add to a route: time, room, and each target's delay."""

    cycles: int = 0
    words: int = 0
    arrivals: tuple[int, ...] = ()


class Timetable:
    """The timer's network for some channels on a sample of the cores, and their programs."""

    def __init__(
        self, channels: Sequence[Channel], sample: Sample, parameters: WaferParameters
    ) -> None:
        routes = Routes(parameters, sample.placement, list(map(sample.channel, channels)))
        self._parameters, self._sample, self._columns = parameters, sample, routes.shape[1]
        self._channels, self._stops = channels, list[Stop]()
        numbers: dict[tuple[object, ...], int] = {}
        starts: list[int] = []
        paths = np.zeros((len(channels), *routes.shape), np.int16)
        for path, channel in zip(paths, channels, strict=True):
            by_position, tiles = {}, sample.tiles(channel.axis).tolist()
            for route in routes.of[sample.channel(channel)]:
                gaps = self._gaps(channel, route, tiles)
                form = (route.axis, gaps, *(target - route.source for target in route.targets))
                if form not in numbers:
                    numbers[form] = len(starts)
                    starts.append(self._add_path(route, gaps))
                by_position[route.source] = numbers[form]
            path[:] = routes.spread(channel.axis, by_position)
        self.network = Network(
            np.array(self._stops, STOP),
            np.array(starts, np.int64),
            paths.reshape(len(paths), math.prod(routes.shape)),
            _WAY_OUT + 2,
            float(parameters.cycles_per_wavelet.value),
        )

    def segments(self, routine: Routine, lowered: Lowered) -> list[Segment]:
        sample, parameters = self._sample, self._parameters
        assignment = lowered.assignment[np.ix_(sample.rows, sample.columns)].reshape(-1)
        segments = [
            Segment(
                parts[0][0],
                [list(_rows(code, self._channels, parameters)) for _, code in parts],
                assignment,
            )
            for parts in zip(*(_cut(each.instructions) for each in lowered.programs), strict=True)
        ]
        for rows in segments[-1].programs:
            rows.insert(-1, Row(Kind.BUSY, sample.lag(routine) * parameters.hop_cycles.value))
        return segments

    def _gaps(self, channel: Channel, route: Route, tiles: list[int]) -> _Gaps:
        sample, parameters, pattern = self._sample, self._parameters, channel.pattern
        hop, missing = parameters.hop_cycles.value, sample.missing(route.axis)
        if isinstance(pattern, Ring) and route.high - route.low > 2:
            return _Gaps(hop * missing, room(parameters).router * missing)
        if not (isinstance(pattern, Chain) and missing):
            return _Gaps()
        if pattern.answers:
            true = (sample.rows if route.axis == 1 else sample.columns).tolist()
            source = route.source
            hops = (abs(true[at] - true[source]) - abs(at - source) for at in route.targets)
            return _Gaps(arrivals=tuple(hop * max(0, each) for each in hops))
        link = hop * (1 + (sample.whole.wrap == "folded")) + 2 * parameters.ramp_cycles.value
        skipped = tiles[route.targets[0]] - tiles[route.source] - 1
        cycles = skipped * (link + parameters.relay_cycles.value)
        return _Gaps(cycles, math.ceil(cycles / parameters.cycles_per_wavelet.value))

    def _add_path(self, route: Route, gaps: _Gaps) -> int:
        hop, ramp = self._parameters.hop_cycles.value, self._parameters.ramp_cycles.value
        sizes, stride = room(self._parameters), self._columns if route.axis == 1 else 1
        farthest = max(route.targets, key=lambda target: abs(target - route.source))
        held = sizes.output + sizes.router * abs(farthest - route.source) + gaps.words
        late = dict(zip(route.targets, gaps.arrivals, strict=False))
        start, routers = len(self._stops), {at: list(exits) for at, _, exits in route.hops()}
        firsts = dict(
            zip(routers, accumulate(map(len, routers.values()), initial=start + 1), strict=False)
        )
        self._stops.append(Stop(0, _WAY_OUT, ramp + gaps.cycles, onward=start + 1, room=held))
        for at, ports in routers.items():
            for port in ports:
                beside = NONE if port is ports[-1] else len(self._stops) + 1
                stop = Stop((at - route.source) * stride, port.number, hop, beside=beside)
                if port is Port.RAMP:
                    latency = ramp + late.get(at, 0)
                    stop = stop._replace(latency=latency, room=sizes.input, is_last=at == farthest)
                else:
                    stop = stop._replace(onward=firsts[at + sum(STEPS[port])], is_link=True)
                self._stops.append(stop)
        return start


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
            if row.kind == Kind.RECEIVE:
                hops = _longest_link(channels[row.incoming], placement)
                arrival = max(arrival, clock + flow + ramps + hop * hops) if hops else arrival
            clock = max(clock, arrival) if row.kind == Kind.WAIT else clock
            clock += max(row.cycles, flow) if row.kind == Kind.STREAM else row.cycles
        total += passes * clock * routine.turns(placement)
    return round(total)


def _longest_link(channel: Channel, placement: Placement) -> int:
    """The hops that close a ring; 0 for other patterns."""
    if not isinstance(ring := channel.pattern, Ring):
        return 0
    positions = placement.positions(channel.axis)[: ring.members]
    closing = abs(positions[-1] - positions[0])
    return max(closing, min(len(positions) - 1, 2))


def _cut(code: Code) -> list[tuple[int, Code]]:
    """The loops that send or receive, and the code between them, each with its passes."""
    parts: list[tuple[int, Code]] = []
    start = 0
    for place, each in enumerate(code):
        if isinstance(each, Counted) and each.exchanges:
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
