"""`python -m jobs.point FOLDER`: run the point that a folder orders, and record its outcome."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np

from emu.experiment import Experiment
from emu.ranks.process import world
from jobs.orders import ANSWER_FILE, Order, Outcome
from waferio.errors import (
    DeadlockError,
    DoesNotFitError,
    NonFiniteError,
    StoppedError,
    WaferbenchError,
)
from waferio.files import explaining, replacing
from waferio.studies import Status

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
    try:
        _run(order, folder)
        outcome = Outcome(status="done")
    except Exception as error:
        status = next(x for kind, x in _STATUSES.items() if isinstance(error, kind))
        message = f"{type(error).__name__}: {error}" if status == "failed" else str(error)
        outcome = Outcome(status=status, message=message)
        if status in ("not run", "failed"):
            if is_root:
                outcome.write(folder)
            raise
    if is_root and not Outcome.read(folder).is_final:  # It may have been submitted twice.
        outcome.write(folder)


def _run(order: Order, folder: Path) -> None:
    with explaining("read", order.directory):
        os.chdir(order.directory)
    target, experiment = order.target, Experiment({}, None, order.keeps_answer)
    sys.argv[1:] = [*order.arguments, f"--out={folder}", "--force", "--resumable"]
    with experiment.running():
        try:
            if target.script is None:
                runpy.run_module(f"apps.{target.name}", run_name="__main__", alter_sys=True)
            else:
                sys.path.insert(0, str(target.script.parent))
                runpy.run_path(str(target.script), run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
        if target.script is not None or not experiment.has_finished:
            experiment.finish()
    if order.keeps_answer and world().rank == 0:
        with replacing(folder / ANSWER_FILE) as draft, draft.open("wb") as file:
            np.savez(file, *experiment.sent().values())


if __name__ == "__main__":
    run_point(Path(sys.argv[1]).absolute())
