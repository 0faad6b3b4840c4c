"""What is tried again and again under different policies, and how its error is taken."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from precision.policy import Policy
from precision.profiling import verdicts
from precision.profiling.arrays.probes import Probe, ProbeEnd
from precision.profiling.arrays.results import members
from precision.profiling.arrays.routines.sparse import is_sparse
from precision.profiling.arrays.runs import Outcome
from precision.profiling.arrays.session import Manner, TooLongError
from precision.profiling.findings import Escape, Line, Profile
from waferio.errors import WaferbenchError

ErrorMeasure = Callable[[Any, Any], float]  # Of a result and the reference.

MOST_GROWTH = 20  # A trial with this many times the reference's operations does not converge.

_SCALARS_PER_LAUNCH = 4  # A running sum of floats with no more steps may be a mere clock.
_MAIN_SHARE = 0.75  # The busiest lines do this share of the operations.
_LEAST_WORK = 100  # Fewer operations have no main part.
_DEEPEST = 8  # Containers and objects within each other.


@dataclass(frozen=True)
class Trial:
    """One that failed has an infinite error, and no result."""

    error: float
    result: Any = None
    cost: float = math.inf


class Subject(Protocol):
    cost_unit: str

    @property
    def follows_floats(self) -> bool:
        """Whether arithmetic on Python's floats is rounded too."""

    @property
    def formats(self) -> Sequence[str]:
        """Those that a search tries by default."""

    @property
    def escapes(self) -> Sequence[Escape]:
        """The work that is not followed, and that a verdict leaves in f64."""

    def lines(self) -> list[Line]:
        """Those that compute, when it runs in f64."""

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        """A verdict rests on a trial that `is_timed`. Only then need its cost be right."""


def relative_error(result: Any, reference: Any, depth: int = _DEEPEST) -> float:
    """The error of the worst array: its largest, over the reference's largest magnitude."""
    is_numbers = isinstance(reference, tuple | list) and all(map(np.isscalar, reference))
    if is_sparse(reference) and is_sparse(result):
        return _array_error(result.toarray(), reference.toarray())
    if is_numbers or (hasattr(reference, "__array__") and not isinstance(reference, Mapping)):
        return _array_error(result, reference)
    if (wanted := members(reference) if depth else None) is None:
        return _array_error(result, reference)
    found = members(result) or {}
    if isinstance(reference, tuple | list) and len(found) != len(wanted):
        return math.inf
    errors = (relative_error(found.get(key), x, depth - 1) for key, x in wanted.items())
    return max(errors, default=0.0)


