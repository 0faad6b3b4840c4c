"""Who writes to whom for a plan's channels, and on which network.

A multicast ends at a chip's edge. So its root writes to one core of the next chip, which passes the
message on to the rest of that chip and to the next.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.tensix.chip import Chip, along_line
from emu.targets.tensix.fetches import PanelMulticast, panel_noc
from emu.targets.tensix.noc.commands import Slot
from emu.targets.tensix.noc.program import NocProgram
from emu.targets.tensix.noc.routes import Routes

MOST_WRITES = 3  # A message goes to the chips on both sides, and to the core's own.


class Write(NamedTuple):
    noc: int
    receivers: int
    leaves_chip: bool


class Endpoint(NamedTuple):
    """All that a core's kernels need to know of its part in a channel."""

    credit_noc: int = 0
    receives_off_chip: bool = False
    writes: tuple[Write, ...] = ()
    relays: bool = False

    @property
    def sends_off_chip(self) -> bool:
        return any(write.leaves_chip for write in self.writes)


class Connection(NamedTuple):
    """A routed channel. `endpoints` is by position on its axis, `routes` by write, row, column."""

    number: int
    endpoints: list[Endpoint]
    credit: Slot
    writes: list[Slot]
    routes: NDArray[np.int32]


class Reading(NamedTuple):
    """Reads by the first core of each line: the `requests`' routes, and those of the `replies`."""

    requests: Slot
    replies: NDArray[np.int32]


class _Edge(NamedTuple):
    """A write from one position along a line of cores to others."""

    source: int
    targets: tuple[int, ...]
    noc: int
    relays: bool = False


class Connections:
    """The connection of each channel, which is routed when it is first asked for."""

    def __init__(self, chip: Chip, system: System, placement: Placement) -> None:
        self._chip, self._placement = chip, placement
        self._tiles = chip.tiles(system, placement.columns, placement.rows)
        across, down = system.shares(placement.columns, placement.rows)
        self._locations = {1: along_line(down), 2: along_line(across)}
        self.program = NocProgram(Routes(chip, system, self._tiles))
        self._connections: dict[Channel, Connection] = {}
        self.reading = cache(self._reading)

    def __getitem__(self, channel: Channel) -> Connection:
        if channel not in self._connections:
            self._connections[channel] = self._connect(channel)
        return self._connections[channel]

    def _lines(self, axis: int) -> list[list[int]]:
        cores = np.arange(len(self._tiles)).reshape(self._placement.cores[1:])
        return list((cores if axis == 2 else cores.T).tolist())

    def _reading(self, axis: int, tile: int) -> Reading:
        """The routes by which each line's first core reads the SRAM of the line's `tile`."""
        routes, noc = self.program.routes, panel_noc(axis)
        requests, replies = np.zeros((2, len(self._tiles)), np.int32)
        position = self._placement.positions(axis)[tile]
        for line in self._lines(axis):
            reader, owner = line[0], line[position]
            requests[reader] = routes.number(reader, noc, self._tiles[owner])
            replies[reader] = routes.number(owner, noc, self._tiles[reader])
        return Reading(self.program.slot(requests), replies.reshape(self._placement.cores[1:]))

    def _connect(self, channel: Channel) -> Connection:
        axis, routes, shape = channel.axis, self.program.routes, self._placement.cores[1:]
        lines = self._lines(axis)
        endpoints, locations = [Endpoint()] * len(lines[0]), self._locations[axis]
        credit, *writes = np.zeros((1 + MOST_WRITES, len(self._tiles)), np.int32)
        for source, targets, noc, relays in self._edges(channel):
            earlier = endpoints[source].writes
            leaves_chip = locations[source][0] != locations[targets[0]][0]
            own = (*earlier, Write(noc, len(targets), leaves_chip))
            endpoints[source] = endpoints[source]._replace(writes=own, relays=relays)
            for line in lines:
                peers = tuple(self._tiles[line[target]] for target in targets)
                route = routes.number(line[source], noc, peers if len(peers) > 1 else peers[0])
                writes[len(earlier)][line[source]] = route
            for target in targets:
                back = self._nearer_noc(axis, target, source)
                end = endpoints[target]
                endpoints[target] = end._replace(credit_noc=back, receives_off_chip=leaves_chip)
                for line in lines:
                    sender = self._tiles[line[source]]
                    credit[line[target]] = routes.number(line[target], back, sender)
        taken = np.reshape(writes, (MOST_WRITES, *shape))
        *slots, credit_slot = map(self.program.slot, (*writes, credit))
        return Connection(len(self._connections), endpoints, credit_slot, slots, taken)

    def _edges(self, channel: Channel) -> Iterator[_Edge]:
        axis, positions = channel.axis, self._placement.positions(channel.axis)
        for link in channel.pattern.links(len(positions)):
            source, targets = positions[link.source], [positions[target] for target in link.targets]
            if isinstance(channel.pattern, PanelMulticast):
                yield from self._tree(axis, panel_noc(axis), source, sorted([source, *targets]))
            elif len(targets) == 1:
                yield _Edge(source, (targets[0],), self._nearer_noc(axis, source, targets[0]))
            elif targets:
                yield from self._tree(axis, 2 - axis, source, sorted([source, *targets]))

    def _tree(self, axis: int, noc: int, root: int, members: Sequence[int]) -> Iterator[_Edge]:
        """A multicast's writes. Rows and columns use different networks, so they never collide."""
        locations = self._locations[axis]
        chips = [list(group) for _, group in groupby(members, lambda member: locations[member][0])]
        leaders = [min(group, key=lambda member: abs(member - root)) for group in chips]
        for pair in pairwise(leaders):
            near, far = sorted(pair, key=lambda member: abs(member - root))
            yield _Edge(near, (far,), noc, near != root)
        for leader, group in zip(leaders, chips, strict=True):
            if others := tuple(member for member in group if member != leader):
                yield _Edge(leader, others, noc, leader != root)

    def _nearer_noc(self, axis: int, source: int, target: int) -> int:
        locations = [self._locations[axis][position] for position in (source, target)]
        if locations[0][0] != locations[1][0]:
            return int(target < source)
        a, b = (self._chip.worker(*((n, 0) if axis == 2 else (0, n))) for _, n in locations)
        return int(self._chip.hops(1, a, b) < self._chip.hops(0, a, b))
