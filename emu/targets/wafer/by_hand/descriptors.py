"""The values that a hand-written program names: parts of its arrays, and a core's position."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NoReturn

from emu.plan.steps import UNIT, Coordinate, View
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.regions import is_int_in
from precision.formats import INT32
from precision.kernel.graph import triple


class _DeviceValue:
    """A value on the cores. Python runs before they do, so it can neither test nor use it."""

    _how_to_branch: ClassVar[str]
    __array_ufunc__ = None  # So that NumPy's numbers, too, leave it to the methods below.

    def _refuse_test(self, *others: object) -> NoReturn:
        raise mistake(
            f"{self!r} has a value only on the cores, so Python cannot test it. "
            f"{self._how_to_branch}"
        )

    def _refuse_arithmetic(self, *others: object) -> NoReturn:
        raise mistake(
            f"{self!r} has a value only on the cores, so Python cannot compute with it. Use the "
            "program's operations, such as program.move(target, a) or program.add(target, a, b)."
        )

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_test
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = _refuse_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _refuse_arithmetic
    __neg__ = __setitem__ = _refuse_arithmetic


@dataclass(frozen=True, eq=False, repr=False)
class Position(_DeviceValue):
    """`program.x` or `program.y`: the core's column or row, as an int32 operand."""

    name: str
    coordinate: Coordinate

    _how_to_branch = (
        "Give these cores a program of their own with layout.program(at=...), or compare with "
        "program.equal or program.less and use `with program.when(...)`."
    )

    def __repr__(self) -> str:
        return f"program.{self.name}"

    def __hash__(self) -> NoReturn:
        self._refuse_test()  # As in `program.x in {0, 1}`.


@dataclass(frozen=True, eq=False, repr=False)
class Descriptor(_DeviceValue):
    """A strided part of an array, in the memory of each core that runs the program."""

    view: View
    ndim: int
    cores: str  # For messages.

    _how_to_branch = (
        "Compare with program.equal or program.less, and use `with program.when(...)`; or get "
        "the values with layout.read."
    )
    __hash__ = object.__hash__

    @property
    def name(self) -> str:
        return self.view.buffer.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape[3 - self.ndim :]

    @property
    def format(self) -> str:
        return self.view.buffer.format.name

    def __getitem__(self, key: Any) -> Descriptor:
        """Index by numbers and slices as in NumPy, or on one axis by an int32 read at run time."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise mistake(f"{len(keys)} indices are too many for {self!r}.")
        keys += (slice(None),) * (self.ndim - len(keys))
        view, shape, strides = self.view, [], []
        for index, extent, stride in zip(keys, self.shape, self._strides, strict=True):
            if isinstance(index, _DeviceValue):
                view = replace(self._indexed(view, index, stride), index_count=extent)
                continue
            chosen = self._choose(index, extent)
            view = replace(view, offset=view.offset + chosen.start * stride)
            if isinstance(index, slice):
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
        unused = 3 - len(shape)
        view = replace(view, shape=triple([1] * unused + shape))
        view = replace(view, strides=triple([0] * unused + strides))
        return Descriptor(view, len(shape), self.cores)

    def shifted(self, index: Descriptor) -> Descriptor:
        """This part, offset by as many elements of the whole array as an int32 in memory says."""
        return replace(self, view=self._indexed(self.view, index, 1))

    def __iter__(self) -> NoReturn:
        raise mistake(f"{self!r} cannot be looped over. Use `with program.loop(...)`.")

    def __repr__(self) -> str:
        return f"'{self.name}' of shape {self.shape} on {self.cores}"

    @property
    def _strides(self) -> tuple[int, ...]:
        return self.view.strides[3 - self.ndim :]

    def _choose(self, key: object, extent: int) -> range:
        parts = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
        if key is None or not all(isinstance(part, Integral | None) for part in parts):
            raise mistake(f"{key!r} cannot index {self!r}. Use numbers, slices or shifted().")
        if isinstance(key, slice):
            is_inside = all(end is None or is_int_in(end, -extent, extent) for end in parts[:2])
            if is_inside and key.step != 0 and range(extent)[key]:
                return range(extent)[key]
        elif isinstance(key, Integral) and is_int_in(key, -extent, extent - 1):
            first = int(key) % extent
            return range(first, first + 1)
        raise mistake(f"{key!r} is empty, or out of the bounds of {self!r}.")

    def _indexed(self, view: View, index: object, pitch: int) -> View:
        held = index.view if isinstance(index, Descriptor) else None
        if held is None or (held.shape, held.buffer.format, held.index) != (UNIT, INT32, None):
            raise mistake(
                f"An index into {self!r} must be one int32 at a fixed place in memory. Put "
                f"{index!r} into such an array first."
            )
        if view.index is not None or pitch < 1:
            raise mistake(f"{self!r} takes one index from memory, along a rising axis.")
        return view.indexed(held, pitch)
