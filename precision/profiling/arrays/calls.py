"""Calls from profiled code into NumPy and into other libraries."""

import builtins
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from precision.formats import F64
from precision.profiling.arrays.compositions import (
    COMMON_MOVES,
    COMPOSED,
    COMPUTING_MODES,
    MOVES,
    MUTATIONS,
    OF_TWO_ARRAYS,
    TRANSPARENT,
)
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import (
    Followed,
    Scalar,
    Tracked,
    holds_floats,
    leaves,
    mapped,
    plain,
)

# A function of these may be called a second time, on the shadows, unless it is in those.
_REPEATABLE = ("numpy", "scipy", "math", "builtins")
_WITH_EFFECTS = {"random", "stats", "io", "testing"}
_EXACT_REDUCTIONS = (np.maximum, np.minimum, np.fmax, np.fmin)
_UNSET = ("empty", "empty_like", "ndarray")


class Calls:
    """The handler of a session's arrays."""

    def __init__(self, session: Session) -> None:
        self.session, self.operators = session, Operators(session)
        self.get, self.set = self.operators.get, self.operators.set

    def ufunc(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        operators, result = self.operators, NotImplemented
        if not _is_numpys(ufunc) or not all(map(_is_numeric, inputs)):
            pass
        elif ufunc is np.matmul:
            result = operators.matmul(*inputs, **options)
        elif method == "__call__":
            result = operators.elementwise(ufunc, inputs, **options)
        elif method == "outer" and not options:
            left, right = map(np.asanyarray, inputs)
            result = ufunc(left[(..., *[None] * right.ndim)], right)
        elif method in ("reduce", "accumulate"):
            result = getattr(operators, method)(ufunc, *inputs, **options)
        if result is not NotImplemented:
            return result
        is_one_term = method != "__call__" and np.size(inputs[0]) <= 1
        moves = method != "at" and (ufunc in _EXACT_REDUCTIONS or is_one_term)
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        module = "numpy" if _is_numpys(ufunc) else "scipy.special"
        result = self._passed_on(getattr(ufunc, method), (module, name), inputs, options, moves)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if _only_moves_one_array(function, arguments, keywords):
            return self._moved(function, *arguments, **keywords)
        arguments, keywords = mapped(self.adopted, (arguments, keywords))
        if isinstance(function, np.ufunc) or isinstance(
            getattr(function, "__self__", None), np.ufunc
        ):
            is_followed = any(isinstance(each, Followed) for each in arguments)
            if is_followed:
                return function(*arguments, **keywords)
        result = self._composed(function, arguments, keywords)
        if result is not NotImplemented:
            return result
        module, name = _name(function)
        moves = name in MOVES and module.partition(".")[0] in ("numpy", "builtins")
        words = (each for each in (*arguments, *keywords.values()) if isinstance(each, str))
        moves = moves and not any(each in COMPUTING_MODES for each in words)
        return self._passed_on(function, (module, name), arguments, keywords, moves)

    def passed_to_operator(self, function: Any, foreign: object, left: Any, right: Any) -> Any:
        place = type(foreign).__module__, f"{type(foreign).__name__}.__{function.__name__}__"
        return self._passed_on(function, place, (left, right), {}, moves=False)

    def adopted(self, value: Any) -> Any:
        """An array from elsewhere, such as a global one, is followed from its first use."""
        if type(value) is np.ndarray:
            return value.view(Tracked)
        is_followed = self.session.follows_floats and type(value) in (float, np.float64)
        return Scalar.of(value, value) if is_followed else value

    def _moved(self, function: Any, array: Tracked, /, *others: Any, **keywords: Any) -> Any:
        """The commonest call, without the questions that `_passed_on` asks."""
        values = array.view(np.ndarray)
        value = shadow = function(values, *others, **keywords)
        if self.session.has_shadows:
            shadow = function(self.session.planes.shadow(values), *others, **keywords)
        result = self.operators.paired(value, shadow)
        if isinstance(result, Followed):
            result.held = array.held
        return result

    def _composed(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        is_known = getattr(function, "__hash__", None) and (
            function in COMPOSED or function in TRANSPARENT
        )
        if not (is_known and arguments and _has_floats(arguments, Followed)):
            return NotImplemented
        if function is not np.polyval:
            arguments = tuple(
                self._as_array(x) if n < 1 + (function in OF_TWO_ARRAYS) else x
                for n, x in enumerate(arguments)
            )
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
        return self._passed_on(function, ("numpy", ""), arguments, keywords, moves=True)

    def _as_array(self, value: Any) -> Any:
        return self.call(np.array, value) if isinstance(value, list | tuple) else value

    def _passed_on(
        self, function: Any, place: tuple[str, str], arguments: Any, keywords: Any, moves: bool
    ) -> Any:
        """The library gets plain arrays. Unless it only `moves` them, its results are rounded."""
        session, operators, (module, name) = self.session, self.operators, place
        given, has_callback = (arguments, keywords), _has_callback(arguments, keywords)
        is_followed = any(isinstance(each, Followed) for each in leaves(given))
        parts = module.split(".")
        repeats = (
            is_followed
            and parts[0] in _REPEATABLE
            and not (has_callback or _WITH_EFFECTS & {*parts})
        )
        mutates = name in MUTATIONS or name.endswith(".at")
        session.has_drawn |= "random" in parts
        for_shadows = self._shadow_arguments(given) if session.has_shadows and repeats else None
        with _suspended(), self._noting_writes(() if repeats else given):
            value = shadow = function(*plain(arguments), **plain(keywords))
            if for_shadows is not None and (mutates or _has_numbers(value)):
                shadow = self._on_shadows(function, for_shadows, value)
        gives_floats = _has_floats(value, (np.ndarray, np.inexact, float))
        is_opaque = parts[0] not in ("numpy", "builtins", "math", "matplotlib")
        has_floats = _has_floats(given, Followed)
        if not moves and (has_callback or has_floats) and (gives_floats or is_opaque or mutates):
            session.escaped(f"{'.'.join(x for x in parts if not x.startswith('_'))}.{name}")
            session.partings += shadow is value
        if name in _UNSET and isinstance(value, np.ndarray) and value.dtype.kind in "fc":
            value[...] = shadow[...] = 0
        elif not is_followed and not (
            session.follows_floats or isinstance(value, np.ndarray | tuple | list)
        ):
            return value  # A constant.
        result = _zipped(operators.paired, value, shadow, is_followed or session.follows_floats)
        has_constants = any(type(each) in (float, complex, np.float64) for each in leaves(given))
        if moves and is_followed and not has_constants:
            if isinstance(result, Followed):
                result.held = next(x.held for x in leaves(given) if isinstance(x, Followed))
            return result
        return mapped(partial(self._rounded, given), result)

    def _shadow_arguments(self, given: Any) -> Any:
        """An array that has no shadow is copied, or a call that writes to it would do so twice."""

        def of(value: Any) -> Any:
            shadow = self.operators.shadows(value)
            is_itself = isinstance(shadow, np.ndarray) and np.may_share_memory(shadow, plain(value))
            return shadow.copy() if is_itself else shadow

        return mapped(of, given)

    def _on_shadows(self, function: Any, given: Any, value: Any) -> Any:
        arguments, keywords = given
        try:
            with np.errstate(all="ignore"):
                return function(*arguments, **keywords)
        except (ArithmeticError, ValueError, IndexError):
            self.session.partings += 1
            return value

    def _rounded(self, given: Any, value: Any) -> Any:
        """What is new, and so no view of an argument or of a file."""
        if not (isinstance(value, Followed) and holds_floats(value)):
            return value
        arrays = (each for each in leaves(given) if isinstance(each, np.ndarray))
        if isinstance(value, np.ndarray) and any(
            np.may_share_memory(plain(value), plain(x)) for x in arrays
        ):
            return value
        return self.operators.in_storage(value, self.session.places()[-1])

    @contextmanager
    def _noting_writes(self, given: Any) -> Iterator[None]:
        """Where a library overwrites values, their shadows start again."""
        arrays = [
            plain(x) for x in leaves(given) if type(x) is Tracked and self.session.has_shadows
        ]
        before = [each.copy() for each in arrays]
        yield
        for array, old in zip(arrays, before, strict=True):
            if (changed := (array != old) & ((array == array) | (old == old))).any():
                np.copyto(self.session.planes.shadow(array), array, where=changed)
                self.session.planes.written(array, None, None)
                self.session.partings += 1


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


def _name(function: Any) -> tuple[str, str]:
    name = getattr(function, "__name__", type(function).__name__)
    if type(function).__name__ == "fortran":
        return "compiled", str(name).split()[-1]
    return module_of(function), name


def _zipped(function: Callable[[Any, Any], Any], value: Any, shadow: Any, with_floats: bool) -> Any:
    shadows = list(leaves(shadow))
    values = list(leaves(value))
    partners = iter(shadows if len(shadows) == len(values) else values)

    def pair(each: Any) -> Any:
        partner = next(partners)
        return function(each, partner) if with_floats or isinstance(each, np.ndarray) else each

    return mapped(pair, value)


def _has_floats(value: Any, kinds: Any) -> bool:
    return any(isinstance(x, kinds) and holds_floats(x) for x in leaves(value))


def _has_numbers(value: Any) -> bool:
    return any(
        isinstance(each, np.ndarray | np.generic | int | float | complex) for each in leaves(value)
    )


def _only_moves_one_array(function: Any, arguments: Any, keywords: Any) -> bool:
    if not (arguments and type(arguments[0]) is Tracked and function in COMMON_MOVES):
        return False
    return all(type(each) is int for each in (*arguments[1:], *keywords.values()))


def _has_callback(arguments: Any, keywords: Any) -> bool:
    return any(
        inspect.isfunction(each) or inspect.ismethod(each)
        for each in (*arguments, *keywords.values())
    )


def _is_numpys(ufunc: np.ufunc) -> bool:
    return getattr(np, ufunc.__name__, None) is ufunc or ufunc.__name__ == "clip"


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return (
            type(value) in (Tracked, np.ndarray, value.dtype.type, Scalar)
            and value.dtype.kind in "fcbiu"
        )
    return isinstance(value, int | float | complex | list | tuple)
