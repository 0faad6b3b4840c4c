"""The values of a product on the matrix engine, in SUMMA's order or in Cannon's."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Product
from emu.mpi.world import World
from emu.targets.host.boxes import Piece, fetch
from precision.fidelity import STEP_TERMS
from precision.kernel.chains import Rotation
from precision.kernel.tile_products import add_products

_STEPS_AT_ONCE = 16


def multiply(
    world: World,
    statement: Product,
    factors: tuple[Piece, Piece],
    target: Piece,
    rotation: Rotation | None,
) -> None:
    """With a rotation, the terms before an element's start are added in a second lap."""
    box, depth = target.box, statement.depth
    at_once = statement.operation.terms or _STEPS_AT_ONCE * STEP_TERMS
    target.values[...] = 0.0
    for lap in range(2 if rotation else 1):
        for start in range(0, depth, at_once):
            count = min(at_once, depth - start)
            left = fetch(world, factors[0], box.along(2, start, count))
            right = fetch(world, factors[1], box.along(1, start, count))
            if not all(box.shape):
                continue
            whole = [(slice(None),) * 3]
            for rows, terms, columns in _due(rotation, lap, start, count) if rotation else whole:
                sums = target.values[0, rows, columns]
                add_products(
                    statement.operation, sums, left[0, rows, terms], right[0, terms, columns]
                )


def _due(rotation: Rotation, lap: int, start: int, count: int) -> Iterator[tuple[slice, ...]]:
    """Rows, terms and columns: those of the `count` terms from `start` that a lap adds to each."""
    for rows in _runs(rotation.rows):
        starts = (rotation.rows[rows.start] + rotation.columns) % rotation.period
        cuts = np.clip(starts - start, 0, count)
        for columns in _runs(cuts):
            cut = int(cuts[columns.start])
            yield rows, slice(cut) if lap else slice(cut, count), columns


def _runs(values: NDArray[Any]) -> list[slice]:
    """Those of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(*each) for each in pairwise(edges)]
