"""A script that computes with NumPy, and which of its numbers count as its result."""

import contextlib
import io
import math
import sys
import traceback
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emu.mpi.process import world
from emu.mpi.world import RankError
from precision.policy import Policy
from precision.profiling import verdicts
from precision.profiling.arrays.outputs import numbers_in
from precision.profiling.arrays.probes import Probe
from precision.profiling.arrays.runs import Outcome, run_script
from precision.profiling.arrays.session import Manner, TooLongError, is_users_file
from precision.profiling.ranks import merged_profile
from precision.profiling.subjects import (
    MOST_GROWTH,
    ArraySubject,
    ErrorMeasure,
    Subject,
    following_scalar_work,
    relative_error,
    trial_manner,
)
from waferio.errors import WaferbenchError, unknown_name
from waferio.trial_files import diverted_writes

PRINTED = "printed"

_FINE_FORMAT = "e11m46"  # A number that this changes by the share below is only f64's rounding.
_RESIDUE = 0.5
_MOST_NAMED = 8


class _Printout(io.StringIO):
    """What a script prints, and which of its lines printed each piece."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[tuple[object, str]] = []

    def write(self, text: str) -> int:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        users = (x for x in frames if is_users_file(x.f_code.co_filename))
        self.pieces.append((tuple((x.f_code.co_filename, x.f_lineno) for x in users), text))
        return len(text)

    def text(self, lines: Collection[object] | None) -> str:
        """What those lines have printed, or with None, all."""
        return "".join(text for line, text in self.pieces if lines is None or line in lines)


@dataclass(frozen=True)
class _Judged:
    """Which numbers are a script's result."""

    names: Sequence[str]  # Of globals, and of what is saved, written or plotted.
    printing_lines: Collection[object] | None = ()  # None stands for all.
    left_out: Collection[str] = ()
    results: tuple[str, ...] = ()  # As the user has named them.


