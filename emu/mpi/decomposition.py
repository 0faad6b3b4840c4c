"""Which block of each array a rank holds.

Ranks form a grid over y and x; z is never split. An axis of extent 1 is held by every rank
along it, which is what broadcasting needs. A rank's block may be empty.
"""

from __future__ import annotations

from dataclasses import dataclass

from emu.ir.split import Split
from precision.kernel.compiled import Region
from precision.kernel.graph import Triple, triple

# Rough costs, in points computed, of one exchange and of one ghost point in a column.
_EXCHANGE_COST = 8192
_COLUMN_COST = 16


@dataclass(frozen=True)
class Decomposition:
    ranks: Triple  # The shape of the grid of ranks.
    rank: int

    @classmethod
    def best_for(cls, grid: Triple, size: int, rank: int) -> Decomposition:
        def cost(columns: int) -> int:
            rows = size // columns
            height, width = Split(grid[1], rows).largest, Split(grid[2], columns).largest
            across_y = _EXCHANGE_COST + 2 * grid[0] * width if rows > 1 else 0
            across_x = _EXCHANGE_COST + _COLUMN_COST * grid[0] * height if columns > 1 else 0
            idle = (rows > grid[1]) + (columns > grid[2])
            return grid[0] * height * width + across_y + across_x + 2 * _EXCHANGE_COST * idle

        columns = min((count for count in range(1, size + 1) if size % count == 0), key=cost)
        return cls((1, size // columns, columns), rank)

    @property
    def coordinates(self) -> Triple:
        return (0, *divmod(self.rank, self.ranks[2]))

    def split(self, grid: Triple, axis: int) -> Split:
        return Split(grid[axis], self.ranks[axis] if grid[axis] > 1 else 1)

    def part(self, grid: Triple, axis: int) -> int:
        return self.coordinates[axis] if grid[axis] > 1 else 0

    def peer(self, axis: int, part: int) -> int:
        """The rank in line with this one along `axis` that holds `part`."""
        return self.rank + (part - self.coordinates[axis]) * (self.ranks[2] if axis == 1 else 1)

    def region(self, grid: Triple) -> Region:
        parts = [(self.split(grid, axis), self.part(grid, axis)) for axis in range(3)]
        origin = triple(split.start(part) for split, part in parts)
        return Region(origin, triple(split.size(part) for split, part in parts), grid)

    def holds_first_copy(self, grid: Triple) -> bool:
        return all(self.coordinates[axis] == self.part(grid, axis) for axis in range(3))
