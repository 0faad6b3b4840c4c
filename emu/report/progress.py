"""A progress bar on stderr: live on a terminal, and an occasional line in a log or under mpirun."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_WIDTH = 30
_FIRST_LINE_SECONDS = 1.0
_LONGEST_GAP_SECONDS = 60.0


@contextmanager
def progress_bar(label: str, total: int, start: int) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield a function to call with the number of steps done."""
    if not sys.stderr.isatty():
        yield _ProgressLog(label, total, start).show
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total, completed=start)
        yield lambda done: bar.update(task, completed=done)


class _ProgressLog:
    def __init__(self, label: str, total: int, start: int) -> None:
        self._label, self._total, self._start = label, total, start
        self._began: float | None = None  # At the first step, so that compiling does not count.
        self._due = _FIRST_LINE_SECONDS

    def show(self, done: int) -> None:
        if self._began is None:
            self._began, self._start = time.monotonic(), done
        elapsed = time.monotonic() - self._began
        if elapsed < self._due or not self._start < done <= self._total:
            return
        self._due = elapsed + min(max(_FIRST_LINE_SECONDS, elapsed / 4), _LONGEST_GAP_SECONDS)
        left = timedelta(seconds=round(elapsed * (self._total - done) / (done - self._start)))
        bar = "#" * (_WIDTH * done // self._total)
        line = f"{self._label} [{bar:<{_WIDTH}}] step {done:,} of {self._total:,}, {left} left"
        print(line, file=sys.stderr, flush=True)
