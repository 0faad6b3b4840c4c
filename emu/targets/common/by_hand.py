"""What the families' own programming APIs share: their messages to the user."""

import sys
import time

from emu.ir.callers import calling_line
from waferio.errors import WaferbenchError

_FIRST_NOTICE_SECONDS = 3.0
_LONGEST_GAP_SECONDS = 60.0


def mistake(message: str, kind: type[WaferbenchError] = WaferbenchError) -> WaferbenchError:
    return kind(f"{calling_line()}: {message}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def int_if_round(limit: float) -> float:
    """Turn a whole float into an int, so that a limit can be given as 1e9."""
    return int(limit) if isinstance(limit, float) and limit.is_integer() else limit


class Notices:
    """An occasional line on stderr, so that an endless loop shows long before a launch's limit."""

    def __init__(self) -> None:
        self._began, self._due = time.monotonic(), _FIRST_NOTICE_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() - self._began >= self._due

    def show(self, text: str) -> None:
        elapsed = time.monotonic() - self._began
        self._due = elapsed + min(elapsed, _LONGEST_GAP_SECONDS)
        print(f"launch: {text}", file=sys.stderr, flush=True)
