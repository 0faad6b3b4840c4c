"""`emu.numpy.ndarray`: NumPy's methods, operators and protocols on a view."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from types import EllipsisType, GenericAlias
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.numpy import libraries
from emu.numpy.dispatch import call
from emu.numpy.estimates import require_values
from emu.numpy.functions.indexing import basic_geometry, is_point
from emu.numpy.functions.selections import Selection
from emu.numpy.functions.viewing import view_of
from emu.numpy.geometry import Shape
from emu.numpy.recording import Recording
from emu.numpy.views import View, adopted, is_known, on_host, peek

_AS_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "diagonal"),
    *("dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "searchsorted"),
    *("squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)
_SEQUENCES = (list, tuple, str)
_NO_KEYWORDS: dict[str, Any] = {}


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: call(function, arguments, keywords)


def _defers(other: Any) -> bool:
    """Whether the other operand does the operation, as a sparse matrix or a data frame does."""
    if isinstance(other, View | float | int | np.generic):
        return False
    if hasattr(other, "__array_ufunc__"):
        return other.__array_ufunc__ is None
    return bool(getattr(other, "__array_priority__", 0) > 0)


def _repeats(ufunc: np.ufunc, array: ndarray) -> bool:
    """Whether an operation on a sequence repeats it, as in `"#" * count`."""
    return ufunc is np.multiply and array._is_scalar and array.dtype.kind in "iu"


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The plain, reflected and in-place forms."""

    def plain(array: ndarray, other: Any) -> Any:
        if type(other) is not ndarray and type(other) is not float:
            if type(other) in _SEQUENCES and _repeats(ufunc, array):
                return other * int(array)
            if _defers(other):
                return NotImplemented
        return call(ufunc, (array, other), _NO_KEYWORDS)

    def reflected(array: ndarray, other: Any) -> Any:
        if type(other) in _SEQUENCES and _repeats(ufunc, array):
            return other * int(array)
        return call(ufunc, (other, array), _NO_KEYWORDS)

    def in_place(array: ndarray, other: Any) -> Any:
        if array._is_scalar:
            return plain(array, other)
        return call(ufunc, (array, other), {"out": (array,)})

    return plain, reflected, in_place


def _comparison(ufunc: np.ufunc) -> Callable[..., Any]:
    """Scalars that the host knows are compared there, so that `if times[n] < 5` needs no device."""
    plain = _operators(ufunc)[0]

    def compare(array: ndarray, other: Any) -> Any:
        if array._is_scalar and isinstance(other, float | int) and is_known(array):
            return ufunc(peek(array), other)
        return plain(array, other)

    return compare


class _AnyArray(type):
    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        """A user's subclass is one of NumPy's own class."""
        if members["__module__"] == __name__:
            return super().__new__(cls, name, bases, members)
        return type(name, tuple(np.ndarray if x is ndarray else x for x in bases), members)

    def __instancecheck__(cls, instance: object) -> bool:
        if isinstance(instance, View):
            return not instance._is_scalar and type.__instancecheck__(cls, instance)
        return cls is ndarray and isinstance(instance, np.ndarray)


