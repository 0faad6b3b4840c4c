"""A point's folder: a run folder, with the order that says what to run and then its outcome."""

import hashlib
import itertools
import shutil
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from emu.report.stored import read_summary
from jobs.blank_runs import Gathers
from jobs.freshness import Inputs, changed_since, named_files
from jobs.released_points import changed_option, likely_inputs
from jobs.targets import Target
from jobs.watching import Looks
from waferio.files import explaining, split_name
from waferio.json_files import read_json, write_json
from waferio.studies import Point, Status
from waferio.study_folder import ORDER_FILE, POINTS_FOLDER

VERSION = 1
ANSWER_FILE, LOG_FILE, SCRIPT_FILES = "answer.npz", "log.txt", "script-files"

_OUTCOME_FILE = "outcome.json"
_HASHED_BYTES = 1 << 24  # In a folder's name, a larger file counts by its size and its time.


class Order(BaseModel):
    version: int = VERSION
    target: Target
    arguments: list[str]
    directory: Path  # Where it runs.
    keeps_answer: bool = False  # All that a script sends to the host.
    blank: Gathers | None = None  # Makes it a blank run, with these limits.

    @classmethod
    def read(cls, folder: Path) -> "Order":
        return read_json(folder / ORDER_FILE, cls, VERSION)

    def folder_in(self, study: Path) -> Path:
        """The name tells orders apart. Whether a result is still good, its outcome's inputs say."""
        parts = [self.target.name, *self.arguments, self.keeps_answer]
        parts += map(_fingerprint, self._plain_values())
        if self.blank is not None:
            parts.append(self.blank)
        return study / POINTS_FOLDER / hashlib.sha256(repr(parts).encode()).hexdigest()[:12]

    def named_files(self) -> list[Path]:
        return list(named_files([str(self.target.script or ""), *self.arguments], self.directory))

    def place(self, folder: Path) -> str | None:
        """Make the point ready to run, unless it is finished and nothing has changed since.

        An outdated run is moved aside, and the name of what has changed is returned.
        """
        outcome, change = Outcome.read(folder), None
        if outcome.is_final and outcome.inputs is None:
            change = self._adopt(folder, outcome)
        elif outcome.inputs is not None:
            change = outcome.inputs.first_change(self.directory)
        if outcome.is_final and change is None:
            return None
        with explaining("write", folder):
            if change is not None:
                names = (folder.with_suffix(f".outdated-{n}") for n in itertools.count(1))
                folder.rename(next(name for name in names if not name.exists()))
            elif outcome.status != "not run" and (folder / SCRIPT_FILES).exists():
                shutil.rmtree(folder / SCRIPT_FILES)  # Those of a run that failed.
            folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / ORDER_FILE, self)
        return change

    def _plain_values(self) -> list[Path]:
        values = [str(self.target.script or ""), *(x.split("=", 1)[-1] for x in self.arguments)]
        return [split_name(self.directory / Path(x).expanduser())[0] for x in values if x]

    def _adopt(self, folder: Path, outcome: "Outcome") -> str | None:
        """Give inputs to an outcome that was stored without, or else name what has changed.

        The files that its run may have read must be older than it, or hashed in the folder's name.
        """
        suspects = likely_inputs(self.named_files())
        ended = (folder / _OUTCOME_FILE).stat().st_mtime_ns
        for path in sorted(set(suspects) - set(self._plain_values())):
            if changed_since(path, ended):
                return path.name
        format_name = read_summary(folder).format if outcome.status == "done" else None
        if option := changed_option(self.target, self.arguments, self.directory, format_name):
            return option
        looks = Looks({(path, "content"): time.time_ns() for path in suspects})
        outcome.inputs = Inputs.of(looks, self.directory)
        outcome.inputs.is_adopted = True
        outcome.write(folder)
        return None


class Outcome(BaseModel):
    version: int = VERSION
    status: Status
    message: str = ""
    inputs: Inputs | None = None
    gathers: Gathers | None = None

    @classmethod
    def read(cls, folder: Path) -> "Outcome":
        path = folder / _OUTCOME_FILE
        return read_json(path, cls, VERSION) if path.exists() else cls(status="not run")

    @property
    def is_final(self) -> bool:
        """A refusal is tried again, for its cause may be a full disk or a missing file."""
        return self.status not in ("refused", "failed", "not run")

    def write(self, folder: Path) -> None:
        write_json(folder / _OUTCOME_FILE, self)


def point_in(folder: Path, **place: Any) -> Point:
    """`place` has the options that vary, and any case."""
    outcome, name = Outcome.read(folder), f"{folder.parent.name}/{folder.name}"
    if outcome.status == "done":
        return Point.of(vars(read_summary(folder)), folder=name, **place)
    return Point(status=outcome.status, message=outcome.message, folder=name, **place)


def _fingerprint(path: Path) -> object:
    """None if it is no file."""
    try:
        size, time = path.stat().st_size, path.stat().st_mtime_ns
        if not path.is_file():
            return None
        return (size, time) if size > _HASHED_BYTES else hashlib.sha256(path.read_bytes()).digest()
    except OSError:
        return None
