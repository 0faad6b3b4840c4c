"""Calls from profiled code into NumPy and into other libraries."""

import inspect
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from precision.formats import F64
from precision.profiling.arrays import holders
from precision.profiling.arrays.callbacks import called_back, numpy_type
from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.compositions import (
    COMMON_MOVES,
    COMPOSED,
    OF_TWO_ARRAYS,
    TRANSPARENT,
)
from precision.profiling.arrays.elements import Elements
from precision.profiling.arrays.instrument import has_hooks
from precision.profiling.arrays.library_calls import LibraryCalls
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.python_floats import PythonFloats
from precision.profiling.arrays.routine_calls import RoutineCalls
from precision.profiling.arrays.routines import sparse
from precision.profiling.arrays.routines.sparse import is_sparse
from precision.profiling.arrays.routines.sums import SCATTERS
from precision.profiling.arrays.rules import RULES
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.shortcut import Shortcut
from precision.profiling.arrays.tracked import (
    Followed,
    Scalar,
    Tracked,
    has_floats,
    leaves,
    mapped,
    plain,
    suspended,
    untracked,
)

_EXACT_REDUCTIONS = (np.maximum, np.minimum, np.fmax, np.fmin)
_COMPOSED_IDS = frozenset(map(id, (*COMPOSED, *TRANSPARENT)))  # Not every callable has a hash.


