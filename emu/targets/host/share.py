"""A rank's share of the work: what every operation on blocks needs to know."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeVar, cast

from emu.ir.split import Split
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.plan.placement import Placement
from emu.targets.host.boxes import Box, Subarray
from precision.kernel.block import Block
from precision.kernel.graph import Triple, triple

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Share:
    world: World
    ranks: Decomposition
    placement: Placement | None
    _prepared: dict[Hashable, Any] = field(default_factory=dict)

    def prepared(self, key: Hashable, prepare: Callable[[], T]) -> T:
        """What `prepare` gave the first time. It is kept for as long as the device is."""
        if key not in self._prepared:
            self._prepared[key] = prepare()
        return cast(T, self._prepared[key])

    def tiles(self, axis: int, extent: int) -> Split:
        """Split an axis among the tiles that hold a point. Without cores, into about √n tiles."""
        if self.placement is None:
            return Split(extent, math.isqrt(extent))
        return Split(extent, self.placement.split(axis, extent).occupied)

    def target(self, variable: Variable, block: Block) -> Subarray:
        return Subarray(self.ranks.region(variable.grid).origin, block.values)

    def source(self, variable: Variable, block: Block) -> Subarray:
        return self.first_copy(variable, self.target(variable, block))

    def first_copy(self, variable: Variable, subarray: Subarray) -> Subarray:
        """`subarray` on the first of the ranks that hold a copy, and an empty one on the others."""
        is_first = self.ranks.holds_first_copy(variable.grid)
        return subarray if is_first else subarray.within(Box())

    def panels(self, grid: Triple, most: Sequence[int]) -> Iterator[Box]:
        """This rank's panels of a grid, whose sizes do not depend on the ranks.

        All ranks get as many, some of them empty, so that they can exchange values for each.
        """
        splits = [Split(n, math.ceil(n / limit)) for n, limit in zip(grid, most, strict=True)]
        boxes = [
            Box(triple(map(Split.start, splits, parts)), triple(map(Split.size, splits, parts)))
            for parts in product(*(range(split.parts) for split in splits))
        ]
        by_rank = Split(len(boxes), self.world.size)
        yield from boxes[by_rank.start(self.world.rank) : by_rank.start(self.world.rank + 1)]
        yield from [Box()] * (by_rank.largest - by_rank.size(self.world.rank))
