"""`array.at[index]`, which stands for an assignment to an immutable array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from precision.kernel.graph import Op

T = TypeVar("T")


@dataclass(frozen=True)
class At(Generic[T]):
    """`array.at[index]`. Each method gives a new array, and leaves the old one as it is."""

    _update: Callable[[Any, Any, Op | None], T]
    _key: Any = ...

    def __getitem__(self, key: Any) -> At[T]:
        return At(self._update, key)

    def set(self, values: Any) -> T:
        """As NumPy's `array[index] = values`. Of several values for one point, the last stays."""
        return self._update(self._key, values, None)

    def add(self, values: Any) -> T:
        """As `numpy.add.at`: a point that is named several times takes all its values."""
        return self._update(self._key, values, Op.ADD)

    def min(self, values: Any) -> T:
        """As `numpy.minimum.at`."""
        return self._update(self._key, values, Op.MIN)

    def max(self, values: Any) -> T:
        """As `numpy.maximum.at`."""
        return self._update(self._key, values, Op.MAX)
