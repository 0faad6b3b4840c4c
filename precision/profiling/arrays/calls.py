"""Calls from profiled code into NumPy and into other libraries."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from precision.formats import F64
from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.compositions import (
    COMMON_MOVES,
    COMPOSED,
    COMPUTING_MODES,
    MOVES,
    OF_TWO_ARRAYS,
    TRANSPARENT,
)
from precision.profiling.arrays.library_calls import LibraryCalls
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.python_floats import PythonFloats
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import (
    Followed,
    Scalar,
    Tracked,
    has_floats,
    mapped,
)

_EXACT_REDUCTIONS = (np.maximum, np.minimum, np.fmax, np.fmin)
_COMPOSED_IDS = frozenset(map(id, (*COMPOSED, *TRANSPARENT)))  # Not every callable has a hash.


class Calls:
    """The handler of a session's arrays."""

    def __init__(self, session: Session) -> None:
        self.session, self.operators = session, Operators(session)
        self.get, self.set = self.operators.get, self.operators.set
        self.floats = PythonFloats(session)
        self._library = LibraryCalls(session, self.operators, self.floats)

    def ufunc(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        result = self._emulated(ufunc, method, inputs, options)
        if result is not NotImplemented:
            return result
        is_one_term = method != "__call__" and np.size(inputs[0]) <= 1
        moves = method != "at" and (ufunc in _EXACT_REDUCTIONS or is_one_term)
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        callee = Callee(["numpy"] if _is_numpys(ufunc) else ["scipy", "special"], name)
        result = self._library.call(getattr(ufunc, method), callee, (inputs, options), moves)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if _only_moves_one_array(function, arguments, keywords):
            return self._moved(function, *arguments, **keywords)
        if isinstance(function, np.ufunc):
            arguments = tuple(map(self._as_array, arguments))
        given = arguments, keywords = mapped(self.adopted, (arguments, keywords))
        if _is_of_ufunc(function) and any(isinstance(each, Followed) for each in arguments):
            return function(*arguments, **keywords)
        result = self._composed(function, arguments, keywords)
        if result is not NotImplemented:
            return result
        callee = Callee.of(function)
        return self._library.call(function, callee, given, _only_moves(callee, *given))

    def passed_to_operator(self, function: Any, foreign: object, *operands: Any) -> Any:
        """A sparse matrix, say, does its own arithmetic."""
        kind = type(foreign)
        callee = Callee(kind.__module__.split("."), f"{kind.__name__}.__{function.__name__}__")
        return self._library.call(function, callee, (operands, {}), function is operator.setitem)

    def adopted(self, value: Any) -> Any:
        """An array from elsewhere, such as a global one, is followed from its first use."""
        if type(value) is np.ndarray:
            return value.view(Tracked)
        is_followed = self.session.follows_floats and type(value) in (float, np.float64)
        return Scalar.of(value, value) if is_followed else value

    def _emulated(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if not (_is_numpys(ufunc) and all(map(_is_numeric, inputs))):
            return NotImplemented
        if ufunc is np.matmul:
            return self.operators.matmul(*inputs, **options)
        if method == "__call__":
            return self.operators.elementwise(ufunc, inputs, **options)
        if method == "outer" and not options:
            left, right = map(np.asanyarray, inputs)
            return ufunc(left[(..., *[None] * right.ndim)], right)
        if method in ("reduce", "accumulate"):
            return getattr(self.operators, method)(ufunc, *inputs, **options)
        return NotImplemented

    def _moved(self, function: Any, array: Tracked, /, *others: Any, **keywords: Any) -> Any:
        """The commonest call, without the questions that `LibraryCalls` asks."""
        values = array.view(np.ndarray)
        value = shadow = function(values, *others, **keywords)
        if self.session.has_shadows:
            shadow = function(self.session.planes.shadow(values), *others, **keywords)
        result = self.operators.paired(value, shadow)
        if isinstance(result, Followed):
            result.held = array.held
        return result

    def _composed(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not (_is_composed(function) and has_floats(arguments, Followed)):
            return NotImplemented
        if any(map(self.session.is_foreign, arguments)):
            return NotImplemented
        if function is not np.polyval:
            count = 2 if function in OF_TWO_ARRAYS else 1
            arguments = (*map(self._as_array, arguments[:count]), *arguments[count:])
        if isinstance(arguments[0], np.ndarray) and not arguments[0].size:
            return NotImplemented
        if function in TRANSPARENT:
            return np.ndarray.__array_function__(np.empty(0), function, (), arguments, keywords)
        try:
            inspect.signature(COMPOSED[function]).bind(*arguments, **keywords)
        except TypeError:
            return NotImplemented
        result = COMPOSED[function](*arguments, **keywords)
        if getattr(result, "held", None) != F64:
            return result
        # In f64 nothing may change, not even the order of a sum.
        return self._library.call(
            function, Callee(["numpy"], ""), (arguments, keywords), moves=True
        )

    def _as_array(self, value: Any) -> Any:
        return self.call(np.array, value) if isinstance(value, list | tuple) else value


def _is_composed(function: Any) -> bool:
    return id(function) in _COMPOSED_IDS


def _is_of_ufunc(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return isinstance(function, np.ufunc) or isinstance(owner, np.ufunc)


def _only_moves(callee: Callee, arguments: Any, keywords: Any) -> bool:
    if callee.name not in MOVES or callee.package not in ("numpy", "builtins"):
        return False
    words = (each for each in (*arguments, *keywords.values()) if isinstance(each, str))
    return not any(each in COMPUTING_MODES for each in words)


def _only_moves_one_array(function: Any, arguments: Any, keywords: Any) -> bool:
    if not (arguments and type(arguments[0]) is Tracked and function in COMMON_MOVES):
        return False
    return all(type(each) is int for each in (*arguments[1:], *keywords.values()))


def _is_numpys(ufunc: np.ufunc) -> bool:
    return getattr(np, ufunc.__name__, None) is ufunc or ufunc.__name__ == "clip"


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return (
            type(value) in (Tracked, np.ndarray, value.dtype.type, Scalar)
            and value.dtype.kind in "fcbiu"
        )
    return isinstance(value, int | float | complex | list | tuple)
