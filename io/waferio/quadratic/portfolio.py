"""OR-Library's portfolio files."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from waferio.quadratic.columns import read_columns, read_header, require_end
from waferio.quadratic.lines import open_lines
from waferio.quadratic.terms import MAX_TERMS

_ASSETS = range(1, math.isqrt(2 * MAX_TERMS))
_ROUNDING = 1e-6
_MAX_DEVIATION = 1e150


def read_portfolio(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The assets' mean returns, and their covariance matrix."""
    with open_lines(path) as lines:
        lines.skip_titles()
        (size,) = read_header(lines, {"assets": _ASSETS})
        header = lines.last
        assets = read_columns(lines, "mean deviation", size, header)
        pairs = read_columns(lines, "i j correlation", size * (size + 1) // 2, header)
        require_end(lines, header)
    means, deviations = assets.values.T
    is_deviation = (deviations >= 0) & (deviations <= _MAX_DEVIATION)
    assets.require(1, is_deviation, f"is not a deviation from 0 to {_MAX_DEVIATION}. Correct it.")
    rows, columns, correlations = pairs.triplets(range(1, size + 1))
    least = np.where(rows == columns, 1, -1) - _ROUNDING
    pairs.require(
        2,
        (correlations >= least) & (correlations <= 1 + _ROUNDING),
        "is not a correlation: from -1 to 1, and 1 where i = j. Correct it.",
    )
    places = np.minimum(rows, columns) * size + np.maximum(rows, columns)
    is_first = np.zeros(len(places), bool)
    is_first[np.unique(places, return_index=True)[1]] = True
    pairs.require(2, is_first, "is a second correlation for this pair. Give every pair once.")
    covariance = np.empty((size, size))
    covariance[rows, columns] = covariance[columns, rows] = correlations
    return means.copy(), covariance * np.outer(deviations, deviations)
