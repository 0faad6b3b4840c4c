"""`a[key]` and `a[key] = values`: by slices, by arrays of integers, and by masks."""

import operator
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from emu.numpy.dispatch import call, implements
from emu.numpy.functions.creation import as_array, as_source, assign, holds_views
from emu.numpy.functions.elementwise import choose
from emu.numpy.functions.reductions import lines_of
from emu.numpy.functions.selections import Selection
from emu.numpy.functions.viewing import view_of
from emu.numpy.geometry import Geometry, Shape, indexed
from emu.numpy.views import UnsupportedError, View, is_known, new_view, peek, result

_PLAIN = {int, type(None)}
_BY_VALUES = "a result whose shape depends on values"


def basic_geometry(array: View, key: Any, resolves: bool = False) -> Geometry | None:
    """The view for an index of integers and slices; None if it has arrays.

    With `resolves`, the host asks for the device's integers, unless they name a single point.
    """
    parts = key if type(key) is tuple else (key,)
    plain = []
    for part in parts:
        if type(part) is slice:
            part = start, stop, step = part.start, part.stop, part.step
            if not (type(start) in _PLAIN and type(stop) in _PLAIN and type(step) in _PLAIN):
                part = tuple(map(_end, part))
        elif not (type(part) is int or part is None or part is ...):
            if not _is_integer(part):
                return None
            stays = not resolves or (len(parts) == array.ndim and all(map(_is_integer, parts)))
            if stays and isinstance(part, View) and not is_known(part):
                return None
            part = operator.index(part)
        plain.append(part)
    return indexed(array._geometry, tuple(plain))


def _end(end: Any) -> int | None:
    return end if end is None or type(end) is int else operator.index(end)


def _is_integer(part: Any) -> bool:
    if isinstance(part, View | np.ndarray):
        return not part.ndim and part.dtype.kind in "iu"
    return hasattr(part, "__index__") and not isinstance(part, bool | np.bool_)


def is_point(geometry: Geometry, key: Any) -> bool:
    """Whether NumPy would give a scalar."""
    parts = key if type(key) is tuple else (key,)
    return not geometry.shape and not any(part is ... for part in parts)


@implements(operator.getitem, among=None)
def getitem(a: Any, key: Any) -> Any:
    array = as_array(a)
    if (geometry := basic_geometry(array, key)) is not None:
        view = view_of(array, geometry)
        if not is_point(geometry, key):
            return view
        if array.dtype.kind in "biu" and array._buffer.is_input:  # It may serve as an index.
            return peek(view)[()]
        point = result("copy", (view,), (), view.dtype)
        if array._buffer.is_input:
            point._buffer.value.host, point._buffer.is_set_up = np.array(peek(view)), True
        return point
    parts = _parts(key)
    if (masked := _masked(array, parts)) is not None and masked[2]:
        return Selection.of(*masked[:2])
    indices, pattern, shape = _advanced(array, parts)
    return result("gather", (array, *indices), shape, array.dtype, *pattern)


@implements(operator.setitem, among=None)
def setitem(array: Any, key: Any, values: Any) -> None:
    if not isinstance(array, View):
        raise UnsupportedError("an array of another library")
    if (geometry := basic_geometry(array, key)) is not None and not array._is_scalar:
        is_view = type(values) is type(array) and not values._is_lazy
        is_alias = is_view and values._buffer is array._buffer and values._part == array._part
        if not (is_alias and values._geometry is geometry):  # As it is at the end of `a[1:] += b`.
            assign(new_view(array._buffer, geometry, array._part), values)
        return
    parts = _parts(key)
    if (masked := _masked(array, parts)) is not None:
        target, mask, is_leading = masked
        spread = Selection.beside(values, mask, target.ndim) if is_leading else None
        if spread is None and not isinstance(values, Selection) and np.size(values) == 1:
            spread = values
        if spread is not None:
            new = as_source(spread, target.shape, target.dtype)
            condition = mask[(..., *[None] * (target.ndim - mask.ndim))]
            assign(target, choose(condition, new, target))
            return
    _scatter("set", array, parts, values)


def _scatter(how: str, array: Any, parts: Sequence[Any], values: Any) -> None:
    indices, pattern, shape = _advanced(array, parts)
    new = as_source(values, shape, array.dtype)
    if all(shape):
        operands = array, new, *indices
        assign(array, result("scatter", operands, array.shape, array.dtype, how, *pattern))


def _at(how: str, sign: int, array: Any, key: Any, values: Any) -> None:
    if array.dtype.kind == "c" and how != "add":
        raise UnsupportedError("the order of complex values")
    _scatter(how, array, _parts(key), values if sign > 0 else -as_array(values))


implements(np.add.at)(partial(_at, "add", 1))
implements(np.subtract.at)(partial(_at, "add", -1))
implements(np.minimum.at)(partial(_at, "min", 1))
implements(np.maximum.at)(partial(_at, "max", 1))


def _parts(key: Any) -> list[Any]:
    def part(own: Any) -> Any:
        if own is None or own is ... or isinstance(own, slice | View):
            return own
        if isinstance(own, list | tuple) and not own:
            return as_array(np.zeros(0, int))
        return operator.index(own) if _is_integer(own) and not holds_views(own) else as_array(own)

    return list(map(part, key if type(key) is tuple else (key,)))


