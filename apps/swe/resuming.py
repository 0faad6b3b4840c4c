"""Where a run starts, and the proof that a resumed one is the run that its folder holds."""

import json
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import emu
from apps.swe.checkpoints import RUN, Saved, read_saved
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.output import IDENTITY_ATTRIBUTE
from apps.swe.scheme import Level
from apps.swe.starts import Start, make_start
from waferio import fields
from waferio.run_folder import CHECKPOINT_FILE, FIELDS_FILE, RUN_FILE

_PARTLY_CHECKED = (
    "The earlier run's files hold no digests, so they were checked only in part: the options, and "
    "the records against the initial state, the checkpoint and any steps done again. A changed "
    "policy, machine.toml or kernel may have gone unseen."
)
_START = "initial state"


class ChangedError(emu.WaferbenchError):
    """The folder's files are not those of the run that is asked for."""


class Beginning(NamedTuple):
    """`identity` holds all that decides the run's values, under names that a message can use."""

    start: Start
    identity: dict[str, Any]
    saved: Saved | None = None
    caveat: str = ""  # What could not be checked.


def begin(options: Options) -> Beginning:
    """Nothing is written here, so a refused resume leaves its folder as it was."""
    on_root, folder = emu.Device("host").on_root, options.out
    if not options.resume or folder is None:
        start = make_start(options, on_root)
        return Beginning(start, _identity(options, start))

    saved, records = on_root(lambda: _read_folder(folder, options))
    # A checkpoint makes the file of --init unnecessary. But if that is there, it must be the same.
    is_gone = on_root(lambda: options.init is not None and not options.init.exists())
    caveats = []
    if saved is not None and saved.step and is_gone:
        caveats.append(f"{options.init} is gone, so the initial state was not checked against it.")
        start = Start(saved.basin, Level(None, None, None), (saved.identity or {}).get(_START))
    else:
        start = make_start(options, on_root)
    identity = _identity(options, start)
    stored = {CHECKPOINT_FILE: saved.identity} if saved else {}
    if records is not None:
        stored[FIELDS_FILE] = json.loads(records.attributes.get(IDENTITY_ATTRIBUTE, "null"))
    for name, earlier in stored.items():
        _require_same(folder / name, earlier or {}, identity)
    if None in stored.values() and records is not None:
        caveats.append(_PARTLY_CHECKED)
        _compare_records(folder, identity, start, saved, records)
    return Beginning(start, identity, saved if saved and saved.step else None, " ".join(caveats))


def _identity(options: Options, start: Start) -> dict[str, Any]:
    """The program is that of the first two steps: the forward one, and a leapfrog."""
    settled: dict[str, Any] = {}

    def record(device: emu.Device) -> None:
        assert isinstance(device.options, Options)
        settled.update(device.options.physics(), nx=start.basin.nx, ny=start.basin.ny)
        Model(device, start, device.options.settled_form, options.dt).advance_to(2)

    machine, program = emu.Device.fingerprint(options, record)
    return settled | {_START: start.digest, "machine": machine, "policy or kernel": program}


def _read_folder(folder: Path, options: Options) -> tuple[Saved | None, fields.Records | None]:
    path = folder / FIELDS_FILE
    saved, records = read_saved(folder / CHECKPOINT_FILE, options), fields.read_records(path)
    if records is not None and not set(Level._fields) <= set(records.names):
        raise _changed(folder, f"{path} is not of a shallow-water run")
    steps = records.steps if records else []
    if saved is not None and not steps:
        lack = "has no records" if records else "is missing"
        raise _changed(folder, f"{path} {lack}, and a checkpoint holds only the last state")
    if saved and records and not saved.follows(records):
        raise _changed(folder, f"{path} lacks the records that the checkpoint was saved after")
    reached = max([*steps, saved.step if saved else 0])
    if reached > options.steps:
        raise emu.WaferbenchError(
            f"The run in {folder} has reached step {reached}, which is past --steps "
            f"{options.steps}. Steps count from the start; give at least {reached}."
        )
    return saved, records


def _require_same(path: Path, earlier: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    for name, value in earlier.items():
        if identity.get(name, value) != value:
            raise _changed(path.parent, f"{path} is of a run with another {name}")


def _compare_records(
    folder: Path,
    identity: Mapping[str, Any],
    start: Start,
    saved: Saved | None,
    records: fields.Records,
) -> None:
    """For files without digests: the records must hold the initial state and the checkpoint's."""
    path, host = folder / FIELDS_FILE, emu.Device("host", format=identity["format"])
    new_model = partial(Model, host, start, identity["form"], identity["dt"])

    def require_record(model: Model, state: str) -> None:
        number = records.steps.index(model.step)

        def compare(rows: slice, values: Level) -> None:
            if not fields.holds(path, number, rows, values._asdict()):
                raise _changed(folder, f"{path} does not hold {state}")

        model.write(compare)
        host.run()

    times = [step * identity["dt"] for step in records.steps]
    if records.shape != start.basin.shape or records.times != times:
        raise _changed(folder, f"{path} is of a run with another grid or dt")
    if 0 in records.steps and start.fields.p is not None:
        require_record(new_model(), "this run's initial state")
    if saved is not None and saved.step in records.steps:
        with host.replaying():
            model = new_model()
            model.advance_to(saved.step)
        saved.restore(RUN, model)
        require_record(model, "the state in the checkpoint")


def _changed(folder: Path, cause: str) -> ChangedError:
    run_file = shlex.quote(str(folder / RUN_FILE))
    return ChangedError(
        f"{cause}. Put back what was changed, or start a new run with --config {run_file}."
    )
