"""What a run leaves in its folder: the options that repeat it, its summary and its counters."""

import json
import os
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from emu.ir.fingerprints import digest
from emu.machines.catalogue import is_machine_file, load_machine
from emu.machines.schema import Machine
from emu.options import TRANSIENT, Options
from emu.plan.placement import Placement
from emu.report.summary import Summary
from emu.runtime.setup import Setup
from emu.targets.common.activity import StuckError
from emu.targets.common.measurement import Measurement
from emu.targets.common.probes import SIDES
from emu.targets.host.keeping import LoopKeeper
from precision.profiling.findings import ErrorMap
from waferio import run_folder, stop_signals
from waferio.counters import write_counters
from waferio.errors import NonFiniteError, WaferbenchError
from waferio.files import replacing
from waferio.run_folder import RUN_FILE_VERSION
from waferio.toml_files import read_toml, validate, write_toml
from waferio.trace import write_trace

DEFAULT_PARENT = Path("runs")
_NOTICE = (
    "note: USR1 came. The run saves itself only within a device.repeat that has no transfers, in "
    "the fast engine, once long loops have taken half of its time.\n"
)
# What a run did whose file is older than these options.
_LATER_OPTIONS = {"optimize": "on", "fast_math": False, "spread": "off"}
_PACKAGES = ("waferbench", "numpy", "llvmlite", "numba", "mpi4py", "h5py", "netCDF4")


def machine_digest(machine: Machine) -> str:
    """The digest of a machine's family, formats and parameters' values, without any prose."""
    values = {name: parameter.value for name, parameter in machine.parameters}
    return digest((machine.family, getattr(machine, "formats", ()), values))


def with_earlier_placement(options: Options) -> Options:
    """For an unfinished run that goes on: its own placement, where the options leave that open.

    Another release may choose another, and the order of the run's sums would change with it.
    """
    if options.force or not (
        options.resumable and options.out and run_folder.is_unfinished(options.out)
    ):
        return options
    earlier = read_toml(options.out / run_folder.RUN_FILE, RUN_FILE_VERSION)
    earlier = _LATER_OPTIONS | earlier
    names = earlier.keys() & {"cores", "spread", "wrap", "overlap", "block"}
    placed = validate(Options, {name: earlier[name] for name in names}, str)
    left_open = (name for name in names if getattr(options, name) in (None, "auto"))
    return options.model_copy(update={name: getattr(placed, name) for name in left_open})