class Calls(ABC):
    """The handler of a session's arrays."""

    def __init__(self, session: Session) -> None:
        self.session, self.operators = session, Operators(session)
        self.elements = Elements(session, self.operators)
        self.shortcut = Shortcut(session, self.operators)
        self.get, self.set = self.elements.get, self.elements.set
        self.floats = PythonFloats(session)
        self.routines = RoutineCalls(session, self.operators)
        self._library = LibraryCalls(session, self.operators, self.floats, self._as_callback)

    def ufunc(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if method == "__call__" and (result := self._quickly(ufunc, inputs, options)) is not None:
            return result
        options = {name: x for name, x in options.items() if x is not np._NoValue}
        operands = [*inputs, *options.get("out", ())]
        if any(map(self.session.is_foreign, operands)):
            result = self._on_holders(ufunc, method, inputs, options, operands)
        else:
            result = self._emulated(ufunc, method, inputs, options)
        if result is not NotImplemented:
            return result
        is_one_term = method != "__call__" and np.size(inputs[0]) <= 1
        moves = method != "at" and (ufunc in _EXACT_REDUCTIONS or is_one_term)
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        callee = Callee(["numpy"] if _is_numpys(ufunc) else ["scipy", "special"], name)
        if method == "at" and ufunc in SCATTERS and has_floats(inputs[0], np.ndarray):
            result = self.routines.in_place(name, ufunc.at, SCATTERS[ufunc], (inputs, {}), 0)
        elif not moves:
            result = self.routines.call(getattr(ufunc, method), callee, (inputs, options))
        if result is not NotImplemented:
            return result
        result = self._library.call(getattr(ufunc, method), callee, (inputs, options), moves)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if type(function) is np.ufunc and len(arguments) == function.nin <= 2 and not keywords:
            is_of_scalar = Scalar in map(type, arguments)
            if is_of_scalar and (result := self.elements.ufunc(function, arguments, 2)) is not None:
                return result
        if function is np.ndim or function is np.size or function is np.shape:
            return function(*plain(arguments), **keywords)
        if _only_moves_one_array(function, arguments, keywords):
            return self._moved(function, *arguments, **keywords)
        if isinstance(function, np.ufunc):
            arguments = tuple(map(self._as_array, arguments))
        given = arguments, keywords = mapped(self._as_argument, (arguments, keywords))
        if _is_of_ufunc(function) and any(map(self._holds_data, arguments)):
            return self._by_ufunc(function, arguments, keywords)
        if any(map(self._is_holder, leaves(given))):
            result = self._function_of_holders(function, arguments, keywords)
            if result is not NotImplemented:
                return result
        result = self._composed(function, arguments, keywords)
        if result is not NotImplemented:
            return result
        callee = Callee.of(function)
        if (result := self.routines.call(function, callee, given)) is not NotImplemented:
            return result
        return self._library.call(function, callee, given, callee.only_moves(*given))

    def call_exact(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """A move that a library's own code asks for. It keeps shadows, and rounds nothing."""
        return self._library.call_exact(function, Callee.of(function), (arguments, keywords))

    @abstractmethod
    def enters(self, value: Any) -> bool:
        """Whether the Python source of an object's class is followed."""

    @abstractmethod
    def is_users(self, function: Any) -> bool:
        """Whether a function, a class or a callable object is the user's own."""

    @abstractmethod
    def entered(self, function: Any) -> Any:
        """A library's function with hooks, or None."""

    def passed_to_operator(self, function: Any, foreign: object, *operands: Any) -> Any:
        """An object of a library's does its own arithmetic, unless it is a sparse matrix."""
        name = function.__name__.removeprefix("i")
        if is_sparse(foreign) and name in sparse.OPERATORS:
            given = operands, dict[str, Any]()
            plain_form = getattr(operator, name)
            result = self.routines.computed(name, plain_form, sparse.OPERATORS[name], given)
            if result is not NotImplemented:
                return (
                    result
                    if function is plain_form
                    else _overwritten(operands[0], operands[1], result)
                )
        kind = type(foreign)
        callee = Callee(kind.__module__.split("."), f"{kind.__name__}.__{function.__name__}__")
        return self._library.call(function, callee, (operands, {}), function is operator.setitem)

    def adopted(self, value: Any) -> Any:
        """An array from elsewhere, such as a global one, is followed from its first use."""
        if type(value) is np.ndarray:
            return value.view(Tracked)
        is_followed = self.session.follows_floats and type(value) in (float, np.float64)
        return Scalar.of(value, value) if is_followed else value

    def _quickly(self, ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """By one of the short ways, or None."""
        if type(inputs[0]) is not Tracked and type(inputs[-1]) is not Tracked:
            return None if options or len(inputs) > 2 else self.elements.ufunc(ufunc, inputs, 1)
        is_in_place = options.keys() == {"out"} and options["out"][0] is inputs[0]
        if (rule := RULES.get(ufunc)) is None or rule.compares or (options and not is_in_place):
            return None
        return self.shortcut.operate(None, rule, inputs, (), is_in_place)

    def _as_argument(self, value: Any) -> Any:
        is_numbas = type(value).__module__.startswith("numba")
        return numpy_type(value) if is_numbas else self.adopted(value)

    def _as_callback(self, value: Any) -> Any:
        inner = value.func if type(value) is partial else value
        is_function = callable(inner) and not isinstance(inner, type)
        is_followed = is_function and (
            self.is_users(inner) or has_hooks(getattr(inner, "__code__", None))
        )
        return called_back(self, value) if is_followed else value

    def _is_holder(self, value: Any) -> bool:
        """Whether a value is an array of another class, whose arithmetic can be followed."""
        if not self.session.is_foreign(value) or self.session.is_declared_wide():
            return False
        if holders.defines(value, "array_ufunc"):
            return self.enters(value)
        return holders.is_subclass(value)

    def _holds_data(self, value: Any) -> bool:
        return isinstance(value, Followed) or self._is_holder(value)

    def _by_ufunc(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """NumPy sorts out the arguments, and hands them to the first followed one."""
        is_call = isinstance(function, np.ufunc)
        if not any(map(self._is_holder, leaves((arguments, keywords)))):
            return function(*arguments, **keywords)
        ufunc = function if is_call else function.__self__
        if not is_call:
            names = (
                ("axis", "dtype", "out") if function.__name__ in ("reduce", "accumulate") else ()
            )
            keywords = keywords | dict(zip(names, arguments[1:], strict=False))
            arguments = arguments[:1] if names else arguments
        out = keywords.pop("out", arguments[ufunc.nin :] if is_call else None)
        if isinstance(out, np.ndarray) or out:
            keywords["out"] = out if isinstance(out, tuple) else (out,)
        inputs = arguments[: ufunc.nin] if is_call else arguments
        return self.ufunc(ufunc, "__call__" if is_call else function.__name__, inputs, keywords)

    def _on_holders(
        self,
        ufunc: np.ufunc,
        method: str,
        inputs: tuple[Any, ...],
        options: dict[str, Any],
        operands: list[Any],
    ) -> Any:
        foreign = list(filter(self.session.is_foreign, operands))
        if not all(map(self._is_holder, foreign)):
            return NotImplemented
        overriding = [holder for holder in foreign if holders.defines(holder, "array_ufunc")]
        if not overriding:
            return holders.through_ufunc(self.ufunc, ufunc, method, inputs, options)
        inputs, options = untracked((inputs, options))
        results = (x.__array_ufunc__(ufunc, method, *inputs, **options) for x in overriding)
        return next((x for x in results if x is not NotImplemented), NotImplemented)

    def _function_of_holders(
        self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """NumPy and SciPy either ask a holder's own method, or take its bare numbers."""
        callee = Callee.of(function)
        if callee.package not in ("numpy", "scipy") or callee.is_input_or_output:
            return NotImplemented
        if _asks_method(function) and (entered := self.entered(function)):
            return entered(*arguments, **keywords)
        given = leaves((arguments, keywords))
        is_method = getattr(function, "__objclass__", None) is np.ndarray
        if is_method and callee.name not in holders.COMPUTING_METHODS:
            return NotImplemented
        if any(holders.defines(x, "array_function") for x in given if self._is_holder(x)):
            return NotImplemented
        if any(map(np.ma.isMaskedArray, given)) and not is_method:
            entered = None if callee.only_moves(arguments, keywords) else self.entered(function)
            return entered(*arguments, **keywords) if entered else NotImplemented
        if not any(map(holders.is_subclass, given)):
            return self.call(function, *holders.bare(arguments), **holders.bare(keywords))
        if callee.only_moves(arguments, keywords) or callee.does_no_arithmetic or callee.mutates:
            return NotImplemented
        with suspended(), np.errstate(all="ignore"):
            form = function(*plain(arguments), **plain(keywords))
        numbers = holders.bare(arguments)
        chosen = getattr(numbers[0], callee.name) if is_method else partial(self.call, function)
        result = chosen(*numbers[is_method:], **holders.bare(keywords))
        if holders.is_subclass(form) and type(result) is Tracked:
            return form.__array_wrap__(plain(result).reshape(form.shape), None, False)
        return result

    def _emulated(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if not ((_is_numpys(ufunc) or _is_special(ufunc)) and all(map(_is_numeric, inputs))):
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
        if getattr(result, "held", None) != F64 or self.session.probe.noise:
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


def _only_moves_one_array(function: Any, arguments: Any, keywords: Any) -> bool:
    if not (arguments and type(arguments[0]) is Tracked and function in COMMON_MOVES):
        return False
    return all(type(each) is int for each in (*arguments[1:], *keywords.values()))


def _is_numpys(ufunc: np.ufunc) -> bool:
    return getattr(np, ufunc.__name__, None) is ufunc or ufunc.__name__ == "clip"


def _asks_method(function: Any) -> bool:
    """Whether it is one of NumPy's functions, such as `sum`, that call an argument's method."""
    code = getattr(getattr(function, "_implementation", None), "__code__", None)
    return code is not None and code.co_filename.endswith("fromnumeric.py")


def _is_special(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc


def _overwritten(target: Any, other: Any, result: Any) -> Any:
    """The end of an augmented assignment, which other names of the target must see."""
    if isinstance(target, np.ndarray) and np.shape(result) == target.shape:
        target[...] = np.asarray(result) if isinstance(result, np.matrix) else result
        return target
    is_scaling = not np.ndim(other)  # SciPy does nothing else in place.
    if is_scaling and is_sparse(target) and type(result) is type(target):
        vars(target).update(vars(result))
        return target
    return result


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return (
            type(value) in (Tracked, np.ndarray, value.dtype.type, Scalar)
            and value.dtype.kind in "fcbiu"
        )
    return isinstance(value, int | float | complex | list | tuple)
