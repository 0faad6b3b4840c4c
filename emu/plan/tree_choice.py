"""Choosing the tree of a reduction whose algorithm the user left open.

The choice orders a sum, so it follows only from the machine, the numbers of cores and the message.
It is the same for any wrap, engine, number of ranks and level of optimisation.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from emu.ir.trees import Tree
from emu.plan.channels import Chain, Channel
from emu.plan.cost_model import CostModel
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine, TileLayout
from emu.plan.steps import AnyStep, Place, Step, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Operation, Triple
from precision.kernel.reach import Halo

_SHORT_LINE = 64
_WORTH_CHANGING = 0.95  # A tree must take less than this share of the time of a simpler one.


@dataclass(frozen=True)
class TreeChooser:
    """Gives the fastest tree for reducing a `grid` along `axis`, on so many cores.

    If it `is_frugal`, a short part of a line keeps to links between neighbours, which take no
    further colours.
    """

    costs: CostModel
    operation: Operation
    axis: int
    grid: Triple
    everywhere: bool
    usual: Tree
    is_frugal: bool = False

    def __call__(self, cores: Triple) -> Tree:
        return _fastest(self, cores)


@lru_cache(maxsize=1024)
def _fastest(chooser: TreeChooser, cores: Triple) -> Tree:
    line = _Line(chooser, cores)
    if line.count <= 2:
        return chooser.usual
    best, least = chooser.usual, line.cycles(chooser.usual)
    trees = Tree("chain"), Tree("two-phase", line.count), Tree("two-phase"), Tree("tree")
    is_short = line.count <= min(_SHORT_LINE, cores[chooser.axis] - 1)
    for tree in trees[:2] if chooser.is_frugal and is_short else trees:
        if tree != chooser.usual and (cycles := line.cycles(tree)) < _WORTH_CHANGING * least:
            best, least = tree, cycles
    return best


class _Line:
    """The cores along the axis of a reduction, with their tiles in order."""

    def __init__(self, chooser: TreeChooser, cores: Triple) -> None:
        self._chooser, self._system = chooser, chooser.costs.system
        axis, placement = chooser.axis, Placement(cores[2], cores[1])
        self.count = placement.split(axis, chooser.grid[axis]).occupied
        self._message = placement.largest_tile(along(chooser.grid, axis, 1))
        across, down = self._system.shares(placement.columns, placement.rows)
        self._shares, self._beside = (across, down) if axis == 2 else (down, across)
        self._chip_stride = 1 if axis == 2 else self._system.across

    def cycles(self, tree: Tree) -> float:
        """A rough time: the root's work, the relays before it, and the links between chips."""
        chooser, stages, root = self._chooser, tree.stages(self.count), tree.root(self.count)
        receives = sum(receiver == root for stage in stages for _, receiver in stage)
        relays = max(0, tree.depth(self.count) - receives)
        waits = relays, tree.hops(self.count) * (2 if chooser.everywhere else 1)
        total = TileLayout(self._message, chooser.operation.format, Halo())
        work = _RootRoutine(chooser.operation, (total,), receives, chooser.everywhere, waits)
        cycles = chooser.costs.rough_cost(work, Placement(1, 1, "long")).cycles
        if self._shares.parts == 1:
            return cycles
        return cycles + self._link_cycles(tree, receives + relays + chooser.everywhere)

    def _link_cycles(self, tree: Tree, messages: int) -> float:
        """Latencies add up along the longest path, and each stage that crosses a link fills it."""
        chooser, system, root = self._chooser, self._system, tree.root(self.count)
        links_to, fills = [0] * self.count, 0
        for stage in tree.stages(self.count):
            crossed = [self._links(*pair) for pair in stage]
            fills += any(crossed)
            for (sender, receiver), links in zip(stage, crossed, strict=True):
                links_to[receiver] = max(links_to[receiver], links_to[sender] + links)
        links = links_to[root]
        if chooser.everywhere:
            links, fills = links + max(self._links(root, 0), self._links(root, -1)), fills + 1
        if chooser.costs.most_cores == system.chips:  # Each message has paid for one link.
            links, fills = links - messages, 0
        size = math.prod(self._message) * chooser.costs.element_bytes(chooser.operation.format)
        filling = self._beside.largest * size / system.payload_bytes_per_second
        latency = system.parameters.link_latency_seconds.value
        return (links * latency + fills * filling) * chooser.costs.clock_hz

    def _links(self, source: int, target: int) -> int:
        ends = (self._shares.owner(tile % self._shares.extent) for tile in (source, target))
        first, last = (self._chip_stride * share for share in ends)
        return 0 if first == last else len(self._system.route(first, last))


@dataclass(frozen=True)
class _RootRoutine(Routine):
    """The work of a tree's root, which is its busiest core. It is only costed, and never runs.

    `waits` has the messages and the hops on the critical path, beside the root's own messages.
    """

    operation: Operation
    arguments: tuple[TileLayout, ...]
    receives: int
    broadcasts: bool
    waits: tuple[int, int]

    def relays(self, placement: Placement) -> tuple[int, int]:
        return self.waits

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        total, inward = self.buffers(placement)[0].whole(), Channel(2, Chain(1))
        steps: list[AnyStep] = [
            Step(self.operation, total, (inward, total), Place(WITHIN_TILE + number, HERE))
            for number in range(1, self.receives + 1)
        ]
        if self.broadcasts:
            steps.append(move(replace(inward, pattern=Chain(1, broadcasts=True)), total))
        return steps
