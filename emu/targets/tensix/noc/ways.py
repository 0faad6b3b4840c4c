"""The stations of a system's networks, and the ways from a core to its peers."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.targets.tensix.chip import Chip, Router
from emu.targets.tensix.noc import records
from emu.targets.tensix.noc.commands import Tile
from emu.targets.tensix.noc.records import INWARD, NONE, OUTWARD, PORTS


def lane_of(chip: Chip, system: System, worker: Router) -> int:
    """A core keeps to one lane, so its packets stay in order."""
    return sum(chip.place(worker)) % system.lanes


def ethernet_tile(chip: Chip, system: System, link: tuple[int, int], lane: int) -> Tile:
    """At the start of a lane from one chip to the next."""
    tiles, side = chip.ethernet, system.neighbours[link[0]].index(link[1])
    return Tile(tiles[side * system.lanes + lane], link[0])


class _Way(NamedTuple):
    """A `records.WAY`."""

    station: int = NONE
    core: int = NONE
    exit: int = NONE
    entry: int = NONE
    lane: int = 0
    first: int = 0
    stop: int = 0


class Ways:
    """Each is numbered when it is first asked for. Way 0 leads nowhere."""

    def __init__(self, chip: Chip, system: System, cores: Sequence[Tile]) -> None:
        self.chip, self.system, self.cores = chip, system, cores
        self.chips = 1 + max(each.chip for each in cores)
        self.hops = [0]  # By way: the links that a word crosses.
        self._core_at = {tile: number for number, tile in enumerate(cores)}
        self.numbers: dict[tuple[int, int, Tile | tuple[Tile, ...]], int] = {}
        self._ways = [_Way()]
        self._branches: list[tuple[int, int, int]] = []

    def station(self, noc: int, tile: Tile) -> int:
        width, height = self.chip.torus
        return ((2 * tile.chip + noc) * height + tile.router.y) * width + tile.router.x

    def number(self, core: int, noc: int, peers: Tile | tuple[Tile, ...]) -> int:
        """To one tile, or by a multicast to several."""
        if (key := (core, noc, peers)) not in self.numbers:
            self.numbers[key] = len(self._ways)
            if isinstance(peers, Tile):
                self._add_unicast(core, noc, peers)
            else:
                self._add_multicast(self.cores[core], noc, peers)
        return self.numbers[key]

    def legs(self, source: Tile, peer: Tile) -> list[tuple[Tile, Tile]]:
        """Each lies within a chip. To another chip there are two, with Ethernet between them."""
        if peer.chip == source.chip:
            return [(source, peer)]
        chip, system = self.chip, self.system
        route, lane = system.route(source.chip, peer.chip), lane_of(chip, system, source.router)
        out = ethernet_tile(chip, system, route[0], lane)
        into = ethernet_tile(chip, system, route[-1][::-1], lane)
        return [(source, out), (into, peer)]

    def tables(self) -> tuple[records.Records, records.Records]:
        return np.array(self._ways, records.WAY), np.array(self._branches, records.BRANCH)

    def bank_stations(self) -> NDArray[np.int32]:
        places = product(range(self.chips), range(2), self.chip.banks)
        stations = [self.station(noc, Tile(bank, chip)) for chip, noc, bank in places]
        return np.array(stations, np.int32).reshape(self.chips, 2, -1)

    def stations(self) -> records.Records:
        width, height = self.chip.torus
        stations = np.zeros(self.chips * 2 * height * width, records.STATION)
        chip, noc, y, x = np.indices((self.chips, 2, height, width)).reshape(4, -1)
        stations["x"], stations["y"], stations["noc"], stations["chip"] = x, y, noc, chip
        first = (2 * chip + noc) * height * width
        for name, step in (("onward", 1 - 2 * noc), ("behind", 2 * noc - 1)):
            stations[name][:, 0] = first + y * width + (x + step) % width
            stations[name][:, 1] = first + (y + step) % height * width + x
        stations["bank"] = stations["thread"] = NONE
        banks = self.bank_stations()
        stations["bank"][banks] = np.arange(banks.size // 2).reshape(self.chips, 1, -1)
        return stations

    def _add_unicast(self, core: int, noc: int, peer: Tile) -> None:
        source = self.cores[core]
        way = _Way(self.station(noc, peer), self._core_at.get(peer, NONE))
        legs = self.legs(source, peer)
        hops = sum(self.chip.hops(noc, start.router, end.router) for start, end in legs)
        if peer.chip != source.chip:
            (_, out), (into, _) = legs
            way = way._replace(lane=lane_of(self.chip, self.system, source.router))
            way = way._replace(exit=self.station(noc, out), entry=self.station(noc, into))
            hops += len(self.system.route(source.chip, peer.chip))
        self._ways.append(way)
        self.hops.append(hops)

    def _add_multicast(self, source: Tile, noc: int, peers: tuple[Tile, ...]) -> None:
        """The links of the routes to all peers, each with the hops before it."""

        def link(router: Router, port: int) -> int:
            return self.station(noc, Tile(router, source.chip)) * PORTS + port

        tree = {link(source.router, INWARD): (0, NONE)}
        for peer in peers:
            route = list(self.chip.route(noc, source.router, peer.router))
            tree |= {link(*hop): (depth, NONE) for depth, hop in enumerate(route)}
            tree[link(peer.router, OUTWARD)] = len(route), self._core_at.get(peer, NONE)
        first = len(self._branches)
        self._branches += sorted(((k, *v) for k, v in tree.items()), key=lambda each: each[1])
        self._ways.append(_Way(first=first, stop=len(self._branches)))
        self.hops.append(len(tree) - 1 - len(set(peers)))
