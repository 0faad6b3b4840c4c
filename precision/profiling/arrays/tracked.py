"""Arrays and scalars that hand whatever is done to them to the profiler, while there is one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from operator import is_
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from precision.formats import FloatFormat

FLOAT64 = np.dtype(np.float64)

Values = NDArray[Any]
Given = tuple[tuple[Any, ...], dict[str, Any]]  # A call's arguments and keywords.

# The methods of an array that are written in C, and would pass the profiler by.
_METHODS = (
    *("copy", "astype", "flatten", "ravel", "reshape", "take", "repeat", "compress", "choose"),
    *("sort", "partition", "put", "tolist", "item", "argmin", "argmax", "argsort", "nonzero"),
    *("dot", "mean", "var", "std", "round", "trace", "tofile"),
    *("__copy__", "__deepcopy__", "__bool__"),
)
_NUMBERS = (float, int, complex, np.number, np.bool_, np.ndarray)
_BINARY = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power},
}
_OTHERS = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute},
}


class Handler(Protocol):
    session: Any
    routines: Any
    elements: Any
    floats: Any
    operators: Any

    def ufunc(
        self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any: ...

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any: ...

    def callee(self, function: Any) -> Any: ...

    def operate(self, label: str, site: Any, left: Any, right: Any) -> Any: ...

    def operated(self, name: str, left: Any, right: Any) -> Any: ...

    def target(self, owner: Any) -> Any: ...

    def goes_on(self) -> Callable[[Any], bool]: ...

    def adopted(self, value: Any) -> Any: ...

    def get(self, array: Tracked, key: Any) -> Any: ...

    def set(self, array: Tracked, key: Any, source: Any) -> None: ...


class Followed:
    handler: ClassVar[Handler | None] = None
    missed_operations: ClassVar[int] = 0  # On arrays, in the user's code, without a handler.
    prints_in_full: ClassVar[bool] = False  # Whatever format the program asks for.
    held: FloatFormat | None = None  # The format that it was made in, if that is known.
    is_fresh = False  # Whether it is a result that has been given no name yet.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if Followed.handler is not None:
            return Followed.handler.ufunc(ufunc, method, inputs, options)
        return getattr(ufunc, method)(*plain(inputs), **plain(options))

    def __array_function__(
        self, function: Any, types: object, arguments: Any, keywords: Any
    ) -> Any:
        if Followed.handler is not None:
            return Followed.handler.call(function, *arguments, **keywords)
        return np.ndarray.__array_function__(
            np.empty(0), function, (), plain(arguments), plain(keywords)
        )

    def __repr__(self) -> str:
        with _print_options():
            return repr(plain(self))

    def __str__(self) -> str:
        with _print_options():
            return str(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)


class Tracked(Followed, np.ndarray):
    twin: tuple[Any, ...] | None = None  # Where `Elements` keeps the shadow of this view.
    is_temporary = False  # Whether only the next operator of an expression will ever see it.

    def __getitem__(self, key: Any) -> Any:
        if Followed.handler is None:
            return plain(self)[plain(key)]
        return Followed.handler.get(self, key)

    def __setitem__(self, key: Any, source: Any) -> None:
        if Followed.handler is None:
            plain(self)[plain(key)] = source
        else:
            Followed.handler.set(self, key, source)

    def fill(self, value: Any) -> None:
        self[...] = value

    @property
    def flat(self) -> Any:
        """A view does most of what the iterator does, and is followed."""
        is_followed = Followed.handler is not None and self.flags.c_contiguous
        return self.reshape(-1) if is_followed else plain(self).flat

    @flat.setter
    def flat(self, source: Any) -> None:
        self[...] = np.resize(source, self.shape)


class Scalar(np.float64, Followed):  # type: ignore[misc]
    """`own` holds on `line` alone. NumPy takes its dtype from the first base."""

    shadow: float
    own: float = 0.0
    line: object = None
    kind: np.dtype[Any] = FLOAT64  # What NumPy would have given.

    __repr__, __reduce_ex__ = Followed.__repr__, Followed.__reduce_ex__

    @classmethod
    def of(cls, value: Any, shadow: Any) -> Scalar:
        scalar = cls(value)
        scalar.shadow, scalar.kind = float(shadow), type_of(value)
        return scalar

    def planes(self, line: object) -> tuple[float, float, float]:
        """Its value, its shadow, and what it is to the operations of this line."""
        return float(self), self.shadow, self.own if self.line == line else self.shadow

    def __format__(self, spec: str) -> str:
        return format(float(self), "" if Followed.prints_in_full else spec)

    def __round__(self, digits: Any = None) -> Any:
        return round(float(self)) if digits is None else np.round(self, digits)

    def item(self) -> Scalar:  # type: ignore[override]
        return self

    def __deepcopy__(self, memo: object = None) -> Scalar:
        return self

    __copy__ = copy = __deepcopy__  # type: ignore[assignment]


@contextmanager
def suspended() -> Iterator[None]:
    """Let followed arrays act as plain ones, while a library computes by itself."""
    handler, Followed.handler = Followed.handler, None
    try:
        yield
    finally:
        Followed.handler = handler


def _print_options() -> AbstractContextManager[Any]:
    return np.printoptions(precision=17) if Followed.prints_in_full else nullcontext()


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """On all that is in tuples, lists and dictionaries. One in which nothing changes is kept."""
    kind = type(value)
    if kind is dict:
        members = {key: mapped(function, each) for key, each in value.items()}
        return value if all(map(is_, members.values(), value.values())) else members
    if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        items = [mapped(function, each) for each in value]
        return value if all(map(is_, items, value)) else getattr(kind, "_make", kind)(items)
    return function(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []

    def note(each: Any) -> Any:
        found.append(each)
        return each

    mapped(note, value)
    return found


def type_of(value: Any) -> np.dtype[Any]:
    if type(value) is Scalar:
        return value.kind
    return value.dtype if isinstance(value, np.ndarray | np.generic) else np.result_type(value)


def holds_floats(value: Any) -> bool:
    return type_of(value).kind in "fc"


def has_floats(value: Any, kinds: Any) -> bool:
    return any(isinstance(x, kinds) and holds_floats(x) for x in leaves(value))


def plain(value: Any) -> Any:
    """As NumPy's own types, on the same memory."""
    return value.view(np.ndarray) if type(value) is Tracked else mapped(_plain, value)


