"""Formulas for the points of a grid. Each becomes one kernel when its values are needed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from math import inf
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import emu
from emu.numpy.tape.sites import Line
from emu.numpy.translation.formulas import choose
from precision.kernel.trace import LibraryKernel

T = TypeVar("T")
Stored = emu.Array | emu.Complex
Offsets = tuple[int, ...]  # By axis, counted from the last: that of axis -1 comes first.

_IS_LIBRARY = True  # A kernel's operations get the lines of the callers of this module.


@dataclass(frozen=True, eq=False)
class Read:
    """An array's neighbour at `offsets`. Its `boundary` is None if we did not choose it."""

    array: Stored
    boundary: str | None = None
    offsets: Offsets = ()

    size, is_costly = 1, False


@dataclass(frozen=True, eq=False)
class Number:
    value: float
    format: str

    size, is_costly = 0, False


@dataclass(frozen=True, eq=False)
class Position:
    """The index along an axis, which is counted from the last, plus an offset."""

    axis: int
    offset: int = 0

    size, is_costly = 0, False


@dataclass(frozen=True, eq=False)
class Formula:
    """`function(*operands, *attributes)` at each point, in `arithmetic` if that is given.

    It `is_costly` if it or an operand does more than choose values, so that doing it twice shows.
    """

    function: Callable[..., Any]
    operands: tuple[Term, ...]
    line: Line
    attributes: tuple[Hashable, ...] = ()
    arithmetic: str | None = None
    is_costly: bool = False
    size: int = field(init=False)

    def __post_init__(self) -> None:
        is_costly = self.is_costly or any(operand.is_costly for operand in self.operands)
        object.__setattr__(self, "is_costly", is_costly)
        object.__setattr__(self, "size", 1 + sum(operand.size for operand in set(self.operands)))

    def on(self, operands: Iterable[Term]) -> Formula:
        others = tuple(operands)
        return self if others == self.operands else replace(self, operands=others)


Term = Read | Number | Position | Formula


def leaves(term: Term) -> list[Term]:
    seen: dict[Term, None] = {}

    def visit(own: Term) -> None:
        if own not in seen:
            seen[own] = None
            for operand in own.operands if isinstance(own, Formula) else ():
                visit(operand)

    visit(term)
    return [own for own in seen if not isinstance(own, Formula)]


def shifted(term: Term, offsets: Offsets) -> Term:
    """The term's value at a neighbouring point, from the neighbours of the arrays that it reads."""

    @cache
    def visit(own: Term) -> Term:
        if isinstance(own, Read):
            extents, earlier = own.array.shape[::-1], (*own.offsets, *[0] * len(offsets))
            axes = zip(extents, earlier, offsets, strict=False)
            return Read(own.array, own.boundary, tuple(a + b if n > 1 else 0 for n, a, b in axes))
        if isinstance(own, Position):
            return Position(own.axis, own.offset + offsets[-1 - own.axis])
        if isinstance(own, Number):
            return own
        return own.on(map(visit, own.operands))

    return visit(term) if any(offsets) else term


def narrowed(term: Term, bounds: Mapping[int, tuple[int, int]]) -> Term:
    """The term for points within bounds along some axes, less the choices that they decide."""

    @cache
    def truth(own: Term) -> bool | None:
        if not isinstance(own, Formula):
            return None
        if own.function is operator.and_:
            sides = set(map(truth, own.operands))
            return False if False in sides else None if None in sides else True
        position, limit = own.operands[0], own.operands[-1]
        is_test = own.function in (operator.ge, operator.le, operator.eq)
        if not (is_test and isinstance(position, Position) and isinstance(limit, Number)):
            return None
        low, high = (end + position.offset for end in bounds.get(position.axis, (-inf, inf)))
        found = {
            own.function(x, limit.value) for x in (low, high, min(max(limit.value, low), high))
        }
        return found.pop() if len(found) == 1 else None

    @cache
    def visit(own: Term) -> Term:
        if not isinstance(own, Formula):
            return own
        if own.function is choose and (holds := truth(own.operands[0])) is not None:
            return visit(own.operands[1 if holds else 2])
        return own.on(map(visit, own.operands))

    return visit(term)


class _Step(NamedTuple):
    """One term of a kernel. `operands` are places among the earlier steps."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    attributes: tuple[Hashable, ...] = ()
    arithmetic: str | None = None
    line: Line | None = None


_ARGUMENTS = _Step(tuple, ())


def kernel_for(term: Term, name: str) -> tuple[Any, list[Any]]:
    """A kernel that computes a term, and its arguments. Equal formulas share one kernel."""
    steps: dict[_Step, int] = {_ARGUMENTS: 0}
    arguments: dict[Hashable, tuple[int, Any]] = {}

    def slot(key: Hashable, argument: Any) -> int:
        return arguments.setdefault(key, (len(arguments), argument))[0]

    @cache
    def place(own: Term) -> int:
        if isinstance(own, Read):
            offsets = own.offsets[::-1] if any(own.offsets) else ()
            step = _Step(_read, (0,), (slot(id(own.array), own.array), offsets))
        elif isinstance(own, Number):
            step = _Step(_number, (0,), (slot(own, own.value), own.format))
        elif isinstance(own, Position):
            step = _Step(_position, (), (own.axis, own.offset))
        else:
            operands = tuple(map(place, own.operands))
            step = _Step(own.function, operands, own.attributes, own.arithmetic, own.line)
        return steps.setdefault(step, len(steps))

    place(term)
    return _kernel(tuple(steps)[1:], name), [argument for _, argument in arguments.values()]


@lru_cache(maxsize=4096)
def _kernel(steps: tuple[_Step, ...], name: str) -> Any:
    def evaluate(*arguments: Any) -> Any:
        values: list[Any] = [arguments]
        for step in steps:
            given = (*(values[place] for place in step.operands), *step.attributes)
            values.append(at_line(step.line, _perform, step.function, step.arithmetic, given))
        return values[-1]

    evaluate.__name__ = name
    return LibraryKernel(evaluate)


def _perform(function: Callable[..., Any], arithmetic: str | None, given: tuple[Any, ...]) -> Any:
    scope: AbstractContextManager[None] = (
        emu.arithmetic(arithmetic) if arithmetic else nullcontext()
    )
    with scope:
        return function(*given)


def _read(arguments: tuple[Any, ...], slot: int, offsets: tuple[int, ...]) -> Any:
    return arguments[slot][offsets] if offsets else arguments[slot]


def _number(arguments: tuple[Any, ...], slot: int, format: str) -> emu.Value:
    if format == "bool":
        return emu.cast(arguments[slot], "int32") != 0
    return emu.cast(arguments[slot], format)


def _position(axis: int, offset: int) -> emu.Value:
    return emu.index(axis) + offset if offset else emu.index(axis)


def at_line(line: Line | None, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function as if from the user's line, which summaries, profiles and policies name."""
    result: T = _caller_at(line)(function, arguments) if line else function(*arguments)
    return result


@cache
def _caller_at(line: Line) -> Callable[..., Any]:
    call = lambda function, arguments: function(*arguments)  # noqa: E731  It must be of one line.
    code = call.__code__.replace(
        co_filename=line.file,
        co_firstlineno=line.number,
        co_name=line.function.rpartition(".")[2],
        co_qualname=line.function,
    )
    return FunctionType(code, {})
