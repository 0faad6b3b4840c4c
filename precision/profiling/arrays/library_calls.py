"""Calls that a library computes itself: on plain arrays, and where it is safe, on their shadows."""

import builtins
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from precision.profiling.arrays.compositions import MUTATIONS
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import (
    Followed,
    Tracked,
    has_floats,
    holds_floats,
    leaves,
    mapped,
    plain,
)

Given = tuple[tuple[Any, ...], dict[str, Any]]  # Arguments and keywords.

_REPEATABLE = ("numpy", "scipy", "math", "builtins")
_WITH_EFFECTS = {"random", "stats", "io", "testing"}
_KNOWN = ("numpy", "builtins", "math", "matplotlib")
_UNSET = ("empty", "empty_like", "ndarray")


class Callee(NamedTuple):
    """A library's function, by the parts of its module's name, and its own."""

    module: list[str]
    name: str

    @classmethod
    def of(cls, function: Any) -> "Callee":
        name = getattr(function, "__name__", type(function).__name__)
        if type(function).__name__ == "fortran":
            return cls(["compiled"], str(name).split()[-1])
        return cls(module_of(function).split("."), name)

    @property
    def package(self) -> str:
        return self.module[0]

    @property
    def is_repeatable(self) -> bool:
        """Whether it may be called a second time, on the shadows."""
        return self.package in _REPEATABLE and _WITH_EFFECTS.isdisjoint(self.module)

    @property
    def mutates(self) -> bool:
        return self.name in MUTATIONS or self.name.endswith(".at")

    def may_compute(self, result: Any) -> bool:
        """A known package has not, if it neither gives floats nor writes any."""
        gives_floats = has_floats(result, (np.ndarray, np.inexact, float))
        return gives_floats or self.mutates or self.package not in _KNOWN

    def __str__(self) -> str:
        public = ".".join(each for each in self.module if not each.startswith("_"))
        return f"{public}.{self.name}"


class LibraryCalls:
    def __init__(self, session: Session, operators: Operators) -> None:
        self._session, self._operators = session, operators

    def call(self, function: Any, callee: Callee, given: Given, moves: bool) -> Any:
        """Unless it only `moves` values, it is listed as an escape, and its results are rounded."""
        session, has_callback = self._session, _has_callback(*given)
        is_followed = any(isinstance(each, Followed) for each in leaves(given))
        repeats = is_followed and callee.is_repeatable and not has_callback
        session.has_drawn |= "random" in callee.module
        value, shadow = self._value_and_shadow(function, callee, given, repeats)

        takes_floats = has_callback or has_floats(given, Followed)
        if not moves and takes_floats and callee.may_compute(value):
            session.escaped(str(callee))
            session.partings += shadow is value

        follows_floats = is_followed or session.follows_floats
        if not (follows_floats or isinstance(value, np.ndarray | tuple | list)):
            return value  # A constant.
        if callee.name in _UNSET and isinstance(value, np.ndarray) and holds_floats(value):
            value[...] = shadow[...] = 0
        result = _zipped(self._operators.paired, value, shadow, follows_floats)
        if not (moves and is_followed) or _has_constants(given):
            return mapped(partial(self._rounded, given), result)
        if isinstance(result, Followed):
            result.held = next(x.held for x in leaves(given) if isinstance(x, Followed))
        return result

    def _value_and_shadow(
        self, function: Any, callee: Callee, given: Given, repeats: bool
    ) -> tuple[Any, Any]:
        """They are one object, unless the call is repeated."""
        arguments, keywords = given
        shadows = self._shadow_arguments(given) if self._session.has_shadows and repeats else None
        with _suspended(), self._noting_writes(() if repeats else given):
            value = function(*plain(arguments), **plain(keywords))
            if shadows is not None and (callee.mutates or _has_numbers(value)):
                return value, self._on_shadows(function, shadows, value)
        return value, value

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
    def _noting_writes(self, given: Any) -> Iterator[None]:
        """Where a library overwrites values, their shadows start again."""
        watched = leaves(given) if self._session.has_shadows else []
        arrays = [plain(each) for each in watched if type(each) is Tracked]
        before = [each.copy() for each in arrays]
        yield
        for array, old in zip(arrays, before, strict=True):
            if (changed := (array != old) & ((array == array) | (old == old))).any():
                np.copyto(self._session.planes.shadow(array), array, where=changed)
                self._session.planes.written(array, None, None)
                self._session.partings += 1


@contextmanager
def _suspended() -> Iterator[None]:
    handler, Followed.handler = Followed.handler, None
    try:
        yield
    finally:
        Followed.handler = handler


def module_of(function: Any) -> str:
    """For a method, that of its class."""
    owner = getattr(function, "__objclass__", getattr(function, "__self__", None))
    if owner is not None and not inspect.ismodule(owner):
        kind = owner if isinstance(owner, type) else type(owner)
        # A C class that names no module, such as SciPy's SuperLU, passes for a built-in one.
        is_stray = kind.__name__[0].isupper() and not hasattr(builtins, kind.__name__)
        return kind.__name__ if kind.__module__ == "builtins" and is_stray else kind.__module__
    is_plain = (
        inspect.isroutine(function)
        or isinstance(function, type)
        or type(function).__module__ == "numpy"
    )
    return str((is_plain and getattr(function, "__module__", None)) or type(function).__module__)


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
        isinstance(each, np.ndarray | np.generic | int | float | complex) for each in leaves(value)
    )


def _has_constants(given: Given) -> bool:
    return any(type(each) in (float, complex, np.float64) for each in leaves(given))


def _has_callback(arguments: Any, keywords: Any) -> bool:
    return any(
        inspect.isfunction(each) or inspect.ismethod(each)
        for each in (*arguments, *keywords.values())
    )
