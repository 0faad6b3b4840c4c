"""Where in Python's code an instruction comes from: its call stack, and the loops round it."""

import dis
import sys
import sysconfig
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

import emu
import precision
import waferio

_NOT_THE_USERS = (
    *(f"{Path(package.__file__ or '').parent}/" for package in (emu, precision, waferio)),
    "<frozen",
    *{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")},
)

Position = tuple[int, ...]  # For each frame from the outermost: its code's id, and its offset.


class Line(NamedTuple):
    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True, eq=False)
class Site:
    """One call stack. Its `loops` and the user's `lines` are listed from the outermost."""

    position: Position
    loops: tuple[Position, ...]
    lines: tuple[Line, ...]
    users_loops: tuple[Position, ...]  # Those of `loops` that the user wrote.
    codes: tuple[CodeType, ...]  # They are kept so that their ids stay theirs.

    @property
    def line(self) -> Line:
        return self.lines[-1]

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        return self.position[1::2]

    @cached_property
    def is_in_try(self) -> bool:
        """Whether the user's code has a handler round it."""
        frames = zip(self.codes, self.offsets, strict=True)
        return any(is_users(code.co_filename) and _is_handled(code, at) for code, at in frames)


def _is_handled(code: CodeType, offset: int) -> bool:
    """A `with` has a handler that only tidies up, and that lies within the next handler's range.

    But in code that names `contextlib.suppress`, any `with` may catch.
    """
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    entry = next((own for own in entries if own.start <= offset < own.end), None)
    if entry is None:
        return False
    return not entry.lasti or "suppress" in code.co_names or _is_handled(code, entry.target)


_by_stack: dict[tuple[int, ...], Site] = {}
_by_position: dict[Position, Site] = {}


def is_users(file: str) -> bool:
    """Whether a source file is of neither waferbench, Python nor an installed package."""
    return not file.startswith(_NOT_THE_USERS)


def current_site(root: FrameType | None, depth: int = 1) -> Site:
    """The site of the caller, or of one so far out. It leaves out the frames from `root` on."""
    frame: FrameType | None = sys._getframe(depth)
    key: list[int] = []
    while frame is not root and frame is not None:
        key += (frame.f_lasti, id(frame.f_code))
        frame = frame.f_back
    if (site := _by_stack.get(stack := tuple(key))) is None:
        site = _new_site(list(islice(outwards(sys._getframe(depth)), len(key) // 2))[::-1])
        site = _by_stack[stack] = _by_position.setdefault(site.position, site)
    return site


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _offset(frame: FrameType) -> int:
    """The offset of a frame's instruction, whether or not Python has specialised the code.

    A specialised call may be made by the PRECALL before it, or leave the frame in its cache.
    """
    starts = _instruction_starts(frame.f_code)
    start = starts[bisect_right(starts, frame.f_lasti) - 1]
    is_early = dis.opname[frame.f_code.co_code[start]] == "PRECALL"
    return starts[bisect_right(starts, start)] if is_early else start


@cache
def _instruction_starts(code: CodeType) -> list[int]:
    return [instruction.offset for instruction in dis.get_instructions(code)]


def _new_site(frames: list[FrameType]) -> Site:
    position = tuple(number for frame in frames for number in (id(frame.f_code), _offset(frame)))
    loops: dict[Position, bool] = {}
    for depth, frame in enumerate(frames):
        for span in loop_spans(frame.f_code):
            if frame.f_lasti in span:
                loops[*position[: 2 * depth + 1], span.start] = is_users(frame.f_code.co_filename)
    own = [frame for frame in frames if is_users(frame.f_code.co_filename)] or frames[-1:]
    return Site(
        position,
        tuple(loops),
        tuple(Line(f.f_code.co_filename, f.f_lineno, f.f_code.co_qualname) for f in own),
        tuple(loop for loop, is_own in loops.items() if is_own),
        tuple(frame.f_code for frame in frames),
    )


def has_loops(code: CodeType) -> bool:
    """In a function or a module, or in the functions that it defines."""
    inner = (own for own in code.co_consts if isinstance(own, CodeType))
    return bool(loop_spans(code)) or any(map(has_loops, inner))


@cache
def loop_spans(code: CodeType) -> list[range]:
    """The offsets that each loop of a function covers, with outer loops before inner ones."""
    jumps = (own for own in dis.get_instructions(code) if own.opcode in dis.hasjrel)
    ends = {jump.argval: jump.offset for jump in jumps if jump.argval <= jump.offset}
    return [range(start, end + 1) for start, end in sorted(ends.items())]