def _array_error(result: Any, reference: Any) -> float:
    if isinstance(reference, tuple | list):
        is_alike = isinstance(result, tuple | list) and len(result) == len(reference)
        if not is_alike:
            return math.inf
        pairs = [x for x in zip(result, reference, strict=True) if not isinstance(x[1], str)]
        result, reference = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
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
    """NumPy code, whose reference is itself in f64. It refuses trials that would mislead.

    If the result `is_guessed`, the true one may be any output, or lie in an object of a library's.
    """

    formats: Sequence[str] = ("bf16", "f16", "f32", "f64")
    cost_unit = "bytes moved"

    def __init__(
        self,
        run: Callable[[Manner], Outcome],
        follows_floats: bool,
        error: ErrorMeasure | None = None,
        cost: Callable[[Profile], float] | None = None,
        is_guessed: bool = False,
    ) -> None:
        self._run, self._error, self._cost = run, error or relative_error, cost or bytes_moved
        self._manner = trial_manner(follows_floats)
        self._is_guessed = is_guessed
        self._varying: set[str] = set()  # Outputs that differ from run to run.
        self._cleared: set[Escape] = set()  # Those that cannot change the result.
        self.cost_unit = "by the given cost" if cost else self.cost_unit

    @property
    def escapes(self) -> Sequence[Escape]:
        return self._reference.profile.escapes

    @property
    def follows_floats(self) -> bool:
        return self._manner.follows_floats

    @property
    def reference(self) -> Any:
        """The result in f64."""
        return self._reference.profile.result

    def lines(self) -> list[Line]:
        return self._reference.profile.lines

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        reference = self._reference
        outcome = self._attempt(replace(self._manner, policy=policy, seed=seed))
        if outcome is None:
            return Trial(math.inf)
        # A narrow format may take other branches. Set-up that overflows counts in a verdict's run.
        escapes = [x for x in outcome.profile.escapes if is_timed or x.kind != "floats"]
        self._require_followed(escapes, policy)
        error = float(self._error(outcome.profile.result, reference.profile.result))
        return Trial(
            math.inf if math.isnan(error) else error,
            outcome.profile.result,
            self._cost(outcome.profile),
        )

    def constants(self) -> list[str]:
        """The names in a script's result whose values no arithmetic changes, such as timings."""
        wide, noisy = self._reference.profile.result, self._noisy
        return [
            x for x in wide if noisy and not relative_error(noisy.profile.result.get(x), wide[x])
        ]

    @cached_property
    def _noisy(self) -> Outcome | None:
        """A run with noise in every operation, or None if the program survives none."""
        probes = (replace(self._manner, probe=Probe(noise=noise)) for noise in verdicts.NOISES)
        return next(filter(None, map(self._attempt, probes)), None)

    @cached_property
    def _wide(self) -> Outcome:
        outcome = self._run(self._manner)
        if outcome.failure is not None:
            raise outcome.failure
        return outcome

    @cached_property
    def _reference(self) -> Outcome:
        """The run in f64, once it is known that errors against it mean something."""
        wide = self._wide
        again = self._run(self._manner)
        self._varying = {
            k for k, x in wide.outputs.items() if relative_error(again.outputs.get(k), x)
        }
        if self._differs(again, wide):
            raise WaferbenchError(
                "Two runs in f64 gave different results, so no error can be measured. Seed the "
                "random numbers, or leave what varies out of the result (--result, --error)."
            )
        self._require_followed(wide.profile.escapes, Policy())
        if not wide.profile.lines:
            if wide.profile.escapes:
                raise verdicts.refusal(wide.profile.escapes)
            raise WaferbenchError(
                "No arithmetic on NumPy's floats was seen, so there is nothing to try."
            )
        names = (
            list(map(str, wide.profile.result)) if isinstance(wide.profile.result, Mapping) else []
        )
        if not self._responds():
            raise verdicts.unresponsive(names, wide.profile.lines[0].place)
        if self._is_guessed:
            self._require_main_work_judged(names)
        return wide

    def _responds(self) -> bool:
        return self._noisy is None or self._differs(self._noisy, self._wide)

    def _require_main_work_judged(self, names: Sequence[str]) -> None:
        """Refuse a guessed result on which none of the busiest lines has any effect."""
        lines = sorted(self._wide.profile.lines, key=lambda line: -line.operations)
        counts = np.cumsum([line.operations for line in lines])
        if counts[-1] < _LEAST_WORK:
            return
        busiest = [x.place for x in lines[: np.searchsorted(counts, _MAIN_SHARE * counts[-1]) + 1]]
        policy = Policy("f64", lines=dict.fromkeys(busiest, "e11m40"))
        probe = Probe(noise=verdicts.NOISES[0])
        probed = self._attempt(replace(self._manner, policy=policy, probe=probe))
        if probed and not self._differs(probed, self._wide):
            raise verdicts.beside_the_work(names, busiest[0])

    def _require_followed(self, escapes: Sequence[Escape], policy: Policy) -> None:
        new = [x for x in escapes if not (x.is_declared or replace(x, calls=0) in self._cleared)]
        if not new:
            return
        if self._is_guessed and (hiding := [x for x in new if x.kind in ("opaque", "elsewhere")]):
            raise verdicts.refusal(hiding)
        manner = replace(self._manner, policy=policy)
        plain = self._attempt(manner) if policy else self._wide

        def changes(with_outputs: bool, probe: Probe) -> bool:
            probed = self._attempt(replace(manner, probe=probe))
            if probed is None or plain is None or self._differs(probed, plain):
                return True
            steady = {name: x for name, x in plain.outputs.items() if name not in self._varying}
            return with_outputs and bool(relative_error(probed.outputs, steady))

        floats = [escape for escape in new if escape.kind == "floats"]
        calls = [escape for escape in new if escape not in floats]
        verdicts.require_no_influence(calls, partial(changes, self._is_guessed))
        most, formulas = (
            _SCALARS_PER_LAUNCH * self._wide.launches,
            plain.formula_lines if plain else (),
        )
        clocks = [x for x in floats if x.calls <= most and (x.file, x.line) not in formulas]
        try:
            others = [escape for escape in floats if escape not in clocks]
            verdicts.require_no_influence(others, partial(changes, self._is_guessed))
        except verdicts.NoVerdictError as refusal:
            raise verdicts.ScalarWorkError(str(refusal)) from None
        try:
            verdicts.require_no_influence(clocks, partial(changes, False))  # They may be printed.
        except verdicts.NoVerdictError as refusal:
            if self._responds():  # Or else the result may be nothing but a clock.
                raise verdicts.ScalarWorkError(str(refusal)) from None
            raise
        self._cleared |= {replace(escape, calls=0) for escape in new}

    def _differs(self, outcome: Outcome, other: Outcome) -> bool:
        """Whether the measure of the error can tell two runs apart."""
        reference = self._wide.profile.result
        if self._error is relative_error:
            return bool(relative_error(outcome.profile.result, other.profile.result))
        baseline = self._error(other.profile.result, reference)
        try:
            error = self._error(outcome.profile.result, reference)
        except (LookupError, TypeError, ValueError):  # A probe has left a part of it out.
            return True
        return not np.array_equal(error, baseline, equal_nan=True)

    def _attempt(self, manner: Manner) -> Outcome | None:
        """None if the run fails, or does not end."""
        most = MOST_GROWTH * self._wide.steps + 1000
        try:
            with np.errstate(all="ignore"):
                outcome = self._run(replace(manner, most_launches=most))
        except WaferbenchError:
            raise
        except (TooLongError, ProbeEnd, Exception):  # It ran in f64, so the manner is the cause.
            return None
        return None if outcome.failure else outcome


def following_scalar_work(
    subject_for: Callable[[bool], ArraySubject], follows_floats: bool
) -> ArraySubject:
    """A subject that follows Python's floats, if work on them reaches its result."""
    subject = subject_for(follows_floats)
    try:
        subject.lines()
    except verdicts.ScalarWorkError:
        if follows_floats:
            raise
        return subject_for(True)
    return subject


def trial_manner(follows_floats: bool) -> Manner:
    """The manner of a trial in f64."""
    return Manner(Policy(), has_shadows=False, follows_floats=follows_floats, is_trial=True)
