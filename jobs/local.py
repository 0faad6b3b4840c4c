"""Running points on this machine, each as a command of its own."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from jobs.launchers import local_launcher
from jobs.orders import LOG_FILE, Outcome
from waferio.errors import WaferbenchError
from waferio.files import explaining

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """By default, as many points run at once as fill the processors."""

    def __init__(self, at_once: int | None, ranks: int) -> None:
        if min(ranks, 1 if at_once is None else at_once) < 1:
            raise WaferbenchError("--at-once and --ranks count from 1. Raise them.")
        self._at_once = at_once or max(1, len(os.sched_getaffinity(0)) // ranks)
        self._launcher = local_launcher(ranks) if ranks > 1 else []
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_stopping = False

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order. On an interrupt or an error, no run is left behind."""
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                yield from pool.map(work, items)
            except BaseException:
                self._is_stopping = True
                for process in list(self._running):
                    process.send_signal(signal.SIGINT)
                raise

    def run(self, folder: Path) -> Outcome:
        """Unless the point is finished."""
        if (outcome := Outcome.read(folder)).is_final:
            return outcome
        if self._is_stopping:
            raise KeyboardInterrupt
        Outcome(status="not run").write(folder)
        command = [*self._launcher, sys.executable, "-m", "jobs.point", str(folder.absolute())]
        with explaining("write", folder), (folder / LOG_FILE).open("ab") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._running.add(process)
        status = process.wait()
        self._running.remove(process)
        outcome = Outcome.read(folder)
        if outcome.status == "not run" and not (outcome.message or self._is_stopping):
            outcome = Outcome(
                status="failed", message=f"It ended with {status}. See {folder / LOG_FILE}."
            )
            outcome.write(folder)
        return outcome
