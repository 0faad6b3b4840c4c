"""What several test files share."""

from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def outside_data(name):
    """Other people's reference files, which the project does not ship."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is third-party data, and is not here")
    return path


def assert_same_bits(actual, expected):
    """The sign of zero counts; the payload of a NaN does not."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))
