"""A script that computes with NumPy, and which of its numbers count as its result."""

import contextlib
import io
import re
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from precision.policy import Policy
from precision.profiling.arrays.runs import Manner, Outcome, run_script
from precision.profiling.arrays.session import TooLongError
from precision.profiling.subjects import (
    MOST_GROWTH,
    ArraySubject,
    ErrorMeasure,
    Subject,
    relative_error,
)
from waferio.errors import WaferbenchError, unknown_name

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan\b|inf\b)", re.I)


@dataclass(frozen=True)
class ArrayProgram:
    path: Path
    arguments: Sequence[str]

    def profile(self, manner: Manner) -> Outcome:
        outcome = run_script(self.path, self.arguments, manner)
        if outcome.profile.lines or outcome.failure or manner.follows_floats:
            return outcome
        print("No arithmetic on arrays was seen, so it runs again with --floats.", file=sys.stderr)
        return self.profile(replace(manner, follows_floats=True))

    def subject(
        self, results: Sequence[str], measure: ErrorMeasure | None, follows_floats: bool
    ) -> Subject:
        wide = Manner(Policy(), has_shadows=False, follows_floats=follows_floats)
        first, _ = self._quietly(wide)
        if not (first.profile.lines or follows_floats):
            return self.subject(results, measure, follows_floats=True)
        if first.failure is not None:
            sys.exit(script_failure("The script fails in f64", first.failure))
        for name in results:
            if name not in first.profile.result:
                raise unknown_name("global float of the script", name, first.profile.result)
        names = results or self._telling_globals(first, wide)
        print(f"The result is {', '.join(names) or 'the numbers that it prints'}.", file=sys.stderr)
        if not self._judged_by(names, wide).profile.result:
            raise WaferbenchError(
                "The script leaves no result in a global array, and prints no number, so it has no "
                "error. Print one."
            )
        return ArraySubject(partial(self._judged_by, names), follows_floats, measure)

    def _judged_by(self, names: Sequence[str], manner: Manner) -> Outcome:
        """Its result is those globals, or without any, the numbers that it prints."""
        outcome, printed = self._quietly(manner)
        found = {name: outcome.profile.result.get(name) for name in names}
        numbers = enumerate(_NUMBER.findall(printed), 1)
        outcome.profile.result = found or {f"printed {n}": float(x) for n, x in numbers}
        return outcome

    def _quietly(self, manner: Manner) -> tuple[Outcome, str]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            return run_script(self.path, self.arguments, manner), printed.getvalue()

    def _telling_globals(self, first: Outcome, wide: Manner) -> list[str]:
        """None, if they are only inputs, which its functions' arithmetic leaves alone."""
        functions = {each.function for each in first.profile.lines} - {"<module>"}
        if functions:
            policy = Policy("f64", functions=dict.fromkeys(functions, "e11m40"))
            limited = replace(wide, policy=policy, most_launches=MOST_GROWTH * first.launches)
            with contextlib.suppress(TooLongError):
                result = self._quietly(limited)[0].profile.result
                if not relative_error(result, first.profile.result):
                    return []
        return list(first.profile.result)


def script_failure(heading: str, error: Exception) -> str:
    """Its traceback, without the profiler's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        each for each in report.stack if "/precision/profiling/" not in each.filename
    ]
    return f"{heading}:\n" + "".join(report.format()).rstrip()
