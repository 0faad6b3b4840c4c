"""The sums that pandas compiles, over windows and groups. Missing values are left out.

These take the arguments of pandas' private functions. If those change, the call is an escape.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.tracked import Values

_MOST_TERMS = 2**25  # Of all windows together.


def _statistic(
    unit: Rounder, name: str, terms: Values, places: Values, like: Values, ddof: int
) -> Values:
    """The sum, mean, var or std of the terms of each place. A variance takes two passes."""
    is_there = ~np.isnan(terms)
    counts, totals = np.zeros(like.shape), np.zeros(like.shape)
    np.add.at(counts, places, is_there)
    unit.add_at(totals, places, np.where(is_there, terms, 0))
    if name == "sum":
        return totals
    means = unit.divide(totals, unit.operand(counts))
    if name == "mean":
        return means
    deviations, squares = unit.subtract(terms, means[places]), np.zeros(like.shape)
    unit.add_at(squares, places, np.where(is_there, unit.multiply(deviations, deviations), 0))
    variances = unit.divide(squares, unit.operand(counts - ddof))
    return unit.sqrt(variances) if name == "std" else variances


def _rolling(
    name: str, unit: Rounder, values: Values, start: Values, end: Values, minp: int, ddof: int = 1
) -> Any:
    lengths = (end - start).clip(0)
    if lengths.sum() > _MOST_TERMS:
        return NotImplemented
    windows = np.repeat(np.arange(len(start)), lengths)
    members = np.arange(len(windows)) + (start + lengths - np.cumsum(lengths))[windows]
    terms = unit.operand(values)[members]
    is_full = np.bincount(windows, ~np.isnan(terms), len(start)) >= minp
    return np.where(is_full, _statistic(unit, name, terms, windows, start, ddof), np.nan)


def _grouped(
    statistic: str,
    unit: Rounder,
    out: Values,
    counts: Any,
    values: Values,
    labels: Values,
    **named: Any,
) -> Any:
    """`out` has pandas' own result, whose gaps are kept."""
    if named.get("mask") is not None or not named.get("skipna", True) or values.dtype.kind != "f":
        return NotImplemented
    name, ddof = named.get("name", statistic), named.get("ddof", 1)
    if name == "sem":
        return NotImplemented
    terms, places = unit.operand(values)[labels >= 0], labels[labels >= 0]
    return np.where(np.isnan(out), np.nan, _statistic(unit, name, terms, places, out, ddof))


def _differences(
    unit: Rounder, arr: Values, out: Values, periods: int, axis: int, datetimelike: bool = False
) -> Any:
    values = unit.operand(arr)
    return np.where(np.isnan(out), np.nan, unit.subtract(values, np.roll(values, periods, axis)))


WINDOWS: dict[str, Callable[..., Any]] = {
    f"pandas.roll_{name}": partial(_rolling, name) for name in ("sum", "mean", "var")
}
# With the position of the argument `out`, to which they write.
WRITERS: dict[str, tuple[Callable[..., Any], int]] = {
    "pandas.diff_2d": (_differences, 1),
    **{f"pandas.group_{name}": (partial(_grouped, name), 0) for name in ("sum", "mean", "var")},
}
