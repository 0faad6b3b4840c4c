"""A script that computes with NumPy, and which of its numbers count as its result."""

import contextlib
import io
import re
import sys
import traceback
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from emu.ranks.process import world
from emu.ranks.world import RankError
from precision.policy import Policy
from precision.profiling import verdicts
from precision.profiling.arrays.probes import Probe
from precision.profiling.arrays.runs import Outcome, run_script
from precision.profiling.arrays.session import Manner, TooLongError, is_users_file
from precision.profiling.ranks import merged_profile
from precision.profiling.subjects import (
    MOST_GROWTH,
    ArraySubject,
    ErrorMeasure,
    Subject,
    relative_error,
    trial_manner,
)
from waferio.errors import WaferbenchError, unknown_name
from waferio.trial_files import diverted_writes

PRINTED = "printed"

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan\b|inf\b)", re.I)
_TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d\.\d+")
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

    names: Sequence[str]  # Of globals, and of saved arrays.
    printing_lines: Collection[object] | None = ()  # None stands for all.
    left_out: Collection[str] = ()


@dataclass(frozen=True)
class ArrayProgram:
    path: Path
    arguments: Sequence[str]

    def profile(self, manner: Manner) -> Outcome:
        """The profile of all ranks."""
        ranks = world()
        with diverted_writes():
            outcome = run_script(self.path, self.arguments, manner)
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
        wide = trial_manner(follows_floats)
        first, printout = self._quietly(wide)
        if not (first.profile.lines or follows_floats):
            return self.subject(results, measure, follows_floats=True)
        if first.failure is not None:
            sys.exit(script_failure("The script fails in f64", first.failure))
        if results:
            judged = _Judged([x for name in results for x in _parts_of(name, first)])
        else:
            judged = self._guessed(first, printout, wide, measure is None)
        found = _result(judged, first, printout)
        if not found:
            if first.profile.escapes:
                raise verdicts.refusal(first.profile.escapes)
            raise WaferbenchError(
                "The script leaves no result in a global array, and prints no number, so it has no "
                "error. Print one."
            )
        print(f"The result is {_described(found)}.", file=sys.stderr)
        run = partial(self._judged_by, judged)
        return ArraySubject(run, follows_floats, measure, is_guessed=not (results or measure))

    def _guessed(
        self, first: Outcome, printout: _Printout, wide: Manner, is_by_default: bool
    ) -> _Judged:
        """The globals, the saved arrays, and what is printed outside any log of the progress."""
        limited = replace(wide, most_launches=MOST_GROWTH * first.steps + 1000)
        names = [*self._telling_globals(first, limited), *first.outputs]
        if len(names) == len(first.outputs):
            judged = _Judged(names, None)
        else:
            lines = {line for line, _ in printout.pieces}
            judged = _Judged(names, {x for x in lines if _is_printed_once(x, printout)})
        reference = _result(judged, first, printout)
        printed = [name for name in reference if name.startswith(f"{PRINTED} ")]
        if not (is_by_default and printed):
            return judged

        def changes(manner: Manner) -> dict[str, float]:
            """The relative change of each printed number, if they all come again."""
            with contextlib.suppress(TooLongError):
                result = self._judged_by(judged, manner).profile.result
                if result.keys() == reference.keys():
                    return {x: relative_error(result[x], reference[x]) for x in printed}
            return {}

        # Clocks and settings do not respond to rounding, and a residual is nothing but rounding.
        probes = (replace(limited, probe=Probe(noise=noise)) for noise in verdicts.NOISES)
        noisy = next(filter(None, map(changes, probes)), {})
        left_out = {name for name, change in noisy.items() if not change}
        if judged.printing_lines is not None:
            left_out |= {name for name, change in changes(limited).items() if change}
            fine = changes(replace(limited, policy=Policy(_FINE_FORMAT)))
            left_out |= {x for x, change in fine.items() if change > _RESIDUE or not reference[x]}
        return judged if left_out == reference.keys() else replace(judged, left_out=left_out)

    def _judged_by(self, judged: _Judged, manner: Manner) -> Outcome:
        outcome, printout = self._quietly(manner)
        outcome.profile.result = _result(judged, outcome, printout)
        outcome.outputs = outcome.outputs | _numbers(printout.text(None))
        return outcome

    def _quietly(self, manner: Manner) -> tuple[Outcome, _Printout]:
        with (
            contextlib.redirect_stdout(_Printout()) as printout,
            diverted_writes(),
        ):
            return run_script(self.path, self.arguments, manner), printout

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
    kept = outcome.profile.result | outcome.outputs
    found = {name: kept.get(name) for name in judged.names}
    found |= _numbers(printout.text(judged.printing_lines))
    return {name: value for name, value in found.items() if name not in judged.left_out}


def _numbers(text: str) -> dict[str, float]:
    numbers = _NUMBER.findall(_TIME_OF_DAY.sub("", text))
    return {f"{PRINTED} {count}": float(number) for count, number in enumerate(numbers, 1)}


def _is_printed_once(line: object, printout: _Printout) -> bool:
    return sum(text.endswith("\n") for place, text in printout.pieces if place == line) <= 1


def _parts_of(name: str, outcome: Outcome) -> list[str]:
    """The floats that a name covers: a global itself, or those in it."""
    known = outcome.profile.result
    if parts := [x for x in known if x == name or x.startswith((f"{name}[", f"{name}."))]:
        return parts
    error = unknown_name("global float of the script", name, known)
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
