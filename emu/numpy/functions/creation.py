"""New arrays: filled, copied, converted, or put together from lists."""

import operator
from typing import Any

import numpy as np

from emu.numpy.dispatch import CREATING, GEOMETRIC, call, implements
from emu.numpy.geometry import Shape
from emu.numpy.views import (
    DType,
    OutputError,
    UnsupportedError,
    View,
    adopted,
    as_kind,
    as_number,
    can_hold,
    result,
    write,
)

_NUMBERS = (int, float, complex, np.generic)
_MOST_JOINED = 64  # A longer list of the device's arrays is a history, which the host collects.


def as_array(values: Any) -> Any:
    if isinstance(values, View):
        return values
    if isinstance(values, list | tuple) and holds_views(values):
        return array(values)
    if isinstance(values, np.ndarray) and type(values) is not np.ndarray:
        raise UnsupportedError(f"a {type(values).__name__}")
    if not can_hold(plain := np.asarray(values)):
        raise UnsupportedError(f"dtype {plain.dtype}")
    return adopted(plain)


def holds_views(values: Any) -> bool:
    is_list = isinstance(values, list | tuple)
    return any(map(holds_views, values)) if is_list else isinstance(values, View)


def as_source(values: Any, shape: Shape, dtype: DType) -> Any:
    """A number or an array to be stored in so many points of this dtype."""
    if isinstance(values, _NUMBERS):
        return as_number(values, dtype)
    source = as_array(values)
    if source.shape != shape:
        while source.ndim > len(shape) and source.shape[0] == 1:
            source = source[0, ...]
        if np.broadcast_shapes(source.shape, shape) != shape:
            raise ValueError(f"could not broadcast shape {source.shape} into shape {shape}")
    return source


@implements(np.full, among=CREATING)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: Any = None
) -> Any:
    extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if order == "F" and extents[1:]:
        return full(
            extents[::-1],
            np.transpose(np.broadcast_to(fill_value, extents))
            if np.ndim(fill_value)
            else fill_value,
            dtype,
        ).T
    if min(extents, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    own = np.dtype(dtype_of(fill_value) if dtype is None else dtype)
    return as_kind(
        result("full", (as_source(fill_value, extents, own), *extents), extents, own), False
    )


def dtype_of(values: Any) -> DType:
    return np.dtype(values.dtype if isinstance(values, View) else as_array(values).dtype)


def _filled_with(number: int) -> Any:
    def filled(shape: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Any:
        return full(shape, number, float if dtype is None else dtype, order)

    return filled


zeros = implements(np.zeros, np.empty, among=CREATING)(_filled_with(0))
ones = implements(np.ones, among=CREATING)(_filled_with(1))


@implements(np.full_like, among=GEOMETRIC)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", shape: Any = None, **_: Any
) -> Any:
    model = as_array(a)
    own = (
        model.shape if shape is None else shape,
        fill_value,
        model.dtype if dtype is None else dtype,
    )
    return call(np.full, own, {})


implements(np.zeros_like, np.empty_like, among=GEOMETRIC)(
    lambda a, *others, **keywords: full_like(a, 0, *others, **keywords)
)
implements(np.ones_like, among=GEOMETRIC)(
    lambda a, *others, **keywords: full_like(a, 1, *others, **keywords)
)


@implements(np.array, among=None)
def array(
    values: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0, **_: Any
) -> Any:
    if isinstance(values, list | tuple):
        if len(values) > _MOST_JOINED:
            raise OutputError
        values = np.stack([as_array(member) for member in values])
    source = as_array(values)
    if order == "F" and source.ndim > 1:
        return array(source.T, dtype).T
    new = as_kind(result("copy", (source,), source.shape, np.dtype(dtype or source.dtype)), False)
    return new[(None,) * (ndmin - new.ndim)] if ndmin > new.ndim else new


@implements(np.copy, among=None)
def copy(a: Any, order: str = "K", subok: bool = False) -> Any:
    return array(a, order=order)


@implements(np.asarray, np.asanyarray, among=GEOMETRIC)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **_: Any) -> Any:
    is_array = isinstance(a, View) and not a._is_scalar
    if is_array and not copy and (dtype is None or a.dtype == dtype):
        return a
    if isinstance(a, np.ndarray):
        plain = np.asarray(a, dtype, copy=copy)
        return adopted(plain) if can_hold(plain) else plain
    return call(np.array, (a, dtype), {"copy": False} if copy is False else {})


@implements(np.asfortranarray, among=None)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return ascontiguousarray(as_array(a).T, dtype).T


@implements(np.ascontiguousarray, among=GEOMETRIC)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    is_dense = isinstance(a, View) and a._geometry.stand_in.flags.c_contiguous and not a._part
    return np.atleast_1d(asarray(a, dtype, copy=None if is_dense else True))


@implements(np.astype, np.ndarray.astype, among=None)
def astype(a: Any, dtype: Any, order: str = "K", *, copy: bool = True, device: Any = None) -> Any:
    if not copy and a.dtype == dtype:
        return a
    return as_kind(array(a, np.dtype(dtype)), getattr(a, "_is_scalar", False))


def assign(target: Any, values: Any) -> None:
    if not isinstance(target, View):
        raise UnsupportedError("an array of another library")
    if target._is_scalar:
        raise TypeError("a scalar does not support item assignment")
    if target.size or np.size(values) > 1:
        write(target, as_source(values, target.shape, target.dtype))


@implements(np.copyto, among=None)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not np.can_cast(np.result_type(src, dst.dtype), dst.dtype, casting):
        raise TypeError(casting)
    assign(dst, src if where is True else np.where(where, src, dst))


implements(np.ndarray.fill, among=None)(assign)
