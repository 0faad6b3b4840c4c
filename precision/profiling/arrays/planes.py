"""The shadow of an array's memory. A view's shadow is the same view of that."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Values = NDArray[Any]

_WIDE = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128), "b": np.dtype(np.bool_)}


class Plane:
    """`carry` is the line that last wrote to the memory, the part written, and its own value."""

    __slots__ = ("address", "carry", "first", "ratio", "shadow", "watch")

    def __init__(self, shadow: Values, first: int, ratio: int, watch: object) -> None:
        self.shadow, self.first, self.ratio, self.watch = shadow, first, ratio, watch
        self.address = shadow.ctypes.data
        self.carry: tuple[object, object, Values] | None = None


class Planes:
    """Floats and conditions have shadows. One that nobody has written is a copy of the values."""

    def __init__(self) -> None:
        self._planes: dict[int, Plane] = {}

    def shadow(self, array: Values) -> Values:
        wide = _WIDE.get(array.dtype.kind)
        if wide is None or not array.size or array.itemsize > wide.itemsize:
            return array
        plane = self._plane(array)
        if plane.ratio * array.itemsize != wide.itemsize:
            return array  # It views the memory as another type.
        offset = (array.ctypes.data - plane.first) * plane.ratio
        strides = [stride * plane.ratio for stride in array.strides]
        return np.ndarray(array.shape, wide, plane.shadow, offset, strides)

    def pair(self, array: Values, shadow: Values) -> None:
        """Give a new array its shadow. A view of a known one has it already."""
        if id(_root(array)) in self._planes or array.dtype.kind not in _WIDE or not array.size:
            return
        if array.shape == shadow.shape and _can_be_plane(array, shadow):
            self._add(array, shadow, array.ctypes.data, 1)
        elif (target := self.shadow(array)) is not array and array.shape == shadow.shape:
            target[...] = shadow

    def addresses(self, array: Values, line: object) -> list[int]:
        """Of the values, the shadows and the own values of a contiguous f64 array."""
        plane, address = self._plane(array), array.ctypes.data
        shadow, carry = plane.address + address - plane.first, plane.carry
        is_own = carry and carry[0] == line and carry[1] == (address, array.shape, array.strides)
        return [address, shadow, carry[2].ctypes.data if carry and is_own else shadow]

    def add_result(self, planes: Sequence[Values], address: int, line: object) -> None:
        """The three planes of a new f64 array, whose values are at `address`."""
        value, shadow, own = planes
        plane = self._add(value, shadow, address, 1)
        plane.carry = line, (address, value.shape, value.strides), own

    def own(self, array: Values, line: object) -> Values | None:
        """If this line wrote just this part of the memory, and nothing has been written since."""
        plane = self._planes.get(id(_root(array)))
        if plane is None or plane.carry is None or plane.carry[0] != line:
            return None
        _, part, own = plane.carry
        # The real part of one complex number has its address and its shape.
        is_alike = own.dtype.kind == array.dtype.kind
        return own if is_alike and part == part_of(array) else None

    def written(self, array: Values, line: object, own: Values | None) -> None:
        if plane := self._planes.get(id(_root(array))):
            plane.carry = None
            if own is not None:
                plane.carry = line, part_of(array), np.ascontiguousarray(own).reshape(own.shape)

    def _plane(self, array: Values) -> Plane:
        root = _root(array)
        return self._planes.get(id(root)) or self._add_copy(root)

    def _add_copy(self, root: Values) -> Plane:
        wide = _WIDE.get(root.dtype.kind, root.dtype)
        (low, high), ratio = byte_bounds(root), max(1, wide.itemsize // root.itemsize)
        memory = np.empty((high - low) * ratio, np.uint8)
        kind = wide if wide.itemsize >= root.itemsize else root.dtype
        offset, strides = (root.ctypes.data - low) * ratio, [each * ratio for each in root.strides]
        np.ndarray(root.shape, kind, memory, offset, strides)[...] = root
        return self._add(root, memory, low, ratio)

    def _add(self, root: Values, shadow: Values, first: int, ratio: int) -> Plane:
        planes, key = self._planes, id(root)
        watch = weakref.ref(root, lambda _: planes.pop(key, None))
        planes[key] = Plane(shadow, first, ratio, watch)
        return planes[key]


def _can_be_plane(array: Values, shadow: Values) -> bool:
    """Whether the shadow's own memory will do, without a copy."""
    return (
        array.dtype == shadow.dtype == _WIDE[array.dtype.kind]
        and array.base is shadow.base is None
        and array.flags.c_contiguous
        and shadow.flags.c_contiguous
    )


def _root(array: Values) -> Values:
    while True:
        base = array.base
        if not isinstance(base, np.ndarray):
            base = getattr(base, "base", None)  # `as_strided` puts an object in between.
        if not isinstance(base, np.ndarray):
            return array
        array = base


def part_of(array: Values) -> object:
    return array.ctypes.data, array.shape, array.strides
