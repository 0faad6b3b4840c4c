"""The routers' static configuration, and the routes that carry the plan's channels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.placement import Placement
from emu.plan.steps import Channel, Direction
from waferio.errors import DoesNotFitError, WaferbenchError

NO_COLOUR = -1


class Port(IntFlag):
    WEST = 1
    EAST = 2
    NORTH = 4  # Towards row 0.
    SOUTH = 8
    RAMP = 16


STEPS = {Port.WEST: (0, -1), Port.EAST: (0, 1), Port.NORTH: (-1, 0), Port.SOUTH: (1, 0)}
_PORTS_ALONG = {1: (Port.NORTH, Port.SOUTH), 2: (Port.WEST, Port.EAST)}  # Downward, upward.


class Fabric:
    """For each colour and router, the port that it enters by and the ports that it leaves by.

    `sending` and `receiving` give each core's colour for a channel, as CSL's parameters would.
    """

    def __init__(self, parameters: WaferParameters, rows: int, columns: int) -> None:
        reserved = parameters.host_colours.value * parameters.host_border.value
        self.shape = (rows, columns)
        self.colours = max(0, parameters.colours.value - reserved)
        self.entries = np.zeros((self.colours, rows, columns), np.uint8)
        self.exits = np.zeros_like(self.entries)
        self.sending: dict[Channel, NDArray[np.int8]] = defaultdict(self._unbound)
        self.receiving: dict[Channel, NDArray[np.int8]] = defaultdict(self._unbound)

    def route(self, colour: int, cores: tuple[Any, Any], entry: Port, exits: Port) -> None:
        """Route a colour at the routers that `cores` indexes, by row and column."""
        if colour >= self.colours:
            raise DoesNotFitError(
                f"The routes need more than the {self.colours} colours that are free. Use fewer "
                "rows of cores, or --set colours=N."
            )
        taken = np.zeros(self.shape, np.bool_)
        taken[cores] = self.entries[colour][cores] != 0
        if taken.any():
            row, column = np.argwhere(taken)[0]
            raise WaferbenchError(f"Colour {colour} is routed twice at core ({column}, {row}).")
        self.entries[colour][cores], self.exits[colour][cores] = entry, exits
        for port, (down, right) in STEPS.items():
            edge = np.s_[-(down > 0), :] if down else np.s_[:, -(right > 0)]
            if (self.exits[colour][edge] & port).any():
                raise WaferbenchError(f"Colour {colour} is routed off the {port.name} edge.")

    def _unbound(self) -> NDArray[np.int8]:
        return np.full(self.shape, NO_COLOUR, np.int8)


@dataclass(frozen=True)
class _Link:
    """One sender's route along a line of cores, by physical positions."""

    direction: Direction
    source: int
    targets: tuple[int, ...]

    @property
    def span(self) -> tuple[int, int]:
        return min(self.source, *self.targets), max(self.source, *self.targets)

    def hops(self, axis: int) -> Iterator[tuple[int, Port, Port]]:
        (low, high), (down, up), targets = self.span, _PORTS_ALONG[axis], set(self.targets)
        for at in range(low, high + 1):
            entry = Port.RAMP if at == self.source else down if at > self.source else up
            exits = Port.RAMP if at in targets else Port(0)
            exits |= down * (low < at <= self.source) | up * (self.source <= at < high)
            yield at, entry, exits


def route_channels(
    parameters: WaferParameters, placement: Placement, channels: set[Channel]
) -> Fabric:
    """Every row gets the same routes, and so does every column."""
    fabric = Fabric(parameters, placement.rows, placement.columns)
    first_colour = 0
    for axis in (1, 2):
        directions = [each for each in Direction if Channel(axis, each) in channels]
        coloured = _colour(_links(placement.positions(axis), directions), first_colour)
        first_colour = max(coloured.values(), default=first_colour - 1) + 1
        routers: dict[tuple[int, Port, Port], list[int]] = defaultdict(list)
        for link, colour in coloured.items():
            for position, entry, exits in link.hops(axis):
                routers[colour, entry, exits].append(position)
            channel = Channel(axis, link.direction)
            fabric.sending[channel][_lines(axis, [link.source])] = colour
            fabric.receiving[channel][_lines(axis, list(link.targets))] = colour
        for (colour, entry, exits), positions in routers.items():
            fabric.route(colour, _lines(axis, positions), entry, exits)
    return fabric


def _links(ring: list[int], directions: list[Direction]) -> list[_Link]:
    links = []
    for direction in directions:
        if direction is Direction.BROADCAST:
            links.append(_Link(direction, ring[-1], tuple(ring[:-1])))
        else:
            step = 1 if direction is Direction.FORWARD else -1
            following = [ring[(tile + step) % len(ring)] for tile in range(len(ring))]
            links += [_Link(direction, a, (b,)) for a, b in zip(ring, following, strict=True)]
    return links


def _colour(links: list[_Link], first_colour: int) -> dict[_Link, int]:
    """Links that meet in a router differ in colour. From left to right, greed uses fewest."""
    coloured: dict[_Link, int] = {}
    taken_until: dict[int, int] = {}
    for link in sorted(links, key=lambda each: each.span):
        low, high = link.span
        colour = next(each for each in count(first_colour) if taken_until.get(each, -1) < low)
        coloured[link], taken_until[colour] = colour, high
    return coloured


def _lines(axis: int, positions: list[int]) -> tuple[Any, Any]:
    return (positions, slice(None)) if axis == 1 else (slice(None), positions)
