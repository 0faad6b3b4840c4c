"""The few distinct programs of a routine, and which of them each core runs."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep

K = TypeVar("K", bound=Hashable)
Kinds = NDArray[np.int16]  # Indices into a list of distinct roles or programs.


def distinct(line: Iterable[K]) -> tuple[list[K], Kinds]:
    """The distinct items of `line`, and each item's index among them."""
    numbers: dict[K, int] = {}
    kinds = np.array([numbers.setdefault(item, len(numbers)) for item in line], np.int16)
    return list(numbers), kinds


@lru_cache(maxsize=1024)
def line_roles(routine: Routine, placement: Placement, axis: int) -> list[AxisRole]:
    """The role of each tile along an axis."""
    return [routine.role(placement, axis, tile) for tile in range(placement.cores[axis])]


def core_roles(routine: Routine, placement: Placement) -> tuple[list[CoreRole], Kinds, Kinds]:
    """The distinct roles, row kind by column kind, and each physical row's and column's kind."""
    (rows, row_kinds), (columns, column_kinds) = (
        distinct(line_roles(routine, placement, axis)) for axis in (1, 2)
    )
    level, (down, across) = routine.role(placement, 0, 0), map(placement.tiles, (1, 2))
    roles = [CoreRole((level, row, column)) for row in rows for column in columns]
    return roles, row_kinds[down], column_kinds[across]


def assignment_of(row_kinds: Kinds, column_kinds: Kinds) -> Kinds:
    """Each core's index into the roles of `core_roles`, by row and column."""
    return row_kinds[:, None] * (int(column_kinds.max()) + 1) + column_kinds


def steps_at(routine: Routine, placement: Placement, core: CoreRole) -> list[AnyStep]:
    has_work = all(core.tile) or routine.involves_empty_cores
    return routine.steps(placement, core) if has_work else []
