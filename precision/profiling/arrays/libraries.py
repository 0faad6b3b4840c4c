"""Following the Python source of pandas, xarray, masked arrays and parts of NumPy and SciPy.

A library's function is run as a twin that has hooks, and its arithmetic is charged to the user's
calling line. The library sees only plain arrays, as it expects: their shadows go with the memory.
"""

import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, Protocol

import numpy as np

from precision.profiling.arrays import instrument
from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.time_spans import with_rounded_span
from precision.profiling.arrays.tracked import (
    Followed,
    Scalar,
    Tracked,
    leaves,
    mapped,
    tracked,
    untracked,
)

MOST_PASSES_WITH_NAN = 50

# Python calls these by itself, past the hooks, so their own code is swapped for the run.
_SPECIAL = {
    f"__{prefix}{name}__" for name in instrument.OPERATORS.values() for prefix in ("", "r", "i")
} | {f"__{x}__" for x in "init new call getitem setitem neg abs array_ufunc".split()}  # noqa: SIM905


class Host(Protocol):
    """The hooks of the user's own code."""

    session: Session
    libraries: "Libraries"

    def callee(self, function: Any) -> Any: ...

    def operated(self, name: str, left: Any, right: Any) -> Any: ...

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any: ...

    def call_exact(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any: ...

    def is_users(self, function: Any) -> bool: ...


class Libraries:
    """Gives libraries' special methods and properties code with hooks, until `restore`."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._originals: dict[FunctionType, CodeType] = {}
        self._classes: dict[type, bool] = {}
        self._callees: dict[object, Any] = {}
        self._loops: dict[object, tuple[int, int]] = {}  # Comparisons with NaN, and such passes.
        self.enters_class(np.matrix)  # Its inverse is a property, which no hook would see.

    def restore(self) -> None:
        for function, code in self._originals.items():
            function.__code__ = code

    def enters_class(self, kind: type) -> bool:
        """Whether a class is, or inherits from, one that is followed. It is prepared for that."""
        if kind not in self._classes:
            bases = [base for base in kind.__mro__ if Callee.of(base).is_entered]
            self._classes[kind] = bool(bases)
            for method in (method for base in bases for method in _implicit_methods(base)):
                if method not in self._originals and (code := _hooked_code(method)):
                    self._originals[method], method.__code__ = method.__code__, code
        return self._classes[kind]

    def entered(self, function: Any) -> Any:
        """The same class, function or method with hooks, or None if it has no Python source."""
        if isinstance(function, type):
            return function if self.enters_class(function) else None
        if type(function) is MethodType:
            self.enters_class(type(function.__self__))
            inner = self.entered(function.__func__)
            return inner and MethodType(inner, function.__self__)
        function = getattr(function, "_implementation", function)  # Behind NumPy's dispatcher.
        if type(function) is not FunctionType:
            is_object = inspect.isfunction(type(function).__call__)
            return function if is_object and self.enters_class(type(function)) else None
        code = _hooked_code(function)
        return code and instrument.twin(function, code)

    def from_user(self, entered: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if getattr(entered, "__name__", "") == "solve_ivp":
            arguments, keywords = with_rounded_span(self.host.session, entered, arguments, keywords)
        result = entered(*untracked(arguments), **untracked(keywords))
        self.enters_class(type(result))
        return mapped(tracked, result)

    def callee(self, function: Any) -> Any:
        """What a library's code calls in place of a function."""
        if type(function) is MethodType and type(function.__func__) is FunctionType:
            inner = self.callee(function.__func__)
            if type(inner) is FunctionType:
                self.enters_class(type(function.__self__))
                return MethodType(inner, function.__self__)
        is_lasting = isinstance(function, type) or (
            type(function) is FunctionType and "<locals>" not in function.__qualname__
        )
        if not is_lasting:
            return self._callee(function)
        if function not in self._callees:
            self._callees[function] = self._callee(function)
        return self._callees[function]

    def _callee(self, function: Any) -> Any:
        if type(function) is partial:
            return partial(self.callee(function.func), *function.args, **function.keywords)
        if self.host.is_users(function):
            return partial(_calling_back, self.host.callee(function))
        if instrument.has_hooks(getattr(function, "__code__", None)):
            return function
        callee = Callee.of(function)
        if (callee.is_entered or callee.is_helper) and (entered := self.entered(function)):
            return entered
        is_inherited = Callee.of(getattr(function, "__func__", function)).is_exact((), {})
        if callee.is_bookkeeping or (type(function) is MethodType and is_inherited):
            return function
        is_pythons = callee.package in sys.stdlib_module_names
        if is_pythons and self.host.callee(function) is function:
            return function
        return partial(self._on_floats, function, callee)

    def _on_floats(self, function: Any, callee: Callee, /, *arguments: Any, **keywords: Any) -> Any:
        """A call without arrays of floats is the library's own business."""
        owner = getattr(function, "__self__", None)
        given = leaves([owner, arguments, keywords])
        if not any(map(self.is_data, given)) and not callee.is_driver:
            result = function(*arguments, **keywords)
            is_arithmetic = isinstance(function, np.ufunc) or callee.package == "_operator"
            if not (is_arithmetic and _is_float_array(result) and "out" not in keywords):
                return result  # Or else it has made floats of whole numbers, and is done again.
        if not callee.is_exact(arguments, keywords):
            return untracked(self.host.callee(function)(*arguments, **keywords))
        if type(owner) is np.ndarray:
            function, arguments = getattr(np.ndarray, callee.name), (owner, *arguments)
        return untracked(self.host.call_exact(function, *arguments, **keywords))

    def begin_pass(self, frame: FrameType) -> None:
        """Stop a `while` loop that waits for an error to fall, when that is NaN in every pass."""
        loop, count = (id(frame.f_code), frame.f_lineno), self.host.session.comparisons_with_nan
        before, passes = self._loops.get(loop, (count, 0))
        self._loops[loop] = count, passes + 1 if count > before else 0
        if passes > MOST_PASSES_WITH_NAN:
            raise FloatingPointError("A library's loop does not end, because its numbers are NaN.")

    def is_data(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "fc"
        return type(value) is Scalar or (
            self.host.session.is_foreign(value) and hasattr(type(value), "shape")
        )


def _is_float_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "fc"


def _calling_back(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return untracked(function(*mapped(tracked, arguments), **keywords))


def _hooked_code(function: FunctionType) -> CodeType | None:
    code = instrument.library_code(function.__code__, function.__code__.co_filename)
    if code is not None:
        function.__globals__.update(_HOOKS)
    return code


def _implicit_methods(kind: type) -> Iterator[FunctionType]:
    for name, member in vars(kind).items():
        if isinstance(member, property) or name in _SPECIAL:
            method = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if type(method) is FunctionType:
                yield method


def _running() -> Libraries | None:
    return getattr(Followed.handler, "libraries", None)


def _operand(value: Any) -> Any:
    if (libraries := _running()) is None:
        return value
    if type(value) is np.ndarray:
        return tracked(value)
    libraries.enters_class(type(value))
    return value


def _operate(name: str, left: Any, right: Any) -> Any:
    libraries = _running()
    if libraries is None or isinstance(left, str):
        return getattr(operator, name)(left, right)
    if not (libraries.is_data(left) or libraries.is_data(right)):
        result = getattr(operator, name)(left, right)
        if not _is_float_array(result):  # Or else it is made of whole numbers, and is done again.
            return result
    result = libraries.host.operated(name, left, right)
    is_update = type(left) is np.ndarray and name.startswith("i") and type(result) is Tracked
    return left if is_update else untracked(result)


def _callee(function: Any) -> Any:
    libraries = _running()
    return function if libraries is None else libraries.callee(function)


def _goes_on() -> Callable[[Any], bool]:
    if (libraries := _running()) is not None:
        libraries.begin_pass(sys._getframe(1))
    return bool


_HOOKS = {
    instrument.IN_LIBRARY.operand: _operand,
    instrument.IN_LIBRARY.target: _operand,
    instrument.IN_LIBRARY.updated: _operand,
    instrument.IN_LIBRARY.operate: _operate,
    instrument.IN_LIBRARY.callee: _callee,
    instrument.IN_LIBRARY.goes_on: _goes_on,
    instrument.IN_LIBRARY.stored: lambda x: x.view(np.ndarray) if type(x) is Tracked else x,
}
