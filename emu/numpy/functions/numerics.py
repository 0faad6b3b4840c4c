"""Differences, quadrature, interpolation and statistics, composed of the other functions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import as_array, assign, full
from emu.numpy.functions.padding import pad
from emu.numpy.functions.rearranging import along, concatenate, searchsorted
from emu.numpy.functions.reductions import lines_of
from emu.numpy.views import UnsupportedError, is_known, peek

_MOST_TAPS = 512  # Of a convolution's shorter operand.


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    array = as_array(a)
    axis = normalize_axis_index(axis, array.ndim)
    if prepend is not None or append is not None:
        layer = along(array, axis, 0, 1).shape
        parts = (as_array(own) for own in (prepend, array, append) if own is not None)
        array = concatenate([x if x.ndim else np.broadcast_to(x, layer) for x in parts], axis)
    subtract = np.not_equal if array.dtype.kind == "b" else np.subtract
    for _ in range(n):
        array = subtract(along(array, axis, 1, None), along(array, axis, None, -1))
    return array


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    array = as_array(f)
    array = array if array.dtype.kind in "fc" else array.astype(float)
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    steps = spacings if spacings[1:] else (spacings or (1.0,)) * len(axes)
    if edge_order not in (1, 2) or min(array.shape[own] for own in axes) <= edge_order:
        raise ValueError("too few points")
    slopes = tuple(_slope(array, *pair, edge_order) for pair in zip(axes, steps, strict=True))
    return slopes if slopes[1:] else slopes[0]


def _slope(array: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    if np.ndim(spacing):
        gaps = np.diff(np.asarray(spacing))
        if len(gaps) + 1 != array.shape[axis] or not np.allclose(gaps, gaps[0], 1e-12, 0):
            raise UnsupportedError("uneven spacing")
        spacing = gaps[0]
    slope = full(array.shape, 0, array.dtype)
    new, old = np.moveaxis(slope, axis, 0)[:, None], np.moveaxis(array, axis, 0)[:, None]
    assign(new[1:-1], (old[2:] - old[:-2]) / (2.0 * spacing))
    if edge_order == 1:
        assign(new[0], (old[1] - old[0]) / spacing)
        assign(new[-1], (old[-1] - old[-2]) / spacing)
    else:
        assign(new[0], -1.5 / spacing * old[0] + 2 / spacing * old[1] - 0.5 / spacing * old[2])
        assign(new[-1], 0.5 / spacing * old[-3] - 2 / spacing * old[-2] + 1.5 / spacing * old[-1])
    return slope


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = as_array(y)
    axis = normalize_axis_index(axis, heights.ndim)
    if x is not None:
        is_line = np.ndim(x) == 1
        dx = diff(x)[(..., *[None] * (heights.ndim - 1 - axis))] if is_line else diff(x, axis=axis)
    return (dx * (along(heights, axis, 1, None) + along(heights, axis, None, -1)) / 2.0).sum(axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points, knots, values = as_array(x), as_array(xp).astype(float), as_array(fp) * 1.0
    if knots.shape != values.shape or len(knots) < 2:
        raise UnsupportedError("so few knots")
    cell = np.clip(searchsorted(knots, points, "right") - 1, 0, len(knots) - 2)
    slopes = diff(values) / diff(knots)
    inside = np.take(slopes, cell) * (points - np.take(knots, cell)) + np.take(values, cell)
    ends = [values[0] if left is None else left, values[-1] if right is None else right, values[-1]]
    return np.select([points < knots[0], points > knots[-1], points == knots[-1]], ends, inside)[()]


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    long, short = sorted(map(as_array, (a, v)), key=len, reverse=True)
    taps = len(short)
    if (
        taps > _MOST_TAPS
        or long.ndim != 1
        or short.ndim != 1
        or mode not in ("full", "same", "valid")
    ):
        raise UnsupportedError(f"over {_MOST_TAPS} taps")
    widths = {"full": (taps - 1,) * 2, "same": (taps // 2, (taps - 1) // 2), "valid": (0, 0)}[mode]
    padded = pad(long, widths) if any(widths) else long
    length = len(padded) - taps + 1
    total = full(length, 0, np.result_type(long.dtype, short.dtype))
    for tap in range(taps):
        total = total + short[taps - 1 - tap] * padded[tap : tap + length]
    return total


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    if len(v) > len(a):
        raise UnsupportedError("a second operand that is the longer")
    return convolve(a, np.conjugate(as_array(v)[::-1]), mode)


@implements(np.median)
def median(a: Any, axis: int | None = None) -> Any:
    array, axis = lines_of(a, axis)
    ordered, length = np.sort(array, axis), array.shape[axis]
    middle = along(ordered, axis, (length - 1) // 2, length // 2 + 1).mean(axis)
    return np.where(np.isnan(array).any(axis), np.nan, middle)[()]


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: int | None = None) -> Any:
    """As in NumPy, a `q` of integers picks points, and others interpolate from the nearer one."""
    (array, axis), shares = lines_of(a, axis), _on_host(q)
    dtype = np.quantile(np.zeros(2, array.dtype), shares).dtype  # NumPy checks the shares too.
    places = np.asarray(shares) * (array.shape[axis] - 1)
    if places.ndim > 1:
        raise UnsupportedError("a matrix of quantiles")
    ordered, found = np.sort(array, axis), []
    for place in places.ravel().tolist():
        low, high = (np.take(ordered, n, axis) for n in (math.floor(place), math.ceil(place)))
        if isinstance(place, float):
            step, past = (high - low).astype(dtype), place % 1
            low = low + step * past if past < 0.5 else high - step * (1 - past)
        if array.dtype.kind == "f":
            low = np.where(np.isnan(array).any(axis), np.nan, low)[()]
        found.append(low)
    return np.stack(found) if places.ndim else found[0]


@implements(np.percentile)
def percentile(a: Any, q: Any, axis: int | None = None) -> Any:
    return quantile(a, _on_host(q) / 100, axis)


def _on_host(q: Any) -> Any:
    """Python's numbers stay so, since they do not widen a result's dtype."""
    return q if type(q) in (int, float) else peek(as_array(q))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """The host must see the range of the indices, which decides the length."""
    indices = as_array(x)
    if indices.ndim != 1 or int(indices.min()) < 0:
        raise ValueError("the indices")
    counts = full(max(minlength, int(indices.max()) + 1), 0, int if weights is None else float)
    np.add.at(counts, indices, 1 if weights is None else weights)
    return counts


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = as_array(bins)
    if not (is_known(edges) and np.all(np.diff(peek(edges)) >= 0)):
        raise UnsupportedError("bins that may fall")
    return searchsorted(edges, x, "left" if right else "right")


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    values = as_array(a).ravel()
    if isinstance(bins, str):
        raise UnsupportedError("bins that are chosen by a rule")
    ends = [float(values.min()), float(values.max())] if range is None and not np.ndim(bins) else []
    plain = np.histogram_bin_edges(np.array(ends, values.dtype), np.asarray(bins)[()], range)
    edges, count = as_array(plain), len(plain) - 1
    cell = np.clip(searchsorted(edges, values, "right") - 1, 0, count - 1)
    shares = 1 if weights is None else as_array(weights).ravel()
    counts = full(count, 0, np.result_type(shares))
    np.add.at(counts, cell, np.where((values >= plain[0]) & (values <= plain[-1]), shares, 0))
    return counts, edges


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    tables = (np.atleast_2d(as_array(own)) for own in (m, y) if own is not None)
    rows = concatenate([own if rowvar or len(own) == 1 else own.T for own in tables])
    rows = rows.astype(np.result_type(rows.dtype, float))
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T.conj() / freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
