"""Functions that give views, or that only look at shapes and dtypes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from emu.numpy.dispatch import GEOMETRIC, call, implements
from emu.numpy.functions.creation import as_array, full_like
from emu.numpy.geometry import Geometry
from emu.numpy.views import OutputError, UnsupportedError, View, new_view

_VIEWING = (
    *(np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.squeeze),
    *(np.expand_dims, np.flip, np.fliplr, np.flipud, np.rot90, np.broadcast_to, np.diagonal),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.linalg.matrix_transpose),
    *(np.linalg.diagonal, np.lib.stride_tricks.sliding_window_view),
)
_DESCRIBING = (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj),
    *(np.common_type, np.finfo, np.iinfo, np.diag_indices_from, np.iterable),
)


def view_of(array: View, geometry: Geometry) -> Any:
    """A view of a scalar is of a copy, so that the scalar cannot change."""
    source = call(np.array, (array,), {}) if array._is_scalar else array
    return new_view(source._buffer, geometry, source._part)


def _viewing(function: Callable[..., Any], a: Any, *arguments: Any, **keywords: Any) -> Any:
    array = as_array(a)
    geometry = array._geometry
    found = function(geometry.stand_in, *arguments, **keywords)
    if isinstance(found, np.generic):
        return array
    parts = [found] if isinstance(found, np.ndarray) else found
    views = [view_of(array, geometry.of_view(part, geometry.stand_in)) for part in parts]
    return views[0] if isinstance(found, np.ndarray) else type(found)(views)


def _describing(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    def blank(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(blank, value))
        is_ours = isinstance(value, View)
        return np.broadcast_to(np.zeros((), value.dtype), value.shape) if is_ours else value

    return function(*blank(arguments), **keywords)


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    views = tuple(_viewing(function, array) for array in arrays)
    return views[0] if len(views) == 1 else views


_function: Any
for _function in _VIEWING:
    implements(_function, among=GEOMETRIC)(partial(_viewing, _function))
for _function in _DESCRIBING:
    implements(_function, among=GEOMETRIC)(partial(_describing, _function))
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function, among=GEOMETRIC)(partial(_each, _function))


@implements(np.isscalar, among=GEOMETRIC)
def isscalar(element: Any) -> bool:
    return element._is_scalar if isinstance(element, View) else np.isscalar(element)


@implements(np.shares_memory, np.may_share_memory, among=GEOMETRIC)
def shares_memory(a: Any, b: Any) -> bool:
    if not (isinstance(a, View) and isinstance(b, View)):
        raise OutputError
    is_same = a._buffer is b._buffer and {a._part, b._part} != {"real", "imag"}
    return is_same and np.shares_memory(a._geometry.stand_in, b._geometry.stand_in)


@implements(np.broadcast_arrays, among=GEOMETRIC)
def broadcast_arrays(*values: Any) -> tuple[Any, ...]:
    arrays = list(map(as_array, values))
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(np.broadcast_to(array, shape) for array in arrays)


@implements(np.reshape, among=GEOMETRIC)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    """A view wherever NumPy gives one."""
    array = as_array(a)
    if order == "F":
        extents = np.broadcast_to(0, array.size).reshape(shape).shape
        return reshape(array.T, extents[::-1], copy=copy).T
    if order != "C" and not array._geometry.stand_in.flags.c_contiguous:
        raise UnsupportedError(f"order {order}")
    try:
        geometry = array._geometry.through(lambda own: own.reshape(shape, copy=False))
    except ValueError:
        if copy is False or array._geometry.is_whole:
            raise
        return reshape(array.copy(), shape)
    return view_of(array.copy() if copy and array._geometry.is_whole else array, geometry)


@implements(np.ravel, among=GEOMETRIC)
def ravel(a: Any, order: str = "C") -> Any:
    array = as_array(a).T if order == "F" else as_array(a)
    is_dense = array._geometry.stand_in.flags.c_contiguous and not array._part
    if not is_dense and order not in "CF":
        raise UnsupportedError(f"order {order}")
    return reshape(array if is_dense else array.copy(), -1)


def _part(name: str, val: Any) -> Any:
    if not isinstance(val, View | np.ndarray):
        return getattr(np, name)(val)
    array = as_array(val)
    if array.dtype.kind != "c":
        return array if name == "real" else full_like(array, 0)
    return new_view(array._buffer, array._geometry, name, array._is_scalar)


implements(np.real, among=GEOMETRIC)(partial(_part, "real"))
implements(np.imag, among=GEOMETRIC)(partial(_part, "imag"))
