"""Complex numbers as pairs: of arrays on a device, or of values inside a kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Complex(NamedTuple):
    """Its operators work on the parts, each operation rounded. Reals and `complex` mix with it."""

    real: Any
    imag: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.real.shape)

    def gather(self) -> NDArray[np.complexfloating]:
        real = self.real.gather()
        whole = real.astype(np.result_type(real, np.complex64))
        whole.imag = self.imag.gather()
        return np.asarray(whole)

    def at(self, *key: Any) -> Complex:
        """Both parts indexed alike: by offsets in a kernel, and by slices outside."""
        return Complex(self.real[key], self.imag[key])

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    @property
    def _square(self) -> Any:
        return self.real * self.real + self.imag * self.imag

    def __abs__(self) -> Any:
        return self._square**0.5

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

    def __mul__(self, other: Any) -> Complex:
        if isinstance(other, Complex | complex):
            real = self.real * other.real - self.imag * other.imag
            return Complex(real, self.real * other.imag + self.imag * other.real)
        return Complex(self.real * other, self.imag * other)

    def __truediv__(self, other: Any) -> Complex:
        if isinstance(other, Complex | complex):
            return self * other.conjugate() / (other.real * other.real + other.imag * other.imag)
        return Complex(self.real / other, self.imag / other)

    def __radd__(self, other: Any) -> Complex:
        return self.__add__(other)

    def __rsub__(self, other: Any) -> Complex:
        return (-self).__add__(other)

    def __rmul__(self, other: Any) -> Complex:
        return self.__mul__(other)

    def __rtruediv__(self, other: Any) -> Complex:
        return self.conjugate().__mul__(other).__truediv__(self._square)


# So that a NumPy scalar on the left defers to the operators here.
Complex.__array_ufunc__ = None  # type: ignore[attr-defined]


def is_complex(values: Any) -> bool:
    try:
        return bool(np.iscomplexobj(values))
    except ValueError:  # Ragged rows, which are refused later with their reason.
        return False
