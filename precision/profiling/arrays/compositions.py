"""How NumPy's functions are followed: as moves of data, or as the arithmetic that they consist of.

Whatever is in none of these tables runs in f64, and is listed as an escape.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_MOVES = """
    array asarray asanyarray ascontiguousarray asfortranarray copy copyto astype item tolist float
    int zeros_like ones_like empty_like full_like full atleast_1d atleast_2d atleast_3d __copy__
    __deepcopy__ __bool__ reshape ravel flatten squeeze expand_dims transpose swapaxes moveaxis
    rollaxis permute_dims broadcast_to broadcast_arrays as_strided sliding_window_view meshgrid roll
    flip fliplr flipud rot90 concatenate concat stack vstack hstack dstack column_stack block append
    insert delete resize pad split array_split hsplit vsplit tile repeat take take_along_axis put
    put_along_axis putmask place where select choose compress extract diag diagonal diagflat
    fill_diagonal tril triu real imag sort partition unique fftshift ifftshift nan_to_num nanmax
    nanmin float16 float32 float64 complex128 trim_zeros
"""
MOVES = frozenset(_MOVES.split())
COMMON_MOVES = (np.roll, np.ndarray.copy, np.ndarray.reshape, np.ndarray.ravel)
COMPUTING_MODES = ("mean", "median", "linear_ramp", "odd")  # With these, `pad` does not only move.
OF_TWO_ARRAYS = (np.dot, np.ndarray.dot, np.vdot, np.inner, np.outer, np.linalg.matmul)
# These give nothing back, and yet must be done to the shadows too.
MUTATIONS = frozenset(
    {"copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal", "sort", "partition"}
)
# NumPy writes these in Python, with operators that reach the profiler.
TRANSPARENT = frozenset(
    (
        np.sum,
        np.prod,
        np.max,
        np.min,
        np.amax,
        np.amin,
        np.ptp,
        np.clip,
        np.cumsum,
        np.cumprod,
        np.diff,
        np.gradient,
        np.trapezoid,
    )
)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (a.size // np.size(total))


def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviations = abs(a - _mean(a, axis, keepdims=True))
    total = np.sum(deviations * deviations, axis, keepdims=keepdims)
    return total / (a.size // np.size(total) - ddof)


def _std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


def _dot(a: Any, b: Any, out: None = None) -> Any:
    if out is not None:
        return NotImplemented
    if 0 in (np.ndim(a), np.ndim(b)):
        return a * b
    return np.matmul(a, b) if np.ndim(b) <= 2 else NotImplemented


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_of_vectors = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord in (None, "fro") or (ord == 2 and is_of_vectors):
        return np.sqrt(np.sum(abs(x) ** 2, axis, keepdims=keepdims))
    if ord in (1, math.inf) and is_of_vectors:
        reduction: Any = np.sum if ord == 1 else np.max
        return reduction(abs(x), axis, keepdims=keepdims)
    return NotImplemented


def _polyval(p: Any, x: Any) -> Any:
    total = 0.0 * x + p[0]
    for coefficient in p[1:]:
        total = total * x + coefficient
    return total


# Each may return NotImplemented, and takes only some of the function's arguments.
COMPOSED: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.mean, np.ndarray.mean), _mean),
    **dict.fromkeys((np.var, np.ndarray.var), _var),
    **dict.fromkeys((np.std, np.ndarray.std), _std),
    **dict.fromkeys((np.dot, np.ndarray.dot), _dot),
    np.vdot: lambda a, b: np.matmul(np.ravel(a).conj(), np.ravel(b)),
    np.inner: lambda a, b: _dot(a, np.transpose(b)) if np.ndim(b) <= 2 else NotImplemented,
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.linalg.matmul: lambda a, b: np.matmul(a, b),
    np.linalg.norm: _norm,
    np.polyval: _polyval,
}
