"""Who writes to whom for a plan's channels, and on which network.

A multicast ends at a chip's edge. So its root writes to one core of the next chip, which passes the
message on to the rest of that chip and to the next.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.grid import along_line, tiles_of
from emu.targets.tensix.noc.commands import Slot
from emu.targets.tensix.noc.score import Score
from emu.targets.tensix.noc.ways import Ways

MOST_WRITES = 3  # Of one message: to the chips on both sides, and to the core's own.


class Write(NamedTuple):
    noc: int
    receivers: int
    leaves_chip: bool


class Duty(NamedTuple):
    """All that a core's kernels need to know of its part in a channel."""

    credit_noc: int = 0
    comes_from_afar: bool = False  # From another chip.
    writes: tuple[Write, ...] = ()
    relays: bool = False


class Wiring(NamedTuple):
    """`duties` is by position along the axis. `ways` is by write, row and column."""

    number: int
    duties: list[Duty]
    credit: Slot
    writes: list[Slot]
    ways: NDArray[np.int32]


class _Edge(NamedTuple):
    """Between positions along a line."""

    source: int
    targets: tuple[int, ...]
    noc: int
    relays: bool = False


class Lines:
    def __init__(self, chip: Chip, system: System, placement: Placement) -> None:
        self._chip, self._placement = chip, placement
        self._tiles = tiles_of(chip, system, placement.columns, placement.rows)
        across, down = system.shares(placement.columns, placement.rows)
        self._places = {1: along_line(down), 2: along_line(across)}
        self.score = Score(Ways(chip, system, self._tiles))
        self._wirings: dict[Channel, Wiring] = {}

    def __getitem__(self, channel: Channel) -> Wiring:
        if channel not in self._wirings:
            self._wirings[channel] = self._wire(channel)
        return self._wirings[channel]

    def _wire(self, channel: Channel) -> Wiring:
        axis, ways, shape = channel.axis, self.score.ways, self._placement.cores[1:]
        cores = np.arange(len(self._tiles)).reshape(shape)
        lines = (cores if axis == 2 else cores.T).tolist()
        duties, places = [Duty()] * len(lines[0]), self._places[axis]
        credit, *writes = np.zeros((1 + MOST_WRITES, cores.size), np.int32)
        for source, targets, noc, relays in self._edges(channel):
            earlier = duties[source].writes
            is_far = places[source][0] != places[targets[0]][0]
            own = (*earlier, Write(noc, len(targets), is_far))
            duties[source] = duties[source]._replace(writes=own, relays=relays)
            for line in lines:
                peers = tuple(self._tiles[line[each]] for each in targets)
                way = ways.number(line[source], noc, peers if len(peers) > 1 else peers[0])
                writes[len(earlier)][line[source]] = way
            for target in targets:
                back = self._nearer_noc(axis, target, source)
                duties[target] = duties[target]._replace(credit_noc=back, comes_from_afar=is_far)
                for line in lines:
                    sender = self._tiles[line[source]]
                    credit[line[target]] = ways.number(line[target], back, sender)
        taken = np.reshape(writes, (MOST_WRITES, *shape))
        slots = list(map(self.score.slot, writes))
        return Wiring(len(self._wirings), duties, self.score.slot(credit), slots, taken)

    def _edges(self, channel: Channel) -> Iterator[_Edge]:
        axis, positions = channel.axis, self._placement.positions(channel.axis)
        for link in channel.pattern.links(len(positions)):
            source, targets = positions[link.source], [positions[each] for each in link.targets]
            if len(targets) == 1:
                yield _Edge(source, (targets[0],), self._nearer_noc(axis, source, targets[0]))
            elif targets:
                yield from self._tree(axis, source, sorted([source, *targets]))

    def _tree(self, axis: int, root: int, members: Sequence[int]) -> Iterator[_Edge]:
        """Rows use network 0 and columns network 1, so that their multicasts never collide."""
        noc, places = 2 - axis, self._places[axis]
        chips = [list(group) for _, group in groupby(members, lambda each: places[each][0])]
        leaders = [min(group, key=lambda each: abs(each - root)) for group in chips]
        for pair in pairwise(leaders):
            near, far = sorted(pair, key=lambda each: abs(each - root))
            yield _Edge(near, (far,), noc, near != root)
        for leader, group in zip(leaders, chips, strict=True):
            if others := tuple(each for each in group if each != leader):
                yield _Edge(leader, others, noc, leader != root)

    def _nearer_noc(self, axis: int, source: int, target: int) -> int:
        places = [self._places[axis][each] for each in (source, target)]
        if places[0][0] != places[1][0]:
            return int(target < source)
        a, b = (self._chip.worker(*((n, 0) if axis == 2 else (0, n))) for _, n in places)
        return int(self._chip.hops(1, a, b) < self._chip.hops(0, a, b))
