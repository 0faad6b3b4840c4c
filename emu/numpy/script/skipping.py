"""Recording a long `for` loop without executing each of its passes in Python.

If all that a pass can reach is as it was some passes ago, and those passes did nothing but lengthen
one loop on the tape, the passes to come will do the same. The tape's loop is lengthened for them.
"""

import ast
import dis
import math
from collections.abc import Callable, Iterator
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, NoneType
from typing import Any, cast
from weakref import ref

import numpy as np

from emu.numpy.namespace import is_stand_in
from emu.numpy.recording import Recording
from emu.numpy.tape.sites import is_users
from emu.numpy.views import Buffer, View

_FIRST_WATCHED, _LONGEST_PERIOD, _LEAST_PASSES = 4, 6, 16
_MOST_REACHED = 1000
_IMMUTABLE = (bool, int, float, complex, str, NoneType, type(...), slice, range)
HARMLESS: list[Any] = [math, range, len, abs, int, float, tuple, list, zip, enumerate, slice, sum]
_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Expr, ast.For, ast.If, ast.Pass)
_UNFOLLOWED_CODE = ("STORE_ATTR", "DELETE_", "IMPORT_", "YIELD_")


def names_read(loop: ast.For) -> list[str] | None:
    """The variables that a loop's passes read. None if the passes cannot all be alike."""
    names = []
    for node in (node for statement in loop.body for node in ast.walk(statement)):
        if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS):
            return None
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.Lambda):
            return None
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            return None
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.append(node.target.id)
    is_counted = isinstance(loop.target, ast.Name) and loop.target.id not in names
    return list(dict.fromkeys(names)) if is_counted else None


def passes(steps: Any, counter: str, variables: Callable[[], tuple[Any, ...]]) -> Any:
    """What a loop iterates over in place of `steps`. `variables` gives all that its passes read."""
    is_long = type(steps) is range and steps[_LEAST_PASSES:]
    return _skipping(steps, lambda: _State.of(variables, counter)) if is_long else steps


def _skipping(steps: range, look: Callable[[], "_State | None"]) -> Iterator[int]:
    yield from steps[:_FIRST_WATCHED]
    steps, recording = steps[_FIRST_WATCHED:], Recording.active()
    before, tape, calls = look(), recording.tape.mark(), recording.host_calls
    for period in range(1, _LONGEST_PERIOD + 1) if before else ():
        yield steps[0]
        steps = steps[1:]
        if recording.host_calls != calls or not (now := look()):
            break
        if before and before.recurs_in(now):
            # A last period is executed, so that the variables hold the values of the last passes.
            skipped = len(steps) // period - 1
            if recording.tape.repeat_since(tape, skipped):
                steps = steps[skipped * period :]
                break
    yield from steps


class _UnfollowedError(Exception):
    """A pass can reach an object whose state or effects are unknown."""


class _State:
    """All that a pass can reach, but for the arrays' values. It keeps no array alive."""

    def __init__(self, counter: str) -> None:
        self._counter, self._seen = counter, dict[int, int]()
        self._facts: list[object] = []
        self._buffers: list[ref[Buffer]] = []

    @classmethod
    def of(cls, variables: Callable[[], tuple[Any, ...]], counter: str) -> "_State | None":
        state = cls(counter)
        try:
            state._add(variables())
        except (_UnfollowedError, NameError, ValueError, RecursionError):  # Or a name is unbound.
            return None
        return state

    def recurs_in(self, later: "_State") -> bool:
        """Each array must be in the same memory again, unless nothing holds its earlier one."""
        pairs = zip(self._buffers, later._buffers, strict=False)
        return self._facts == later._facts and all(old() in (None, new()) for old, new in pairs)

    def _add(self, value: Any) -> None:
        if len(self._facts) > _MOST_REACHED:
            raise _UnfollowedError
        if isinstance(value, View):
            self._add_array(value)
        elif type(value) in _IMMUTABLE or isinstance(value, np.number | np.bool_ | np.dtype):
            self._add_plain(value)
        elif type(value) in (tuple, list, dict):
            # Equal lists differ in who else holds them. An id recurs in another only if none does.
            self._facts.append((type(value), len(value), type(value) is tuple or id(value)))
            for member in (*value, *value.values()) if type(value) is dict else value:
                self._add(member)
        elif type(value) is FunctionType and is_users(value.__code__.co_filename):
            self._add_function(value)
        elif is_stand_in(value) or _only_computes(value):
            self._facts.append(id(value))
        else:
            raise _UnfollowedError

    def _add_plain(self, value: Any) -> None:
        if type(value) is slice:
            self._add((value.start, value.stop, value.step))
        else:
            self._facts.append((type(value), value, value == 0 and repr(value)))  # -0.0 equals 0.0.

    def _add_array(self, array: View) -> None:
        if array._is_lazy or (buffer := array._buffer).is_shared:
            raise _UnfollowedError
        geometry, number = array._geometry, self._seen.setdefault(id(buffer), len(self._seen))
        place = geometry.root, geometry.offset, geometry.shape, geometry.strides, array._part
        self._facts.append((type(array), number, buffer.dtype, buffer.is_input, place))
        self._buffers.append(ref(buffer))

    def _add_function(self, function: FunctionType) -> None:
        self._facts.append((id(function), function.__code__))
        if id(function) in self._seen:
            return
        self._seen[id(function)] = len(self._seen)
        code, known = function.__code__, function.__globals__
        if (names := _globals_of(code)) is None or self._counter in (*names, *code.co_freevars):
            raise _UnfollowedError
        builtins = cast(Any, function).__builtins__
        self._add(tuple(known[name] if name in known else builtins.get(name) for name in names))
        self._add(tuple(cell.cell_contents for cell in function.__closure__ or ()))
        self._add((function.__defaults__, function.__kwdefaults__, vars(function)))


def _only_computes(value: Any) -> bool:
    is_mathematics = type(value) is BuiltinFunctionType and value.__self__ is math
    is_number_type = type(value) is type and issubclass(value, np.number)
    return is_mathematics or is_number_type or any(value is own for own in HARMLESS)


@cache
def _globals_of(code: CodeType) -> tuple[str, ...] | None:
    """The globals that a function reads or writes. None if it can change other things too."""
    instructions = list(dis.get_instructions(code))
    if any(own.opname.startswith(_UNFOLLOWED_CODE) for own in instructions):
        return None
    names = [own.argval for own in instructions if "_GLOBAL" in own.opname]
    for inner in (_globals_of(own) for own in code.co_consts if isinstance(own, CodeType)):
        if inner is None:
            return None
        names += inner
    return tuple(dict.fromkeys(names))
