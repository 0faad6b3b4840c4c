"""The sizes that an adaptive mesh keeps for a whole run."""

from dataclasses import dataclass
from typing import Self

import emu

GHOSTS = 2  # Layers of ghost cells round a block: a flux reads two cells on each side of its face.

EAST, NORTH = (0, 1, 0), (1, 0, 0)  # In a stack of blocks.

_USUAL_BLOCK = 8
_LEAST_BLOCK = 2 * GHOSTS  # A coarser neighbour's ghost cells then lie in one block.


@dataclass(frozen=True)
class Geometry:
    """Level 0 is the coarsest, and each further level halves the cells. Pairs are (y, x)."""

    finest: int
    shape: tuple[int, int]  # The cells of the whole domain at the finest level.
    block: tuple[int, int]
    is_periodic: bool

    @classmethod
    def of(cls, shape: tuple[int, int], levels: int, *, is_periodic: bool = True) -> Self:
        block = _block_extent("ny", shape[0], levels), _block_extent("nx", shape[1], levels)
        return cls(levels - 1, shape, block, is_periodic)

    @property
    def map_shape(self) -> tuple[int, int]:
        """The blocks of the whole domain at the finest level."""
        return self.shape[0] // self.block[0], self.shape[1] // self.block[1]

    @property
    def most_blocks(self) -> int:
        return self.map_shape[0] * self.map_shape[1]

    @property
    def block_cells(self) -> int:
        return self.block[0] * self.block[1]

    def stack_shape(self, slots: int) -> tuple[int, int, int]:
        """The shape of a field: blocks with their ghost cells, stacked along the last axis."""
        return self.block[0] + 2 * GHOSTS, self.block[1] + 2 * GHOSTS, slots


def _block_extent(name: str, cells: int, levels: int) -> int:
    """The even extent nearest to 8 that divides the coarsest grid."""
    multiple = 2**levels
    least = multiple * _LEAST_BLOCK // 2
    if cells % multiple or cells < least:
        raise emu.WaferbenchError(
            f"--{name} {cells} does not divide into blocks on {levels} levels: it must be a "
            f"multiple of {multiple}, and at least {least}. Use --{name} "
            f"{max(least, cells + -cells % multiple)}, or fewer --levels."
        )
    coarsest = cells >> (levels - 1)
    extents = (n for n in range(_LEAST_BLOCK, coarsest + 1, 2) if coarsest % n == 0)
    return min(extents, key=lambda n: abs(n - _USUAL_BLOCK))
