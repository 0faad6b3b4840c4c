"""How LPUs are joined: all to all in a node, and those nodes as the groups of a dragonfly."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from emu.machines.schema import LpuParameters
from emu.machines.system import System
from emu.machines.topologies import Pair
from waferio.errors import WaferbenchError


class LpuSystem(System):
    """Each chip counts as one core, and a grid of any shape takes the first chips, row by row."""

    parameters: LpuParameters

    def chips_used(self, columns: int, rows: int) -> int:
        return columns * rows

    def _pairs(self) -> list[Pair]:
        """The linked pairs of chips. With too many nodes to join them all, racks are the groups."""
        parameters = self.parameters
        if parameters.topology.value != "dragonfly":
            return super()._pairs()
        size = parameters.node_chips.value
        nodes, spare = _cut(range(self.chips), size), parameters.ports.value - (size - 1)
        pairs = [pair for node in nodes for pair in combinations(node, 2)]
        if len(nodes) - 1 <= size * spare:
            pairs += _joined(nodes, size * spare)
        else:
            racks = _cut(range(self.chips), size * parameters.rack_nodes.value)
            for rack in racks:
                pairs += _joined(_cut(rack, size), size * (spare // 2))
            interleaved = [sorted(rack, key=lambda chip: chip % size) for rack in racks]
            pairs += _joined(interleaved, len(racks[0]) * (spare // 2))
        return list(dict.fromkeys(pairs))


def _cut(chips: range, size: int) -> list[range]:
    return [chips[first : first + size] for first in range(0, len(chips), size)]


def _joined(groups: Sequence[Sequence[int]], ports: int) -> Iterator[Pair]:
    """Links between every two groups, as many as the ports allow. A smaller group has fewer."""
    if len(groups) - 1 > max(0, ports):
        raise WaferbenchError("The chips have too few ports to join so many. Lower --chips.")
    links, size = ports // max(1, len(groups) - 1), len(groups[0])
    for (a, first), (b, second) in combinations(enumerate(groups), 2):
        for link in range(links):
            if (end := (a * links + link) % size) < len(second):
                yield first[((b - 1) * links + link) % size], second[end]
