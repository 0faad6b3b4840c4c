"""How LPUs are joined: all to all in a node, and those nodes as the groups of a dragonfly."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from emu.machines.schema import LpuParameters
from emu.machines.system import System
from emu.machines.topologies import Pair
from waferio.errors import WaferbenchError


class Nodes(System):
    """A chip is one core, and a grid of any shape takes the first so many, row by row."""

    def __init__(self, name: str, given: LpuParameters, chips: int | None) -> None:
        self._given = given
        super().__init__(name, given, chips)

    def chips_used(self, columns: int, rows: int) -> int:
        return columns * rows

    def _pairs(self) -> list[Pair]:
        """Where there are too many nodes to join them all, racks are the groups."""
        given = self._given
        if given.topology.value != "dragonfly":
            return super()._pairs()
        size = given.node_chips.value
        nodes, spare = _cut(range(self.chips), size), given.ports.value - (size - 1)
        pairs = [pair for node in nodes for pair in combinations(node, 2)]
        if len(nodes) - 1 <= size * spare:
            pairs += _joined(nodes, size * spare)
        else:
            racks = _cut(range(self.chips), size * given.rack_nodes.value)
            pairs += (x for rack in racks for x in _joined(_cut(rack, size), size * (spare // 2)))
            by_turns = [sorted(rack, key=lambda chip: chip % size) for rack in racks]  # Of nodes.
            pairs += _joined(by_turns, len(racks[0]) * (spare // 2))
        return list(dict.fromkeys(pairs))


def _cut(chips: range, size: int) -> list[range]:
    return [chips[first : first + size] for first in range(0, len(chips), size)]


def _joined(groups: Sequence[Sequence[int]], ports: int) -> Iterator[Pair]:
    """Every two get as many links as the ports allow. A group that is short has fewer."""
    if len(groups) - 1 > max(0, ports):
        raise WaferbenchError("The chips have too few ports to join so many. Lower --chips.")
    links, size = ports // max(1, len(groups) - 1), len(groups[0])
    for (a, first), (b, second) in combinations(enumerate(groups), 2):
        for link in range(links):
            if (end := (a * links + link) % size) < len(second):
                yield first[((b - 1) * links + link) % size], second[end]