class ndarray(View, metaclass=_AnyArray):  # noqa: N801
    """An array or a scalar whose work is recorded for a device. NumPy's own count as instances."""

    __slots__ = ()
    __array_priority__ = 5.0

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        kind: Any = np.ndarray if cls is ndarray else cls
        plain = np.ndarray.__new__(kind, *arguments, **keywords)
        return adopted(plain) if cls is ndarray else plain

    def __class_getitem__(cls, parameters: Any) -> Any:
        return GenericAlias(cls, parameters)

    @property
    def shape(self) -> Shape:
        return self._geometry.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        self._geometry = self.reshape(shape, copy=False)._geometry

    dtype = property(View.dtype.fget, lambda self, dtype: self._become(self.view(dtype)))  # type: ignore[attr-defined]
    real = property(_method(np.real), lambda self, values: self.real.__setitem__(..., values))
    imag = property(_method(np.imag), lambda self, values: self.imag.__setitem__(..., values))
    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))  # noqa: N815
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    strides = property(
        lambda self: tuple(n * self._buffer.dtype.itemsize for n in self._geometry.strides)
    )
    flags = property(lambda self: self._geometry.stand_in.view().flags)
    flat = property(
        lambda self: _Flat(self), lambda self, values: _Flat(self).__setitem__(..., values)
    )
    device = "cpu"

    def __getitem__(self, key: Any) -> Any:
        geometry = basic_geometry(self, key, resolves=True)
        if geometry is None or (not geometry.shape and is_point(geometry, key)):
            return call(operator.getitem, (self, key), _NO_KEYWORDS)
        return view_of(self, geometry)

    def __setitem__(self, key: Any, values: Any) -> None:
        if self._is_scalar:
            raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        call(operator.setitem, (self, key, values), _NO_KEYWORDS)

    def __len__(self) -> int:
        return len(self._geometry.stand_in)

    def __iter__(self) -> Iterator[Any]:
        """The points of an input are the host's numbers, as the steps of a `range` are."""
        places = range(len(self))
        if self.ndim > 1:
            return map(self.__getitem__, places)
        return (peek(self)[n] if self._buffer.is_input else self[n] for n in places)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def copy(self, order: str = "C") -> Any:
        return self if self._is_scalar else call(np.copy, (self,), {"order": order})

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), keywords)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: str = "C") -> Any:
        return self.copy().ravel(order)

    def view(self, *arguments: Any, **keywords: Any) -> Any:
        is_plain = not (arguments or keywords)
        return self[...] if is_plain else call(np.ndarray.view, (self, *arguments), keywords)

    def conjugate(self) -> Any:
        return call(np.conjugate, (self,), {}) if self.dtype.kind == "c" else self

    def astype(self, dtype: Any, *arguments: Any, **keywords: Any) -> Any:
        function = np.astype if self._is_scalar else np.ndarray.astype
        return call(function, (self, dtype, *arguments), keywords)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        extents = shape[0] if len(shape) == 1 else shape
        resized, points = call(np.zeros, (extents, self.dtype), {}), self.ravel()
        resized.ravel()[: len(points)] = points[: resized.size]
        self._become(resized)

    def _become(self, other: View) -> None:
        self._buffer, self._geometry, self._part = other._buffer, other._geometry, other._part

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        return self

    conj = conjugate

    def __getattr__(self, name: str) -> Any:
        """NumPy's other methods work on the host."""
        model = self.dtype.type if not name.startswith("_") and self._is_scalar else np.ndarray
        if name.startswith("_") or not hasattr(model, name):
            raise AttributeError(f"'numpy.{model.__name__}' object has no attribute {name!r}")
        if callable(method := getattr(model, name)):
            return lambda *arguments, **keywords: call(method, (self, *arguments), keywords)
        return getattr(on_host(self), name)

    def _steering(self, what: str) -> Any:
        """The values, for a use that may decide what the script does."""
        if not (self._buffer.is_input or self._buffer.is_set_up):
            require_values(what)
        return self._seen()

    def _seen(self) -> Any:
        return peek(self)[()] if self._is_scalar else peek(self)

    def __bool__(self) -> bool:
        return bool(self._steering("the script's path"))

    def __int__(self) -> int:
        return int(self._steering("an integer"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._steering("an index"))

    def __float__(self) -> float:
        is_shown = libraries.is_showing(sys._getframe(1))
        return float(self._seen() if is_shown else self._steering("one of Python's floats"))

    def __complex__(self) -> complex:
        return complex(self._steering("one of Python's numbers"))

    def __hash__(self) -> int:
        return hash(self._steering("a key") if self._is_scalar else on_host(self))

    def __trunc__(self) -> int:
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._steering("an integer")) if digits is None else self.round(digits)

    def item(self, *index: Any) -> Any:
        """In an estimate, a scalar of the device stands for the number."""
        number = peek(self).item(*index)
        is_made_up = Recording.active().is_estimate and not self._buffer.is_input
        return self.ravel()[0] if is_made_up else number

    def __repr__(self) -> str:
        return repr(self._seen())

    def __str__(self) -> str:
        return str(self._seen())

    def __format__(self, spec: str) -> str:
        return format(self._seen(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._seen().copy().__reduce_ex__(min(protocol, 4))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        is_output = libraries.is_saving_or_plotting(sys._getframe(1))
        if not is_output:
            libraries.note_taken(self, libraries.caller(sys._getframe(1)))
        if is_output or self._is_scalar:
            return np.array(peek(self), dtype)
        self._buffer.is_lent = True
        return np.array(on_host(self), dtype, copy=copy or None)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.__array__().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return sys.modules[__package__]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return libraries.call_for(sys._getframe(1), function, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return libraries.call_for(sys._getframe(1), function, arguments, keywords)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)


for _name in _AS_FUNCTIONS:
    setattr(ndarray, _name, _method(getattr(np, _name)))


class _Scalar(ndarray):
    __slots__ = ()
    _is_scalar = True


class _Selection(Selection, ndarray):
    def __getattr__(self, name: str) -> Any:
        if name in ("_buffer", "_geometry"):
            self._resolve()
            return getattr(self, name)
        return super().__getattr__(name)


class _Flat:
    """`array.flat`."""

    def __init__(self, array: ndarray) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> _Flat:
        return self

    def __next__(self) -> Any:
        return next(self._points)

    @cached_property
    def _points(self) -> Iterator[Any]:
        yield from self._array.ravel()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._array.ravel(), dtype)

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        points = self._array.flatten()
        count = (
            np.empty(len(points), bool)[key].size if isinstance(key, slice | EllipsisType) else 0
        )
        points[key] = (
            np.take(values, np.arange(count), mode="wrap") if count and np.ndim(values) else values
        )
        self._array[...] = points.reshape(self._array.shape)


def _on_points(name: str) -> Callable[[_Flat, Any], Any]:
    return lambda flat, other: getattr(flat._array.ravel(), name)(other)


for _name in ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(_Flat, _name, _on_points(_name))

View.public, Selection.users_class = (ndarray, _Scalar), _Selection
