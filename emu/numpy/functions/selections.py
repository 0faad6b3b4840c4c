"""`a[mask]`, whose length depends on values. The device keeps all of `a` beside the mask.

So `z[inside] = z[inside] ** 2 + c[inside]` is one `where`, and `a[mask].sum()` a masked sum. Any
other use needs the length, and falls back.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from emu.numpy.dispatch import IMPLEMENTATIONS, call
from emu.numpy.functions.creation import as_array, assign
from emu.numpy.geometry import whole
from emu.numpy.recording import Recording
from emu.numpy.tape.nodes import Value
from emu.numpy.views import DType, View, is_known, peek, require

_POINTWISE = (np.where, np.clip, np.round, np.around, np.copy, np.astype, np.ndarray.astype)


class Selection(View):
    """The result of `a[mask]`. It becomes an ordinary array once its points are asked for."""

    users_class: ClassVar[type["Selection"]]
    _is_lazy: bool
    _values: Any
    _mask: Any
    _identity: tuple[Value, object]
    _known: Any  # The mask, if the host has it.

    @classmethod
    def of(cls, values: Any, mask: Any) -> Any:
        """The mask's axes are the first of the values'."""
        return cls._new(
            values.copy(), mask.copy(), _identity(mask), mask if is_known(mask) else None
        )

    @classmethod
    def _new(cls, values: Any, mask: Any, identity: tuple[Value, object], known: Any) -> Any:
        selection = object.__new__(cls.users_class)
        selection._values, selection._mask, selection._identity = values, mask, identity
        selection._known = (
            known if known is None or isinstance(known, np.ndarray) else peek(known).copy()
        )
        selection._is_lazy, selection._part = True, None
        return selection

    @staticmethod
    def beside(values: Any, mask: Any, ndim: int) -> Any:
        """Values for a selection by this mask, laid beside all points; or else None."""
        identity = mask._identity if isinstance(mask, Selection) else _identity(mask)
        if getattr(values, "_is_lazy", False):
            (first, place), (second, other) = values._identity, identity
            is_same = (place, values._values.ndim) == (other, ndim)
            is_same = is_same and Recording.active().tape.are_alike(first, second)
            return values._values if is_same else None
        own = mask._mask.ndim if isinstance(mask, Selection) else mask.ndim
        return values if np.ndim(values) <= ndim - own else None

    @property
    def dtype(self) -> DType:
        return self._values.dtype if self._is_lazy else self._buffer.dtype

    @property
    def ndim(self) -> int:
        return self._values.ndim - self._mask.ndim + 1 if self._is_lazy else len(self.shape)

    def _resolve(self) -> None:
        if self._known is not None:
            points = call(operator.getitem, (self._values, self._known.nonzero()), {})
        else:
            points = call(_select, (self._values, self._mask), {})
        self._is_lazy, self._buffer, self._geometry = False, points._buffer, whole(points.shape)

    def _try(self, function: Callable[..., Any], arguments: Sequence[Any], keywords: Any) -> Any:
        """The result of a call with this among its arguments, or NotImplemented."""
        if function is operator.setitem and arguments[2] is self:
            return IMPLEMENTATIONS[function](*arguments)
        if function in _TOTALS and arguments[0] is self and not (arguments[1:] or keywords):
            self._require_points(function)
            mask = self._mask[(..., *[None] * (self.ndim - 1))]
            return _TOTALS[function](self._values, np.broadcast_to(mask, self._values.shape))
        is_ufunc = isinstance(function, np.ufunc) and not function.signature
        (out,) = keywords.get("out", (None,))
        if not (is_ufunc or function in _POINTWISE) or keywords.keys() - {"out"}:
            return NotImplemented
        spread = [self._operand(argument) for argument in arguments]
        if any(own is None for own in spread) or not (out is None or out is self):
            return NotImplemented
        values = call(function, spread, {})
        if out is None:
            return self._new(as_array(values), self._mask, self._identity, self._known)
        if not np.can_cast(values.dtype, self.dtype, "same_kind"):
            return NotImplemented
        assign(self._values, values)
        return self

    def _require_points(self, function: Callable[..., Any]) -> None:
        if function in (np.min, np.max) and (self._known is None or not self._known.any()):
            name = f"{function.__name__}imum"
            message = f"zero-size array to reduction operation {name} which has no identity"
            require(self._mask.any(), ValueError, message)

    def _operand(self, argument: Any) -> Any:
        if isinstance(argument, type | np.dtype | str):
            return argument
        return self.beside(argument, self, self._values.ndim)


def _identity(mask: View) -> tuple[Value, object]:
    geometry = mask._geometry
    return mask._buffer.latest(), (geometry.offset, geometry.shape, geometry.strides)


def _select(values: Any, mask: Any) -> Any:
    return values[mask]


_select.__name__ = "indexing by a mask"


def _extreme(function: Any, sign: int, values: Any, mask: Any) -> Any:
    beyond = sign * (np.inf if values.dtype.kind == "f" else 2**31 - 1)
    return function(np.where(mask, values, beyond)).astype(values.dtype)


_TOTALS: dict[Any, Callable[[Any, Any], Any]] = {
    np.sum: lambda values, mask: np.sum(values, where=mask),
    np.mean: lambda values, mask: (
        np.sum(values, where=mask) / np.sum(mask, dtype=(values * 1.0).dtype)
    ),
    np.any: lambda values, mask: np.any(np.logical_and(values, mask)),
    np.all: lambda values, mask: np.all(np.logical_or(values, ~mask)),
    np.min: lambda values, mask: _extreme(np.min, 1, values, mask),
    np.max: lambda values, mask: _extreme(np.max, -1, values, mask),
}
