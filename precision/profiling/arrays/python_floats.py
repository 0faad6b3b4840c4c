"""Arithmetic on Python's floats: telling set-up from work.

Set-up, such as `dt = 0.1 / n`, makes constants, which are rounded where an array meets them. An
operation is work if its floats keep changing or a narrow format would ruin it. A profile follows
work from the moment that shows. A trial lists it, so that a verdict can follow it from the start.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from precision.profiling.arrays.probes import ESCAPE_NOISE, disturbed
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import Scalar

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
        self._steps = defaultdict[object, set[object]](set)
        self._unlisted = Counter[object]()
        self._readings = 0
        self._latest: dict[str, tuple[Any, Any, int]] = {}  # Operands, and the count of findings.
        self._findings = 0  # How often an operation has been work.

    def repeats_set_up(self, label: str, left: Any, right: Any) -> bool:
        """Whether an operator has the operands of its last use, with no work found since."""
        if self._session.probe.lines or not self._session.is_uniform:
            return False
        now, latest = (left, right, self._findings), self._latest.get(label)
        self._latest[label] = now
        return now == latest

    def computed(
        self, name: str, operands: Sequence[Any], result: Any, again: Callable[..., Any]
    ) -> Any:
        """The result of an operation that gave a plain float, which may be work.

        Work is done `again`, on followed operands, or else listed. A probe gets another result.
        """
        if any(type(operand) is Seconds for operand in operands):
            return Seconds(result) if isinstance(result, float) else result
        session, frame = self._session, self._session.frame()
        site = frame.f_code, frame.f_lasti
        settings = self._settings[site]
        if len(settings) <= _MOST_SETTINGS:
            settings.add(tuple(x for x in operands if type(x) in PLAIN_FLOATS))
        self._unlisted[site] += 1
        overflows = session.places()[-1].arithmetic.format.largest < abs(result) < np.inf
        is_ruined = overflows or _cancels(name, operands, result)
        is_clock = self._is_clock(site, name, operands) and not is_ruined
        if len(settings) > _MOST_SETTINGS or is_ruined:
            self._findings += 1
            # A clock that stalls would keep a `while` loop going for ever.
            is_wanted = overflows if session.is_trial else not (is_clock and session.open_loops)
            if is_wanted and (followed := _followed(operands)):
                return again(*followed)
            if not is_clock:
                session.formula_lines.add((frame.f_code.co_filename, frame.f_lineno))
            session.escaped(NAME, "floats", self._unlisted.pop(site))
        return disturbed(result, ESCAPE_NOISE, session.rng) if session.is_probed() else result

    def clock_reading(self, clock: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """A trial's clock ticks once a reading, so that the timings which it prints repeat."""
        reading = clock(*arguments, **keywords)
        if not self._session.is_trial:
            return Seconds(reading) if isinstance(reading, float) else reading
        self._readings += 1
        seconds = self._readings * _TICK_SECONDS
        if isinstance(reading, datetime):
            midnight = reading.replace(hour=0, minute=0, second=0, microsecond=0)
            return midnight + timedelta(seconds=seconds)
        return round(seconds * 1e9) if isinstance(reading, int) else Seconds(seconds)

    def _is_clock(self, site: object, name: str, operands: Sequence[Any]) -> bool:
        """Whether an operation has always added the same step, as `t += dt` does."""
        if name not in _SUMS:
            return False
        steps = self._steps[site]
        if len(steps) < 2:
            steps.add(operands[1])
        return len(steps) == 1


def _followed(operands: Sequence[Any]) -> list[Any]:
    """Followed scalars for the operands. Nothing, unless all are real numbers."""
    if not all(isinstance(operand, float | int | np.integer) for operand in operands):
        return []
    return [Scalar.of(float(operand), operand) for operand in operands]


def _cancels(name: str, operands: Sequence[Any], result: Any) -> bool:
    return name in _SUMS and 0 < abs(result) < _CANCELLED * abs(operands[0])
