"""The user's functions where a library would call them: as callbacks, by element, or compiled."""

import functools
import inspect
import sys
import threading
from types import FunctionType
from typing import Any

import numpy as np

from precision.profiling.arrays import instrument
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import (
    Followed,
    Scalar,
    holds_floats,
    mapped,
    plain,
    tracked,
)


def called_back(handler: Any, function: Any) -> Any:
    """A callback that is followed again, although the library that calls it is not."""
    session: Session = handler.session
    thread = threading.get_ident()

    def entering(value: Any) -> Any:
        if type(value) is np.ndarray and session.has_shadows and holds_floats(value):
            session.planes.restart(value)  # The library may have written to it since the last call.
        return Scalar.of(value, value) if type(value) in (float, np.float64) else tracked(value)

    @functools.wraps(function)
    def callback(*arguments: Any, **keywords: Any) -> Any:
        if not session.is_running or threading.get_ident() != thread:
            return function(*arguments, **keywords)
        outer, Followed.handler = Followed.handler, handler
        try:
            return plain(handler.callee(function)(*mapped(entering, arguments), **keywords))
        finally:
            Followed.handler = outer

    return callback


def by_element(handler: Any, function: Any, kinds: Any, /, *arguments: Any) -> Any:
    """What `numpy.vectorize` does. Without `kinds`, the first element sets the results' types."""
    arrays = [handler.call(np.asarray, argument) for argument in arguments]
    arrays = handler.call(np.broadcast_arrays, *arrays)
    columns = [array.ravel().tolist() for array in arrays]
    results = [function(*elements) for elements in zip(*columns, strict=True)]
    has_several = bool(results) and isinstance(results[0], tuple)
    outputs = []
    for number, output in enumerate(zip(*results, strict=True) if has_several else [results]):
        kind = kinds[number] if kinds else np.asarray(plain(output[:1])).dtype
        outputs.append(handler.call(np.array, list(output), kind).reshape(arrays[0].shape))
    return tuple(outputs) if has_several else outputs[0]


def numba_source(function: Any) -> FunctionType | None:
    """The Python function behind `numba.jit` or `numba.vectorize`."""
    is_ufunc = type(function).__name__ == "DUFunc"
    source = getattr(function._dispatcher if is_ufunc else function, "py_func", None)
    return source if inspect.isfunction(source) else None


def numpy_type(value: Any) -> Any:
    """NumPy's own type for one of Numba's, which only compiled code may give as a dtype."""
    types = sys.modules["numba"].types
    is_number = isinstance(value, types.Number | types.Boolean)
    return np.dtype(str(value)).type if is_number else value


def for_compiler(decorator: Any) -> Any:
    """Numba compiles bytecode, so its decorators get the user's functions without the hooks."""

    def unhooked(value: Any) -> Any:
        if isinstance(value, type):
            for method in instrument.written_methods(value):
                method.__code__ = instrument.plain_code(method.__code__)
        if not inspect.isfunction(value):
            return value
        twin = instrument.twin(value, instrument.plain_code(value.__code__))
        twin.__annotations__ = value.__annotations__
        return twin

    return lambda *arguments, **keywords: decorator(*map(unhooked, arguments), **keywords)
