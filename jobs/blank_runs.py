"""Blank runs: estimates of which a script is not told, so that it makes all its transfers.

Nothing is computed, and a gather is charged and gives zeros. The script is ended at its last
gather, if that is known, since its own checks of the result would be slow, and fail on zeros.
"""

import ast
import inspect
import linecache
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from emu.ir.callers import users_frames
from emu.runtime.experiment import Experiment

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class BlankRunEnds(BaseException):
    """Ends the script of a blank run, which has nothing more for the device."""


class Call(NamedTuple):
    """A place in the source. The column, where the call ends, tells apart those of one line."""

    file: str
    line: int
    column: int


@dataclass(frozen=True)
class Gathers:
    """What a blank run knows of a real one: how often that gathers, and where for the last time."""

    most: int | None = None
    last_stack: tuple[Call, ...] | None = None


class GatherLog:
    """Follows the gathers of an experiment, and ends it at either of the `limits`."""

    def __init__(self, experiment: Experiment, limits: Gathers | None) -> None:
        self._experiment, self._limits = experiment, limits or Gathers()
        self._counts = Counter[tuple[Call, ...]]()
        self._last_stack: tuple[Call, ...] = ()
        self._statements_by_then = 0
        experiment.note_gather = self._note

    def gathers(self) -> Gathers:
        """The last gather is named only if it would be the last at any size of the problem."""
        is_last = (
            self._counts[self._last_stack] == 1
            and self._statements_by_then == self._experiment.statement_count
            and not any(map(_may_gather_again, self._last_stack))
        )
        return Gathers(self._counts.total(), self._last_stack if is_last else None)

    def _note(self) -> None:
        self._last_stack = _script_stack()
        self._counts[self._last_stack] += 1
        self._statements_by_then = self._experiment.statement_count
        is_beyond = self._limits.most is not None and self._counts.total() > self._limits.most
        if is_beyond or self._last_stack == self._limits.last_stack:
            self._limits = Gathers()  # The devices are still to be finished.
            raise BlankRunEnds


def _script_stack() -> tuple[Call, ...]:
    frames = takewhile(lambda frame: frame.f_globals.get("__name__") != "runpy", users_frames())
    calls = []
    for frame in frames:
        if frame.f_globals.get("__name__") != __name__:
            span = inspect.getframeinfo(frame, context=0).positions
            assert span is not None
            calls.append(Call(frame.f_code.co_filename, frame.f_lineno, span.end_col_offset or 0))
    return tuple(calls)


def _may_gather_again(call: Call) -> bool:
    """Whether the call is in a loop, or a later line of its file gathers."""
    for node in ast.walk(ast.parse("".join(linecache.getlines(call.file)))):
        if isinstance(node, _LOOPS) and node.lineno <= call.line <= (node.end_lineno or 0):
            return True
        if isinstance(node, ast.Attribute) and node.attr == "gather" and node.lineno > call.line:
            return True
    return False
