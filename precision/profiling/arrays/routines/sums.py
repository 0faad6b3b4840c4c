"""Sums of products that NumPy and SciPy compile: contractions, convolutions, scatters and more."""

import math
import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.tracked import Values

_MOST_TERMS = 2**22  # A contraction with more goes by slices of its first summed axis.


def _einsum(unit: Rounder, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Factors are multiplied from left to right, and the products are summed pairwise."""
    if not isinstance(subscripts, str):
        return NotImplemented
    inputs, output = _spelled_out(subscripts, [np.ndim(operand) for operand in operands])
    summed = "".join(sorted(set("".join(inputs)) - set(output)))
    factors = []
    for letters, operand in zip(inputs, operands, strict=True):
        own = "".join(letter for letter in summed + output if letter in letters)
        index = tuple(slice(None) if letter in own else None for letter in summed + output)
        factors.append(np.asarray(np.einsum(f"{letters}->{own}", unit.operand(operand)))[index])
    factors = list(np.broadcast_arrays(*factors))

    def contracted(parts: list[Values], axes: int) -> Values:
        if axes and parts[0].size > _MOST_TERMS:
            slices = (contracted(list(each), axes - 1) for each in zip(*parts, strict=True))
            return reduce(unit.add, slices)
        terms = reduce(unit.multiply, parts)
        return unit.sum(terms.reshape(-1, *terms.shape[axes:]))

    return contracted(factors, len(summed)) if summed or len(factors) > 1 else NotImplemented


def _spelled_out(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand of `einsum` and of its result, without dots or omissions."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(x for x in map(chr, [*range(65, 91), *range(97, 123)]) if x not in subscripts)
    terms = left.split(",")
    hidden = [rank - len(x.replace("...", "")) for x, rank in zip(terms, ranks, strict=True)]
    dots = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
    inputs = [x.replace("...", dots[len(dots) - n :]) for x, n in zip(terms, hidden, strict=True)]
    return inputs, output.replace("...", dots)


def _matmul(unit: Rounder, a: Any, b: Any) -> Values:
    a, b = unit.operand(a), unit.operand(b)
    if a.ndim == b.ndim == 1:
        return unit.sum(unit.multiply(a, b))
    return unit.matmul(np.atleast_2d(a), b if b.ndim > 1 else b[:, None])


def _sum(
    unit: Rounder,
    a: Any,
    axis: Any = 0,
    dtype: None = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    if dtype is not None:
        return NotImplemented
    terms = unit.operand(np.where(where, a, 0))
    axes = np.atleast_1d(range(terms.ndim) if axis is None else axis).tolist()
    terms = np.moveaxis(terms, axes, range(len(axes)))
    return unit.sum(terms.reshape(-1, *terms.shape[len(axes) :]))


def _norm(unit: Rounder, a: Any, *, axis: Any = None) -> Any:
    magnitudes = unit.operand(abs(np.asarray(a)))
    return unit.sqrt(_sum(unit, unit.multiply(magnitudes, magnitudes), axis))


def _trace(unit: Rounder, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _sum(unit, np.diagonal(a, offset, axis1, axis2), -1)


def _filtered(
    function: Any, unit: Rounder, data: Any, weights: Any, *rest: Any, **named: Any
) -> Any:
    """A convolution, one weight after another. The library shifts the data, by a single 1."""
    data, weights = unit.operand(data), unit.operand(weights)
    if "c" in (data.dtype.kind, weights.dtype.kind) or named.get("cval") or named.get("fillvalue"):
        return NotImplemented
    if (
        any(isinstance(x, float | np.ndarray) for x in (*rest, *named.values()))
        or not weights.any()
    ):
        return NotImplemented

    def term(place: int) -> Values:
        picking = np.zeros(weights.shape)
        picking.flat[place] = 1
        return unit.multiply(function(data, picking, *rest, **named), weights.flat[place])

    return reduce(unit.add, map(term, np.flatnonzero(weights).tolist()))


def _convolution(module: str, name: str, unit: Rounder, *arguments: Any, **named: Any) -> Any:
    if len(arguments) < 2:
        return NotImplemented
    direct = {"method": "direct"} if module == "scipy.signal" and "2d" not in name else {}
    return _filtered(getattr(sys.modules[module], name), unit, *arguments, **named | direct)


def _laplace(unit: Rounder, input: Any, *, mode: str = "reflect") -> Any:
    along = sys.modules["scipy.ndimage"].correlate1d
    parts = (_filtered(along, unit, input, [1, -2, 1], x, mode=mode) for x in range(np.ndim(input)))
    return reduce(unit.add, parts)


def _bincount(unit: Rounder, x: Any, weights: Any = None, minlength: int = 0) -> Values:
    totals = np.zeros(max(minlength, np.max(x, initial=-1) + 1))
    unit.add_at(totals, np.asarray(x), unit.operand(weights))
    return totals


def scattered(sign: Any, unit: Rounder, a: Values, indices: Any, b: Any) -> Values:
    """What `numpy.add.at` leaves in `a`, with `sign` applied to the terms."""
    places, totals = np.arange(a.size).reshape(a.shape)[indices], unit.operand(a)
    terms = np.broadcast_to(sign(unit.operand(b)), places.shape)
    unit.add_at(totals.reshape(-1), places.ravel(), terms.ravel())
    return totals


def _interp(unit: Rounder, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if len(xp) < 2:
        return NotImplemented
    x, xp, fp = map(unit.operand, (x, xp, fp))
    cell = (np.searchsorted(xp, x, "right") - 1).clip(0, len(xp) - 2)
    slope = unit.divide(
        unit.subtract(fp[cell + 1], fp[cell]), unit.subtract(xp[cell + 1], xp[cell])
    )
    inside = unit.add(unit.multiply(slope, unit.subtract(x, xp[cell])), fp[cell])
    below, above = (
        fp[end] if y is None else unit.operand(y) for end, y in ((0, left), (-1, right))
    )
    return np.select([x < xp[0], x > xp[-1], x == xp[-1]], [below, above, fp[-1]], inside)


def _rounded_once(function: Any, unit: Rounder, values: Any, *others: Any, **named: Any) -> Any:
    """For a function that is exact but for its last step, or that any library computes in f64."""
    if named.get("out") is not None:
        return NotImplemented
    return unit.result(np.array(function(unit.operand(values), *others, **named), float))


_CONVOLUTIONS = {
    "numpy": ("convolve", "correlate"),
    "scipy.ndimage": ("convolve", "correlate", "convolve1d", "correlate1d"),
    "scipy.signal": ("convolve", "correlate", "convolve2d", "correlate2d"),
}
SCATTERS = {np.add: partial(scattered, operator.pos), np.subtract: partial(scattered, operator.neg)}
SUMS: dict[str, Callable[..., Any]] = {
    "numpy.einsum": _einsum,
    "numpy.matmul": _matmul,
    "numpy.add.reduce": _sum,
    "numpy.trace": _trace,
    "numpy.vecdot": lambda unit, a, b: _einsum(unit, "...i,...i", np.conj(a), b),
    "scipy.linalg.norm": _norm,
    "numpy.bincount": _bincount,
    "numpy.interp": _interp,
    **{
        f"numpy.{name}": partial(_rounded_once, getattr(np, name))
        for name in ("quantile", "percentile", "nanquantile", "nanpercentile")
    },
    **{
        f"math.{name}": partial(_rounded_once, getattr(math, name))
        for name in ("erf", "erfc", "gamma", "lgamma")
    },
    "math.fsum": partial(_rounded_once, math.fsum),
    "scipy.ndimage.laplace": _laplace,
    **{
        f"{module}.{name}": partial(_convolution, module, name)
        for module, names in _CONVOLUTIONS.items()
        for name in names
    },
}
