"""A script or an application that computes on a device, under the profiler's options."""

import contextlib
import io
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from emu.api.device import Device
from emu.mpi.process import world
from emu.runtime.experiment import Experiment
from precision.policy import Policy
from precision.profiling import verdicts
from precision.profiling.arrays.runs import Outcome
from precision.profiling.arrays.session import Manner
from precision.profiling.findings import Escape, Line
from precision.profiling.subjects import (
    ArraySubject,
    ErrorMeasure,
    Trial,
    relative_error,
)
from waferio.errors import DoesNotFitError, NonFiniteError, WaferbenchError, unknown_name
from waferio.scripts import as_main, script_source
from waferio.trial_files import diverted_writes

_ON_HOST = {
    "machine": "host",
    "set": (),
    "cores": None,
    "chips": 1,
    "engine": "fast",
    "trace": False,
    "memory": None,
    "schedule": None,
}


@dataclass(frozen=True)
class DeviceProgram:
    path: Path
    arguments: Sequence[str]

    @property
    def is_application(self) -> bool:
        return self.path.match("apps/*/__main__.py")

    def profile(self, manner: Manner) -> Outcome:
        if not manner.has_shadows:
            raise WaferbenchError(
                "A profile of kernels has shadows. For op-mode alone, run with --format or "
                "--policy."
            )
        options = {"profile": True} | _seeded(manner.seed)
        try:
            return Outcome(self._run(Experiment(options, manner.policy)).profile, 0)
        except NonFiniteError as error:
            if error.profile is None:
                raise
            return Outcome(error.profile, 0, error)

    def quietly(self, options: dict[str, Any], policy: Policy | None) -> Experiment:
        with _silence():
            return self._run(Experiment(options, policy))

    def devices(self) -> list[Device]:
        """The devices that the program makes, even if it overflows or does not fit."""
        experiment = Experiment({}, None, keeps_arrays=False)
        with _silence(), contextlib.suppress(NonFiniteError, DoesNotFitError):
            self._run(experiment)
        return experiment.devices

    def _run(self, experiment: Experiment) -> Experiment:
        """Run the program in a passing run folder, and away from the user's files."""
        source = script_source(self.path)
        code = compile(source, str(self.path.absolute()), "exec", dont_inherit=True)
        with contextlib.ExitStack() as stack:
            folder = world().broadcast(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(diverted_writes(exempt=[Path(folder)]))
            names = stack.enter_context(as_main(self.path, self.arguments))
            stack.enter_context(contextlib.redirect_stdout(sys.stdout))  # It may replace these.
            stack.enter_context(contextlib.redirect_stderr(sys.stderr))
            passing = {"out": Path(folder), "force": True, "as_json": False}
            experiment.options = passing | experiment.options
            with experiment.running():
                exec(code, names)
                experiment.finish()
        return experiment


class DeviceSubject:
    """Trials that are not timed run on the host, which has every format, and is quicker."""

    follows_floats = False
    cost_unit = "cycles"
    escapes: Sequence[Escape] = ()  # A device runs only what is recorded.

    def __init__(
        self, program: DeviceProgram, measure: ErrorMeasure | None, key: str | None
    ) -> None:
        self._program, self._measure, self._key = program, measure or relative_error, key
        self._is_checked = False
        self._has_own_error = program.is_application and not (measure or key)

    @property
    def formats(self) -> Sequence[str]:
        return [name for name in ArraySubject.formats if self._machine_has(name)]

    @property
    def has_cycles(self) -> bool:
        return any(device.has_cores for device in self._devices)

    def require(self, formats: Sequence[str]) -> None:
        if lacking := [name for name in formats if not self._machine_has(name)]:
            raise WaferbenchError(
                f"The program's machine has no {lacking[0]}. Leave it out of --formats, or give "
                "the program --machine host."
            )

    def lines(self) -> list[Line]:
        return self._program.quietly(_ON_HOST | {"profile": True}, Policy("f64")).profile.lines

    def trial(self, policy: Policy, seed: int = 0, is_timed: bool = False) -> Trial:
        options = ({} if is_timed else _ON_HOST) | _seeded(seed)
        try:
            experiment = self._program.quietly(options, policy)
        except (NonFiniteError, DoesNotFitError):
            return Trial(math.inf)
        if seed and experiment.draws_data:
            raise WaferbenchError(
                "The program draws random data on its device, which would differ from sample to "
                "sample. Make them on the host, and use device.array."
            )
        return self._judged(experiment)

    def timed(self, policy: Policy) -> Trial | WaferbenchError:
        """An application's own error comes first, as it may scale its arrays to suit a format."""
        try:
            experiment = self._program.quietly({}, policy)
        except WaferbenchError as refusal:  # Such as of two formats that the machine cannot mix.
            return refusal
        if self._has_own_error and experiment.summary.error is not None:
            return Trial(experiment.summary.error, None, experiment.cycles)
        return self._judged(experiment)

    def _judged(self, experiment: Experiment) -> Trial:
        result = experiment.sent()
        if self._key:
            self._require_response(self._key)
            error = _looked_up(vars(experiment.summary), self._key)
        else:
            error = self._measure(result, self._reference)
        return Trial(error, result, experiment.cycles)

    def _machine_has(self, format: str) -> bool:
        return all(device.has(format) for device in self._devices)

    @cached_property
    def _devices(self) -> list[Device]:
        return self._program.devices()

    def _require_response(self, key: str) -> None:
        """Refuse a number of the summary that stays the same while rounding changes the arrays."""
        if self._is_checked:
            return
        self._is_checked = True
        with contextlib.suppress(NonFiniteError):
            wide, coarse = (self._program.quietly(_ON_HOST, Policy(x)) for x in ("f64", "e11m3"))
            is_same = _looked_up(vars(wide.summary), key) == _looked_up(vars(coarse.summary), key)
            if is_same and relative_error(coarse.sent(), wide.sent()):
                raise verdicts.unresponsive([key], self.lines()[0].place)

    @cached_property
    def _reference(self) -> Any:
        if sent := self._program.quietly(_ON_HOST, Policy("f64", "nearest-even")).sent():
            return sent
        raise WaferbenchError(
            "The program sends no array to the host, so it has no error. Gather its result."
        )


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def _seeded(seed: int) -> dict[str, Any]:
    return {"seed": seed} if seed else {}


def _looked_up(summary: Any, key: str) -> float:
    for part in key.split("."):
        keys = summary if isinstance(summary, dict) else {}
        if part not in keys:
            raise unknown_name("key of the summary", part, keys)
        summary = summary[part]
    if not isinstance(summary, int | float):
        raise WaferbenchError(f"--error {key} is {summary!r} in the summary. Name a number.")
    return abs(summary) if math.isfinite(summary) else math.inf
