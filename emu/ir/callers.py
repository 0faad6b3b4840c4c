"""Finding the user's own line behind a call into the library."""

import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from precision.formats import Arithmetic
from precision.kernel.graph import SourceLine
from precision.regions import NO_SURROUNDINGS, Surroundings, function_name, open_regions

_FOLDERS = tuple(f"{Path(__file__).parents[2] / name}/" for name in ("emu", "precision"))


class Caller(NamedTuple):
    file: str
    line: int
    function: str
    regions: tuple[str, ...]


class Origin(NamedTuple):
    """Where a statement was recorded, and the arithmetic that held there.

    `surroundings` has the precision policy, and the `precision.region`s that were open.
    """

    caller: Caller
    arithmetic: Arithmetic
    surroundings: Surroundings = NO_SURROUNDINGS


def is_ours(file: str) -> bool:
    return file.startswith(_FOLDERS) or file.endswith("/contextlib.py")


def users_frames() -> Iterator[FrameType]:
    """The frames outside waferbench, from the innermost. The outermost always counts."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_back is None or not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def calling_line() -> SourceLine:
    frame = next(users_frames())
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def script_line() -> SourceLine:
    """The user's line, beyond any installed package that made the call for them."""
    installed = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    lines = [SourceLine(frame.f_code.co_filename, frame.f_lineno) for frame in users_frames()]
    return next((line for line in lines if not line.file.startswith(installed)), lines[0])


def caller() -> Caller:
    regions = tuple(region.name for region in open_regions() if region.name)
    frame = next(users_frames())
    return Caller(frame.f_code.co_filename, frame.f_lineno, function_name(frame.f_code), regions)
