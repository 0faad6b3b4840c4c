"""Calls that a library computes itself: on plain arrays, and where it is safe, on their shadows."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.escapes import (
    FLOATS,
    FinishedCall,
    escape_kind,
    has_callback,
    owner_of,
)
from precision.profiling.arrays.foreign import arrays_inside
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.outputs import followed_arrays
from precision.profiling.arrays.probes import ESCAPE_NOISE, disturbed, miscounted
from precision.profiling.arrays.python_floats import PLAIN_FLOATS, PythonFloats, Seconds
from precision.profiling.arrays.routines.sparse import is_sparse
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import (
    Followed,
    Given,
    Tracked,
    Values,
    has_floats,
    holds_floats,
    leaves,
    mapped,
    plain,
    suspended,
    tracked,
)

_UNSET = ("empty", "empty_like", "ndarray")


class LibraryCalls:
    def __init__(
        self,
        session: Session,
        operators: Operators,
        floats: PythonFloats,
        as_callback: Callable[[Any], Any],
    ) -> None:
        self._session, self._operators, self._floats = session, operators, floats
        self._as_callback = as_callback

    def call(self, function: Any, callee: Callee, given: Given, moves: bool) -> Any:
        """Unless it only `moves` values, it may be an escape, and its results are rounded."""
        session, missed = self._session, Followed.missed_operations
        is_followed = any(isinstance(leaf, Followed) for leaf in leaves(given))
        if callee.is_numerical:
            given = mapped(self._as_callback, given)
        repeats = (
            (is_followed or any(map(is_sparse, leaves(given))))
            and callee.is_repeatable
            and not has_callback(given)
        )
        session.has_drawn |= "random" in callee.module
        if session.is_trial:
            self._note_output(function, callee, given)
        is_probed = not moves and session.is_probed()
        may_write_unseen = not (repeats or callee.is_input_or_output or callee.saves_arrays)
        is_watched = is_probed or (may_write_unseen and (session.has_shadows or not moves))
        with self._noting_writes([owner_of(function), given] if is_watched else []) as written:
            value, shadow = self._value_and_shadow(function, callee, given, repeats)

        if isinstance(value, float) and _are_timings(given):
            return Seconds(value)
        has_called_back = Followed.missed_operations > missed
        call = FinishedCall(function, callee, given, value, bool(written), has_called_back)
        if kind := None if moves else escape_kind(session, call):
            session.escaped(str(callee), kind)
            session.partings += shadow is value
            if is_probed:
                value = shadow = self._disturbed(value, written)

        if is_sparse(value):
            return self._operators.paired(value, shadow)
        follows_floats = is_followed or session.follows_floats or kind is not None
        if not (follows_floats or isinstance(value, np.ndarray | tuple | list)):
            again = partial(_called_again, function, given[1])
            is_computed = callee.is_repeatable and not (moves or callee.does_no_arithmetic)
            if is_computed and type(value) in PLAIN_FLOATS:
                return self._floats.computed(callee.name, given[0], value, again)
            return value  # A constant.
        if callee.name in _UNSET and isinstance(value, np.ndarray) and holds_floats(value):
            value[...] = shadow[...] = 0
        result = _zipped(self._operators.paired, value, shadow, follows_floats)
        if not (moves and is_followed) or _has_constants(given):
            return mapped(partial(self._rounded, given), result)
        if isinstance(result, Followed):
            result.held = next(x.held for x in leaves(given) if isinstance(x, Followed))
        return result

    def call_exact(self, function: Any, callee: Callee, given: Given) -> Any:
        """Nothing is rounded or listed. Scalars are followed only if the call picks them out."""
        is_repeated = callee.is_repeatable and not inspect.ismethod(function)
        repeats = is_repeated and (callee.only_moves(*given) or callee.mutates)
        watches = self._session.has_shadows and not repeats and callee.package != "numpy"
        with self._noting_writes([mapped(tracked, given)] if watches else []):
            if callee.package == "pandas" and not repeats:  # It may call back what is followed.
                return function(*given[0], **given[1])
            value, shadow = self._value_and_shadow(function, callee, given, repeats)
        return _zipped(self._operators.paired, value, shadow, repeats)

    def _value_and_shadow(
        self, function: Any, callee: Callee, given: Given, repeats: bool
    ) -> tuple[Any, Any]:
        """The two are one object, unless the call is repeated."""
        arguments, keywords = given
        shadows = self._shadow_arguments(given) if self._session.has_shadows and repeats else None
        with suspended():
            value = function(*plain(arguments), **plain(keywords))
            if shadows is not None and (callee.mutates or _has_numbers(value)):
                return value, self._on_shadows(function, shadows, value)
        return value, value

    def _disturbed(self, value: Any, written: list[Values]) -> Any:
        rng = self._session.rng
        for array in written:
            array[...] = disturbed(array, ESCAPE_NOISE, rng)
        has_any = has_floats(value, FLOATS)
        return disturbed(value, ESCAPE_NOISE, rng) if has_any else miscounted(value)

    def _note_output(self, function: Any, callee: Callee, given: Given) -> None:
        session = self._session
        if callee.saves_arrays:
            session.outputs.save(session.frame().f_lineno, followed_arrays(given))
        elif callee.saves_its_object:
            arrays = [array.copy() for array in arrays_inside(owner_of(function))]
            session.outputs.save(session.frame().f_lineno, arrays)
        elif callee.plots_values:
            session.outputs.plot(session.frame().f_lineno, given[0])

    def _shadow_arguments(self, given: Any) -> Any:
        """An array that has no shadow is copied, or a call that writes to it would do so twice."""

        def of(value: Any) -> Any:
            shadow = self._operators.shadows(value)
            is_itself = isinstance(shadow, np.ndarray) and np.may_share_memory(shadow, plain(value))
            return shadow.copy() if is_itself else shadow

        return mapped(of, given)

    def _on_shadows(self, function: Any, given: Any, value: Any) -> Any:
        arguments, keywords = given
        try:
            with np.errstate(all="ignore"):
                return function(*arguments, **keywords)
        except (ArithmeticError, ValueError, IndexError):
            self._session.partings += 1
            return value

    def _rounded(self, given: Any, value: Any) -> Any:
        """What is new, and so no view of an argument or of a file."""
        if not (isinstance(value, Followed) and holds_floats(value)):
            return value
        if isinstance(value, np.ndarray):
            arrays = (plain(each) for each in leaves(given) if isinstance(each, np.ndarray))
            if any(np.may_share_memory(plain(value), each) for each in arrays):
                return value
        return self._operators.in_storage(value, self._session.places()[-1])

    @contextmanager
    def _noting_writes(self, watched: list[Any]) -> Iterator[list[Values]]:
        """Where a library overwrites values, their shadows start again. Lists those arrays."""
        session, arrays, written = self._session, list[Values](), list[Values]()
        for leaf in leaves(watched):
            if type(leaf) is Tracked:
                arrays.append(plain(leaf))
            elif session.is_foreign(leaf):
                arrays += arrays_inside(leaf)
        before = [array.copy() for array in arrays]
        yield written
        for array, old in zip(arrays, before, strict=True):
            if (changed := (array != old) & ((array == array) | (old == old))).any():
                written.append(array)
                if session.has_shadows:
                    np.copyto(session.planes.shadow(array), array, where=changed)
                    session.planes.written(array, None, None)
                    session.partings += 1


def _called_again(function: Any, keywords: dict[str, Any], *arguments: Any) -> Any:
    return Followed.handler.callee(function)(*arguments, **keywords)  # type: ignore[union-attr]


def _zipped(function: Callable[[Any, Any], Any], value: Any, shadow: Any, with_floats: bool) -> Any:
    shadows = list(leaves(shadow))
    values = list(leaves(value))
    partners = iter(shadows if len(shadows) == len(values) else values)

    def pair(each: Any) -> Any:
        partner = next(partners)
        return function(each, partner) if with_floats or isinstance(each, np.ndarray) else each

    return mapped(pair, value)


def _has_numbers(value: Any) -> bool:
    return any(
        isinstance(each, np.ndarray | np.generic | int | float | complex) or is_sparse(each)
        for each in leaves(value)
    )


def _are_timings(given: Given) -> bool:
    numbers = [leaf for leaf in leaves(given) if isinstance(leaf, FLOATS)]
    return bool(numbers) and all(type(number) is Seconds for number in numbers)


def _has_constants(given: Given) -> bool:
    return any(type(each) in (float, complex, np.float64) for each in leaves(given))