def _is_mask(part: Any) -> bool:
    return isinstance(part, View) and part.dtype.kind == "b"


def _masked(array: View, parts: Sequence[Any]) -> tuple[Any, Any, bool] | None:
    """For an index whose only array is a mask: the view that the rest give, and the mask.

    The mask's axes are moved to the front of that view. The last result says if they were there.
    """
    arrays = [n for n, part in enumerate(parts) if isinstance(part, View)]
    if len(arrays) != 1 or not _is_mask(mask := parts[arrays[0]]) or not (mask.ndim and array.size):
        return None
    before, after = parts[: arrays[0]], parts[arrays[0] + 1 :]
    view = getitem(array, (*before, *[slice(None)] * mask.ndim, *after))
    first = sum(not isinstance(part, int) for part in before)
    if any(part is ... for part in before):
        first = view.ndim - mask.ndim - sum(not isinstance(part, int) for part in after)
    axes = range(first, first + mask.ndim)
    view = np.moveaxis(view, axes, range(mask.ndim)) if first else view
    if view.shape[: mask.ndim] != mask.shape:
        raise IndexError("the mask has another shape")
    return view, mask, not first


def _advanced(array: View, parts: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...], Shape]:
    """An index's integers and arrays; its pattern, with "index" for each; the selection's shape."""
    if any(map(_is_mask, parts)):
        if not all(is_known(part) and part.ndim for part in parts if _is_mask(part)):
            raise UnsupportedError(_BY_VALUES)
        array._geometry.stand_in[tuple(map(_on_host, parts))]  # NumPy checks the masks' shapes.
        places = (map(as_array, peek(x).nonzero()) if _is_mask(x) else [x] for x in parts)
        parts = [own for several in places for own in several]
    indices, pattern, shapes = list[Any](), list[Any](), list[Shape | None]()
    for part in parts:
        if isinstance(part, View | int):
            if isinstance(part, View) and part.dtype.kind not in "iu":
                raise IndexError("an index array holds integers")
            indices.append(part)
            shapes.append(getattr(part, "shape", ()))
        is_slice = isinstance(part, slice)
        own = (_end(part.start), _end(part.stop), _end(part.step)) if is_slice else part
        pattern.append("index" if isinstance(part, View | int) else own)
    shape = _selection_shape(array.shape, tuple(pattern), tuple(shapes))
    known = [x for x in parts if isinstance(x, int) or (isinstance(x, View) and is_known(x))]
    if known and all(shape):  # NumPy checks their range, while the script can still catch that.
        ends = (_farthest(x) if any(x is own for own in known) else x for x in parts)
        array._geometry.stand_in[tuple(0 if isinstance(x, View) else x for x in ends)]
    return indices, tuple(pattern), shape


def _on_host(part: Any) -> Any:
    if not isinstance(part, View):
        return part
    return peek(part) if _is_mask(part) else 0


def _farthest(index: Any) -> int:
    """The one that needs the longest axis."""
    values = peek(index) if isinstance(index, View) else np.asarray(index)
    least, most = int(values.min()), int(values.max())
    return least if -least > most else most


@lru_cache(maxsize=1024)
def _selection_shape(shape: Shape, pattern: tuple[Any, ...], shapes: tuple[Shape, ...]) -> Shape:
    blanks = (np.broadcast_to(0, own) for own in shapes)
    key = (next(blanks) if x == "index" else slice(*x) if type(x) is tuple else x for x in pattern)
    return np.shape(np.broadcast_to(np.int8(0), shape)[tuple(key)])


@implements(np.take, among=None)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    array, axis = lines_of(a, axis)
    if mode != "raise":
        length = array.shape[axis]
        indices = np.mod(indices, length) if mode == "wrap" else np.clip(indices, 0, length - 1)
    taken = getitem(array, (*[slice(None)] * axis, indices))
    is_view = isinstance(taken, View) and taken._buffer is array._buffer
    return taken.copy() if is_view else taken


def _along(array: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    axis = normalize_axis_index(axis, array.ndim)
    grids = np.ix_(*map(np.arange, array.shape))
    return (*grids[:axis], indices, *grids[axis + 1 :])


@implements(np.take_along_axis, among=None)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    return getitem(arr, _along(arr, indices, axis))


@implements(np.put_along_axis, among=None)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    setitem(arr, _along(arr, indices, axis), values)


@implements(np.putmask, among=None)
def putmask(a: Any, mask: Any, values: Any) -> None:
    if np.shape(values) not in ((), a.shape):
        raise UnsupportedError("values that are repeated")
    assign(a, choose(mask, values, a))


@implements(np.fill_diagonal, among=None)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or (np.ndim(val) and (len(val),) * 2 != a.shape):
        raise UnsupportedError("such a shape")
    assign(a, choose(side_of_diagonal(a.shape) == 0, val, a))


def side_of_diagonal(shape: Shape) -> Any:
    """Each point's column less its row, in a matrix of this shape."""
    blank = call(np.zeros, (shape,), {})
    rows, columns = (result("places", (blank,), shape, np.dtype(int), axis) for axis in (0, 1))
    return columns - rows
