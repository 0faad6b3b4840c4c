"""Why a search ends early: its time is up, or the user has pressed Ctrl-C."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self


class Stopper:
    """Within its block, the first Ctrl-C is noted, and a second one interrupts as usual."""

    def __init__(self, time_limit: float | None) -> None:
        self._limit, self._was_interrupted = time_limit, False
        self._started = time.perf_counter()
        self._usual: Any = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._usual = signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        if self._usual is not None:
            signal.signal(signal.SIGINT, self._usual)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def reason(self) -> str | None:
        if self._was_interrupted:
            return "interrupt"
        return "time limit" if self._limit and self.seconds >= self._limit else None

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._was_interrupted = True
        signal.signal(number, self._usual)
