"""Blocks of the uniform grid, graded by a refinement indicator. They stand in for AMR's levels."""

from typing import Any

import emu
from apps.sedov.scheme import EAST, NORTH, Gas, flow_of

GRADES = 6  # Grade 0 is the finest.
BLOCK = 8

_FINEST_ABOVE = 0.8
_FALL_PER_GRADE = 4  # A second difference falls so, when the cells are halved.
_RIPPLE = 0.01  # Smaller relative changes do not count.


@emu.kernel
def indicator(gas: Gas) -> Any:
    """Löhner's (1987), on density and pressure: near 1 at a jump, and near 0 where smooth."""
    flow, largest = flow_of(gas), 0.0
    for x in (flow.density, flow.pressure):
        for dy, dx in (EAST, NORTH):
            forward, backward = x[dy, dx] - x, x - x[-dy, -dx]
            ripple = _RIPPLE * (x[dy, dx] + 2 * x + x[-dy, -dx])
            roughness = abs(forward - backward) / (abs(forward) + abs(backward) + ripple)
            largest = emu.maximum(roughness, largest)  # type: ignore[assignment]
    return largest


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
