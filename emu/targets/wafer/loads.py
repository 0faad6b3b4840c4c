"""The words on the links, from the programs and their routes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Channel
from emu.targets.common.probes import SIDES
from emu.targets.wafer.fabric import PORTS_ALONG
from emu.targets.wafer.lowering import Lowered
from emu.targets.wafer.routes import Routes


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
