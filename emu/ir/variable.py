"""The arrays of a program. Each is written once, by one statement."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from emu.ir.boundaries import Boundary
from emu.ir.sparse_blocks import AnyTable
from emu.ir.trees import AnyTree
from precision.formats import Format
from precision.kernel.graph import Triple, triple

ONLY_ON_ROOTS = (
    "A result with everywhere=False is on one core of each line, so only the host can read it. "
    "Leave out everywhere=False to compute with it."
)


@dataclass(frozen=True, eq=False)
class Variable:
    """An array on a (z, y, x) grid. Its layout is `axes`: the grid axis of each of its own axes.

    The grid's other axes have extent 1. Every core along such an axis holds a copy, unless `roots`
    has a reduction tree for that axis: then only the tree's root does. A sparse matrix is a
    variable of one point, whose `table` takes that point's place on the cores.

    An array of more than three axes has its leading ones merged into z: `stack` has their extents.
    A vector that is spread row by row over a grid has its `length`, and any rest is padding.
    """

    grid: Triple
    axes: tuple[int, ...]
    format: Format
    boundaries: tuple[Boundary, ...]  # By grid axis.
    roots: tuple[AnyTree | None, ...] = (None, None, None)
    table: AnyTable | None = None
    stack: tuple[int, ...] = ()
    length: int = 0

    @classmethod
    def new(
        cls,
        shape: tuple[int, ...],
        format: Format,
        boundaries: tuple[Boundary, ...] = (Boundary(),) * 3,
    ) -> Variable:
        """A variable in the standard layout."""
        grid = triple((math.prod(shape[:-2]), *(1, 1, *shape)[-2:]))
        stack = shape[:-2] if len(shape) > 3 else ()
        return cls(grid, standard_axes(min(3, len(shape))), format, boundaries, stack=stack)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.grid[axis] for axis in self.axes)

    @property
    def extents(self) -> tuple[int, ...]:
        """The shape that the user sees."""
        if self.length:
            return (self.length,)
        return (*self.stack, *self.grid[1:]) if self.stack else self.shape

    @property
    def size(self) -> int:
        return self.table.size if self.table else math.prod(self.grid)

    @property
    def type(self) -> Hashable:
        """A value that is equal for variables that can stand for each other."""
        return self.grid, self.axes, self.format, self.boundaries, self.roots, self.table

    @property
    def is_standard(self) -> bool:
        return self.axes == standard_axes(len(self.axes))

    def resized(self, axis: int, extent: int) -> Variable:
        grid = triple(extent if n == axis else self.grid[n] for n in range(3))
        return replace(self, grid=grid, stack=self.stack if axis else (), length=0)

    def collapsed(self, axis: int, keepdims: bool) -> Variable:
        """A variable for one layer along a grid axis, as a reduction gives."""
        axes = tuple(own for own in self.axes if keepdims or own != axis)
        layer = self.resized(axis, 1)
        return replace(layer, axes=axes, stack=layer.stack if keepdims else ())

    def laid_along(self, axes: tuple[int, ...]) -> Variable:
        """A variable for the same array in another layout, or this one if that is its own."""
        if axes == self.axes:
            return self
        order = axis_order(self.axes, axes)
        return replace(
            self,
            grid=triple(self.grid[axis] for axis in order),
            axes=axes,
            boundaries=tuple(self.boundaries[axis] for axis in order),
            roots=tuple(self.roots[axis] for axis in order),
        )

    def standard(self) -> Variable:
        return self.laid_along(standard_axes(len(self.axes)))

    def permuted(self, order: Iterable[int | None]) -> Variable:
        """A variable in the standard layout, with these axes in `order`. None is a new axis."""
        spare = reversed(unused_axes(self.axes))
        axes = [next(spare) if own is None else self.axes[own] for own in reversed(list(order))]
        stack = self.stack if axes[-1:] == [0] and len(axes) == 3 else ()
        return replace(self, axes=tuple(axes[::-1]), stack=stack).standard()


def standard_axes(ndim: int) -> tuple[int, ...]:
    """The standard layout: along the last axes of the grid, in order."""
    return tuple(range(3 - ndim, 3))


def unused_axes(axes: tuple[int | None, ...]) -> list[int]:
    return [axis for axis in range(3) if axis not in axes]


def axis_order(old: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """For each axis of the grid under the `new` layout, which it was under the `old` one."""
    sources = dict(zip((*unused_axes(new), *new), (*unused_axes(old), *old), strict=True))
    return [sources[axis] for axis in range(3)]
