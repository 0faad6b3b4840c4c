"""Mutable arrays over immutable values: a buffer holds the latest value, and views share it."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from emu.numpy.geometry import Geometry, Shape, whole
from emu.numpy.recording import Recording
from emu.numpy.tape.nodes import Contents, Operand, Scalar, Value, same_bytes
from emu.numpy.tape.sites import Line

DType = np.dtype[Any]

MOST_AXES = 6
_INTEGERS = range(-(2**31), 2**31)
_SCALARS = {kind: Scalar(kind) for kind in (bool, int, float, complex, Contents)}
DTYPES = frozenset(map(np.dtype, "?bhilBHILefdFD"))


class UnsupportedError(Exception):
    """A call cannot run on the device, and NumPy gets it. Any text says why, as a noun."""


class OutputError(UnsupportedError):
    """A call only collects values on the host. NumPy gets it, and that is no fall-back."""


class NoPointsError(UnsupportedError):
    """An operand is empty."""


class Buffer:
    """The points that views share. While `is_exposed`, NumPy may have changed the `memory`.

    It `is_input` as long as the device has had no part in its values, and `is_set_up` if they were
    there before the loop that reads them. Memory that `is_held` is for good another array's
    too, and memory that `is_lent` has been given to a library.
    """

    is_held = is_lent = False
    line: Line | None = None

    def __init__(self, dtype: DType, value: Value | None, memory: NDArray[Any] | None) -> None:
        self.dtype, self.value, self.memory = dtype, value, memory
        self.is_exposed = self.is_input = self.is_set_up = memory is not None
        self.owner = Recording.current or Recording.active()

    @property
    def is_shared(self) -> bool:
        """Whether something that we cannot follow sees the memory. Only the host may write it."""
        return self.is_held or (self.is_lent and sys.getrefcount(self.memory) > 2)

    def latest(self) -> Value:
        """The value for an instruction to read."""
        if self.owner is not Recording.current:
            self.exposed()
            self.owner, self.value, self.is_set_up = Recording.active(), None, True
        if self.is_exposed:
            assert self.memory is not None
            known = self.value.host if self.value else None
            if known is None or not same_bytes(known.reshape(self.memory.shape), self.memory):
                self.value = self._loaded()
            self.is_exposed = self.is_shared
        return self.held()

    def held(self) -> Value:
        """The value of a buffer that is not exposed."""
        assert self.value is not None
        return self.value

    def _loaded(self) -> Value:
        assert self.memory is not None
        if self.dtype.kind in "iu" and self.dtype.itemsize >= 4 and self.memory.size:
            _require_int32(int(self.memory.min()), int(self.memory.max()))
        is_seen = self.is_held or sys.getrefcount(self.memory) > 2 or self.memory.base is not None
        values, self.memory = (self.memory.copy(), self.memory) if is_seen else (self.memory, None)
        self.is_lent &= is_seen
        if self.is_set_up or not values.ndim:
            value = Value(values.shape, self.dtype, values, self.line)
        else:  # As an instruction, a new input in each pass does not break a loop.
            place = self.owner.note_input(values.nbytes)
            value = emit("load", (Contents(values),), values.shape, self.dtype, place)
            value.host = values
        self.is_set_up = False
        return value

    def window(self, geometry: Geometry) -> View | None:
        """An array with a view's values, if there is a cheaper one than the view."""
        return None

    def replace(self, value: Value) -> None:
        self.value, self.owner = value, Recording.active()
        self.is_exposed = self.is_input = self.is_set_up = False

    def exposed(self) -> NDArray[Any]:
        """The memory, brought up to date, for NumPy to read and write."""
        if not self.is_exposed:
            values = self.owner.values(self.held())
            if self.memory is None:
                self.memory = values.copy()
            else:
                self.memory.reshape(-1)[:] = values.reshape(-1)
            self.is_exposed = True
        assert self.memory is not None
        return self.memory


class View:
    """An array's data. A scalar is immutable, as NumPy's are, and an array of no axes is not."""

    __slots__ = ("__weakref__", "_buffer", "_geometry", "_part")

    public: ClassVar[tuple[type[View], type[View]]]  # Users' classes of arrays, and of scalars.
    _is_lazy = _is_scalar = False

    _buffer: Buffer
    _geometry: Geometry
    _part: str | None

    @property
    def shape(self) -> Shape:
        return self._geometry.shape

    @property
    def dtype(self) -> DType:
        return np.finfo(self._buffer.dtype).dtype if self._part else self._buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._geometry.size


def new_view(
    buffer: Buffer, geometry: Geometry, part: str | None = None, is_scalar: bool = False
) -> Any:
    view = object.__new__(View.public[is_scalar])
    view._buffer, view._geometry, view._part = buffer, geometry, part
    return view


def as_kind(view: View, is_scalar: bool) -> Any:
    """A new result as a scalar, or as an array even if it has no axes."""
    return new_view(view._buffer, view._geometry, view._part, is_scalar)


def adopted(values: NDArray[Any], keeps_order: bool = False) -> Any:
    """An array of the host as a view, on the same memory if that is in row-major order.

    With `keeps_order`, column-major order will do too.
    """
    if keeps_order and values.flags.fnc:
        return adopted(values.T).T
    is_usable = values.flags.c_contiguous and values.flags.writeable
    buffer = Buffer(values.dtype, None, values if is_usable else values.copy("C"))
    buffer.is_set_up = not (buffer.owner.has_begun and buffer.owner.site().loops)
    buffer.line = buffer.owner.site().line
    return new_view(buffer, whole(values.shape))


def can_hold(values: object) -> bool:
    return type(values) is np.ndarray and values.dtype in DTYPES


