"""Arithmetic on Python's floats, which is not followed: telling set-up from work.

Set-up, such as `dt = 0.1 / n`, makes constants, which are rounded where an array meets them. An
operation is work, and so an escape, if its floats keep changing or a narrow format would ruin it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from precision.profiling.arrays.probes import ESCAPE_NOISE, disturbed
from precision.profiling.arrays.session import Session

NAME = "arithmetic on Python's floats"
PLAIN_FLOATS = frozenset({float, complex, np.float64, np.float32, np.complex128, np.longdouble})

_MOST_SETTINGS = 8  # Set-up may be repeated with so many different floats.
_CANCELLED = 2.0**-12  # A sum that is so small beside its terms has lost half of f32's digits.
_SUMS = ("add", "sub", "iadd", "isub")
_TICK_SECONDS = 0.001


class Seconds(float):
    """A reading of the clock, or what is computed from one. It is never rounded, nor an escape."""


class PythonFloats:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._settings = defaultdict[object, set[object]](set)
        self._unlisted = Counter[object]()
        self._readings = 0

    def computed(self, name: str, operands: Sequence[Any], result: Any) -> Any:
        """Take note of an operation that gave a plain float. A probe gets another result."""
        if any(type(operand) is Seconds for operand in operands):
            return Seconds(result) if isinstance(result, float) else result
        session, frame = self._session, self._session.frame()
        site = frame.f_code, frame.f_lasti
        settings = self._settings[site]
        if len(settings) <= _MOST_SETTINGS:
            settings.add(tuple(x for x in operands if type(x) in PLAIN_FLOATS))
        self._unlisted[site] += 1
        overflows = session.places()[-1].arithmetic.format.largest < abs(result) < np.inf
        if len(settings) > _MOST_SETTINGS or overflows or _cancels(name, operands, result):
            session.escaped(NAME, "floats", self._unlisted.pop(site))
        return disturbed(result, ESCAPE_NOISE, session.rng) if session.is_probed() else result

    def clock_reading(self, clock: Any, /, *arguments: Any, **keywords: Any) -> Seconds:
        """A trial's clock ticks once a reading, so that the timings which it prints repeat."""
        seconds = clock(*arguments, **keywords)
        self._readings += 1
        return Seconds(self._readings * _TICK_SECONDS if self._session.is_trial else seconds)


def _cancels(name: str, operands: Sequence[Any], result: Any) -> bool:
    return name in _SUMS and 0 < abs(result) < _CANCELLED * abs(operands[0])
