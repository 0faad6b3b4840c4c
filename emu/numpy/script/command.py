"""The command: a survey of the script, a trial of it in f64, and the run itself."""

import inspect
import io
import logging
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from traceback import extract_tb
from types import TracebackType
from typing import Any, ClassVar
from unittest.mock import patch

from numpy.typing import NDArray
from pydantic import Field, field_validator

import emu
from emu.numpy import libraries
from emu.numpy.estimates import NeedsValuesError
from emu.numpy.recording import Recording
from emu.numpy.scopes import Lines, Scope
from emu.numpy.script.loading import Script
from emu.numpy.script.results import Results, compare
from emu.numpy.script.survey import Survey, SurveyEnds
from emu.numpy.tape.nodes import Value
from emu.numpy.tape.sites import Line, is_users
from emu.numpy.translation.integers import IntegerRangeError
from emu.runtime.run_record import DEFAULT_PARENT
from waferio.errors import NonFiniteError, WaferbenchError
from waferio.trial_files import private_writes

_MOST_LISTED = 8
_MOST_REHEARSED = 20  # Of the times that a script waits for the device.


class ScriptOptions(emu.Options):
    """Run a NumPy script: python -m emu run SCRIPT.py [OPTIONS] [-- ITS OWN ARGUMENTS]."""

    positional: ClassVar[str] = "script"
    other_flags: ClassVar[str] = "The script's own follow --."
    times_lines: ClassVar[bool] = True

    script: Path | None = Field(None, description="The script. The flag may be left out.")
    argument: tuple[str, ...] = Field(
        (), description="One of the script's own arguments, which may also follow --."
    )
    timed: str = Field(
        "auto", description="The computation: the script's lines FIRST-LAST, all, or auto."
    )
    reference: bool = Field(True, description="Try the script in f64 too, to give the error.")

    @field_validator("timed")
    @classmethod
    def _spell_lines(cls, timed: str) -> str:
        ends = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-:]\s*(\d{1,9}))?\s*", timed)
        if ends and int(ends[1]) <= int(ends[2] or ends[1]):
            return f"{ends[1]}-{ends[2] or ends[1]}"
        if timed.lower() not in ("auto", "all"):
            raise ValueError("should be auto, all, or lines such as 20-45")
        return timed.lower()


def main(argv: Sequence[str]) -> None:
    """A script's exception is printed with the script's own frames."""
    own = list(argv[: argv.index("--")] if "--" in argv else argv)
    try:
        run(ScriptOptions.from_args([*own, *(f"--argument={x}" for x in argv[len(own) + 1 :])]))
    except Exception as error:
        sys.excepthook(type(error), error.with_traceback(_users_part(error)), None)


def run(options: ScriptOptions) -> None:
    if options.script is None:
        raise WaferbenchError("Name a script: python -m emu run SCRIPT.py [OPTIONS].")
    options = options.model_copy(update={"out": options.out and options.out.absolute()})
    path = Path(options.script or "")
    script = Script(path, options.argument, options.seed, lambda prompt: _ask(device, prompt))
    if {"-h", "--help"} & set(options.argument) and _shows_help(script):
        return
    device = emu.Device.from_options(options, app=path.stem, allow_non_finite=True)
    scope, remarks = _scope(script, options.timed), dict[str, str]()
    is_exact = (device.format, options.rounding, options.policy) == ("f64", "nearest-even", None)
    is_reference = is_exact and not (device.has_cores or options.fast_math)
    results, recording = Results(), Recording(device, scope)
    if options.reference and not (options.estimate or is_reference):
        results.reference = _reference(script, scope, remarks)
    results.is_kept = results.reference is not None
    is_whole = options.estimate or (results.reference and results.reference.batches <= 1)
    if not (is_whole or options.schedule or options.optimize == "search"):
        device.place_for(partial(_rehearse, script, scope))
    with ExitStack() as stack:
        if options.estimate or not device.is_root:
            stack.enter_context(_trial([options.out or DEFAULT_PARENT.absolute()]))
        _execute(script, recording, results, remarks)
    findings: dict[str, Any] = {}
    error, maps = 0.0 if is_reference and not options.estimate else None, list[emu.ErrorMap]()
    if results.reference is not None:
        findings["errors"], maps = compare(results, results.reference)
        if findings["errors"]:
            where, error = max(findings["errors"].items(), key=lambda pair: pair[1])
            if not math.isfinite(error):
                _stop_at_overflow(script, scope, options, where)
            remarks["Answer"] = (
                f"The error against f64 is {error:.1e} of the largest value ({where})."
            )
    device.finish(findings, _remarks(recording) | remarks, error=error, error_maps=maps)


def _ask(device: emu.Device, prompt: str) -> str:
    def read() -> str:
        print(prompt, end="", file=sys.__stderr__, flush=True)
        return input()

    return device.on_root(read)


def _shows_help(script: Script) -> bool:
    """Whether a trial of the script prints its usage, which is then shown."""
    host, printed = emu.Device("host", allow_non_finite=True), io.StringIO()
    with _trial(), redirect_stdout(printed), script.run(Recording(host)) as execute:
        execute()
    if (is_usage := printed.getvalue().lower().startswith("usage")) and host.is_root:
        print(printed.getvalue(), end="")
    return is_usage


