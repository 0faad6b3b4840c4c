"""Core programs and their routes, in the terms of the timer."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.channels import BACKWARD, FORWARD, Chain, Channel, Pairs, Ring
from emu.plan.kernels import KernelRoutine
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.sample import Sample, sample_of
from emu.plan.sampled_trees import shortened
from emu.targets.timer.model import PATH_NODE, Kind, Network, PathNode, Segment, TimerOp
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.fabric import buffer_depths
from emu.targets.wafer.lowering import Lowered
from emu.targets.wafer.paths import INJECTION_PORT, Correction, Crossings, Path
from emu.targets.wafer.routes import Route, Routes
from emu.targets.wafer.timer_ops import cut_at_loops, timer_ops

# Kept round the borders where halos go one way. A delay then moves a tile in each pass, and the
# timer has found a loop's rate before it meets the next border.
_ONE_WAY_CORES = 32_000
_SAMPLED_LINES = 24  # What a sample usually keeps of an axis without borders.


def timer_sample(
    channels: Mapping[Routine, Collection[Channel]], placement: Placement, borders: Borders
) -> Sample:
    """The cores to time: those at each border, and all along an axis where distance matters."""
    kept: dict[int, Collection[int]] = {}
    for axis in {border.axis for border in borders}:
        sources = {border.source for border in borders if border.axis == axis}
        one_way = [r for r, used in channels.items() if not _keeps_delays(r, used, placement, axis)]
        if not one_way:
            kept[axis] = sources
        elif all(isinstance(routine, KernelRoutine) for routine in one_way):
            lines = min(placement.cores[3 - axis], _SAMPLED_LINES)
            margin = _ONE_WAY_CORES // lines // len(sources) // 2
            near = {source + n for source in sources for n in range(-margin, margin + 1)}
            kept[axis] = near.intersection(range(placement.cores[axis]))
        else:
            kept[axis] = range(placement.cores[axis])
    return sample_of(list(channels), placement, kept)


def _keeps_delays(
    routine: Routine, channels: Collection[Channel], placement: Placement, axis: int
) -> bool:
    """Whether a sample keeps the borders' delays, as when neighbours wait for each other.

    What moves one way carries a border's delay along, and would meet the next too soon in a sample.
    """
    along = (channel.pattern for channel in channels if channel.axis == axis)
    patterns = {pattern for pattern in along if not isinstance(pattern, Chain | Pairs)}
    return axis not in routine.rings(placement) and patterns in (set(), {FORWARD, BACKWARD})


class TimingModel:
    """The timer's network for some channels on a sample of the cores, and their programs."""

    def __init__(
        self,
        channels: Sequence[Channel],
        sample: Sample,
        parameters: WaferParameters,
        borders: Borders,
    ) -> None:
        routes = Routes(sample.placement, list(map(sample.channel, channels)))
        self._parameters, self._sample, self._channels = parameters, sample, channels
        nodes: list[PathNode] = []
        numbers: dict[tuple[object, ...], int] = {}
        starts: list[int] = []
        paths = np.zeros((len(channels), *routes.shape), np.int16)
        for table, channel in zip(paths, channels, strict=True):
            axis, tiles = channel.axis, sample.tiles(channel.axis).tolist()
            for lines, crossings in _bands(sample, borders, axis):
                by_position = {}
                for route in routes.of[sample.channel(channel)]:
                    correction = self._correction(channel, route, tiles)
                    path = Path(parameters, route, correction, crossings)
                    by_position[route.source] = numbers.setdefault(path.key, len(starts))
                    if len(numbers) > len(starts):
                        starts.append(len(nodes))
                        nodes += path.nodes(len(nodes), routes.shape[1] if axis == 1 else 1)
                np.copyto(table, routes.spread(axis, by_position), "unsafe", where=lines)
        self.network = Network(
            np.array(nodes, PATH_NODE),
            np.array(starts, np.int64),
            paths.reshape(len(paths), math.prod(routes.shape)),
            INJECTION_PORT + 2,
            float(parameters.cycles_per_wavelet.value),
        )

    def segments(self, routine: Routine, lowered: Lowered) -> list[Segment]:
        sample, parameters = self._sample, self._parameters
        assignment = lowered.assignment[np.ix_(sample.rows, sample.columns)].reshape(-1)
        segments = []
        cut_programs = [cut_at_loops(program.instructions) for program in lowered.programs]
        for parts in zip(*cut_programs, strict=True):
            programs = [timer_ops(code, self._channels, parameters) for _, code in parts]
            segments.append(Segment(parts[0][0], programs, assignment))
        for ops in segments[-1].programs:
            ops.insert(-1, TimerOp(Kind.BUSY, sample.lag(routine) * parameters.hop_cycles.value))
        return segments

    def _correction(self, channel: Channel, route: Route, tiles: list[int]) -> Correction:
        sample, parameters, pattern = self._sample, self._parameters, channel.pattern
        hop, missing = parameters.hop_cycles.value, sample.missing(route.axis)
        if isinstance(pattern, Ring) and route.high - route.low > 2:
            if pattern.members:
                true = (sample.rows if route.axis == 1 else sample.columns).tolist()
                missing = true[route.high] - true[route.low] - (route.high - route.low)
            return Correction(hop * missing, buffer_depths(parameters).router * missing)
        if isinstance(pattern, Pairs) and missing:
            path = shortened(pattern.pairs, set(tiles))[tiles[route.source]]
            places = map(sample.whole.positions(route.axis).__getitem__, path)
            left_out = sum(abs(b - a) for a, b in pairwise(places)) - (route.high - route.low)
            relay = 2 * parameters.ramp_cycles.value + parameters.relay_cycles.value
            cycles = max(0, hop * left_out + relay * (len(path) - 2))
            return Correction(cycles, math.ceil(cycles / parameters.cycles_per_wavelet.value))
        if not (isinstance(pattern, Chain) and missing):
            return Correction()
        if pattern.broadcasts:
            whole = (sample.rows if route.axis == 1 else sample.columns).tolist()
            source = route.source
            hops = (abs(whole[at] - whole[source]) - abs(at - source) for at in route.targets)
            return Correction(arrivals=tuple(hop * max(0, count) for count in hops))
        link = hop * (2 if sample.whole.wrap == "folded" else 1) + 2 * parameters.ramp_cycles.value
        skipped = tiles[route.targets[0]] - tiles[route.source] - 1
        cycles = skipped * (link + parameters.relay_cycles.value)
        return Correction(cycles, math.ceil(cycles / parameters.cycles_per_wavelet.value))


def _bands(
    sample: Sample, borders: Borders, axis: int
) -> list[tuple[NDArray[np.bool_], Crossings]]:
    """The sample's lines along an axis that cross the same borders, as masks of its cores."""
    along, across = (sample.rows, sample.columns) if axis == 1 else (sample.columns, sample.rows)
    sampled = {whole: position for position, whole in enumerate(along.tolist())}
    bands: dict[range, Crossings] = {}
    for border, link in borders.items():
        if border.axis == axis:
            ends = sampled[border.source], sampled[border.target]
            bands.setdefault(border.lines, {})[ends] = link
    lines = across if axis == 1 else across[:, None]
    if not bands:
        return [(np.array(True), {})]
    return [((band.start <= lines) & (lines < band.stop), bands[band]) for band in bands]
