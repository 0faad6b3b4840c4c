"""The folder that holds one run."""

import fcntl
import itertools
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from waferio.errors import WaferbenchError
from waferio.files import draft_of, explaining, split_name
from waferio.studies import CSV_FILE, NETCDF_FILE, STUDY_FILE

RUN_FILE_VERSION = 1
RUN_FILE = "run.toml"
MACHINE_FILE = "machine.toml"
SUMMARY_FILE = "summary.json"
COUNTERS_FILE = "run.h5"
FIELDS_FILE = "fields.nc"
RESULT_FILE = "result.h5"
CHECKPOINT_FILE = "checkpoint.h5"
TRACE_FILE = "trace.json"
LISTING_FILE = "schedule.txt"
SCHEDULE_FILE = "schedule.toml"
REPORT_FILE = "report.html"
OWN_REPORT_FILE = "report-own.html"
COMPARISON_FILES = "report-with-*.html"
PROFILE_FILES = ("profile.json", "profile.h5", "profile.html")

_VIEWS = (TRACE_FILE, LISTING_FILE, REPORT_FILE, OWN_REPORT_FILE, *PROFILE_FILES)
_RESULT_FILES = (SUMMARY_FILE, COUNTERS_FILE, *_VIEWS)
_STAGE_FILES = "stages/[0-9][0-9]-*.dump.txt"
_LOOP_FILES = "saved-loop-*.h5"
# A folder's other files are the user's, also a machine or schedule file that no run wrote.
_RUN_FILES = (*_RESULT_FILES, CHECKPOINT_FILE, FIELDS_FILE, RESULT_FILE, RUN_FILE)
# NFS shows other nodes the locks of files alone, and only of those that are open for writing. The
# file stays: were it removed, two runs could each lock a file of that name.
_LOCK_FILE = ".waferbench.lock"
_LOCK_PATIENCE_SECONDS = 3.0  # The ranks of a job that was just killed may take a moment to go.


def check_vacant(folder: Path, others: Sequence[str] = ()) -> None:
    """`others` are the files that only some runs write."""
    names = [*_RUN_FILES, STUDY_FILE, *others]
    with explaining("write", folder):
        present = [name for name in names if (folder / name).exists()]
    if present:
        raise WaferbenchError(
            f"{folder} already holds {present[0]}. Choose another --out, or overwrite it "
            "with --force."
        )


def is_run_file(spec: Path, folder: Path) -> bool:
    """`spec` is FILE or FILE:NAME."""
    path, _ = split_name(spec)
    return any(path.resolve() == (folder / name).resolve() for name in _RUN_FILES)


def is_unfinished(folder: Path) -> bool:
    with explaining("read", folder):
        return (folder / RUN_FILE).exists() and not (folder / SUMMARY_FILE).exists()


def loop_file(folder: Path, number: int) -> Path:
    return folder / _LOOP_FILES.replace("*", str(number))


def remove_loops(folder: Path) -> None:
    with explaining("write", folder):
        for path in folder.glob(_LOOP_FILES):
            path.unlink()


def write_stages(folder: Path, texts: Mapping[str, str]) -> None:
    """Write the text of each stage of the compiler, numbered in their order."""
    for number, (name, text) in enumerate(texts.items()):
        path = folder / _STAGE_FILES.replace("[0-9][0-9]-*", f"{number:02}-{name}")
        with explaining("write", path):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")


def create_new(parent: Path, app: str) -> Path:
    """A folder named after the application and the time, which no other run has."""
    stem = f"{app}-{time.strftime('%Y%m%d-%H%M%S')}"
    with explaining("write", parent):
        parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = parent / (stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def claim(folder: Path) -> int:
    """Create the folder, and keep other runs out until the returned descriptor is closed."""
    with explaining("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)
            continue
        except OSError:
            pass  # Some cluster file systems have no locks.
        return descriptor
    os.close(descriptor)
    raise WaferbenchError(f"Another run is writing to {folder}. Stop it, or choose another --out.")


def clear(folder: Path, keep_progress: bool) -> None:
    """Remove an earlier run's files; with `keep_progress`, only those that close a run.

    A study would hide the new run, so its tables go too. The runs of its points stay.
    """
    with explaining("write", folder):
        if (folder / STUDY_FILE).exists() and not keep_progress:
            for name in (CSV_FILE, NETCDF_FILE, STUDY_FILE):
                (folder / name).unlink(missing_ok=True)
        for path in (*folder.glob(COMPARISON_FILES), *folder.glob(_STAGE_FILES)):
            path.unlink()
        with suppress(OSError):  # It stays if the user has files in it.
            (folder / _STAGE_FILES).parent.rmdir()
        for name in _RUN_FILES:
            draft_of(folder / name).unlink(missing_ok=True)
            if name in _RESULT_FILES or not keep_progress:
                (folder / name).unlink(missing_ok=True)
