"""What is tried again and again under different policies, and how its error is taken."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from precision.policy import Policy
from precision.profiling.arrays.runs import Manner, Outcome
from precision.profiling.arrays.session import TooLongError
from precision.profiling.findings import Line, Profile
from waferio.errors import WaferbenchError

ErrorMeasure = Callable[[Any, Any], float]  # Of a result and the reference.

MOST_GROWTH = 20  # A trial with this many times the reference's operations does not converge.


@dataclass(frozen=True)
class Trial:
    """One that failed has an infinite error, and no result."""

    error: float
    result: Any = None
    cost: float = math.inf


class Subject(Protocol):
    cost_unit: str

    @property
    def formats(self) -> Sequence[str]:
        """Those that a search tries by default."""

    def lines(self) -> list[Line]:
        """Those that compute, when it runs in f64."""

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        """Its cost need be right only if it `is_timed`."""


def relative_error(result: Any, reference: Any) -> float:
    """Of the worst array: its largest error, over the reference's largest magnitude."""
    if isinstance(reference, Mapping):
        pairs = [(result.get(key), each) for key, each in reference.items()]
        return max((relative_error(*pair) for pair in pairs), default=0.0)
    if isinstance(reference, tuple | list) and any(
        np.ndim(each) or each is None for each in reference
    ):
        is_alike = isinstance(result, tuple | list) and len(result) == len(reference)
        return max(map(relative_error, result, reference), default=0.0) if is_alike else math.inf
    if np.asarray(reference).dtype.kind not in "fciub":
        return 0.0
    if result is None or np.shape(result) != np.shape(reference):
        return math.inf
    actual, wanted = (np.asarray(each) * 1.0 for each in (result, reference))
    with np.errstate(all="ignore"):
        is_same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
        largest = np.abs(actual - wanted)[~is_same].max(initial=0)
        error = largest / np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if largest else 0.0
    return math.inf if math.isnan(error) else float(error)


def bytes_moved(profile: Profile) -> float:
    """The cost of NumPy code: the bytes that its operations and conversions read and write."""
    return float(sum(profile.bytes))


class ArraySubject:
    """NumPy code. Its reference is itself in f64."""

    formats: Sequence[str] = ("bf16", "f16", "f32", "f64")
    cost_unit = "bytes moved"

    def __init__(
        self,
        run: Callable[[Manner], Outcome],
        follows_floats: bool,
        error: ErrorMeasure | None = None,
        cost: Callable[[Profile], float] | None = None,
    ) -> None:
        self._run, self._error, self._cost = run, error or relative_error, cost or bytes_moved
        self._manner = Manner(Policy(), has_shadows=False, follows_floats=follows_floats)
        self.cost_unit = "by the given cost" if cost else self.cost_unit

    def lines(self) -> list[Line]:
        return self._reference.profile.lines

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        reference = self._reference
        most = MOST_GROWTH * reference.launches + 1000
        try:
            outcome = self._run(replace(self._manner, policy=policy, seed=seed, most_launches=most))
        except WaferbenchError:
            raise
        except (TooLongError, Exception):  # It ran in f64, so the format is the cause.
            return Trial(math.inf)
        if outcome.failure is not None:
            return Trial(math.inf)
        error = float(self._error(outcome.profile.result, reference.profile.result))
        return Trial(
            math.inf if math.isnan(error) else error,
            outcome.profile.result,
            self._cost(outcome.profile),
        )

    @cached_property
    def _reference(self) -> Outcome:
        first, second = self._run(self._manner), self._run(self._manner)
        if first.failure is not None:
            raise first.failure
        if relative_error(second.profile.result, first.profile.result):
            raise WaferbenchError(
                "Two runs in f64 gave different results, so no error can be measured. Seed the "
                "random numbers, and leave timings out of the result."
            )
        if not first.profile.lines:
            raise WaferbenchError(
                "No arithmetic on NumPy's floats was seen, so there is nothing to try."
            )
        return first
