"""The shadow of an array's memory. A view's shadow is the same view of that."""

import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from precision.kernel.strided import address_of

Values = NDArray[Any]

_WIDE = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128), "b": np.dtype(np.bool_)}


class Plane:
    """`carry` is the line that last wrote to the memory, the part written, and its own value.

    If that was one element, `element` has its index, its array's layout, the line and own value.
    """

    __slots__ = ("address", "carry", "element", "first", "ratio", "shadow", "watch")

    def __init__(self, shadow: Values, first: int, ratio: int, watch: object) -> None:
        self.shadow, self.first, self.ratio, self.watch = shadow, first, ratio, watch
        self.address = address_of(shadow)
        self.carry: tuple[object, object, Values] | None = None
        self.element: tuple[object, object, object, float] | None = None


class Planes:
    """Floats and conditions have shadows. One that nobody has written is a copy of the values."""

    def __init__(self) -> None:
        self._planes: dict[int, Plane] = {}
        self._sparse: dict[int, tuple[Values, Any, object]] = {}

    def shadow(self, array: Values) -> Values:
        wide = _WIDE.get(array.dtype.kind)
        if wide is None or not array.size or array.itemsize > wide.itemsize:
            return array
        plane = self.plane(array)
        if plane.ratio * array.itemsize != wide.itemsize:
            return array  # It views the memory as another type.
        offset = (address_of(array) - plane.first) * plane.ratio
        strides = [stride * plane.ratio for stride in array.strides]
        return np.ndarray(array.shape, wide, plane.shadow, offset, strides)

    def pair(self, array: Values, shadow: Values) -> None:
        """Give a new array its shadow. A view of a known one has it already."""
        if id(root_of(array)) in self._planes or array.dtype.kind not in _WIDE or not array.size:
            return
        if array.shape == shadow.shape and _can_be_plane(array, shadow):
            self._add(array, shadow, address_of(array), 1)
        elif (target := self.shadow(array)) is not array and array.shape == shadow.shape:
            target[...] = shadow

    def restart(self, array: Values) -> None:
        """Let the shadows start again from the values, which were written unseen."""
        if id(root_of(array)) in self._planes and (shadow := self.shadow(array)) is not array:
            shadow[...] = array
            self.written(array, None, None)

    def pair_sparse(self, matrix: Any, shadow: Any) -> None:
        """A sparse matrix keeps its shadow for as long as its entries stay the same."""
        if matrix.format not in ("lil", "dok") and matrix.dtype.kind in "fc":
            known, key = self._sparse, id(matrix)
            watch = weakref.ref(matrix, lambda _: known.pop(key, None))
            known[key] = np.array(matrix.data), shadow, watch

    def sparse_shadow(self, matrix: Any) -> Any:
        entries, shadow, _ = self._sparse.get(id(matrix), (None, None, None))
        is_kept = entries is not None and np.array_equal(entries, np.asarray(matrix.data))
        return shadow if is_kept else matrix

    def add_fresh(self, values: Any) -> Plane:
        """Give a new, contiguous f64 array a shadow that is yet to be filled."""
        return self._add(values, np.empty(values.shape), address_of(values), 1)

    def own(self, array: Values, line: object) -> Values | None:
        """If this line wrote just this part of the memory, and nothing has been written since."""
        plane = self._planes.get(id(root_of(array)))
        if plane is None or plane.carry is None or plane.carry[0] != line:
            return None
        _, part, own = plane.carry
        # The real part of one complex number has its address and its shape.
        is_alike = own.dtype.kind == array.dtype.kind
        return own if is_alike and part == part_of(array) else None

    def written(self, array: Values, line: object, own: Values | None) -> None:
        if plane := self._planes.get(id(root_of(array))):
            plane.carry = plane.element = None
            if own is not None:
                plane.carry = line, part_of(array), np.asarray(own, order="C")

    def plane(self, array: Values) -> Plane:
        root = root_of(array)
        return self._planes.get(id(root)) or self._add_copy(root)

    def _add_copy(self, root: Values) -> Plane:
        wide = _WIDE.get(root.dtype.kind, root.dtype)
        (low, high), ratio = byte_bounds(root), max(1, wide.itemsize // root.itemsize)
        memory = np.empty((high - low) * ratio, np.uint8)
        kind = wide if wide.itemsize >= root.itemsize else root.dtype
        offset, strides = (address_of(root) - low) * ratio, [each * ratio for each in root.strides]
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


def root_of(array: Values) -> Values:
    """The array that owns the memory."""
    while (base := array.base) is not None:
        if not isinstance(base, np.ndarray):
            base = getattr(base, "base", None)  # `as_strided` puts an object in between.
            if not isinstance(base, np.ndarray):
                break
        array = base
    return array


def part_of(array: Values) -> object:
    return address_of(array), array.shape, array.strides