@dataclass(frozen=True)
class ArrayProgram:
    path: Path
    arguments: Sequence[str]
    packages: tuple[str, ...] = ()  # Installed ones, which are followed like the script.

    def profile(self, manner: Manner) -> Outcome:
        """The profile of all ranks."""
        ranks = world()
        with diverted_writes():
            outcome = self._run(manner)
        if ranks.size > 1:
            if outcome.failure is not None:  # The others may be waiting for this rank's messages.
                heading = f"The script failed on rank {ranks.rank}"
                raise RankError(script_failure(heading, outcome.failure))
            ranks.agree("the end of the script")
            own = replace(outcome.profile, result=None, make_reference=type(None))
            outcome.profile = merged_profile(
                *zip(*ranks.everyones((own, outcome.account)), strict=True)
            )
        if outcome.profile.lines or outcome.failure or manner.follows_floats:
            return outcome
        if ranks.rank == 0:
            print(
                "No arithmetic on arrays was seen, so it runs again with --floats.", file=sys.stderr
            )
        return self.profile(replace(manner, follows_floats=True))

    def subject(
        self, results: Sequence[str], measure: ErrorMeasure | None, follows_floats: bool
    ) -> Subject:
        subject = following_scalar_work(partial(self._subject, results, measure), follows_floats)
        floats = " Python's floats are followed, as with --floats." * subject.follows_floats
        print(f"The result is {_described(subject.reference)}.{floats}", file=sys.stderr)
        return subject

    def _subject(
        self, results: Sequence[str], measure: ErrorMeasure | None, follows_floats: bool
    ) -> ArraySubject:
        wide = replace(trial_manner(follows_floats), results=tuple(results))
        first, printout = self._quietly(wide)
        if not (first.profile.lines or follows_floats):
            return self._subject(results, measure, follows_floats=True)
        if first.failure is not None:
            sys.exit(script_failure("The script fails in f64", first.failure))
        if results:
            parts = [part for name in results for part in _parts_of(name, first)]
            judged = _Judged(parts, results=tuple(results))
        else:
            judged = self._guessed(first, printout, wide, measure is None)
        if not _result(judged, first, printout):
            if first.profile.escapes:
                raise verdicts.refusal(first.profile.escapes)
            raise WaferbenchError(
                "The script leaves no result in a global array, and prints no number, so it has no "
                "error. Print one."
            )
        run = partial(self._judged_by, judged)
        return ArraySubject(run, follows_floats, measure, is_guessed=not (results or measure))

    def _guessed(
        self, first: Outcome, printout: _Printout, wide: Manner, is_by_default: bool
    ) -> _Judged:
        """The globals, the saved arrays, and what is put out besides any log of the progress.

        Without such globals, logs count too, and plots and tables do if nothing is saved either.
        """
        limited = replace(wide, most_launches=MOST_GROWTH * first.steps + 1000)
        telling = self._telling_globals(first, limited)
        names = [*telling, *first.saved]
        shown = [x for x, values in first.shown.items() if not names or values.size == 1]
        lines = {line for line, _ in printout.pieces}
        once = {line for line in lines if _is_printed_once(line, printout)} if telling else None
        if not is_by_default:
            return _Judged(names, once)
        judged = _Judged([*names, *shown], once)
        reference = _result(judged, first, printout)
        doubtful = {name: x for name, x in reference.items() if name not in names}
        left_out = self._meaningless(judged, doubtful, shown, limited) if doubtful else set()
        if left_out == reference.keys():  # It will be refused. The inputs must not hide that.
            return judged
        # Globals that no function changes may still be the state of a loop outside any function.
        return _Judged(list(dict.fromkeys([*first.profile.result, *judged.names])), once, left_out)

    def _meaningless(
        self, judged: _Judged, reference: dict[str, Any], shown: Sequence[str], limited: Manner
    ) -> set[str]:
        """The settings, timings, residuals and histories among the numbers of `reference`."""

        def changes(manner: Manner) -> dict[str, float]:
            """The relative change of each number, if they all come again."""
            with contextlib.suppress(TooLongError):
                result = self._judged_by(judged, manner).profile.result
                if result.keys() - judged.names == reference.keys() - judged.names:
                    return {x: relative_error(result[x], reference[x]) for x in reference}
            return {}

        # Clocks and settings do not respond to rounding, and a residual is nothing but rounding.
        probes = (replace(limited, probe=Probe(noise=noise)) for noise in verdicts.NOISES)
        noisy = next(filter(None, map(changes, probes)), {})
        left_out = {name for name, change in noisy.items() if not change}
        if extras := set(reference if judged.printing_lines is not None else shown) - left_out:
            unsteady = {name for name, change in changes(limited).items() if change}
            fine = changes(replace(limited, policy=Policy(_FINE_FORMAT)))
            residues = {x for x in fine if fine[x] > _RESIDUE or not np.any(reference[x])}
            left_out |= extras & (unsteady | residues)
        if histories := {name for name in shown if reference[name].size > 1} - left_out:
            narrow = changes(replace(limited, policy=Policy("e11m23")))
            left_out |= {x for x in histories if narrow.get(x) == math.inf}  # Of another length.
        return left_out

    def _judged_by(self, judged: _Judged, manner: Manner) -> Outcome:
        outcome, printout = self._quietly(replace(manner, results=judged.results))
        outcome.profile.result = _result(judged, outcome, printout)
        written = {name: x for name, x in outcome.shown.items() if name.startswith("written")}
        outcome.outputs |= outcome.saved | written | _numbers(printout.text(None))
        return outcome

    def _quietly(self, manner: Manner) -> tuple[Outcome, _Printout]:
        with (
            contextlib.redirect_stdout(_Printout()) as printout,
            diverted_writes(),
        ):
            return self._run(manner), printout

    def _run(self, manner: Manner) -> Outcome:
        return run_script(self.path, self.arguments, replace(manner, packages=self.packages))

    def _telling_globals(self, first: Outcome, wide: Manner) -> list[str]:
        """None, if they are only inputs, which its functions' arithmetic leaves alone."""
        functions = {line.function for line in first.profile.lines} - {"<module>"}
        if functions:
            policy = Policy("f64", functions=dict.fromkeys(functions, "e11m40"))
            probing = replace(wide, policy=policy, probe=Probe(noise=verdicts.NOISES[-1]))
            with contextlib.suppress(TooLongError):
                result = self._quietly(probing)[0].profile.result
                if not relative_error(result, first.profile.result):
                    return []
        return list(first.profile.result)


def _result(judged: _Judged, outcome: Outcome, printout: _Printout) -> dict[str, Any]:
    kept = outcome.profile.result | outcome.saved | outcome.shown
    for floats in outcome.named.values():
        kept |= floats
    found = {name: kept.get(name) for name in judged.names}
    found |= _numbers(printout.text(judged.printing_lines))
    return {name: value for name, value in found.items() if name not in judged.left_out}


def _numbers(text: str) -> dict[str, float]:
    return {f"{PRINTED} {count}": number for count, number in enumerate(numbers_in(text), 1)}


def _is_printed_once(line: object, printout: _Printout) -> bool:
    return sum(text.endswith("\n") for place, text in printout.pieces if place == line) <= 1


def _parts_of(name: str, outcome: Outcome) -> list[str]:
    """The floats that a name covers: a variable itself, those in it, or those in a file."""
    if parts := list(outcome.named[name]):
        return parts
    error = WaferbenchError(
        f"{unknown_name('result of the script', name, outcome.profile.result)} A local is named as "
        "FUNCTION.NAME, and a file that the script writes as FILE or FILE:VARIABLE."
    )
    if escapes := outcome.profile.escapes:
        raise WaferbenchError(f"{error} {verdicts.refusal(escapes)}")
    raise error


def _described(result: dict[str, Any]) -> str:
    names = [name for name in result if not name.startswith(f"{PRINTED} ")]
    words = names[:_MOST_NAMED]
    if len(names) > len(words):
        words.append(f"{len(names) - len(words):,} more arrays")
    if len(names) < len(result):
        words.append("the numbers that it prints")
    return ", ".join(words)


def script_failure(heading: str, error: Exception) -> str:
    """Its traceback, without the profiler's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        each for each in report.stack if "/precision/profiling/" not in each.filename
    ]
    return f"{heading}:\n" + "".join(report.format()).rstrip()
