"""A script or an application, as something to profile or to try under many policies."""

import ast
import contextlib
import io
import math
import re
import runpy
import sys
import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from emu.experiment import Experiment
from emu.ranks.process import world
from precision.policy import Policy
from precision.profiling.arrays.runs import Manner, Outcome, as_main, run_script, script_source
from precision.profiling.arrays.session import TooLongError
from precision.profiling.findings import Line
from precision.profiling.subjects import (
    MOST_GROWTH,
    ArraySubject,
    ErrorMeasure,
    Subject,
    Trial,
    relative_error,
)
from waferio.errors import DoesNotFitError, NonFiniteError, WaferbenchError, unknown_name

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan\b|inf\b)", re.I)
_ON_HOST = {
    "machine": "host",
    "set": (),
    "cores": None,
    "chips": 1,
    "engine": "fast",
    "trace": False,
}


@dataclass(frozen=True)
class Program:
    path: Path
    arguments: Sequence[str]

    @classmethod
    def named(cls, name: str, arguments: Sequence[str]) -> "Program":
        """A file, or else an application, such as apps.swe."""
        spec = (
            find_spec(name)
            if re.fullmatch(r"apps\.\w+", name) and not Path(name).exists()
            else None
        )
        return cls(
            Path(spec.origin).with_name("__main__.py") if spec and spec.origin else Path(name),
            arguments,
        )

    @cached_property
    def uses_devices(self) -> bool:
        nodes = list(ast.walk(ast.parse(script_source(self.path))))
        names = [alias.name for x in nodes if isinstance(x, ast.Import) for alias in x.names]
        names += [x.module or "" for x in nodes if isinstance(x, ast.ImportFrom)]
        return any(each.partition(".")[0] in ("emu", "apps") for each in names)

    def profile(self, manner: Manner) -> Outcome:
        if self.uses_devices:
            return _profile_of_devices(self, manner)
        outcome = run_script(self.path, self.arguments, manner)
        if outcome.profile.lines or outcome.failure or manner.follows_floats:
            return outcome
        print("No arithmetic on arrays was seen, so it runs again with --floats.", file=sys.stderr)
        return self.profile(replace(manner, follows_floats=True))

    def subject(self, results: Sequence[str], error: str | None, follows_floats: bool) -> Subject:
        if world().size > 1:
            raise WaferbenchError(
                "This command runs a program many times, in one process. Leave out mpirun."
            )
        measure = _function_named(error) if error and ":" in error else None
        if self.uses_devices:
            return _DeviceSubject(self, measure, None if measure else error)
        if error and not measure:
            raise WaferbenchError(
                f"--error {error} names no function. Write it as FILE.py:FUNCTION."
            )

        wide = Manner(Policy(), has_shadows=False, follows_floats=follows_floats)
        first, _ = self._quietly(wide)
        if not (first.profile.lines or follows_floats):
            return self.subject(results, error, follows_floats=True)
        if first.failure is not None:
            sys.exit(script_failure("The script fails in f64", first.failure))
        for name in results:
            if name not in first.profile.result:
                raise unknown_name("global float of the script", name, first.profile.result)
        names = results or self._telling_globals(first, wide)
        print(f"The result is {', '.join(names) or 'the numbers that it prints'}.", file=sys.stderr)

        def run(manner: Manner) -> Outcome:
            outcome, printed = self._quietly(manner)
            found = {name: outcome.profile.result.get(name) for name in names}
            numbers = enumerate(_NUMBER.findall(printed), 1)
            outcome.profile.result = found or {f"printed {n}": float(x) for n, x in numbers}
            return outcome

        if not run(wide).profile.result:
            raise WaferbenchError(
                "The script leaves no result in a global array, and prints no number, so it has no "
                "error. Print one."
            )
        return ArraySubject(run, follows_floats, measure)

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


