"""The device: what a user's script talks to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from emu.api import host_work
from emu.api.array import Array
from emu.api.transfers import Transfers
from emu.api.workspace import Workspace
from emu.ir.fingerprints import digest
from emu.machines.catalogue import is_machine_file
from emu.mpi.process import at_successful_exit, report_failures_briefly, world
from emu.options import Options
from emu.report.progress import progress_bar
from emu.report.summary import Summary
from emu.runtime.dump import stage_texts
from emu.runtime.experiment import Experiment, current_experiment
from emu.runtime.meter import Meter
from emu.runtime.run_record import RunRecord, machine_digest, with_earlier_placement
from emu.runtime.schedules import Schedules
from emu.runtime.session import Session
from emu.runtime.setup import settle
from emu.runtime.summarizing import summarize
from precision.formats import F32, F32X2, storage_format
from precision.policy import Policy
from precision.profiling.findings import ErrorMap
from waferio.errors import DoesNotFitError, WaferbenchError
from waferio.toml_files import validate

T = TypeVar("T")


class Device(Transfers):
    """An emulated machine. Calls record a program, which runs when a value or report is asked for.

    The keywords are the common options (`emu.Options`); `set` is a dictionary of overrides, and
    `policy` may be a `precision.Policy`. Under MPI, every rank makes the same calls.
    """

    def __init__(
        self, machine: str | Path = "wse2", *, allow_non_finite: bool = False, **options: Any
    ) -> None:
        report_failures_briefly()
        for name in ("out", "force", "resumable", "config", "json"):
            if name in options:
                raise WaferbenchError(f"{name}= needs a run folder. Use Device.from_options.")
        policy = options.pop("policy") if isinstance(options.get("policy"), Policy) else None
        checked = validate(Options, {"machine": str(machine), **options}, str)
        is_reference = (str(machine), options, policy) == ("host", {}, None)
        experiment = None if is_reference else current_experiment()
        self._start(Session(settle(checked, policy, allow_non_finite, experiment)), experiment)

    @classmethod
    def from_args(cls, argv: list[str] | None = None, *, allow_non_finite: bool = False) -> Self:
        """A device from the common flags, with a run folder that is completed at exit."""
        return cls.from_options(Options.from_args(argv), allow_non_finite=allow_non_finite)

    @classmethod
    def from_options(
        cls,
        options: Options,
        *,
        app: str | None = None,
        resuming: bool = False,
        allow_non_finite: bool = False,
    ) -> Self:
        """As `from_args`, for parsed options. With `resuming`, the folder's files are kept."""
        device, experiment = cls.__new__(cls), current_experiment()
        options = (
            world().on_root("earlier run", partial(with_earlier_placement, options))
            if options.resumable
            else options
        )
        setup = settle(options, None, allow_non_finite, experiment)
        record = RunRecord(setup, app or _program_name(), resuming)
        device._start(Session(setup, record), experiment)
        if device.options.as_json:
            sys.stdout = sys.stderr  # Until `finish`, so that stdout holds the JSON alone.
        if experiment is None:
            at_successful_exit(
                lambda: device._is_finishing or device._session.has_failed or device.finish()
            )
        return device

    @classmethod
    def _trial(cls, session: Session, record: Callable[[Self], object]) -> Session:
        """Have `record` record on a device with this new session, and lower that. Nothing runs."""
        trial = cls.__new__(cls)
        trial._start(session, None)
        record(trial)
        session.lower(trial._workspace.live)
        return session

    def _start(self, session: Session, experiment: Experiment | None) -> None:
        self._session, self._meter = session, Meter(session)
        self._workspace = Workspace(Array, session, experiment)
        self._app = session.record.app if session.record else _program_name()
        self._stdout, self._reported, self._is_finishing = sys.stdout, False, False
        self._final: Summary | None = None
        if experiment is not None:
            experiment.devices.append(self)

    @property
    def options(self) -> Options:
        return self._session.setup.options

    @property
    def has_cores(self) -> bool:
        """False on `host`, where anything fits and nothing is timed."""
        return self._session.setup.family is not None

    @property
    def cores(self) -> tuple[int, int] | None:
        """The cores' columns and rows, once the options or a first run have fixed them."""
        placement = self._session.placement
        return (placement.columns, placement.rows) if placement else self.options.core_counts

    def has(self, format: str) -> bool:
        """Whether the machine computes in a format."""
        held = storage_format(format)
        try:
            self._session.setup.require_formats(F32 if held == F32X2 else held)
        except WaferbenchError:
            return False
        return True

    @property
    def compute_seconds(self) -> float:
        """Wall time spent on arrays' values so far, without compiling, reading or writing."""
        return self._session.compute_seconds

    @property
    def is_root(self) -> bool:
        """True on the one rank that should print."""
        return self._session.setup.world.rank == 0

    @property
    def ranks(self) -> int:
        return self._session.setup.world.size

    @property
    def folder(self) -> Path:
        """The run folder. It exists once the program has started to run."""
        record = self._session.record
        if record is None:
            raise WaferbenchError("This device has no run folder. Make it with Device.from_args.")
        if record.folder is None:
            self.run()
        return record.open(self.options, self._session.placement)

    def fits(self, record: Callable[[Self], object]) -> bool:
        """Whether what `record(device)` records would fit.

        `record` gets a new device with these options, which estimates. That has no arrays yet, and
        this one's placement if there is one.
        """
        host_work.require_function(record, "fits")
        try:
            self._trial(self._session.trial(), record).require_fit()
        except DoesNotFitError:
            return False
        return True

    def place_for(self, record: Callable[[Self], object]) -> None:
        """Fix the placement as for what `record(device)` records, on a device like that of `fits`.

        A program that runs in parts would otherwise be placed for its first part.
        """
        host_work.require_function(record, "place_for")
        if self.has_cores:
            self._session.place_as(self._trial(self._session.trial(), record))

    @classmethod
    def fingerprint(cls, options: Options, record: Callable[[Self], object]) -> tuple[str, str]:
        """The digests of the machine, and of the program that `record(device)` records on it.

        Nothing runs, and no array is read. An application with checkpoints of its own stores them,
        so that it can refuse to go on after a change.
        """
        trial = cls._trial(Session(replace(settle(options), computes_values=False)), record)
        # A built-in machine is known by its name, so that a release may refine its costs.
        machine = trial.setup.machine
        described = machine_digest(machine) if is_machine_file(options.machine) else machine.name
        return digest((described, options.overrides)), digest(trial.history)

    def schedules(self) -> Schedules:
        """The schedules of what has been recorded so far, to list, check, time and search."""
        self._workspace.require_top_level("schedules()")
        self._session.lower(self._workspace.live)
        return self._session.schedules()

    def layout(self, cores: tuple[int, int] | None = None) -> Any:
        """Program (columns, rows) cores by hand, in place of arrays. By default, --cores."""
        counts = validate(Options, {"cores": cores or self.options.cores}, str).core_counts
        if counts is None:
            raise WaferbenchError("A layout needs a size. Give it (columns, rows), or use --cores.")
        return self._session.new_layout(counts)

    def on_root(self, work: Callable[[], T]) -> T:
        """Do `work` now, on rank 0. Every rank gets its result, or its failure."""
        return self._session.setup.world.on_root("on_root", work)

    def note_fallback(self, what: str) -> None:
        """List the caller's line in the summary's `fallbacks`. "To the host" follows `what`."""
        self._workspace.note_fallback(what)

    @contextmanager
    def progress(self, total: int, *, start: int = 0, label: str | None = None) -> Iterator[None]:
        """Show on stderr the step that `repeat` has reached, of `total`, while the program runs."""
        shown = progress_bar(label or self._app, total, start)
        with shown if self.is_root else nullcontext() as observer:
            self._session.observer = observer
            try:
                yield
                self.run()
            finally:
                self._session.observer = None

    def run(self) -> None:
        """Run what has been recorded so far."""
        self._workspace.run()

    def report(self) -> Summary:
        """Run, and say how the program fits, how long it takes and what it draws."""
        self._reported = True
        return self._summary({}, {})

    def stages(self) -> dict[str, str]:
        """Run, and give the text of each stage of the compiler, by name. It needs `dump=True`.

        If the program does not fit, the last stage is the refusal.
        """
        if not self.options.dump:
            raise WaferbenchError("This device keeps no stages. Make it with dump=True, or --dump.")
        try:
            self.run()
        except DoesNotFitError as error:
            return stage_texts(self._session.lowering.stages) | {"plan": f"{error}\n"}
        return self.on_root(self._session.stage_texts)

    def finish(
        self,
        result: Mapping[str, Any] | None = None,
        remarks: Mapping[str, str] | None = None,
        *,
        error: float | None = None,
        error_maps: Sequence[ErrorMap] = (),
    ) -> Summary:
        """Complete the run folder and print the summary, with a script's own findings.

        `result` goes into the JSON. `remarks`, by label, say the same in the printed form. Sweeps
        and reports rank runs by `error`, a share of the answer, and draw rank 0's `error_maps`.
        """
        self._is_finishing = True
        findings = {k: x.gather() if isinstance(x, Array) else x for k, x in (result or {}).items()}
        summary = self._final = replace(self._summary(findings, remarks or {}), error=error)
        if record := self._session.record:
            record.open(self.options, self._session.placement)
            if self.options.dump:
                record.keep_stages(self._session.stage_texts)
            record.close(summary, self._meter.last, error_maps)
        if self.options.as_json:
            sys.stdout = self._stdout
        if self.is_root and self.options.as_json:
            print(summary.to_json(), flush=True)
        elif self.is_root:
            if result or remarks or not self._reported:
                print(summary, flush=True)
            if record and self._workspace.experiment is None:
                print(f"Files are in {_shortest(self.folder)}", flush=True)
        return summary

    def _summary(self, result: Mapping[str, Any], remarks: Mapping[str, str]) -> Summary:
        self.run()
        self._session.free_memory()
        reading, workspace = self._meter.read(), self._workspace
        left = workspace.host_work, workspace.fallbacks
        return replace(
            summarize(self._session, reading, self._app, *left), result=result, remarks=remarks
        )


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _program_name() -> str:
    script = Path(sys.argv[0])
    return (script.parent.name if script.stem == "__main__" else script.stem).strip("-") or "script"
