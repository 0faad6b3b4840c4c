"""OR-Library's portfolio files."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from waferio.quadratic.lines import Lines
from waferio.quadratic.terms import MAX_TERMS

_ASSETS = range(1, math.isqrt(2 * MAX_TERMS))
_ROUNDING = 1e-6
_MAX_DEVIATION = 1e150


def read_portfolio(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The assets' mean returns, and their covariance matrix."""
    lines = Lines(path)
    lines.skip_titles()
    (size,) = lines.counts({"assets": _ASSETS})
    means, deviations = lines.table("mean deviation", size).T
    is_deviation = (deviations >= 0) & (deviations <= _MAX_DEVIATION)
    lines.require(deviations, is_deviation, f"is not a deviation from 0 to {_MAX_DEVIATION}")
    pairs = lines.terms("qubo", range(1, size + 1), "i j correlation", size * (size + 1) // 2)
    rows, columns, correlations = pairs.rows, pairs.columns, pairs.weights
    lines.finish()
    least = np.where(rows == columns, 1, -1) - _ROUNDING
    is_correlation = (correlations >= least) & (correlations <= 1 + _ROUNDING)
    lines.require(correlations, is_correlation, "is not a correlation: -1 to 1, and 1 where i = j")
    places = np.minimum(rows, columns) * size + np.maximum(rows, columns)
    is_first = np.zeros(len(places), bool)
    is_first[np.unique(places, return_index=True)[1]] = True
    lines.require(correlations, is_first, "is a second correlation for this pair")
    covariance = np.empty((size, size))
    covariance[rows, columns] = covariance[columns, rows] = correlations
    return means.copy(), covariance * np.outer(deviations, deviations)
