"""`python -m jobs.point FOLDER`: run the point that a folder orders, and record its outcome."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from emu.mpi.process import world
from emu.runtime.experiment import Experiment
from jobs.blank_runs import BlankRunEnds, GatherLog
from jobs.freshness import Inputs
from jobs.orders import ANSWER_FILE, SCRIPT_FILES, Order, Outcome
from jobs.watching import Looks, watching
from waferio.errors import (
    DeadlockError,
    DoesNotFitError,
    NonFiniteError,
    StoppedError,
    WaferbenchError,
)
from waferio.files import explaining, replacing
from waferio.studies import Status
from waferio.trial_files import diverted_writes

_STATUSES: dict[type[Exception], Status] = {
    DoesNotFitError: "does not fit",
    NonFiniteError: "non-finite",
    DeadlockError: "deadlock",
    StoppedError: "not run",
    WaferbenchError: "refused",
    Exception: "failed",
}


def run_point(folder: Path) -> None:
    """A finding or a refusal is no failure of this command."""
    order, is_root = Order.read(folder), world().rank == 0
    if world().on_root("look", lambda: Outcome.read(folder).is_final):
        return
    experiment = Experiment({}, None, order.keeps_answer, blank=order.blank is not None)
    log = GatherLog(experiment, order.blank) if order.keeps_answer or order.blank else None
    looks = Looks({(path, "content"): time.time_ns() for path in order.named_files()})
    failure = None
    try:
        _run(order, folder, experiment, looks)
        outcome = Outcome(status="done", gathers=log.gathers() if log else None)
    except Exception as error:
        status = next(x for kind, x in _STATUSES.items() if isinstance(error, kind))
        message = f"{type(error).__name__}: {error}" if status == "failed" else str(error)
        outcome = Outcome(status=status, message=message)
        failure = error if status in ("not run", "failed") else None
    if outcome.status == "done":  # After anything else, not every rank may come here.
        for others in world().gather(looks):
            looks = Looks(others.files | looks.files, others.variables | looks.variables)
    if is_root and not Outcome.read(folder).is_final:  # It may have been submitted twice.
        looks.files = {x: ns for x, ns in looks.files.items() if not x[0].is_relative_to(folder)}
        if outcome.status not in ("refused", "failed"):
            outcome.inputs = Inputs.of(looks, order.directory)
        outcome.write(folder)
    if failure is not None:
        raise failure


def _run(order: Order, folder: Path, experiment: Experiment, looks: Looks) -> None:
    """What the run looks at is added to `looks`, however it ends."""
    with explaining("read", order.directory):
        os.chdir(order.directory)
    sys.argv[1:] = [*order.arguments, f"--out={folder}", "--force", "--resumable"]
    with (
        watching(looks),
        diverted_writes(folder / SCRIPT_FILES, [folder]) as overlay,
        experiment.running(),
    ):
        overlay.inputs = looks.files
        with suppress(BlankRunEnds):
            order.target.run()
        if order.target.script is not None or not experiment.has_finished:
            experiment.finish()
    if order.keeps_answer and world().rank == 0:
        with replacing(folder / ANSWER_FILE) as draft, draft.open("wb") as file:
            np.savez(file, *experiment.sent().values())


if __name__ == "__main__":
    run_point(Path(sys.argv[1]).absolute())
