"""A sort along an axis: each core sorts its tile, and neighbours then merge and split.

That is odd-even transposition with tiles for elements. Its traffic does not depend on the keys.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emu.plan.belts import only_loops
from emu.plan.channels import Channel, Ring
from emu.plan.local_sorts import Lines, Merges, Network
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.steps import AnyStep, Wait, move
from precision.kernel.graph import HERE


class _Neighbours(NamedTuple):
    """The extents of the tiles before and after a core's own. One that is not there has 0."""

    before: int
    after: int
    is_even: bool


@dataclass(frozen=True)
class SortRoutine(MovingRoutine):
    """The arguments are the keys and the tags, and then both in order.

    A core that `has_vectors` of integers takes a sorting network, and any other a merge sort.
    """

    axis: int
    arguments: tuple[TileLayout, ...]
    has_vectors: bool

    @property
    def results(self) -> Sequence[int]:
        return (2, 3)

    def variant(self, placement: Placement, axis: int, tile: int) -> _Neighbours | None:
        split = placement.split(axis, self.grid[axis])
        if axis != self.axis or split.parts == 1:
            return None
        before, after = (split.size(n) if 0 <= n < split.parts else 0 for n in (tile - 1, tile + 1))
        return _Neighbours(before, after, tile % 2 == 0)

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        return axis != self.axis

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        axis, split = self.axis, placement.split(self.axis, self.grid[self.axis])
        tiles = [buffer.view(HERE, core.tile) for buffer in self.buffers(placement)]
        lines = (Network if self.has_vectors else Merges)(
            core.tile, axis, split.largest, tiles[0].buffer.format
        )
        steps = [*lines.load(tiles[:2]), *lines.sort()]
        if isinstance(beside := core.roles[axis].variant, _Neighbours):
            # A phase moves a smallest tile's worth across each cut, so uneven tiles need more.
            phases = math.ceil(split.extent / max(1, split.smallest))
            sides = [(1, beside.after), (-1, beside.before)][:: 1 if beside.is_even else -1]
            body = [step for side, extent in sides for step in self._phase(lines, side, extent)]
            steps.append(Loop(math.ceil(phases / 2), tuple(body)))
        steps += map(move, tiles[2:], lines.own)
        return steps if all(core.tile) else only_loops(steps)

    def _phase(self, lines: Lines, side: int, other: int) -> list[AnyStep]:
        """Exchange tiles with the neighbour on a `side`, which has so many points, or none."""
        outward, inward = (Channel(self.axis, Ring(step)) for step in (side, -side))
        if not other:  # The loop must still be one with messages, as on all cores.
            return [move(outward, lines.own[0].cropped(HERE))]
        steps: list[AnyStep] = []
        for sent, received in zip(lines.own, lines.neighbours(other), strict=True):
            steps += [move(outward, sent, True), move(received, inward, True), Wait()]
        return steps + lines.merge_split(side, other)
