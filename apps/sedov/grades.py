"""The cut-off on a uniform grid, which has no levels: its blocks are graded by their roughness."""

from typing import Any

import emu
from apps.sedov.scheme import EAST, NORTH, Gas, roughness

GRADES = 6  # Grade 0 is the finest.
BLOCK = 8

_FINEST_ABOVE = 0.8
_FALL_PER_GRADE = 4  # A second difference falls so, when the cells are halved.


@emu.kernel
def indicator(gas: Gas) -> Any:
    return roughness(gas, EAST, NORTH)


@emu.kernel
def is_coarse(indicators: Any, bound: float, tally: Any) -> tuple[Any, Any]:
    """Whether the cell's block stays below `bound`; and how many steps it has done so."""
    for axis, (dy, dx) in enumerate((NORTH, EAST)):
        for distance in (1, 2, 4):
            ahead, behind = (indicators[n * dy, n * dx] for n in (distance, -distance))
            is_first = emu.index(axis) % (2 * distance) < distance
            indicators = emu.maximum(indicators, emu.where(is_first, ahead, behind))
    coarse = indicators < bound
    return coarse, tally + emu.where(coarse, emu.cast(1, "int32"), 0)


def bound_of(cutoff: int) -> float:
    """The indicator below which a block's grade is `cutoff` or more."""
    if cutoff in (0, GRADES):
        return 0.0 if cutoff else 2.0
    return float(_FINEST_ABOVE / _FALL_PER_GRADE ** (cutoff - 1))
