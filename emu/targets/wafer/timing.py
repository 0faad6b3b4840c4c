"""Core programs and their routes, in the terms of the timer."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.channels import BACKWARD, FORWARD, Chain, Channel, Ring
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.sample import Sample, sample_of
from emu.targets.timer.model import STOP, Kind, Network, Row, Segment, Stop
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.fabric import room
from emu.targets.wafer.lowering import Lowered
from emu.targets.wafer.paths import WAY_OUT, Crossings, Gaps, Path
from emu.targets.wafer.routes import Route, Routes
from emu.targets.wafer.rows import cut_at_loops, timer_rows


def timer_sample(
    channels: Mapping[Routine, Collection[Channel]], placement: Placement, borders: Borders
) -> Sample:
    """It keeps the cores at each border, and all along an axis on which their distance matters."""
    landmarks: dict[int, Collection[int]] = {}
    for axis in {each.axis for each in borders}:
        if all(_keeps_delays(*each, placement, axis) for each in channels.items()):
            landmarks[axis] = {each.source for each in borders if each.axis == axis}
        else:
            landmarks[axis] = range(placement.cores[axis])
    return sample_of(list(channels), placement, landmarks)


def _keeps_delays(
    routine: Routine, channels: Collection[Channel], placement: Placement, axis: int
) -> bool:
    """Neighbours that wait for each other are slowest at a border, however long the line is.

    What moves one way carries a border's delay along, and would meet the next too soon in a sample.
    """
    patterns = {x.pattern for x in channels if x.axis == axis and not isinstance(x.pattern, Chain)}
    return axis not in routine.rings(placement) and patterns in (set(), {FORWARD, BACKWARD})


class Timetable:
    """The timer's network for some channels on a sample of the cores, and their programs."""

    def __init__(
        self,
        channels: Sequence[Channel],
        sample: Sample,
        parameters: WaferParameters,
        borders: Borders,
    ) -> None:
        routes = Routes(parameters, sample.placement, list(map(sample.channel, channels)))
        self._parameters, self._sample, self._channels = parameters, sample, channels
        stops: list[Stop] = []
        numbers: dict[tuple[object, ...], int] = {}
        starts: list[int] = []
        paths = np.zeros((len(channels), *routes.shape), np.int16)
        for table, channel in zip(paths, channels, strict=True):
            axis, tiles = channel.axis, sample.tiles(channel.axis).tolist()
            for lines, crossings in _bands(sample, borders, axis):
                by_position = {}
                for route in routes.of[sample.channel(channel)]:
                    path = Path(parameters, route, self._gaps(channel, route, tiles), crossings)
                    by_position[route.source] = numbers.setdefault(path.form, len(starts))
                    if len(numbers) > len(starts):
                        starts.append(len(stops))
                        stops += path.stops(len(stops), routes.shape[1] if axis == 1 else 1)
                np.copyto(table, routes.spread(axis, by_position), "unsafe", where=lines)
        self.network = Network(
            np.array(stops, STOP),
            np.array(starts, np.int64),
            paths.reshape(len(paths), math.prod(routes.shape)),
            WAY_OUT + 2,
            float(parameters.cycles_per_wavelet.value),
        )

    def segments(self, routine: Routine, lowered: Lowered) -> list[Segment]:
        sample, parameters = self._sample, self._parameters
        assignment = lowered.assignment[np.ix_(sample.rows, sample.columns)].reshape(-1)
        segments = [
            Segment(
                parts[0][0],
                [list(timer_rows(code, self._channels, parameters)) for _, code in parts],
                assignment,
            )
            for parts in zip(
                *(cut_at_loops(each.instructions) for each in lowered.programs), strict=True
            )
        ]
        for rows in segments[-1].programs:
            rows.insert(-1, Row(Kind.BUSY, sample.lag(routine) * parameters.hop_cycles.value))
        return segments

    def _gaps(self, channel: Channel, route: Route, tiles: list[int]) -> Gaps:
        sample, parameters, pattern = self._sample, self._parameters, channel.pattern
        hop, missing = parameters.hop_cycles.value, sample.missing(route.axis)
        if isinstance(pattern, Ring) and route.high - route.low > 2:
            return Gaps(hop * missing, room(parameters).router * missing)
        if not (isinstance(pattern, Chain) and missing):
            return Gaps()
        if pattern.answers:
            true = (sample.rows if route.axis == 1 else sample.columns).tolist()
            source = route.source
            hops = (abs(true[at] - true[source]) - abs(at - source) for at in route.targets)
            return Gaps(arrivals=tuple(hop * max(0, each) for each in hops))
        link = hop * (1 + (sample.whole.wrap == "folded")) + 2 * parameters.ramp_cycles.value
        skipped = tiles[route.targets[0]] - tiles[route.source] - 1
        cycles = skipped * (link + parameters.relay_cycles.value)
        return Gaps(cycles, math.ceil(cycles / parameters.cycles_per_wavelet.value))


def _bands(
    sample: Sample, borders: Borders, axis: int
) -> list[tuple[NDArray[np.bool_], Crossings]]:
    """The sample's lines along an axis that cross the same borders, as masks of its cores."""
    along, beside = (sample.rows, sample.columns) if axis == 1 else (sample.columns, sample.rows)
    places = {true: position for position, true in enumerate(along.tolist())}
    bands: dict[range, Crossings] = {}
    for border, link in borders.items():
        if border.axis == axis:
            bands.setdefault(border.lines, {})[places[border.source], places[border.target]] = link
    lines = beside if axis == 1 else beside[:, None]
    found = [((x.start <= lines) & (lines < x.stop), crossings) for x, crossings in bands.items()]
    return found or [(np.array(True), {})]
