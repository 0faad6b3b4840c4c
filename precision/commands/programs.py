"""A script or an application, as something to profile or to try under many policies."""

import ast
import contextlib
import io
import math
import re
import runpy
import sys
import tempfile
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
from precision.profiling.findings import Line
from precision.profiling.subjects import ArraySubject, ErrorMeasure, Subject, Trial, relative_error
from waferio.errors import DoesNotFitError, NonFiniteError, WaferbenchError, unknown_name

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan|inf)\b", re.I)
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

        def run(manner: Manner) -> Outcome:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                outcome = run_script(self.path, self.arguments, manner)
            if not outcome.failure:
                outcome.profile.result = _results(
                    outcome.profile.result, results, printed.getvalue()
                )
            return outcome

        follows_floats = (
            follows_floats or not run(Manner(Policy(), has_shadows=False)).profile.lines
        )
        return ArraySubject(run, follows_floats, measure)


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


def _results(found: dict[str, Any], names: Sequence[str], printed: str) -> dict[str, Any]:
    """The named globals; or else all that hold floats; or else the numbers that were printed."""
    for name in names:
        if name not in found:
            raise unknown_name("global array or number of the script", name, found)
    if found:
        return {name: found[name] for name in names or found}
    if numbers := _NUMBER.findall(printed):
        return {f"printed {n}": float(each) for n, each in enumerate(numbers, 1)}
    raise WaferbenchError(
        "The script leaves no global array and prints no number, so it has no error. Print one."
    )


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