def on_host(view: View) -> NDArray[Any]:
    """NumPy's own view of the same points. What is written to it counts."""
    values = view._geometry.of(view._buffer.exposed())
    values.flags.writeable = not view._geometry.is_broadcast
    return getattr(values, view._part) if view._part else values


def is_known(view: View) -> bool:
    """Whether the host has a view's values."""
    buffer = view._buffer
    return buffer.is_exposed or buffer.held().host is not None


def peek(view: View) -> NDArray[Any]:
    """A view's values, only to be read. Of a small part of a timed array, only that is fetched."""
    buffer, geometry = view._buffer, view._geometry
    if buffer.is_exposed or not geometry.size:
        return on_host(view) if geometry.size else np.empty(geometry.shape, view.dtype)
    value, owner = buffer.held(), buffer.owner
    is_small = 2 * geometry.size < np.prod(value.shape) and owner is Recording.current
    if is_small and value.host is None and owner.is_timed(owner.site()):
        return owner.values(emit("copy", (view,), view.shape, view.dtype))
    values = geometry.of(owner.values(value))
    return getattr(values, view._part) if view._part else values


def emit(
    primitive: str, operands: Sequence[Any], shape: Shape, dtype: DType, *attributes: Hashable
) -> Value:
    """Put an instruction on the tape. Each operand is a view, a value or a Python number."""
    if len(shape) > MOST_AXES:
        raise UnsupportedError(f"more than {MOST_AXES} axes")
    if dtype not in DTYPES:
        raise UnsupportedError(f"dtype {dtype}")
    kinds: list[Operand] = []
    inputs: list[Value] = []
    numbers: list[Any] = []
    for operand in operands:
        if isinstance(operand, View):
            value, kind, own = _read(operand)
            inputs.append(value)
            numbers += own
        elif type(operand) is Value:
            kind = None
            inputs.append(operand)
        else:
            kind = _SCALARS[type(operand)] if operand else _zero(operand)
            numbers.append(operand)
        kinds.append(kind)
    output = Value(shape, dtype)
    (Recording.current or Recording.active()).emit(
        primitive, tuple(kinds), inputs, numbers, output, attributes
    )
    return output


def result(
    primitive: str, operands: Sequence[Any], shape: Shape, dtype: DType, *attributes: Hashable
) -> Any:
    """As `emit`, with a new array for the result. It is a scalar if it has no axes."""
    if 0 in shape:
        return adopted(np.empty(shape, dtype))
    value = emit(primitive, operands, shape, dtype, *attributes)
    return new_view(Buffer(dtype, value, None), whole(shape), None, not shape)


def require(condition: Any, error: Any, message: str) -> None:
    """Raise NumPy's error. In a loop that cannot catch it, that waits, so the loop stays one."""
    recording = Recording.active()
    site = recording.site()
    if recording.is_estimate or (site.users_loops and not site.is_in_try):
        emit("require", (condition,), (), condition.dtype, error, message)
    elif not condition:
        raise error(message)


def write(target: View, source: Any) -> None:
    """Give a view the values of a number, or of a view that broadcasts to it."""
    geometry, buffer = target._geometry, target._buffer
    if geometry.is_broadcast:
        raise ValueError("assignment destination is read-only")
    if buffer.is_shared:
        raise UnsupportedError("memory that it shares with another library or dtype")
    if not geometry.size:
        return
    if geometry.covers_root and not target._part:
        buffer.replace(emit("full", (source, *target.shape), target.shape, buffer.dtype))
    elif geometry.windowed:
        window, numbers = geometry.windowed
        operands = _in_shape(buffer.latest(), geometry.root), source, *numbers
        window = window._replace(part=target._part) if target._part else window
        buffer.replace(emit("assign", operands, geometry.root, buffer.dtype, window))
    elif target._part:
        raise UnsupportedError("a part of an irregular view")
    else:
        flat = _in_shape(buffer.latest(), (int(np.prod(geometry.root)),))
        operands = flat, source, adopted(geometry.places())
        buffer.replace(emit("scatter", operands, flat.shape, flat.dtype, "set", "index"))


def _read(view: View) -> tuple[Value, Operand, Sequence[int]]:
    geometry = view._geometry
    if not geometry.size:
        raise NoPointsError("empty arrays")
    buffer = view._buffer
    value = buffer.value
    if value is None or buffer.is_exposed or buffer.owner is not Recording.current:
        if not view._part and (cheaper := buffer.window(geometry)) is not None:
            return _read(cheaper)
        value = buffer.latest()
    if value.shape != geometry.root and geometry.windowed:
        value = _in_shape(value, geometry.root)
    if geometry.is_whole and not view._part:
        return value, None, ()
    if geometry.windowed:
        window, numbers = geometry.windowed
        window = window._replace(part=view._part) if view._part else window
        return value, window, numbers
    operands = _in_shape(value, (int(np.prod(value.shape)),)), adopted(geometry.places())
    value = emit("gather", operands, view.shape, value.dtype, "index")
    return _read(new_view(Buffer(value.dtype, value, None), whole(view.shape), view._part))


def _in_shape(value: Value, shape: Shape) -> Value:
    return value if value.shape == shape else emit("reshape", (value, *shape), shape, value.dtype)


def _zero(number: complex) -> Scalar:
    return Scalar(type(number), "-" in repr(number))


def _require_int32(*numbers: int) -> None:
    if not all(number in _INTEGERS for number in numbers):
        raise UnsupportedError("integers beyond 32 bits")


def as_number(number: Any, dtype: DType) -> Any:
    """A host's scalar as the Python number that NumPy would store in this dtype."""
    if type(number) is float and dtype.kind == "f":
        return number
    plain = dtype.type(number).item()
    if dtype.kind in "iu":
        _require_int32(plain)
    return plain
