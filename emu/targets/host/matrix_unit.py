"""The values of a product on a matrix unit, in SUMMA's order or in Cannon's."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Product
from emu.mpi.world import World
from emu.targets.host.boxes import Subarray, fetch
from precision.fidelity import TILE_TERMS
from precision.kernel.chains import Rotation
from precision.kernel.tile_products import add_products

_TILES_AT_ONCE = 8


def multiply(
    world: World,
    statement: Product,
    factors: tuple[Subarray, Subarray],
    target: Subarray,
    rotation: Rotation | None,
) -> None:
    """Multiply into `target`. With a rotation, a second lap adds the terms before each start."""
    box, depth, operation = target.box, statement.depth, statement.operation
    at_once = operation.terms or _TILES_AT_ONCE * TILE_TERMS
    target.values[...] = 0.0
    for lap in range(2 if rotation else 1):
        for start in range(0, depth, at_once):
            count = min(at_once, depth - start)
            left = fetch(world, factors[0], box.along(2, start, count))
            right = fetch(world, factors[1], box.along(1, start, count))
            if not all(box.shape):
                continue
            slices = _lap_slices(rotation, lap, start, count) if rotation else [(slice(None),) * 3]
            for rows, terms, columns in slices:
                sums = target.values[0, rows, columns]
                add_products(operation, sums, left[0, rows, terms], right[0, terms, columns])


def _lap_slices(
    rotation: Rotation, lap: int, start: int, count: int
) -> Iterator[tuple[slice, ...]]:
    """Slices of rows, terms and columns: what a lap adds of the `count` terms from `start`."""
    for rows in _runs(rotation.rows):
        starts = (rotation.rows[rows.start] + rotation.columns) % rotation.period
        cuts = np.clip(starts - start, 0, count)
        for columns in _runs(cuts):
            cut = int(cuts[columns.start])
            yield rows, slice(cut) if lap else slice(cut, count), columns


def _runs(values: NDArray[Any]) -> list[slice]:
    """The runs of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
