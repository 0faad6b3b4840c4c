"""Measuring only some launches of a busy operation, since measuring takes most of the time."""

from random import Random

import numpy as np
from numpy.typing import NDArray

from precision.simd import tallies
from precision.simd.tallies import Measure

ALWAYS_COUNTED = (Measure.OVERFLOWS, Measure.CANCELLATIONS, Measure.FLIPS)

_NOT_REPEATED = (*ALWAYS_COUNTED, Measure.COUNT, Measure.LARGEST_LOCAL)
_LEAST_ELEMENTS = 1 << 14  # Of a launch. A smaller one spends its time in Python.
_FIRST_ELEMENTS = 1 << 18  # So many of an operation are all measured.
_MEASURED_SHARE = 1 / 8


class Sampler:
    """For one site. A launch that is not measured gets the errors of the last one that was."""

    def __init__(self, rows: NDArray[np.float64], random: Random) -> None:
        self._rows, self._random = rows, random
        self._last: NDArray[np.float64] | None = None
        self._size = 0

    def skips(self, size: int) -> bool:
        """Whether a launch need only count the `ALWAYS_COUNTED`. If so, the rest is added."""
        if self._last is None or size != self._size or self._random.random() < _MEASURED_SHARE:
            return False
        tallies.add(self._rows, self._last)
        return True

    def before(self, size: int) -> NDArray[np.float64] | None:
        """The tallies before a launch that is measured, if it is to stand for later ones."""
        is_busy = size >= _LEAST_ELEMENTS and self._rows[0, Measure.COUNT] + size >= _FIRST_ELEMENTS
        return self._rows.copy() if is_busy else None

    def after(self, size: int, before: NDArray[np.float64]) -> None:
        self._size, self._last = size, tallies.since(before, self._rows, _NOT_REPEATED)
