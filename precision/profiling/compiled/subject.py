"""A compiled program as something to try under many policies. Its reference is itself in f64."""

import math
import os
import stat
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from precision.policy import Policy
from precision.profiling.compiled import results
from precision.profiling.compiled.results import RAW_FORMATS, Results
from precision.profiling.compiled.runs import Executable
from precision.profiling.findings import Escape, Line, Profile
from precision.profiling.subjects import (
    MOST_GROWTH,
    ErrorMeasure,
    Trial,
    bytes_moved,
    relative_error,
)
from waferio.errors import WaferbenchError

PRINTED = "printed"

_FINE, _COARSE = "e11m46", ("e11m7", "e11m16")
_RESIDUE = 0.5  # A number that the fine format changes by this share is only f64's rounding.
_SCATTER = 1e-13  # What the order in which threads add may change.
_LEAST_SECONDS = 2
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Outcome:
    profile: Profile
    seconds: float
    failure: str | None
    results: Results
    files: Sequence[str]


class CompiledSubject:
    """The result is what is `named`: files that it writes, or words of the lines that it prints.

    By default it is all such numbers, but for timings, settings and residuals.
    """

    formats: Sequence[str] = ("bf16", "f16", "f32", "f64")
    cost_unit, follows_floats = "bytes moved", False

    def __init__(
        self, executable: Executable, named: Sequence[str], error: ErrorMeasure | None
    ) -> None:
        self._executable, self._named, self._error = executable, named, error or relative_error

    @property
    def escapes(self) -> Sequence[Escape]:
        return self._wide.profile.escapes

    def lines(self) -> list[Line]:
        return self._wide.profile.lines

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        reference, outcome = self.reference, self._attempt(policy, seed)
        if outcome is None:
            return Trial(math.inf)
        _require_followed(outcome.profile.escapes)
        found, wanted = _aligned(outcome.results, reference)
        error = float(self._error(found, wanted)) if found.keys() == wanted.keys() else math.inf
        return Trial(math.inf if math.isnan(error) else error, found, bytes_moved(outcome.profile))

    @cached_property
    def reference(self) -> Results:
        wide = self._wide
        _require_followed(wide.profile.escapes)
        if not wide.profile.lines:
            raise WaferbenchError("No arithmetic on floats was seen, so there is nothing to try.")
        found = {
            name: values
            for name, values in self._chosen(wide).items()
            if self._named or (values.dtype.kind in "fc" and values.any())  # Integers are counts.
        }
        unsteady = self._changed(found, Policy(), 0)
        if self._named and unsteady:
            raise WaferbenchError(
                f"Two runs in f64 gave different values of {min(unsteady)}, so no error can be "
                "measured. Seed the random numbers, or name another result with --result."
            )
        found = {name: values for name, values in found.items() if name not in unsteady}
        if found and not self._named:
            residues = self._changed(found, Policy(_FINE), _RESIDUE)
            found = {name: values for name, values in found.items() if name not in residues}
        changes = (self._changed(found, Policy(format), 0) for format in _COARSE)
        if not (responding := set().union(*changes) if found else set()):
            raise _no_result(wide.files)
        return {name: x for name, x in found.items() if self._named or name in responding}

    @cached_property
    def _wide(self) -> _Outcome:
        outcome = self._run(Policy(), 0, 0)
        if outcome.failure:
            has_input = _rewound_input() != subprocess.DEVNULL
            hint = "" if has_input else " If it reads standard input, give that as < FILE."
            raise WaferbenchError(f"The program fails in f64. {outcome.failure}{hint}")
        return outcome

    def _chosen(self, outcome: _Outcome) -> Results:
        chosen: Results = {}
        for word in self._named:
            file = _split(word)[0]
            own = {
                name: values
                for name, values in outcome.results.items()
                if name in (file, word)
                or name.startswith((f"{file} ", f"{file}:"))
                or (name.startswith(f"{PRINTED} ") and word.lower() in name.lower())
            }
            if not own:
                known = ", ".join(list(outcome.results)[:8] or outcome.files) or "nothing"
                raise WaferbenchError(
                    f"--result {word} is no file of numbers that the program writes, and no word "
                    f"of a line that it prints. It gives {known}. Name a file of bare floats as "
                    "FILE:f64 or FILE:f32."
                )
            chosen |= _without_timings(own) or own
        return chosen or _without_timings(outcome.results)

    def _changed(self, reference: Results, policy: Policy, share: float) -> set[str]:
        """The results that a policy changes by more than a share of their size."""
        if (outcome := self._attempt(policy)) is None:
            return set() if share else set(reference)
        found, wanted = _aligned(outcome.results, reference)
        errors = {name: relative_error(found.get(name), values) for name, values in wanted.items()}
        return {name for name, error in errors.items() if error > max(share, _SCATTER)}

    def _attempt(self, policy: Policy, seed: int = 0) -> _Outcome | None:
        """None if the run fails, or does not end."""
        wide = self._wide
        outcome = self._run(policy, seed, MOST_GROWTH * wide.seconds + _LEAST_SECONDS)
        is_long = (
            sum(outcome.profile.operations) > MOST_GROWTH * sum(wide.profile.operations) + 1000
        )
        return None if outcome.failure or is_long else outcome

    def _run(self, policy: Policy, seed: int, most_seconds: float) -> _Outcome:
        raw = {file: format for file, format in map(_split, self._named) if format}
        with (
            tempfile.TemporaryFile() as stdout,
            self._executable.run(
                policy,
                seed,
                most_seconds=most_seconds,
                stdin=_rewound_input(),
                stdout=stdout,
                stderr=subprocess.DEVNULL if most_seconds else None,
            ) as run,
        ):
            stdout.seek(0)
            found = results.in_text(stdout.read().decode(errors="replace"), PRINTED)
            for name, path in () if run.failure else run.files.items():
                found |= results.in_file(path, name, raw.get(name))
        return _Outcome(run.profile, run.seconds, run.failure, found, list(run.files))


