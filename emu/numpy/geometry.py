"""Where a view's points lie in its buffer. NumPy itself works that out, on an array of bytes."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.numpy.tape.nodes import Window

Shape = tuple[int, ...]

_MOST_VIEWS = 256


class Geometry:
    """A view of a buffer that is seen in the shape `root`. Offset and strides count points.

    Equal geometries are mostly one object, so that a loop's slices are worked out once.
    """

    def __init__(self, root: Shape, offset: int, shape: Shape, strides: Shape | None) -> None:
        self.root, self.offset, self.shape = root, offset, shape
        self.is_whole = strides is None
        self.strides = _strides_of(shape) if strides is None else strides
        self.size = math.prod(shape)
        self.views: dict[tuple[Any, ...], Geometry] = {}  # Some that `indexed` has given.

    @cached_property
    def stand_in(self) -> NDArray[np.int8]:
        """An array of this geometry. Nothing reads or writes it, so it takes no memory."""
        return self.of(_blank(math.prod(self.root)))

    def of(self, memory: NDArray[Any]) -> NDArray[Any]:
        """This view of a buffer's contiguous memory."""
        size = memory.itemsize
        strides = tuple(stride * size for stride in self.strides)
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * size, strides)

    def of_view(self, view: NDArray[Any], own: NDArray[Any]) -> "Geometry":
        """The geometry of a NumPy view of `own`, which is an array of this one."""
        size = own.itemsize
        offset = self.offset + (view.ctypes.data - own.ctypes.data) // size if view.size else 0
        strides = tuple(stride // size for stride in view.strides)
        found = _geometry(self.root, offset, view.shape, strides)
        if found.windowed is None and view.flags.c_contiguous and view.size == math.prod(self.root):
            return whole(view.shape)
        return found

    def through(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Geometry":
        """The geometry of the view that a NumPy function makes of this one."""
        return self.of_view(function(self.stand_in), self.stand_in)

    @cached_property
    def windowed(self) -> tuple[Window, tuple[int, ...]] | None:
        """The window and its numbers; None if no slices of the root make this view."""
        if not self.size:
            return None
        starts = [int(n) for n in np.unravel_index(self.offset, self.root)] if self.root else []
        units, taken = _strides_of(self.root), dict[int, tuple[int, int]]()
        for axis in sorted(range(len(self.shape)), key=lambda own: self.shape[own] == 1):
            stride, length = self.strides[axis], self.shape[axis]
            free = (n for n in range(len(units)) if all(n != other for other, _ in taken.values()))
            for own in free if stride else ():
                step, rest = divmod(stride, units[own])
                if not rest and 0 <= starts[own] + step * (length - 1) < self.root[own]:
                    taken[axis] = own, step
                    break
            if stride and length > 1 and axis not in taken:
                return None
        pairs = [taken.get(axis, (None, 1)) for axis in range(len(self.shape))]
        axes, steps = tuple(own for own, _ in pairs), tuple(step for _, step in pairs)
        return Window(len(self.root), axes, steps, None), (*starts, *self.shape)

    @cached_property
    def is_broadcast(self) -> bool:
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    @cached_property
    def covers_root(self) -> bool:
        """Whether it has all the root's points, in their own order and shape."""
        return (self.shape, self.strides) == (self.root, _strides_of(self.root))

    def places(self) -> NDArray[np.int64]:
        """Each point's place in the flat buffer."""
        along = np.ix_(*(np.arange(n) * s for n, s in zip(self.shape, self.strides, strict=True)))
        return np.asarray(sum(along, np.int64(self.offset)))


@lru_cache(maxsize=4096)
def whole(shape: Shape) -> Geometry:
    return Geometry(shape, 0, shape, None)


_geometry = lru_cache(maxsize=4096)(Geometry)


def indexed(geometry: Geometry, key: tuple[Any, ...]) -> Geometry:
    """The view for an index of ints, None, the ellipsis, and slices as (start, stop, step)."""
    if (view := geometry.views.get(key)) is None:
        index = tuple(slice(*part) if type(part) is tuple else part for part in key)
        if len(geometry.views) >= _MOST_VIEWS:
            geometry.views.clear()
        view = geometry.through(lambda array: array[index if ... in key else (*index, ...)])
        geometry.views[key] = view
    return view


@lru_cache(maxsize=256)
def _blank(size: int) -> NDArray[np.int8]:
    return np.empty(size, np.int8)


def _strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