class RunRecord:
    """The folder is touched only once the program is known to fit, and only by rank 0."""

    def __init__(self, setup: Setup, app: str, resuming: bool) -> None:
        self.app, self._resuming = app, resuming
        self.folder: Path | None = None
        self._parent = DEFAULT_PARENT.absolute()  # The script may change its directory.
        self._world, self._machine, self._options = setup.world, setup.machine, setup.options
        self._placement: Placement | None = None
        self.schedule_file: Mapping[str, object] | None = None  # Its content, if there is one.
        self._lock: int | None = None
        self._keeper: LoopKeeper | None = None
        if setup.options.resumable:
            is_told = setup.world.rank == 0 and not setup.options.estimate
            stop_signals.listen(_NOTICE if is_told else "")
        setup.world.on_root("check folder", self._check)
        if setup.world.rank == 0:
            # `close` may run in an exit handler. First imported there, h5py would miss its own
            # handler, and crash the interpreter.
            import_module("h5py")

    def open(self, options: Options, placement: Placement | None) -> Path:
        """Make the folder, unless that has been done. `run.toml` gets the options and placement."""
        self._options, self._placement = options, placement
        if self.folder is None:
            self.folder = self._world.on_root("open folder", self._open)
            if options.resumable and options.engine == "fast" and not options.profile:
                self._keeper = LoopKeeper(self._world, self.folder, options.force)
                LoopKeeper.current = self._keeper
        return self.folder

    @property
    def notes(self) -> list[str]:
        """What the summary must say about the saved loops that the run went on from."""
        return self._keeper.notes if self._keeper else []

    def close(
        self, summary: Summary, measurement: Measurement | None, maps: Sequence[ErrorMap]
    ) -> None:
        folder, activity = self._opened(), measurement.activity if measurement else None
        LoopKeeper.current = None

        def write() -> None:
            groups = {"cores": activity.per_core, "links": activity.per_link} if activity else {}
            groups |= {key: dict(x) for key, x in measurement.plan().items()} if measurement else {}
            groups["errors"] = {str(n): map_.errors for n, map_ in enumerate(maps)}
            attributes: dict[str, dict[str, Any]] = {
                f"errors/{n}": {"name": x.name, "shape": x.shape} for n, x in enumerate(maps)
            }
            attributes["links"] = {"sides": " ".join(SIDES)}
            write_counters(
                folder / run_folder.COUNTERS_FILE, groups, attributes, self._provenance()
            )
            if activity and self._options.trace:
                write_trace(folder / run_folder.TRACE_FILE, activity.spans)
            if activity and activity.listing and self._options.trace:
                with replacing(folder / run_folder.LISTING_FILE) as draft:
                    draft.write_text("\n".join(activity.listing) + "\n", encoding="utf-8")
            if summary.profile is not None:
                summary.profile.save(folder)
            with replacing(folder / run_folder.SUMMARY_FILE) as draft:
                draft.write_text(summary.to_json() + "\n", encoding="utf-8")
            run_folder.remove_loops(folder)
            if self._lock is not None:
                os.close(self._lock)
                self._lock = None

        self._world.on_root("close folder", write)

    def keep_stages(self, texts: Callable[[], Mapping[str, str]]) -> None:
        folder = self._opened()
        self._world.on_root("dump", lambda: run_folder.write_stages(folder, texts()))

    def keep_evidence(self, error: BaseException) -> None:
        """After a deadlock or a non-finite value, which all ranks meet together."""
        if isinstance(error, NonFiniteError) and error.profile is not None:
            folder = self._opened()
            self._world.on_root("profile", lambda: error.profile.save(folder))
            if self._world.rank == 0:
                print(f"{error.profile}\nThe profile so far is in {folder}", file=sys.stderr)
        if isinstance(error, StuckError) and self._options.trace:
            path, spans = self._opened() / run_folder.TRACE_FILE, error.spans
            self._world.on_root("timeline", lambda: write_trace(path, spans))

    def _opened(self) -> Path:
        return self.open(self._options, self._placement)

    def _check(self) -> None:
        options = self._options
        if options.out is None:
            if options.resumable:
                raise WaferbenchError("--resumable needs a folder to come back to. Give --out DIR.")
            return
        if self._resuming:
            if not self._has_same_machine(options.out / run_folder.RUN_FILE):
                raise WaferbenchError(
                    f"The run in {options.out} was on another machine, and cannot change it. Leave "
                    "out --machine and --set, or start a new run."
                )
            return
        if not (options.force or (options.resumable and run_folder.is_unfinished(options.out))):
            run_folder.check_vacant(options.out, self._other_files(options.out))
        for name, value in options:
            is_input = isinstance(value, Path) and name not in ("config", "out")
            if is_input and run_folder.is_run_file(value, options.out):
                raise WaferbenchError(
                    f"--force would delete {value}, which --{name} reads. Choose another --out."
                )

    def _has_same_machine(self, run_file: Path) -> bool:
        if not run_file.exists():
            return True
        content = read_toml(run_file, RUN_FILE_VERSION)
        name = content["machine"]
        overrides = Options.model_validate({"set": content.get("set", ())}).overrides
        earlier = load_machine(
            str(run_file.parent / name) if is_machine_file(name) else name, overrides
        )
        return machine_digest(earlier) == machine_digest(self._machine)

    def _copies_machine(self, folder: Path) -> bool:
        name, copy = self._options.machine, folder / run_folder.MACHINE_FILE
        return is_machine_file(name) and Path(name).resolve() != copy.resolve()

    def _other_files(self, folder: Path) -> list[str]:
        options = self._options
        names = [run_folder.MACHINE_FILE] if self._copies_machine(folder) else []
        copy = (folder / run_folder.SCHEDULE_FILE).resolve()
        if options.optimize == "search" or (
            options.schedule and options.schedule.resolve() != copy
        ):
            names.append(run_folder.SCHEDULE_FILE)
        return names

    def _open(self) -> Path:
        options = self._options
        folder = options.out or run_folder.create_new(self._parent, self.app)
        self._lock = run_folder.claim(folder)
        self._check()  # Another run may have come in the meantime.
        if not self._goes_on(folder):
            run_folder.remove_loops(folder)
        run_folder.clear(folder, keep_progress=self._resuming)
        if self._copies_machine(folder):
            description = self._machine.model_dump(mode="json")
            write_toml(folder / run_folder.MACHINE_FILE, description)
        if self.schedule_file and run_folder.SCHEDULE_FILE in self._other_files(folder):
            write_toml(folder / run_folder.SCHEDULE_FILE, self.schedule_file)
        write_toml(folder / run_folder.RUN_FILE, self._run_file())
        return folder.absolute()  # The script may change its directory.

    def _goes_on(self, folder: Path) -> bool:
        options = self._options
        if not (options.resumable and run_folder.is_unfinished(folder)):
            return False
        earlier, now = read_toml(folder / run_folder.RUN_FILE, RUN_FILE_VERSION), self._run_file()
        earlier = _LATER_OPTIONS | earlier
        changed = [key for key in earlier | now if earlier.get(key) != now.get(key)]
        if not (changed or self._has_same_machine(folder / run_folder.RUN_FILE)):
            changed = ["machine"]
        if changed and not options.force:
            raise WaferbenchError(
                f"{folder} holds an unfinished run with another {changed[0]}. Give the same "
                "options to go on with it, choose another --out, or overwrite it with --force."
            )
        return not changed

    def _run_file(self) -> dict[str, Any]:
        options, placement = self._options, self._placement
        fields = type(options).model_fields
        transient = {name for name, info in fields.items() if info.json_schema_extra == TRANSIENT}
        content = options.model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude=transient
        )
        for name, value in options:
            if isinstance(value, Path) and name in content:
                content[name] = str(value.absolute())
        if is_machine_file(options.machine):
            content["machine"] = run_folder.MACHINE_FILE
        if self.schedule_file:  # The run is repeated without its search.
            content |= {"optimize": "on", "schedule": run_folder.SCHEDULE_FILE}
        if placement is not None:
            content["cores"] = f"{placement.columns}x{placement.rows}"
            content["wrap"] = placement.wrap
            content["overlap"] = "on" if placement.overlap else "off"
            content["block"] = placement.block
        return {"version": RUN_FILE_VERSION, "app": self.app, **content}

    def _provenance(self) -> dict[str, str]:
        versions = {name: version(name) for name in _PACKAGES}
        return {
            "versions": json.dumps({"python": platform.python_version(), **versions}),
            "options": tomli_w.dumps(self._run_file()),
            "machine": tomli_w.dumps(self._machine.model_dump(mode="json")),
        }
