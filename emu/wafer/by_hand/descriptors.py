"""The operands of a hand-written program: parts of its arrays, and colours."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NoReturn

from emu.plan.steps import UNIT, View
from emu.wafer.by_hand.regions import mistake
from precision.formats import INT32
from precision.kernel.graph import triple


@dataclass(frozen=True)
class Colour:
    """As a target it sends, and as an operand it receives."""

    number: int
    name: str
    queue: int | None = None

    def through(self, queue: int) -> Colour:
        """The same colour, by a queue of your choice. Otherwise each colour gets its own."""
        return replace(self, queue=queue)


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A strided part of an array, in the memory of each core that runs the program."""

    _view: View
    _ndim: int
    _cores: str  # For messages.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape[3 - self._ndim :]

    @property
    def format(self) -> str:
        return self._view.buffer.format.name

    def __getitem__(self, key: Any) -> Descriptor:
        """Numbers and slices as in NumPy; or for one axis an int32 in memory, read when it runs."""
        keys, view = key if isinstance(key, tuple) else (key,), self._view
        if len(keys) > self._ndim:
            raise mistake(f"{len(keys)} indices are too many for {self._name}.")
        axes = []
        for place, extent in enumerate(self.shape):
            each = keys[place] if place < len(keys) else slice(None)
            stride = self._view.strides[3 - self._ndim + place]
            if isinstance(each, Descriptor):
                view = self._indexed(view, each, stride)
                continue
            chosen = self._choose(each, extent)
            view = replace(view, offset=view.offset + chosen.start * stride)
            axes += [(len(chosen), chosen.step * stride)] * isinstance(each, slice)
        shape, strides = zip(*[(1, 0)] * (3 - len(axes)), *axes, strict=True)
        view = replace(view, shape=triple(shape), strides=triple(strides))
        return Descriptor(view, len(axes), self._cores)

    def shifted(self, index: Descriptor) -> Descriptor:
        """Moved on by as many elements of the array as an int32 in memory says."""
        return replace(self, _view=self._indexed(self._view, index, 1))

    def __bool__(self) -> NoReturn:
        raise mistake(f"{self._name} has values only on the cores. Use `with program.when(...)`.")

    def __iter__(self) -> NoReturn:
        raise mistake(f"{self._name} cannot be looped over. Use `with program.loop(...)`.")

    @property
    def _name(self) -> str:
        return f"'{self._view.buffer.name}' of shape {self.shape} on {self._cores}"

    def _choose(self, key: object, extent: int) -> range:
        ends = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
        if not all(isinstance(each, Integral | None) for each in ends) or key is None:
            raise mistake(f"{key!r} cannot index {self._name}. Use numbers, slices or shifted().")
        if isinstance(key, slice):
            inside = all(each is None or -extent <= each <= extent for each in ends[:2])  # type: ignore[operator]
            if inside and key.step != 0 and (chosen := range(extent)[key]):
                return chosen
        elif isinstance(key, Integral) and -extent <= int(key) < extent:
            return range(int(key) % extent, extent)[:1]
        raise mistake(f"{key!r} is empty, or out of the bounds of {self._name}.")

    def _indexed(self, view: View, index: Descriptor, pitch: int) -> View:
        cell = getattr(index, "_view", None)
        if cell is None or (cell.shape, cell.buffer.format, cell.index) != (UNIT, INT32, None):
            raise mistake(f"An index into {self._name} must be one int32 at a fixed place.")
        if view.index is not None or pitch < 1:
            raise mistake(f"{self._name} takes one index from memory, along a rising axis.")
        return view.indexed(cell, pitch)
