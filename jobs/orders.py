"""A point's folder: a run folder, with the order that says what to run and then its outcome."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from emu.report.stored import read_summary
from jobs.targets import Target
from waferio.files import explaining, split_name
from waferio.json_files import read_json, write_json
from waferio.studies import Point, Status

VERSION = 1
ANSWER_FILE, LOG_FILE = "answer.npz", "log.txt"

_ORDER_FILE, _OUTCOME_FILE = "order.json", "outcome.json"
_HASHED_BYTES = 1 << 24  # A larger input is known by its size and its time.


class Order(BaseModel):
    version: int = VERSION
    target: Target
    arguments: list[str]
    directory: Path  # Where it runs.
    keeps_answer: bool = False  # All that a script sends to the host.

    @classmethod
    def read(cls, folder: Path) -> "Order":
        return read_json(folder / _ORDER_FILE, cls, VERSION)

    def folder_in(self, study: Path) -> Path:
        """It is named after what decides the result, so a change to any of that runs again."""
        values = [str(self.target.script or ""), *(x.split("=", 1)[-1] for x in self.arguments)]
        files = (split_name(self.directory / Path(x).expanduser())[0] for x in values if x)
        parts = [self.target.name, *self.arguments, self.keeps_answer, *map(_fingerprint, files)]
        return study / "points" / hashlib.sha256(repr(parts).encode()).hexdigest()[:12]

    def place(self, folder: Path) -> None:
        with explaining("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / _ORDER_FILE, self)


class Outcome(BaseModel):
    version: int = VERSION
    status: Status
    message: str = ""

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
