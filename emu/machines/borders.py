"""What it costs to go from one chip's share of a grid of cores to the next.

Each row or column has a lane of its own across each border, with a fixed share of the system's
links. So nothing queues between lanes, and an idle lane gives nothing to a busy one.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from emu.machines.system import System
from emu.machines.topologies import Pair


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