def _without_timings(found: Results) -> Results:
    return {name: values for name, values in found.items() if not results.is_timing(name)}


def _split(word: str) -> tuple[str, str | None]:
    """A file's name as a run gives it, and any format of its bare floats."""
    file, _, format = word.rpartition(":")
    is_raw = format.lower() in RAW_FORMATS
    return os.path.relpath(file if is_raw else word or "."), format.lower() if is_raw else None


def _rewound_input() -> int:
    """Standard input, if it is a file, which each trial can read again."""
    try:
        is_file = stat.S_ISREG(os.fstat(0).st_mode)
    except OSError:
        is_file = False
    return os.lseek(0, 0, os.SEEK_SET) if is_file else subprocess.DEVNULL


def _aligned(found: Results, reference: Results) -> tuple[Results, Results]:
    """Of a log that has another length, as an iteration's may, the last entries count."""
    found, wanted = {name: found[name] for name in reference if name in found}, dict(reference)
    for name, values in found.items():
        if name.startswith(f"{PRINTED} ") and values.shape != reference[name].shape:
            found[name], wanted[name] = values[-1:], reference[name][-1:]
    return found, wanted


def _require_followed(escapes: Sequence[Escape]) -> None:
    if undeclared := [escape for escape in escapes if not escape.is_declared]:
        listed = "; ".join(map(str, undeclared[:_MOST_NAMED]))
        called = dict.fromkeys(own.function for own in undeclared if " " not in own.function)
        raise WaferbenchError(
            f"No verdict: work that was not followed could change the result. {listed}. Build it "
            f"with precision-cc too, or give --wide {' '.join(called) or 'FUNCTION'} if it is to "
            "stay in full precision."
        )


def _no_result(files: Sequence[str]) -> WaferbenchError:
    way = f"name a file of bare floats, as in --result {files[0]}:f64" if files else "write it"
    return WaferbenchError(
        "No verdict: no number that the program prints or writes both repeats itself and responds "
        f"to rounding. Seed its random numbers, and print its result with more digits, or {way}."
    )
