"""What the hooks in instrumented code do."""

import inspect
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from precision.policy import short_path
from precision.profiling.arrays import instrument
from precision.profiling.arrays.calls import Calls
from precision.profiling.arrays.library_calls import module_of
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.shortcut import Shortcut
from precision.profiling.arrays.tracked import Followed

MOST_EXTRA_PASSES = 1000

_PLAIN = (int, float, complex, str, list, tuple, np.generic, Followed)
_LEFT_ALONE = {*sys.stdlib_module_names, "precision"} - {"math", "cmath", "ctypes", "statistics"}
_WHOLE = {math.floor, math.ceil, math.trunc, math.isnan, math.isinf, math.isfinite}


class Hooked(Calls):
    """It swaps the code of the user's functions as they are called, until `restore`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._originals: dict[FunctionType, CodeType] = {}
        self._shortcut = Shortcut(session)
        self._seen: set[object] = set()
        self._extra_passes = Counter[tuple[str, int]]()

    def restore(self) -> None:
        for function, code in self._originals.items():
            function.__code__ = code

    def callee(self, function: Any) -> Any:
        if type(function) is FunctionType and function in self._originals:
            return function
        owner = getattr(function, "__self__", None)
        if type(owner) is np.ndarray:
            return getattr(self.adopted(owner), function.__name__)
        if isinstance(owner, Followed):
            return function
        if self._is_users(function):
            return self._instrumented(function)
        if function is sum:
            return lambda terms, /, *start, **named: sum(map(self.adopted, terms), *start, **named)
        if function is float or function is int:
            return partial(self._converted, function)
        module = module_of(function)
        if module == "math" and function not in _WHOLE and hasattr(np, function.__name__):
            return partial(self._of_math, function)
        if module.partition(".")[0] in _LEFT_ALONE and type(function).__name__ != "fortran":
            inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
            if inner is not None and self._is_users(inner):
                self._instrumented(inner)
            return function
        return partial(self.call, function)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        """A sparse matrix, say, does its own arithmetic on an array."""
        if (result := self._shortcut.operate(sys._getframe(2), name, left, right)) is not None:
            return result
        left, right = self.adopted(left), self.adopted(right)
        for array, other in ((left, right), (right, left)):
            is_foreign = isinstance(array, Followed) and not isinstance(other, _PLAIN)
            if is_foreign and not self._is_users(type(other)):
                return self.passed_to_operator(getattr(operator, name), other, left, right)
        return getattr(operator, name)(left, right)

    def goes_on(self) -> Callable[[Any], bool]:
        """A loop that waits for more accuracy than the format has would never end."""
        frame, partings = sys._getframe(2), self.session.partings
        place = frame.f_code.co_filename, frame.f_lineno

        def decide(condition: Any) -> bool:
            holds = bool(condition)
            is_extra = holds and self.session.partings > partings
            self._extra_passes[place] = is_extra * (self._extra_passes[place] + 1)
            if self._extra_passes[place] <= MOST_EXTRA_PASSES:
                return holds
            self._extra_passes[place] = 0
            note = (
                f"this loop was stopped {MOST_EXTRA_PASSES:,} passes after f64 would have left it."
            )
            self.session.notes[f"{short_path(place[0])}:{place[1]}: {note}"] = None
            return False

        return decide

    def _converted(self, kind: type, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], Followed):
            return self.call(kind, *arguments)
        return kind(*arguments, **keywords)

    def _of_math(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        ufunc, adopted = getattr(np, function.__name__), list(map(self.adopted, arguments))
        is_alike = isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (len(arguments), 1)
        if is_alike and ufunc is not np.remainder and any(isinstance(x, Followed) for x in adopted):
            return ufunc(*adopted)
        return self.call(function, *arguments, **keywords)

    def _is_users(self, function: Any) -> bool:
        if inspect.isfunction(getattr(function, "__func__", function)):
            return self.session.is_users(function.__code__.co_filename)
        kind = _class_of(function)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        return kind.__module__ == "__main__" or (
            file.endswith(".py") and self.session.is_users(file)
        )

    def _instrumented(self, function: Any) -> Any:
        inner = getattr(function, "__func__", function)
        if inspect.isfunction(inner):
            is_method = inner is not function
            return function if self._swap(inner) or is_method else self._with_modules(inner)
        for kind in _class_of(function).__mro__:
            if kind not in self._seen and self._is_users(kind):
                self._seen.add(kind)
                for method in _written_methods(kind):
                    self._swap(method)
        return function

    def _swap(self, function: FunctionType) -> bool:
        if function in self._originals or function.__code__ in self._seen:
            return True
        code = instrument.function_code(function.__code__, function.__globals__)
        if code is None:
            return False
        function.__globals__.update(HOOKS)
        self._seen.add(code)
        if code is not function.__code__:
            self._originals[function], function.__code__ = function.__code__, code
            self._swap_neighbours(function)
        return True

    def _swap_neighbours(self, function: FunctionType) -> None:
        """The rest of its module may be called past the hooks: by `map`, or as a property."""
        if function.__module__ not in self._seen:
            self._seen.add(function.__module__)
            for each in list(function.__globals__.values()):
                if isinstance(each, FunctionType) and each.__module__ == function.__module__:
                    self._swap(each)
                elif isinstance(each, type) and each.__module__ == function.__module__:
                    self._instrumented(each)

    def _with_modules(self, function: FunctionType) -> FunctionType:
        """Without its source, only what a function reaches through its globals can be hooked."""
        names = {
            key: _Watched(x) if isinstance(x, ModuleType | FunctionType) else self.adopted(x)
            for key, x in function.__globals__.items()
            if key != "__builtins__"
        }
        twin = FunctionType(
            function.__code__, names, None, function.__defaults__, function.__closure__
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        note = (
            f"{function.__name__} has no source, so arrays from objects and closures may be missed."
        )
        if not function.__name__.startswith("__"):
            self.session.notes[note] = None
        return twin


class _Watched:
    """A module or a function, whose calls go through the hook."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        is_watched = isinstance(member, ModuleType) or (
            callable(member) and not isinstance(member, type)
        )
        return _Watched(member) if is_watched else member

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _callee(self._target)(*arguments, **keywords)


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)


def _written_methods(kind: type) -> Iterator[FunctionType]:
    """Properties too, but not those that were generated, as a dataclass's are."""
    for member in vars(kind).values():
        method = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(method) and not method.__code__.co_filename.startswith("<"):
            yield method


def _operand(value: Any) -> Any:
    return Followed.handler.adopted(value) if isinstance(Followed.handler, Hooked) else value


def _operate(name: str, left: Any, right: Any) -> Any:
    if isinstance(Followed.handler, Hooked):
        return Followed.handler.operate(name, left, right)
    return getattr(operator, name)(left, right)


def _callee(function: Any) -> Any:
    return Followed.handler.callee(function) if isinstance(Followed.handler, Hooked) else function


def _stored(value: Any) -> Any:
    handler = Followed.handler
    if not isinstance(handler, Hooked):
        return value
    if type(value) is tuple:
        return tuple(map(handler.operators.stored, value))
    return handler.operators.stored(value) if isinstance(value, Followed) else value


def _goes_on() -> Callable[[Any], bool]:
    return Followed.handler.goes_on() if isinstance(Followed.handler, Hooked) else bool


HOOKS = {
    instrument.OPERAND: _operand,
    instrument.OPERATE: _operate,
    instrument.CALLEE: _callee,
    instrument.STORED: _stored,
    instrument.GOES_ON: _goes_on,
}
