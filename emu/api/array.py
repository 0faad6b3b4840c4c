"""A user's handle on an array that lives on a device."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from emu.api.complex import as_pair
from emu.api.numpy_calls import numpy_function, numpy_ufunc
from emu.api.recording import indexing, reshaping
from emu.api.recording.kernels import CAST
from emu.api.subscripts import At
from emu.api.workspace import Handle, Workspace
from emu.ir.boundaries import BoundarySpec, parse_boundaries
from emu.ir.composites import Choices
from precision.formats import F32X2
from precision.kernel.builder import as_signed
from precision.kernel.trace import Call, LibraryKernel, OperatorKernel
from precision.pairs import PAIR_DTYPE
from waferio.errors import NoSuchMethodError, WaferbenchError

Operand = Any  # An Array or a number.
_ON_THE_DEVICE = ("sum", "min", "max", "argmin", "argmax", "cumsum", "sort", "argsort", "take")


def _unary(function: Callable[..., Any]) -> Callable[[Array], Array]:
    return lambda array: _apply(function, array)


def _binary(function: Callable[..., Any]) -> Callable[[Array, Operand], Array]:
    return lambda array, other: _apply(function, array, other)


def _reflected(function: Callable[..., Any]) -> Callable[[Array, Operand], Array]:
    return lambda array, other: _apply(function, other, array)


def _on_bits(function: Callable[..., Any]) -> Callable[[Array, Operand], Array]:
    return lambda array, bits: _apply(
        function, array, as_signed(bits) if type(bits) is int else bits
    )


class Array(Handle):
    """An immutable array on a device. Its values are computed when they are first asked for.

    Each operator is a kernel of one operation; a longer formula is faster as one `emu.kernel`.
    """

    _workspace: Workspace[Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._variable.extents

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._variable.size

    @property
    def at(self) -> At[Array]:
        """For changed copies: `array.at[index].set(values)`, and `add`, `min` and `max`."""
        return At(partial(self._workspace.update, self))

    @property
    def format(self) -> str:
        return self._variable.format.name

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type in which the values reach the host."""
        return self._variable.format.carrier

    @property
    def saved_dtype(self) -> np.dtype[Any]:
        """The type of `device.save`'s slabs. For f32x2 it has the fields high and low."""
        return PAIR_DTYPE if self._variable.format == F32X2 else self.dtype

    @property
    def T(self) -> Array:  # noqa: N802
        return self._workspace.record(reshaping.transpose, self, None)

    def gather(self) -> NDArray[Any]:
        """The whole array, on every rank. Formats narrower than f32 come as float32."""
        return self._workspace.gather(self)

    def item(self) -> Any:
        """The value of a device scalar, as a Python number."""
        if self._variable.size != 1:
            raise WaferbenchError(
                f"An array of shape {self.shape} is not one number. Reduce it first, with "
                "device.max or the like, or use gather()."
            )
        return self.gather().item()

    def astype(self, format: str) -> Array:
        converted: Array = CAST(self, format)
        return converted

    def reshape(self, *shape: Any) -> Array:
        """As in NumPy, in row-major order. The values move to the cores of their new places."""
        return self._workspace.record(
            reshaping.reshape, self, shape[0] if len(shape) == 1 else shape
        )

    def repeat(self, repeats: int, axis: int | None = None) -> Array:
        """As in NumPy, with one count for all points. It takes a grid to a finer one."""
        return self._workspace.record(indexing.repeat, self, repeats, axis)

    def ravel(self) -> Array:
        return self.reshape(-1)

    def with_boundary(self, boundary: BoundarySpec) -> Array:
        """A copy with another boundary."""
        boundaries = parse_boundaries(boundary, self.ndim)
        copy: Array = self._workspace.apply(_copy.bind(self), boundaries=boundaries)
        return copy

    def _launch(self, call: Call) -> Any:
        return self._workspace.apply(call)

    def __repr__(self) -> str:
        return f"emu.Array(shape={self.shape}, format={self.format!r})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        values = np.asarray(self.gather(), dtype)
        self._workspace.note_fallback(f"NumPy took an array of shape {self.shape}")
        return values

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return numpy_function(function, arguments, keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return numpy_ufunc(self, ufunc, method, inputs, keywords)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __getitem__(self, key: Any) -> Array:
        """As in NumPy, but for masks. Integers may be the device's own. The result is a copy."""
        self._workspace.warn_of_offset(self._variable, key)
        return self._workspace.record(indexing.index, self, self._workspace.key(key))

    def __setitem__(self, key: Any, values: Any) -> NoReturn:
        raise WaferbenchError("A device array cannot be changed. Use a = a.at[index].set(values).")

    def __iter__(self) -> NoReturn:
        raise WaferbenchError("A device array cannot be looped over. Use gather(), or a slice.")

    if not TYPE_CHECKING:  # Or the checker would take any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            way_out = f"device.{name}(array)" if name in _ON_THE_DEVICE else "gather() for NumPy's"
            raise NoSuchMethodError(f"A device array has no {name!r}. Use {way_out}.")

    def _multiply(self, left: Operand, right: Operand) -> Any:
        return self._workspace.multiply(left, right, Choices())

    def __matmul__(self, other: Operand) -> Any:
        return self._multiply(self, other)

    def __rmatmul__(self, other: Operand) -> Any:
        return self._multiply(other, self)

    def __pow__(self, exponent: Operand) -> Array:
        if isinstance(exponent, Array):
            return _apply(operator.pow, self, exponent)
        return _apply(_power(exponent), self)

    __add__, __radd__ = _binary(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __mod__ = _binary(operator.floordiv), _binary(operator.mod)
    __rpow__ = _reflected(operator.pow)
    __neg__, __abs__ = _unary(operator.neg), _unary(operator.abs)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]
    __rfloordiv__, __rmod__ = _reflected(operator.floordiv), _reflected(operator.mod)
    __and__ = __rand__ = _on_bits(operator.and_)
    __or__ = __ror__ = _on_bits(operator.or_)
    __xor__ = __rxor__ = _on_bits(operator.xor)
    __lshift__, __rlshift__ = _binary(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift), _reflected(operator.rshift)
    __invert__ = _unary(operator.invert)
    __hash__ = object.__hash__


_copy = LibraryKernel(operator.pos)
_kernel_of = cache(OperatorKernel)


@lru_cache(maxsize=None, typed=True)  # A float exponent gives floats, also for a base of integers.
def _power(exponent: float) -> Callable[[Any], Any]:
    return lambda base: base**exponent


def _apply(function: Callable[..., Any], *operands: Operand) -> Array:
    result: Array = _kernel_of(function)(*map(as_pair, operands))
    return result
