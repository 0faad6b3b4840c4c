"""Sums, extremes and running totals, and the statistics that are made of them."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import as_array, full
from emu.numpy.functions.elementwise import apply, choose, delivered
from emu.numpy.views import DType, UnsupportedError, result

_INDEX = np.dtype(np.intp)
_LARGEST_INDEX = 2**31 - 1


def _axes(array: Any, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)


def _reduced(name: str, array: Any, axis: Any, dtype: DType, keepdims: bool) -> Any:
    if dtype.kind == "c" and name != "sum":
        raise UnsupportedError("the order of complex values")
    axes = _axes(array, axis)
    shape = tuple(1 if own in axes else n for own, n in enumerate(array.shape))
    total = result("reduce", (array,), shape, dtype, name, axes)
    return total if keepdims else _without(total, axes)


def _without(array: Any, axes: tuple[int, ...]) -> Any:
    """A new array, without these axes of one point. It is one of its own, as in NumPy."""
    kept = array[(*(0 if axis in axes else slice(None) for axis in range(array.ndim)), ...)]
    return result("copy", (kept,), kept.shape, kept.dtype)


def _total_dtype(array: Any, dtype: Any) -> DType:
    return np.zeros(1, array.dtype).sum(dtype=dtype).dtype  # type: ignore[no-any-return]


@implements(np.sum)
def total(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    array = as_array(a)
    own = _total_dtype(array, dtype)
    if own.kind == "b":
        raise UnsupportedError("a sum in dtype bool")
    terms = array if where is True else choose(where, array, array.dtype.type(0))
    found = _reduced("sum", terms, axis, own, keepdims)
    return delivered(found if initial is None else found + own.type(initial), out)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    array = as_array(a)
    found = _reduced(name, array, axis, array.dtype, keepdims)
    if initial is not None:
        found = apply(getattr(np, f"{name}imum"), found, array.dtype.type(initial))
    return delivered(found, out)


def _truth(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return delivered(_reduced(name, as_array(a), axis, np.dtype(bool), keepdims), out)


def _place_of(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The first index of the extreme, or of a NaN."""
    array = as_array(a)
    axes, places = _axes(array, axis), 0
    for own in axes:
        along = result("places", (array,), array.shape, _INDEX, own)
        places = along if own == axes[0] else places * array.shape[own] + along
    is_best = (array == _extreme(name, array, axis, keepdims=True)) | np.isnan(array)
    return _extreme("min", choose(is_best, places, _LARGEST_INDEX), axis, out, keepdims)


implements(np.min, np.amin)(partial(_extreme, "min"))
implements(np.max, np.amax)(partial(_extreme, "max"))
implements(np.all)(partial(_truth, "min"))
implements(np.any)(partial(_truth, "max"))
implements(np.argmin)(partial(_place_of, "min"))
implements(np.argmax)(partial(_place_of, "max"))


def _count(array: Any, axis: Any) -> int:
    return math.prod(array.shape[own] for own in _axes(array, axis))


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    array = as_array(a)
    own = dtype or (array.dtype if array.dtype.kind in "fc" else float)
    return delivered(total(array, axis, own, keepdims=keepdims) / _count(array, axis), out)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Any:
    array = as_array(a)
    squares = squared_size(array - mean(array, axis, dtype, keepdims=True))
    freedom = max(0, _count(array, axis) - (ddof or correction))
    return delivered(total(squares, axis, keepdims=keepdims) / freedom, out)


def squared_size(array: Any) -> Any:
    return array.real**2 + array.imag**2 if array.dtype.kind == "c" else array * array


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *rest: Any, **how: Any
) -> Any:
    return delivered(np.sqrt(var(a, axis, dtype, None, *rest, **how)), out)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    array, weights = as_array(a), as_array(weights)
    if weights.shape != array.shape:
        (own,) = _axes(array, axis)
        weights = weights.reshape([array.shape[own] if n == own else 1 for n in range(array.ndim)])
    return total(array * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme("max", a, axis, None, keepdims) - _extreme("min", a, axis, None, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(as_array(a).astype(bool), axis, keepdims=keepdims)


@implements(np.nansum)
def nansum(a: Any, *arguments: Any, **keywords: Any) -> Any:
    return total(choose(np.isnan(a), a.dtype.type(0), a), *arguments, **keywords)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    sums = nansum(a, axis, keepdims=keepdims) * 1.0
    return sums / total(~np.isnan(a), axis, sums.dtype, keepdims=keepdims)


def _extreme_number(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return _extreme(name, a, axis, None, keepdims)
    numbers = choose(np.isnan(a), np.inf if name == "min" else -np.inf, a)
    found = _extreme(name, numbers, axis, None, keepdims)
    return choose(_truth("min", np.isnan(a), axis, None, keepdims), np.nan, found)[()]


implements(np.nanmin)(partial(_extreme_number, "min"))
implements(np.nanmax)(partial(_extreme_number, "max"))


def lines_of(a: Any, axis: int | None) -> tuple[Any, int]:
    """An array and an axis to work along. Without an axis, the array is flattened."""
    array = as_array(a).ravel() if axis is None else as_array(a)
    return array, normalize_axis_index(axis or 0, array.ndim)


def accumulate(name: str, a: Any, axis: int | None = 0, dtype: Any = None, out: Any = None) -> Any:
    """By the ufunc of this name: add, multiply, minimum or maximum."""
    array, axis = lines_of(a, axis)
    own = _total_dtype(array, dtype) if name in ("add", "multiply") else array.dtype
    if name != "add" and (own.kind not in "fi" or array.ndim > 3):
        raise UnsupportedError(f"dtype {own} with {array.ndim} axes")
    primitive, name = ("along_axis", "cumsum") if name == "add" else ("running", name)
    return delivered(result(primitive, (array.astype(own),), array.shape, own, name, axis), out)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate("add", a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate("multiply", a, axis, dtype, out)


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    sums = cumsum(x, axis, dtype)
    if not include_initial:
        return sums
    first = full(np.take(sums, [0], axis).shape, 0, sums.dtype)
    return np.concatenate([first, sums], axis or 0)


@implements(np.prod)
def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    array = as_array(a)
    axes = _axes(array, axis)
    for own in axes:
        array = cumprod(array, own, dtype)[(*[slice(None)] * own, slice(-1, None))]
    return delivered(array.copy() if keepdims else _without(array, axes), out)


def _reducing(function: Any) -> Any:
    return lambda array, axis=0, **keywords: function(array, axis, **keywords)


for _ufunc, _function in (
    *((np.add, np.sum), (np.multiply, np.prod), (np.minimum, np.min), (np.maximum, np.max)),
    *((np.logical_and, np.all), (np.logical_or, np.any)),
):
    implements(_ufunc.reduce)(_reducing(_function))
for _ufunc in (np.add, np.multiply, np.minimum, np.maximum):
    implements(_ufunc.accumulate)(partial(accumulate, _ufunc.__name__))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = as_array(x)
    array = array if array.dtype.kind in "fc" else array.astype(float)
    axes = _axes(array, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return np.sqrt(squared_size(array).sum(axes, keepdims=keepdims))
    sizes = abs(array)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sizes, ord = sizes.sum(axes[abs(ord) > 1], keepdims=True), ord * np.inf
    elif len(axes) != 1:
        raise UnsupportedError("a norm by singular values")
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).sum(axes, sizes.dtype, keepdims=keepdims)
    return (sizes**ord).sum(axes, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord == 2 or np.ndim(x) == 1 or isinstance(axis, int):
        return norm(x, None if ord == 2 else ord, axis, keepdims)
    raise UnsupportedError("this order over several axes")


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
