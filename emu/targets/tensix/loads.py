"""The words on the links of the chips' networks, from the words that take each way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.probes import SIDES
from emu.targets.tensix.noc.commands import Tile
from emu.targets.tensix.noc.ways import Ways

_HEADINGS = (("east", "south"), ("west", "north"))  # By network and axis.


def link_loads(ways: Ways, words: NDArray[Any]) -> NDArray[np.int64]:
    """By side, and the row and column of a router. The chips lie side by side, as in the system."""
    (width, height), across = ways.chip.torus, ways.system.across
    loads = np.zeros((len(SIDES), ways.system.down * height, across * width), np.int64)
    sides = [[list(SIDES).index(each) for each in pair] for pair in _HEADINGS]
    for (core, noc, peers), number in ways.numbers.items():
        if not words[number]:
            continue
        targets = [peers] if isinstance(peers, Tile) else peers
        legs = [leg for peer in targets for leg in ways.legs(ways.cores[core], peer)]
        links = {(a.chip, hop) for a, b in legs for hop in ways.chip.route(noc, a.router, b.router)}
        for chip, (router, axis) in links:
            row, column = chip // across * height + router.y, chip % across * width + router.x
            loads[sides[noc][axis], row, column] += words[number]
    rows, columns = (ways.chips - 1) // across + 1, 1 + max(x.chip % across for x in ways.cores)
    return loads[:, : rows * height, : columns * width]
