"""Arrays with their points in other places: rolled, joined, padded, repeated or sorted."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import as_array, assign, full
from emu.numpy.functions.elementwise import choose, delivered
from emu.numpy.functions.indexing import side_of_diagonal
from emu.numpy.functions.reductions import lines_of
from emu.numpy.views import UnsupportedError, result

moves = partial(implements, among=None)

_MOST_LAYERS = 3  # So few are broadcast one by one, which is faster than moving them.
_INDEX = np.dtype(np.intp)


def along(array: Any, axis: int, start: int | None, stop: int | None, step: int = 1) -> Any:
    """A slice along one axis."""
    return array[(*[slice(None)] * axis, slice(start, stop, step))]


@moves(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is None and array.ndim != 1:
        return roll(array.ravel(), shift).reshape(array.shape)
    shifts = [0] * array.ndim
    for own, where in (
        ((shift, axis or 0),)
        if type(shift) is int is type(axis)
        else np.broadcast(shift, 0 if axis is None else axis)
    ):
        shifts[normalize_axis_index(where, array.ndim)] += int(own)
    return result("roll", (array, *shifts), array.shape, array.dtype)


@moves(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = [as_array(own).ravel() if axis is None else as_array(own) for own in arrays]
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(x.shape[:axis], x.ndim, x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError("the other axes differ")
    edges = list(accumulate((part.shape[axis] for part in parts), initial=0))
    shape = (*parts[0].shape[:axis], edges[-1], *parts[0].shape[axis + 1 :])
    whole = full(shape, 0, dtype or np.result_type(*(part.dtype for part in parts)))
    for part, (start, stop) in zip(parts, pairwise(edges), strict=True):
        thickness = 1 if stop - start <= _MOST_LAYERS else stop - start
        for first in range(start, stop, thickness):
            layers = along(part, axis, first - start, first - start + thickness)
            assign(along(whole, axis, first, first + thickness), layers)
    return delivered(whole, out)


@moves(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return concatenate([np.expand_dims(as_array(x), axis) for x in arrays], axis, out, dtype=dtype)


@moves(np.hstack)
def hstack(tup: Sequence[Any]) -> Any:
    parts = [np.atleast_1d(as_array(own)) for own in tup]
    return concatenate(parts, min(1, parts[0].ndim - 1))


@moves(np.vstack)
def vstack(tup: Sequence[Any]) -> Any:
    return concatenate([np.atleast_2d(as_array(own)) for own in tup])


@moves(np.dstack)
def dstack(tup: Sequence[Any]) -> Any:
    return concatenate([np.atleast_3d(as_array(own)) for own in tup], 2)


@moves(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Any:
    parts = map(as_array, tup)
    return concatenate([x if x.ndim > 1 else np.atleast_2d(x).T for x in parts], 1)


@moves(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@moves(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    array, axis = lines_of(a, axis)
    if array.shape[axis] == 1 and np.ndim(repeats) == 0:
        shape = (*array.shape[:axis], int(repeats), *array.shape[axis + 1 :])
        return full(shape, array)
    return np.take(array, np.arange(array.shape[axis]).repeat(np.asarray(repeats)), axis)


@moves(np.tile)
def tile(a: Any, reps: Any) -> Any:
    array, counts = as_array(a), np.atleast_1d(reps).tolist()
    array = array[(*[None] * (len(counts) - array.ndim), ...)].copy()
    for axis, count in enumerate(counts, array.ndim - len(counts)):
        if array.shape[axis] == 1:
            array = repeat(array, count, axis)
        elif count != 1:
            array = np.take(array, np.tile(np.arange(array.shape[axis]), count), axis)
    return array


@moves(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and xi[1:] else range(len(xi))
    lines = [
        as_array(own).reshape([-1 if n == axis else 1 for n in range(len(xi))])
        for own, axis in zip(xi, order, strict=True)
    ]
    return tuple(
        own.copy() if copy else own for own in (lines if sparse else np.broadcast_arrays(*lines))
    )


def _triangle(sign: int, m: Any, k: int = 0) -> Any:
    array = as_array(m)
    side = side_of_diagonal((array.shape * 2)[-2:])
    return choose(side >= k if sign > 0 else side <= k, array, array.dtype.type(0))


moves(np.triu)(partial(_triangle, 1))
moves(np.tril)(partial(_triangle, -1))


@moves(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    array = as_array(v)
    if array.ndim != 1:
        return np.diagonal(array, k, 0, array.ndim - 1 if array.ndim == 2 else array.ndim)
    size, zero = len(array) + abs(k), array.dtype.type(0)
    by_column = np.pad(array, (max(k, 0), max(-k, 0))) if k else array
    return choose(side_of_diagonal((size, size)) == k, by_column, zero)


def _ordered(
    name: str, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Any:
    array, axis = lines_of(a, axis)
    if array.dtype.kind == "c":
        raise UnsupportedError("the order of complex values")
    dtype = array.dtype if name == "sort" else _INDEX
    return result("along_axis", (array,), array.shape, dtype, name, axis)


implements(np.sort)(partial(_ordered, "sort"))
implements(np.argsort)(partial(_ordered, "argsort"))
implements(np.ndarray.sort)(lambda a, *rest, **how: assign(a, _ordered("sort", a, *rest, **how)))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, values = as_array(a), as_array(v)
    dtype = np.result_type(table.dtype, values.dtype)
    if table.ndim != 1 or side not in ("left", "right") or dtype.kind not in "fiu":
        raise UnsupportedError("these arguments")
    operands = table.astype(dtype, copy=False), values.astype(dtype, copy=False)
    return result("searchsorted", operands, values.shape, _INDEX, side)
