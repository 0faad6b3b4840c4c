"""The words on the links of the chips' networks, from the words that take each way."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.probes import SIDES
from emu.tensix.noc.commands import Tile
from emu.tensix.noc.ways import Ways, ethernet_tile, lane_of

_HEADINGS = (("east", "south"), ("west", "north"))  # By network and axis.


def link_loads(ways: Ways, words: NDArray[Any]) -> NDArray[np.int64]:
    """By side, and the row and column of a router. The chips lie side by side, as in the system."""
    (width, height), across = ways.chip.torus, ways.system.across
    loads = np.zeros((len(SIDES), ways.system.down * height, across * width), np.int64)
    sides = [[list(SIDES).index(each) for each in pair] for pair in _HEADINGS]
    for (core, noc, peers), number in ways.numbers.items():
        if not words[number]:
            continue
        legs = _legs(ways, ways.cores[core], peers)
        links = {(a.chip, hop) for a, b in legs for hop in ways.chip.route(noc, a.router, b.router)}
        for chip, (router, axis) in links:
            row, column = chip // across * height + router.y, chip % across * width + router.x
            loads[sides[noc][axis], row, column] += words[number]
    rows, columns = (ways.chips - 1) // across + 1, 1 + max(x.chip % across for x in ways.cores)
    return loads[:, : rows * height, : columns * width]


def _legs(ways: Ways, source: Tile, peers: Tile | tuple[Tile, ...]) -> Iterator[tuple[Tile, Tile]]:
    """Each lies within a chip."""
    chip, system = ways.chip, ways.system
    for peer in [peers] if isinstance(peers, Tile) else peers:
        if route := system.route(source.chip, peer.chip):
            lane = lane_of(chip, system, source.router)
            yield source, ethernet_tile(chip, system, route[0], lane)
            yield ethernet_tile(chip, system, route[-1][::-1], lane), peer
        else:
            yield source, peer