class _DeviceSubject:
    """Errors are taken on the host, where it is quicker, except in the trials that are timed."""

    cost_unit = "cycles"

    def __init__(self, program: Program, measure: ErrorMeasure | None, key: str | None) -> None:
        self._program, self._measure, self._key = program, measure or relative_error, key

    @cached_property
    def formats(self) -> Sequence[str]:
        """A wafer takes one 16-bit format in a program."""
        experiment = _run(self._program, {}, None, quietly=True)
        return ArraySubject.formats if experiment.summary.cycles is None else ("f16", "f32")

    def lines(self) -> list[Line]:
        return _run(self._program, _ON_HOST | {"profile": True}, Policy("f64"), True).profile.lines

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        options = ({} if is_timed else _ON_HOST) | ({"seed": seed} if seed else {})
        try:
            experiment = _run(self._program, options, policy, quietly=True)
        except (NonFiniteError, DoesNotFitError):
            return Trial(math.inf)
        if seed and experiment.draws_data:
            raise WaferbenchError(
                "The program draws random data on its device, which would differ from sample to "
                "sample. Make them on the host, and use device.array."
            )
        result, summary = experiment.sent(), experiment.summary
        error = (
            _looked_up(vars(summary), self._key)
            if self._key
            else self._measure(result, self._reference)
        )
        return Trial(error, result, summary.cycles or 0)

    @cached_property
    def _reference(self) -> Any:
        if sent := _run(
            self._program, _ON_HOST, Policy("f64", "nearest-even"), quietly=True
        ).sent():
            return sent
        raise WaferbenchError(
            "The program sends no array to the host, so it has no error. Gather its result."
        )


def _run(
    program: Program, options: dict[str, Any], policy: Policy | None, quietly: bool
) -> Experiment:
    """Its run folder is a passing one."""
    code = compile(
        script_source(program.path), str(program.path.absolute()), "exec", dont_inherit=True
    )
    with contextlib.ExitStack() as stack:
        folder = world().broadcast(stack.enter_context(tempfile.TemporaryDirectory()))
        names = stack.enter_context(as_main(program.path, program.arguments))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO() if quietly else sys.stdout))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO() if quietly else sys.stderr))
        experiment = Experiment(
            {"out": Path(folder), "force": True, "as_json": False} | options, policy
        )
        with experiment.running():
            exec(code, names)
            experiment.finish()
    return experiment


def _profile_of_devices(program: Program, manner: Manner) -> Outcome:
    if not manner.has_shadows:
        raise WaferbenchError(
            "A profile of kernels has shadows. For op-mode alone, run with --format or --policy."
        )
    options = {"profile": True} | ({"seed": manner.seed} if manner.seed else {})
    try:
        return Outcome(_run(program, options, manner.policy, quietly=False).profile, 0)
    except NonFiniteError as error:
        if error.profile is None:
            raise
        return Outcome(error.profile, 0, error)


def script_failure(heading: str, error: Exception) -> str:
    """Its traceback, without the profiler's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        each for each in report.stack if "/precision/profiling/" not in each.filename
    ]
    return f"{heading}:\n" + "".join(report.format()).rstrip()


def _function_named(spec: str) -> ErrorMeasure:
    file, _, name = spec.rpartition(":")
    script_source(Path(file))
    functions = {key: x for key, x in runpy.run_path(file).items() if callable(x)}
    if name not in functions:
        raise unknown_name(f"function of {file}", name, functions)
    measure: ErrorMeasure = functions[name]
    return measure


def _looked_up(summary: Any, key: str) -> float:
    for part in key.split("."):
        if not isinstance(summary, dict) or part not in summary:
            raise unknown_name(
                "key of the summary", part, summary if isinstance(summary, dict) else []
            )
        summary = summary[part]
    if not isinstance(summary, int | float):
        raise WaferbenchError(f"--error {key} is {summary!r} in the summary. Name a number.")
    return abs(summary) if math.isfinite(summary) else math.inf