def tracked(value: Any) -> Any:
    """A followed view of a plain array of floats. Anything else stays as it is."""
    return value.view(Tracked) if type(value) is np.ndarray and holds_floats(value) else value


def untracked(value: Any) -> Any:
    """With plain arrays for followed ones. Followed scalars stay, for they hold their shadows."""
    return mapped(lambda x: x.view(np.ndarray) if type(x) is Tracked else x, value)


def _plain(value: Any) -> Any:
    if type(value) is Tracked:
        return value.view(np.ndarray)
    return value.kind.type(float(value)) if type(value) is Scalar else value


def _method(name: str) -> Callable[..., Any]:
    original = getattr(np.ndarray, name)

    def method(self: Tracked, *arguments: Any, **keywords: Any) -> Any:
        if Followed.handler is None:
            return original(plain(self), *plain(arguments), **plain(keywords))
        return Followed.handler.call(original, self, *arguments, **keywords)

    return method


def _part(name: str) -> property:
    def get(self: Tracked) -> Any:
        return getattr(plain(self), name).view(Tracked)

    return property(get, lambda self, source: get(self).fill(source))


def _operator(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., Any]:
    def operator(self: Scalar, *other: Any) -> Any:
        if other and not isinstance(other[0], _NUMBERS):
            return NotImplemented
        if ufunc is np.power and not is_reflected and type(other[0]) is int and other[0] == 2:
            return self * self
        inputs = (*other, self) if is_reflected else (self, *other)
        handler = Followed.handler
        result = None if handler is None else handler.elements.ufunc(ufunc, inputs, 2)
        return self.__array_ufunc__(ufunc, "__call__", *inputs) if result is None else result

    return operator


for _name in ("real", "imag"):
    setattr(Tracked, _name, _part(_name))
for _name in _METHODS:
    setattr(Tracked, _name, _method(_name))
for _name, _ufunc in (_BINARY | _OTHERS).items():
    setattr(Scalar, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in _BINARY.items():
    setattr(Scalar, f"__r{_name}__", _operator(_ufunc, is_reflected=True))
