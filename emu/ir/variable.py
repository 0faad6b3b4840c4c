"""The arrays of a program."""

import math
from dataclasses import dataclass

from emu.ir.boundaries import Boundary
from emu.ir.sparsity import Table
from emu.ir.trees import Tree
from precision.formats import Format
from precision.kernel.graph import Triple


@dataclass(frozen=True, eq=False)
class Variable:
    """An array on a (z, y, x) grid. Users see its `axes`, in that order; the others have extent 1.

    Every core along an axis of extent 1 holds a copy, unless `roots` has a tree for that axis:
    then only its root does. A `table` takes the place of the grid's one point on the cores.
    """

    grid: Triple
    axes: tuple[int, ...]
    format: Format
    boundaries: tuple[Boundary, ...]
    roots: tuple[Tree | None, ...] = (None, None, None)
    table: Table | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.grid[axis] for axis in self.axes)

    @property
    def size(self) -> int:
        return self.table.size if self.table else math.prod(self.grid)

    @property
    def is_upright(self) -> bool:
        """Whether it lies as a new array would: along the last axes of the grid, in order."""
        return self.axes == upright_axes(len(self.axes))


def upright_axes(ndim: int) -> tuple[int, ...]:
    return tuple(range(3 - ndim, 3))
