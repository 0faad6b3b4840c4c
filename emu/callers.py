"""Finding the user's own line behind a call into the library."""

import inspect
from pathlib import Path

from precision.kernel.graph import SourceLine

_FOLDERS = tuple(f"{Path(__file__).parents[1] / name}/" for name in ("emu", "precision"))


def is_ours(file: str) -> bool:
    return file.startswith(_FOLDERS) or file.endswith("/contextlib.py")


def calling_line() -> SourceLine:
    frame = inspect.currentframe()
    while frame and frame.f_back and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    assert frame is not None
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
