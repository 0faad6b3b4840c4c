"""The words on the links, from the programs and their routes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Channel
from emu.targets.common.probes import SIDES
from emu.targets.wafer.lowering import Lowered
from emu.targets.wafer.routes import Routes

_SIDES_ALONG = {1: ("north", "south"), 2: ("west", "east")}  # Towards lower places, and higher.


def link_words(lowered: Lowered, routes: Routes) -> int:
    return sum(int((_sent(lowered, x) * routes.hops(x)).sum()) for x in lowered.channels)


def link_loads(lowered: Lowered, routes: Routes) -> NDArray[np.int64]:
    """By side, row and column: what leaves each router."""
    loads = np.zeros((len(SIDES), *routes.shape), np.int64)
    for axis, sides in _SIDES_ALONG.items():
        # Where along the axis a load begins and ends, for each line beside it.
        changes = np.zeros((2, routes.shape[axis - 1] + 1, routes.shape[2 - axis]), np.int64)
        for channel in (each for each in lowered.channels if each.axis == axis):
            sent = np.moveaxis(_sent(lowered, channel), axis - 1, 0)
            for route in routes.of[channel]:
                spans = (route.low + 1, route.source + 1), (route.source, route.high)
                for change, (first, end) in zip(changes, spans, strict=True):
                    change[first] += sent[route.source]
                    change[end] -= sent[route.source]
        for side, change in zip(sides, changes, strict=True):
            loads[list(SIDES).index(side)] = np.moveaxis(change.cumsum(0)[:-1], 0, axis - 1)
    return loads


def _sent(lowered: Lowered, channel: Channel) -> NDArray[Any]:
    words = np.array([each.words_sent(channel) for each in lowered.programs], np.int64)
    return np.asarray(words[lowered.assignment])
