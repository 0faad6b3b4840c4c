"""Deciding whether a call of a library did arithmetic that the profiler could not follow."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.foreign import hides_floats
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import Followed, Given, Tracked, has_floats, leaves
from precision.profiling.findings import EscapeKind

FLOATS = (np.ndarray, np.inexact, float, complex)


class FinishedCall(NamedTuple):
    function: Any
    callee: Callee
    given: Given
    value: Any
    has_written: bool  # To an array among its arguments.
    has_called_back: bool  # The user's code computed on arrays meanwhile.


def escape_kind(session: Session, call: FinishedCall) -> EscapeKind | None:
    """None if the call only made, moved, showed or stored numbers."""
    callee, results = call.callee, leaves(call.value)
    gives_floats = has_floats(results, FLOATS)
    takes_followed = has_floats(call.given, Followed)
    if call.has_called_back and not gives_floats:
        return "opaque"
    if callee.is_driver and not call.has_called_back and _drives_callbacks(call):
        return "driver"
    if callee.is_input_or_output:
        return "call" if gives_floats and takes_followed and not callee.only_draws else None
    if callee.does_no_arithmetic or _has_no_terms(call.given):
        return None

    if callee.name == "mean" and callee.package == "numpy" and _are_counts(call.given):
        return None

    if any(map(_has_boxed_floats, results)):
        return "opaque"

    def hide_floats(values: list[Any]) -> bool:
        return any(session.is_foreign(value) and hides_floats(value) for value in values)

    is_random = callee.package == "numpy" and "random" in callee.module
    has_state = not is_random and hide_floats([owner_of(call.function)])
    takes_floats = takes_followed or has_state or hide_floats(leaves(call.given))
    calls_back = has_callback(call.given) or isinstance(call.function, np.vectorize)
    gives_holder = hide_floats(results)
    if callee.is_numerical:
        if not (takes_floats or calls_back or (_has_data(call.given) and not is_random)):
            return None
        # NumPy's functions that give no floats compare, count or find, which is exact.
        is_exact = callee.package != "scipy" and "linalg" not in callee.module
        if is_random or is_exact:
            writes_floats = has_floats(call.given[0][:1], FLOATS)
            is_silent = not (gives_floats or gives_holder or (callee.mutates and writes_floats))
            if is_silent or (is_random and gives_holder):
                return None
    else:
        has_state |= _has_global_arrays(call.function)
        takes_floats |= has_state or has_floats(call.given, FLOATS)
        if not (takes_floats or calls_back or gives_floats or gives_holder or callee.is_compiled):
            return None
    if any(map(session.is_foreign, results)) or callee.takes_pointers:
        return "opaque"
    is_unseen = call.value is None and not (call.has_written or callee.mutates)
    return "opaque" if is_unseen and (has_state or calls_back or callee.is_compiled) else "call"


def owner_of(function: Any) -> Any:
    """The object whose state a call can use: that of a method, or a callable object itself."""
    return getattr(function, "__self__", None if inspect.isroutine(function) else function)


def has_callback(given: Given) -> bool:
    arguments, keywords = given
    return any(
        inspect.isfunction(argument) or inspect.ismethod(argument)
        for argument in (*arguments, *keywords.values())
    )


def _drives_callbacks(call: FinishedCall) -> bool:
    """Whether the call is given a callback, or is of an integrator that has kept one."""
    return has_callback(call.given) or "_ode" in call.callee.module


def _has_no_terms(given: Given) -> bool:
    arrays = [leaf for leaf in leaves(given) if isinstance(leaf, np.ndarray)]
    return bool(arrays) and not any(array.size for array in arrays) and not has_callback(given)


def _has_boxed_floats(value: Any) -> bool:
    """Whether a value is an array of objects that begins with a float."""
    is_boxed = isinstance(value, np.ndarray) and value.dtype == object and value.size > 0
    return is_boxed and isinstance(np.asarray(value).flat[0], float)


def _are_counts(given: Given) -> bool:
    """Whether the first argument is an array of whole numbers or conditions, whose sum is exact."""
    return any(type(x) is Tracked and x.dtype.kind in "biu" for x in given[0][:1])


def _has_data(given: Given) -> bool:
    """Whether there is more than scalars and shapes."""
    arguments, keywords = given
    return any(
        isinstance(argument, np.ndarray | list | range)
        or (isinstance(argument, tuple) and has_floats(argument, FLOATS))
        or inspect.isgenerator(argument)
        for argument in (*arguments, *keywords.values())
    )


def _has_global_arrays(function: Any) -> bool:
    names = getattr(function, "__globals__", {})
    return any(isinstance(x, np.ndarray) and x.dtype.kind in "fc" for x in names.values())
