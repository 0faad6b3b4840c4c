"""A rank's share of the work: what every operation on blocks needs to know."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from emu.ir.split import Split
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.plan.placement import Placement
from emu.targets.host.boxes import Box, Piece
from precision.kernel.block import Block
from precision.kernel.graph import Triple, triple


@dataclass(frozen=True, eq=False)
class Share:
    world: World
    ranks: Decomposition
    placement: Placement | None

    def tiles(self, axis: int, extent: int) -> Split:
        """Those that hold a point. On a machine without cores, about √n of √n."""
        if self.placement is None:
            return Split(extent, math.isqrt(extent))
        return Split(extent, self.placement.split(axis, extent).occupied)

    def target(self, variable: Variable, block: Block) -> Piece:
        return Piece(self.ranks.region(variable.grid).origin, block.values)

    def source(self, variable: Variable, block: Block) -> Piece:
        return self.offered(variable, self.target(variable, block))

    def offered(self, variable: Variable, piece: Piece) -> Piece:
        """Where ranks hold copies, only the first offers its own."""
        return piece if self.ranks.holds_first_copy(variable.grid) else piece.within(Box())

    def panels(self, grid: Triple, most: Sequence[int]) -> Iterator[Box]:
        """This rank's panels of a grid, whose sizes do not depend on the ranks.

        All ranks get as many, some of them empty, so that they can exchange values for each.
        """
        splits = [Split(n, math.ceil(n / limit)) for n, limit in zip(grid, most, strict=True)]
        boxes = [
            Box(triple(map(Split.start, splits, parts)), triple(map(Split.size, splits, parts)))
            for parts in product(*(range(each.parts) for each in splits))
        ]
        turns = Split(len(boxes), self.world.size)
        yield from boxes[turns.start(self.world.rank) : turns.start(self.world.rank + 1)]
        yield from [Box()] * (turns.largest - turns.size(self.world.rank))
