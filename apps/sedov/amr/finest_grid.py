"""An adaptive state as rank 0 sees it: rows of the finest grid, put together from the leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from apps.sedov.amr.geometry import GHOSTS, Geometry
from apps.sedov.amr.model import State

_SLAB_CELLS = 1 << 20


def write(device: emu.Device, geometry: Geometry, state: State, sink: Callable[..., None]) -> None:
    """As `device.write`, of the gas and the level. A cell gives its value to all that it covers."""
    maps: list[NDArray[Any]] = []
    stacks: list[NDArray[Any]] = []

    def keep_stacks(rows: slice, *slabs: NDArray[Any]) -> None:
        stacks.append(np.stack(slabs))
        if rows.stop == state.gas.density.shape[0]:
            _expand(geometry, np.concatenate(maps, axis=1), np.concatenate(stacks, axis=1), sink)
            maps.clear()
            stacks.clear()

    device.write(state.maps, lambda rows, *slabs: maps.append(np.stack(slabs)))
    device.write(state.gas, keep_stacks)


def _expand(
    geometry: Geometry, maps: NDArray[Any], gas: NDArray[Any], sink: Callable[..., None]
) -> None:
    (ny, nx), (height, width) = geometry.shape, geometry.block
    slab_rows = max(1, _SLAB_CELLS // nx)
    for first in range(0, ny, slab_rows):
        rows = slice(first, min(first + slab_rows, ny))
        y, x = np.ogrid[rows, :nx]
        level, slot = maps[:, y // height, x // width]
        shift = geometry.finest - level
        sink(
            rows,
            *gas[:, (y >> shift) % height + GHOSTS, (x >> shift) % width + GHOSTS, slot],
            level,
        )
