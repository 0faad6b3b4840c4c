"""The links of the fabric that lead from one wafer to another, as both engines see them.

Each row or column has a lane of its own across each border, with a fixed share of the system's
links. So nothing queues between lanes, and an idle lane gives nothing to a busy one.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.targets.wafer.instructions import WAVELET_BYTES


class Crossing(NamedTuple):
    """The latency and bandwidth of one lane, in one direction."""

    seconds: float
    bytes_per_second: float


class Border(NamedTuple):
    """The lanes in `lines` that lead along `axis`, from position `source` to `target` beside it.

    Axis 1 runs down, so its positions are rows and its lines are columns. Axis 2 runs across.
    """

    axis: int
    source: int
    target: int
    lines: range


class BorderLink(NamedTuple):
    """A link between wafers, which adds `cycles` to a hop, and takes `word_cycles` a wavelet."""

    cycles: int
    word_cycles: float

    @property
    def words(self) -> int:
        """The buffering that the link adds for each colour: enough to run at its full rate."""
        return math.ceil(self.cycles / self.word_cycles)


Borders = dict[Border, BorderLink]


def border_links(system: System, parameters: WaferParameters, columns: int, rows: int) -> Borders:
    """The links that cross borders. None is faster than the fabric that feeds it."""
    clock, fastest = parameters.clock_hz.value, parameters.cycles_per_wavelet.value
    return {
        border: BorderLink(round(seconds * clock), max(fastest, WAVELET_BYTES * clock / rate))
        for border, (seconds, rate) in crossings(system, columns, rows).items()
    }


def crossings(system: System, columns: int, rows: int) -> dict[Border, Crossing]:
    """The cost of each border. Lanes share the busiest link on their route equally."""
    routes = {border: system.route(*chips) for border, chips in _borders(system, columns, rows)}
    lanes: Counter[Pair] = Counter()
    for border, route in routes.items():
        lanes.update(dict.fromkeys(route, len(border.lines)))
    latency, rate = system.parameters.link_latency_seconds.value, system.payload_bytes_per_second
    return {
        border: Crossing(latency * len(route), rate / max(lanes[link] for link in route))
        for border, route in routes.items()
    }


def _borders(system: System, columns: int, rows: int) -> Iterator[tuple[Border, Pair]]:
    """Each border in each direction, with the chips that it leads from and to."""
    across, down = system.shares(columns, rows)
    for y, x in product(range(down.parts), range(across.parts)):
        chip, top, left = y * system.across + x, down.start(y), across.start(x)
        for axis, first, before, lines in (
            (1, top, chip - system.across, range(left, across.start(x + 1))),
            (2, left, chip - 1, range(top, down.start(y + 1))),
        ):
            if first:
                yield Border(axis, first - 1, first, lines), (before, chip)
                yield Border(axis, first, first - 1, lines), (chip, before)
