"""Signals that ask a run to save itself and stop. This imports quickly, to be listening early."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


def listen(notice: str = "") -> None:
    """For USR1, which a batch system sends some time before it ends the job."""

    def note(number: int, frame: object) -> None:
        _note(number, frame)
        os.write(2, notice.encode())

    signal.signal(signal.SIGUSR1, note)


@contextmanager
def deferring_termination() -> Iterator[None]:
    """For work that looks at `has_come` every few seconds."""
    before = signal.signal(signal.SIGTERM, _note)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def has_come() -> bool:
    """On this rank."""
    return bool(_received)


def _note(number: int, _: object) -> None:
    _received.append(number)
