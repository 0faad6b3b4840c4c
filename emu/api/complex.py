"""Complex numbers as pairs: of arrays on a device, or of values inside a kernel."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.api.numpy_calls import numpy_function, numpy_ufunc
from emu.api.subscripts import At
from emu.ir.boundaries import BoundarySpec, boundary_parts
from emu.ir.kernel_calls import ComplexParts
from precision.kernel.functions import maximum, sqrt, where
from precision.kernel.graph import Op
from precision.kernel.trace import KernelArray, OperatorKernel
from waferio.errors import WaferbenchError

_IS_LIBRARY = True  # A kernel's operations get the lines of the callers of this module.


class Complex(ComplexParts):
    """A pair of `real` and `imag`. Each operation on the parts is rounded.

    Reals and `complex` mix with it. It unpacks into its parts, but an index applies to both.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.real.shape)

    @property
    def T(self) -> Complex:  # noqa: N802
        return Complex(self.real.T, self.imag.T)

    @property
    def at(self) -> At[Complex]:
        return At(self._updated)

    def _updated(self, key: Any, values: Any, op: Op | None) -> Complex:
        if op not in (None, Op.ADD):
            raise WaferbenchError("Complex values have no order. Update .real or .imag.")
        new = values if isinstance(values, Complex) else (values, 0.0)
        if not isinstance(values, KernelArray | Complex):
            new = np.real(values), np.imag(values)
        return Complex(
            *(x._workspace.update(x, key, y, op) for x, y in zip(self, new, strict=True))
        )

    def reshape(self, *shape: Any) -> Complex:
        return Complex(self.real.reshape(*shape), self.imag.reshape(*shape))

    def gather(self) -> NDArray[np.complexfloating]:
        real = self.real.gather()
        whole = real.astype(np.result_type(real, np.complex64))
        whole.imag = self.imag.gather()
        return np.asarray(whole)

    def astype(self, format: str) -> Complex:
        return Complex(self.real.astype(format), self.imag.astype(format))

    def with_boundary(self, boundary: BoundarySpec) -> Complex:
        real, imaginary = boundary_parts(boundary)
        return Complex(self.real.with_boundary(real), self.imag.with_boundary(imaginary))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        values = np.asarray(self.gather(), dtype)
        self.real._workspace.note_fallback(f"NumPy took an array of shape {self.shape}")
        return values

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return numpy_function(function, arguments, keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return numpy_ufunc(self, ufunc, method, inputs, keywords)

    def __getitem__(self, key: Any) -> Complex:
        return Complex(self.real[key], self.imag[key])

    def __abs__(self) -> Any:
        return _magnitude(self)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Any) -> Complex:
        if isinstance(other, Complex | complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __sub__(self, other: Any) -> Complex:
        if isinstance(other, Complex | complex):
            return Complex(self.real - other.real, self.imag - other.imag)
        return Complex(self.real - other, self.imag)

    @property
    def _has_own_boundaries(self) -> bool:
        """Whether its parts are arrays whose boundaries differ, as 1 and 0 do for the number 1.

        An operator on one part of each would then not know which boundary its result has.
        """
        is_array = isinstance(self.real, KernelArray) and isinstance(self.imag, KernelArray)
        return is_array and self.real._variable.boundaries != self.imag._variable.boundaries

    def __mul__(self, other: Any) -> Complex:
        if self._has_own_boundaries:
            return Complex(*_product(self, as_pair(other)))
        if isinstance(other, Complex | complex):
            real = self.real * other.real - self.imag * other.imag
            return Complex(real, self.real * other.imag + self.imag * other.real)
        return Complex(self.real * other, self.imag * other)

    def __truediv__(self, other: Any) -> Complex:
        if isinstance(other, Complex | complex):
            return Complex(*_quotient(self, as_pair(other)))
        if self._has_own_boundaries:
            return Complex(*_ratio(self, other))
        return Complex(self.real / other, self.imag / other)

    def __matmul__(self, other: Any) -> Complex:
        product: Complex = self.real._multiply(self, other)
        return product

    def __radd__(self, other: Any) -> Complex:
        return self.__add__(other)

    def __rsub__(self, other: Any) -> Complex:
        return (-self).__add__(other)

    def __rmul__(self, other: Any) -> Complex:
        return self.__mul__(other)

    def __rtruediv__(self, other: Any) -> Complex:
        return Complex(*_quotient(as_pair(other), self))


def as_pair(value: Any) -> Any:
    """A Python complex as a Complex, which a kernel can take; anything else as it is."""
    return Complex(value.real, value.imag) if isinstance(value, complex) else value


def _scaled(z: Complex) -> tuple[Complex, Any]:
    """Parts of at most 1, whose squares stay in range, and what they were divided by."""
    largest = maximum(abs(z.real), abs(z.imag))
    return z / where(largest > 0, largest, 1.0), largest


_product, _ratio = OperatorKernel(operator.mul), OperatorKernel(operator.truediv)


@OperatorKernel
def _magnitude(z: Complex) -> Any:
    unit, scale = _scaled(z)
    return scale * sqrt(unit.real * unit.real + unit.imag * unit.imag)


@OperatorKernel
def _quotient(dividend: Any, divisor: Complex) -> Any:
    unit, scale = _scaled(divisor)
    square = unit.real * unit.real + unit.imag * unit.imag
    return unit.conjugate() / square * dividend / scale


def is_complex(values: Any) -> bool:
    try:
        return bool(np.iscomplexobj(values))
    except ValueError:  # Ragged rows, which are refused later with their reason.
        return False
