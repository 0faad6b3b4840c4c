"""The routes of a plan's channels, and their loads. All rows are alike, and so are all columns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.common.probes import SIDES
from emu.targets.wafer.fabric import NO_COLOUR, PORTS_ALONG, Fabric, Port
from emu.targets.wafer.lowering import Lowered


@dataclass(frozen=True, order=True)
class Route:
    """One sender's route along a line of cores, from position `low` to `high`."""

    axis: int
    low: int
    high: int
    source: int
    targets: tuple[int, ...]
    heading: int

    def hops(self) -> Iterator[tuple[int, Port, Port]]:
        """Each router's position, entry and exits, outwards from the source."""
        (down, up), targets = PORTS_ALONG[self.axis], set(self.targets)
        for at in (*range(self.source, self.high + 1), *range(self.source - 1, self.low - 1, -1)):
            entry = Port.RAMP if at == self.source else down if at > self.source else up
            exits = Port.RAMP if at in targets else Port(0)
            if self.low < at <= self.source:
                exits |= down
            if self.source <= at < self.high:
                exits |= up
            yield at, entry, exits


class Routes:
    """The routes of some channels. If their `senders` are given, only those positions have one."""

    def __init__(
        self,
        placement: Placement,
        channels: Collection[Channel],
        senders: Mapping[Channel, Collection[int]] | None = None,
    ) -> None:
        self.shape = (placement.rows, placement.columns)
        self.of = {
            channel: [
                route
                for route in _routes(channel, placement)
                if senders is None or route.source in senders[channel]
            ]
            for channel in channels
        }

    @property
    def all(self) -> set[Route]:
        return {route for routes in self.of.values() for route in routes}

    @cached_property
    def colours(self) -> dict[Route, int]:
        return _colour(self.all)

    def fabric(self) -> Fabric:
        routers: dict[tuple[int, int, Port, Port], list[int]] = defaultdict(list)
        for route, colour in self.colours.items():
            for position, entry, exits in route.hops():
                routers[route.axis, colour, entry, exits].append(position)
        fabric = Fabric(*self.shape)
        for (axis, colour, entry, exits), positions in routers.items():
            cores = (positions, slice(None)) if axis == 1 else (slice(None), positions)
            fabric.route(colour, cores, entry, exits)
        return fabric

    def sending(self, channel: Channel) -> NDArray[Any]:
        """Each core's colour for a channel, by row and column, as CSL's parameters would say."""
        colours = {route.source: self.colours[route] for route in self.of[channel]}
        return self.spread(channel.axis, colours)

    def receiving(self, channel: Channel) -> NDArray[Any]:
        colours = {at: self.colours[route] for route in self.of[channel] for at in route.targets}
        return self.spread(channel.axis, colours)

    def hops(self, channel: Channel) -> NDArray[Any]:
        """The links that a word crosses, for each core that sends on a channel."""
        hops = {route.source: route.high - route.low for route in self.of[channel]}
        return self.spread(channel.axis, hops)

    def spread(self, axis: int, by_position: dict[int, int]) -> NDArray[Any]:
        line = np.full(self.shape[axis - 1], NO_COLOUR, np.int32)
        line[list(by_position)] = list(by_position.values())
        return np.broadcast_to(line[:, None] if axis == 1 else line, self.shape)


def link_words(lowered: Lowered, routes: Routes) -> int:
    words = (_sent(lowered, channel) * routes.hops(channel) for channel in lowered.channels)
    return sum(int(by_core.sum()) for by_core in words)


def link_loads(lowered: Lowered, routes: Routes) -> NDArray[np.int64]:
    """The words that leave each router, by side, row and column."""
    loads = np.zeros((len(SIDES), *routes.shape), np.int64)
    for axis, sides in PORTS_ALONG.items():
        # Where along the axis a load begins and ends, for each line beside it.
        changes = np.zeros((2, routes.shape[axis - 1] + 1, routes.shape[2 - axis]), np.int64)
        for channel in (channel for channel in lowered.channels if channel.axis == axis):
            sent = np.moveaxis(_sent(lowered, channel), axis - 1, 0)
            for route in routes.of[channel]:
                spans = (route.low + 1, route.source + 1), (route.source, route.high)
                for change, (first, end) in zip(changes, spans, strict=True):
                    change[first] += sent[route.source]
                    change[end] -= sent[route.source]
        for side, change in zip(sides, changes, strict=True):
            loads[list(SIDES).index(str(side))] = np.moveaxis(change.cumsum(0)[:-1], 0, axis - 1)
    return loads


def _sent(lowered: Lowered, channel: Channel) -> NDArray[Any]:
    words = np.array([program.words_sent(channel) for program in lowered.programs], np.int64)
    return np.asarray(words[lowered.assignment])


def _routes(channel: Channel, placement: Placement) -> Iterator[Route]:
    positions = placement.positions(channel.axis)
    for link in channel.pattern.links(len(positions)):
        ends = [positions[tile] for tile in (link.source, *link.targets)]
        yield Route(channel.axis, min(ends), max(ends), ends[0], tuple(ends[1:]), link.heading)


def colour_count(routes: set[Route]) -> int:
    return max(_colour(routes).values(), default=-1) + 1


def _colour(routes: set[Route]) -> dict[Route, int]:
    """Routes that meet in a router differ in colour. Greedy from left to right uses fewest."""
    coloured: dict[Route, int] = {}
    for axis in (1, 2):
        first, taken_until = max(coloured.values(), default=-1) + 1, dict[int, int]()
        for route in sorted(route for route in routes if route.axis == axis):
            colour = next(n for n in count(first) if taken_until.get(n, -1) < route.low)
            coloured[route], taken_until[colour] = colour, route.high
    return coloured