def _scope(script: Script, timed: str) -> Scope:
    if timed == "all":
        return Scope()
    if timed != "auto":
        first, last = map(int, timed.split("-"))
        if first > (count := script.path.read_bytes().count(b"\n") + 1):
            raise WaferbenchError(f"--timed starts at line {first}, of {count} in {script.path}.")
        return Lines(str(script.path), range(first, last + 1))
    survey = Survey(script.codes)
    try:
        with _trial(), script.run(survey) as execute:
            execute()
    except WaferbenchError as refusal:
        raise WaferbenchError(f"{refusal} --timed with --no-reference needs no trial.") from None
    except (SurveyEnds, SystemExit):
        pass
    except Exception as failure:  # If it is the script's, the run itself will report it.
        if any(
            own.filename == inspect.getfile(Survey) for own in extract_tb(failure.__traceback__)
        ):
            raise
    return survey.found_scope()


class _RehearsalEnds(BaseException):
    pass


class _Rehearsal(Recording):
    def values(self, value: Value) -> NDArray[Any]:
        if self.batches >= _MOST_REHEARSED:
            raise _RehearsalEnds
        return super().values(value)


def _rehearse(script: Script, scope: Scope, device: emu.Device) -> None:
    """Record as much of a script as needs no values, so that the cores suit more than its start."""
    recording = _Rehearsal(device, scope)
    with _trial(), script.run(recording) as execute:
        with suppress(_RehearsalEnds, Exception, SystemExit):
            Results().complete(recording, execute())
        recording.close()


def _reference(script: Script, scope: Scope, remarks: dict[str, str]) -> Results | None:
    results, host = Results(), emu.Device("host", allow_non_finite=True)
    try:
        with _trial():
            _execute(script, Recording(host, scope, widens=True), results, {})
    except IntegerRangeError:
        raise
    except (Exception, SystemExit) as failure:
        remarks["Answer"] = f"Not checked, since the trial in f64 failed: {failure!r}"
        return None
    return results


def _execute(
    script: Script, recording: Recording, results: Results, remarks: dict[str, str]
) -> None:
    recording.on_result = results.note if results.is_kept else None
    with script.run(recording) as execute:
        try:
            results.complete(recording, execute())
        except NeedsValuesError as stop:
            if not stop.is_after_loops:
                raise
            remarks["Estimate"] = f"ends at {_short(stop.site.line)}, whose path depends on values"
        recording.close()
    results.batches = recording.batches


def _stop_at_overflow(script: Script, scope: Scope, options: ScriptOptions, where: str) -> None:
    """A script may pass through infinities, so the run did not look for them. A trial now does."""
    kept = {"machine", "set", "format", "rounding", "seed", "policy", "chips", "cores"}
    message = f"The result of {where} is not finite, though it is in f64."
    try:
        with _trial():
            device = emu.Device(**options.model_dump(include=kept))
            _execute(script, Recording(device, scope), Results(), {})
    except NonFiniteError as first:
        raise NonFiniteError(f"{message} The first fault: {first}") from None
    raise NonFiniteError(f"{message} Use a wider --format, or scale the problem.")


@contextmanager
def _trial(exempt: Sequence[Path] = ()) -> Iterator[None]:
    """The script prints nothing, shows no window, and leaves the user's files as they are."""
    with (
        private_writes(exempt),
        Path(os.devnull).open("w") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(io.StringIO()),
        patch.object(libraries, "silenced", ("show", "pause", "ion", "waitforbuttonpress")),
    ):
        handlers = {logger: logger.handlers[:] for logger in _loggers()}
        try:
            yield
        finally:
            _forget_plots()
            for logger in _loggers():  # Or `basicConfig` would do nothing in the run itself.
                for handler in set(logger.handlers) - set(handlers.get(logger, ())):
                    if not isinstance(handler, logging.NullHandler):
                        logger.removeHandler(handler)
                        handler.close()


def _loggers() -> list[logging.Logger]:
    named = logging.root.manager.loggerDict.values()
    return [logging.root, *(own for own in named if isinstance(own, logging.Logger))]


def _forget_plots() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
        pyplot.matplotlib.rc_file_defaults()


def _remarks(recording: Recording) -> dict[str, str]:
    lines = _ranges(recording.timed_lines)
    remarks = {"Timed": f"{lines}. The rest is set-up or output, on the host"}
    if not lines:
        remarks = {"Timed": "nothing: no work reached the device. --timed names the lines to time"}
    if unrolled := recording.translator.unrolled:
        loops = (f"{passes:,} passes at {_short(line)}" for line, passes in unrolled.items())
        remarks["Unrolled"] = f"{', '.join(loops)}: their shapes or shifts change from pass to pass"
    return remarks


def _ranges(lines: set[Line]) -> str:
    """Such as "heat.py:12-20", for each function."""
    ordered = sorted(lines)
    spans = (list(own) for _, own in groupby(ordered, lambda line: (line.file, line.function)))
    texts = [_short(own[0]) + (f"-{own[-1].number}" if own[1:] else "") for own in spans]
    return ", ".join(texts[:_MOST_LISTED]) + (" and more" if texts[_MOST_LISTED:] else "")


def _short(line: Line) -> str:
    return f"{Path(line.file).name}:{line.number}"


def _users_part(error: Exception) -> TracebackType | None:
    """The script's frames, and its libraries'. A fault of the translation keeps all."""
    traceback, entries = error.__traceback__, list[TracebackType]()
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    files = [entry.tb_frame.f_code.co_filename for entry in entries]
    ours = str(Path(emu.__file__).parent)
    first = next(
        (n for n, file in enumerate(files) if is_users(file) and "__main__" not in file), None
    )
    is_translating = any("/numpy/translation/" in file for file in files)
    if first is None or (is_translating and not hasattr(error, "is_required")):
        return entries[0]
    for entry, file in list(zip(entries, files, strict=True))[first:][::-1]:
        if not file.startswith((ours, "<frozen")) and "/waferio/" not in file:
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
