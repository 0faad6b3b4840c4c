"""The nodes of a system's networks, and the routes from a core to its peers."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.targets.common.probes import SIDES
from emu.targets.tensix.chip import Chip, Router, Tile
from emu.targets.tensix.noc.state import BRANCH, EJECT, INJECT, NODE, NONE, PORTS, ROUTE, Records

_HEADINGS = (("east", "south"), ("west", "north"))  # By network and axis.


def lane_of(chip: Chip, system: System, worker: Router) -> int:
    """A worker's Ethernet lane. It keeps to one, so that its packets stay in order."""
    return sum(chip.worker_coord(worker)) % system.lanes


def ethernet_tile(chip: Chip, system: System, link: tuple[int, int], lane: int) -> Tile:
    """The Ethernet tile at the start of a lane from one chip to the next."""
    tiles, side = chip.ethernet, system.neighbours[link[0]].index(link[1])
    return Tile(tiles[side * system.lanes + lane], link[0])


class _Route(NamedTuple):
    """One record of the dtype `ROUTE`."""

    node: int = NONE
    core: int = NONE
    exit: int = NONE
    entry: int = NONE
    lane: int = 0
    first: int = 0
    stop: int = 0


class Routes:
    """A table of routes, each numbered when it is first asked for. Route 0 leads nowhere."""

    def __init__(self, chip: Chip, system: System, cores: Sequence[Tile]) -> None:
        self.chip, self.system, self.cores = chip, system, cores
        self.chips = 1 + max(tile.chip for tile in cores)
        self.hops = [0]  # By route: the links that a word crosses.
        self._core_at = {tile: number for number, tile in enumerate(cores)}
        self._numbers: dict[tuple[int, int, Tile | tuple[Tile, ...]], int] = {}
        self._routes = [_Route()]
        self._branches: list[tuple[int, int, int]] = []

    def node(self, noc: int, tile: Tile) -> int:
        width, height = self.chip.torus
        return ((2 * tile.chip + noc) * height + tile.router.y) * width + tile.router.x

    def number(self, core: int, noc: int, peers: Tile | tuple[Tile, ...]) -> int:
        """The number of a core's route to one tile, or of its multicast to several."""
        if (key := (core, noc, peers)) not in self._numbers:
            self._numbers[key] = len(self._routes)
            if isinstance(peers, Tile):
                self._add_unicast(core, noc, peers)
            else:
                self._add_multicast(self.cores[core], noc, peers)
        return self._numbers[key]

    def legs(self, source: Tile, peer: Tile) -> list[tuple[Tile, Tile]]:
        """The parts of a route that lie within a chip: one, or two with Ethernet between them."""
        if peer.chip == source.chip:
            return [(source, peer)]
        chip, system = self.chip, self.system
        path, lane = system.route(source.chip, peer.chip), lane_of(chip, system, source.router)
        out = ethernet_tile(chip, system, path[0], lane)
        into = ethernet_tile(chip, system, path[-1][::-1], lane)
        return [(source, out), (into, peer)]

    def link_loads(self, words: NDArray[np.int64]) -> NDArray[np.int64]:
        """From the words on each route, those on each link: by side, router row and column."""
        (width, height), across, route = self.chip.torus, self.system.across, self.chip.route
        loads = np.zeros((len(SIDES), self.system.down * height, across * width), np.int64)
        sides = [[list(SIDES).index(side) for side in pair] for pair in _HEADINGS]
        for (core, noc, peers), number in self._numbers.items():
            if not words[number]:
                continue
            targets = [peers] if isinstance(peers, Tile) else peers
            legs = [leg for peer in targets for leg in self.legs(self.cores[core], peer)]
            links = {(a.chip, hop) for a, b in legs for hop in route(noc, a.router, b.router)}
            for chip, (router, axis) in links:
                row, column = chip // across * height + router.y, chip % across * width + router.x
                loads[sides[noc][axis], row, column] += words[number]
        rows = (self.chips - 1) // across + 1
        columns = 1 + max(tile.chip % across for tile in self.cores)
        return loads[:, : rows * height, : columns * width]

    def tables(self) -> tuple[Records, Records]:
        return np.array(self._routes, ROUTE), np.array(self._branches, BRANCH)

    def bank_nodes(self) -> NDArray[np.int32]:
        banks = product(range(self.chips), range(2), self.chip.banks)
        nodes = [self.node(noc, Tile(bank, chip)) for chip, noc, bank in banks]
        return np.array(nodes, np.int32).reshape(self.chips, 2, -1)

    def nodes(self) -> Records:
        width, height = self.chip.torus
        nodes = np.zeros(self.chips * 2 * height * width, NODE)
        chip, noc, y, x = np.indices((self.chips, 2, height, width)).reshape(4, -1)
        nodes["x"], nodes["y"], nodes["noc"], nodes["chip"] = x, y, noc, chip
        first = (2 * chip + noc) * height * width
        for name, step in (("downstream", 1 - 2 * noc), ("upstream", 2 * noc - 1)):
            nodes[name][:, 0] = first + y * width + (x + step) % width
            nodes[name][:, 1] = first + (y + step) % height * width + x
        nodes["bank"] = nodes["thread"] = NONE
        banks = self.bank_nodes()
        nodes["bank"][banks] = np.arange(banks.size // 2).reshape(self.chips, 1, -1)
        return nodes

    def _add_unicast(self, core: int, noc: int, peer: Tile) -> None:
        source = self.cores[core]
        route = _Route(self.node(noc, peer), self._core_at.get(peer, NONE))
        legs = self.legs(source, peer)
        hops = sum(self.chip.hops(noc, start.router, end.router) for start, end in legs)
        if peer.chip != source.chip:
            (_, out), (into, _) = legs
            route = route._replace(lane=lane_of(self.chip, self.system, source.router))
            route = route._replace(exit=self.node(noc, out), entry=self.node(noc, into))
            hops += len(self.system.route(source.chip, peer.chip))
        self._routes.append(route)
        self.hops.append(hops)

    def _add_multicast(self, source: Tile, noc: int, peers: tuple[Tile, ...]) -> None:
        """Add the tree of the links to all peers, each link with the hops before it."""

        def link(router: Router, port: int) -> int:
            return self.node(noc, Tile(router, source.chip)) * PORTS + port

        tree = {link(source.router, INJECT): (0, NONE)}
        for peer in peers:
            path = list(self.chip.route(noc, source.router, peer.router))
            tree |= {link(*hop): (depth, NONE) for depth, hop in enumerate(path)}
            tree[link(peer.router, EJECT)] = len(path), self._core_at.get(peer, NONE)
        first = len(self._branches)
        branches = ((number, depth, core) for number, (depth, core) in tree.items())
        self._branches += sorted(branches, key=lambda branch: branch[1])
        self._routes.append(_Route(first=first, stop=len(self._branches)))
        self.hops.append(len(tree) - 1 - len(set(peers)))
