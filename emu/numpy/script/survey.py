"""Finding a script's computation: NumPy runs the script's start, and we watch what evolves."""

import inspect
import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import emu
from emu.numpy.dispatch import ARITHMETIC, computes
from emu.numpy.recording import Recording
from emu.numpy.scopes import FromCall, Loops, Scope
from emu.numpy.tape.sites import Line, Position, Site, has_loops, is_users, loop_spans, outwards
from emu.numpy.views import Buffer, View

_LEAST_WORK = 100  # What a call counts for, in points, however small it is.
_ENOUGH_WORK = 2_000_000  # A loop that evolves arrays so far is the computation.
_LEAST_SHARE = 0.02  # Of all work so far. A loop with less is set-up.
_PREPARING = re.compile(r"init(iali[sz]e\w*|ial_\w+|_\w+)?$|set_?up")
_PRODUCTS = (np.matmul, np.dot)


class SurveyEnds(BaseException):
    """The survey has seen enough of the script."""


@dataclass
class _Loop:
    first: tuple[Line, ...]
    work: float = 0
    end: float = 0  # All work up to its last call.
    scope: Loops | None = None  # Once it is seen to evolve an array.
    reading: Loops | None = None  # Once it is seen to read an array point by point.
    stores: bool = False


class Survey(Recording):
    """A loop evolves an array if one of its calls reads what the same call gave before.

    Each buffer has the set of sites that its values depend on, as the bits of an int.
    """

    def __init__(self, codes: Sequence[CodeType]) -> None:
        super().__init__(emu.Device("host"))
        self._codes, self._work, self._work_before = codes, 0.0, 0.0
        self._bits: dict[Site, int] = {}
        self._sources = WeakKeyDictionary[Buffer, int]()
        self._loops: dict[Position, _Loop] = {}
        self._first_in_call: dict[tuple[Line, ...], tuple[Line, ...]] = {}
        self._first_arithmetic: Site | None = None
        self._first_prepared: Site | None = None
        self._points: tuple[int, Any] = 0, None  # The sources of points just read, and the last.

    def takes_inputs(self, is_array_arithmetic: bool) -> bool:
        if is_array_arithmetic and not (self._first_arithmetic or _prepares(self.site())):
            self._first_arithmetic, self._work_before = self.site(), self._work
            if not any(map(has_loops, self._codes)):
                raise SurveyEnds
        return False

    def note_set_up(self, function: Any, arguments: Sequence[Any], result: Any) -> None:
        site, arrays = self.site(), list(_views(arguments))
        if _prepares(site):
            is_first = function in ARITHMETIC and not self._first_prepared
            self._first_prepared = site if is_first else self._first_prepared
            return
        for depth in range(1, len(site.lines)):
            self._first_in_call.setdefault(site.lines[:depth], site.lines)
        is_arithmetic = computes(function)
        work = _work(function, arrays, result) if is_arithmetic else _LEAST_WORK
        self._work += work
        is_fed_back = self._follow(site, function, arguments, result, is_arithmetic)
        if site.users_loops:
            loop = self._loops.setdefault(site.users_loops[0], _Loop(site.lines))
            loop.work, loop.end = loop.work + work, self._work
            loop.stores |= function is operator.setitem
            if isinstance(result, np.floating) and loop.reading is None:
                loop.reading = self._scope_from(loop.first)
            if is_fed_back and loop.scope is None:
                loop.scope = self._scope_from(loop.first)
            if loop.scope and loop.work >= _ENOUGH_WORK:
                raise SurveyEnds

    def _follow(
        self, site: Site, function: Any, arguments: Sequence[Any], result: Any, is_arithmetic: bool
    ) -> bool:
        """Hand the operands' sources on to the result. Say if this site is among them."""
        is_store, (sources, last) = function is operator.setitem, self._points
        read = arguments[2:] if is_store else arguments
        bit, own = self._bits.setdefault(site, 1 << len(self._bits)), sources
        for array in _views(read):
            own |= self._sources.get(array._buffer, 0)
        if isinstance(result, np.generic):  # It is NumPy's scalar, whose arithmetic we cannot see.
            self._points = own | bit * is_arithmetic, result
        if is_store:
            self._points = 0, None
            is_arithmetic = not isinstance(read[0], View) and read[0] is not last
        for array in _views(arguments[:1] if is_store or result is None else [result]):
            self._sources[array._buffer] = self._sources.get(array._buffer, 0) | own | bit
        return is_arithmetic and bool(own & bit)

    def _scope_from(self, first: tuple[Line, ...]) -> Loops:
        """If the loop is in a function that is given arrays, all that call is the computation."""
        below = takewhile(lambda frame: frame is not self.root, outwards(inspect.currentframe()))
        users = [frame for frame in below if is_users(frame.f_code.co_filename)][::-1]
        for depth, frame in enumerate(users[1:], 1):
            caller = users[depth - 1]
            if any(caller.f_lasti in span for span in loop_spans(caller.f_code)):
                break
            given = inspect.getargvalues(frame)
            if list(_views([given.locals.get(name) for name in given.args])):
                return Loops(self._first_in_call[first[:depth]], first[:depth])
        return Loops(first, None)

    def found_scope(self) -> Scope:
        loops = [own for own in self._loops.values() if own.work >= _LEAST_SHARE * self._work]
        if evolving := [loop for loop in loops if loop.scope]:
            first, after = evolving[0], self._work - evolving[-1].end
            has_sequel = after > sum(loop.work for loop in evolving)  # It is more than output.
            return first.scope if first.scope and not has_sequel else FromCall(first.first)
        for loop in loops:
            is_first = not self._first_arithmetic or loop.end <= self._work_before
            if loop.reading and is_first and not (loop.stores and self._first_arithmetic):
                return FromCall(loop.reading.first)
        site = self._first_arithmetic or self._first_prepared
        return FromCall(site.lines) if site else Scope()


def _prepares(site: Site) -> bool:
    """Whether a call is within a function whose name says that it is set-up."""
    return any(_PREPARING.match(line.function.rpartition(".")[2]) for line in site.lines)


def _views(values: Sequence[Any]) -> Iterator[View]:
    for value in values:
        if isinstance(value, View):
            yield value
        elif isinstance(value, list | tuple):
            yield from _views(value)


def _work(function: Any, arrays: list[View], result: Any) -> float:
    sizes = [array.size for array in (*arrays, *_views([result]))]
    if getattr(function, "__module__", "") == "numpy.fft":
        sizes = [size * size.bit_length() for size in sizes]
    return max(_LEAST_WORK, *sizes, math.sqrt(math.prod(sizes)) if function in _PRODUCTS else 0)
