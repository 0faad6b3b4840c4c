"""`np.pad`. A stencil reads the padded array in windows, so that is made only if more is read."""

from typing import Any

import numpy as np

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import array, assign, full
from emu.numpy.functions.rearranging import along, roll
from emu.numpy.geometry import Geometry, whole
from emu.numpy.tape.nodes import Value
from emu.numpy.views import Buffer, UnsupportedError, View, new_view

_MOST_SHIFT = 8


@implements(np.pad, among=None)
def pad(values: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    source = array(values)
    widths = np.broadcast_to(np.asarray(pad_width), (source.ndim, 2))
    fills = np.broadcast_to(np.asarray(constant_values, source.dtype), (source.ndim, 2))
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise UnsupportedError(f"mode {mode}")
    if widths.dtype.kind != "i" or widths.min() < 0 or not source.size:
        raise ValueError("the widths")
    buffer = _Padded(source, widths.tolist(), mode, fills.tolist())
    return new_view(buffer, whole(buffer.shape))


class _Padded(Buffer):
    def __init__(self, source: Any, widths: list[list[int]], mode: Any, fills: list[Any]) -> None:
        super().__init__(source.dtype, None, None)
        self._source, self._widths, self._mode, self._fills = source, widths, mode, fills
        self.shape = tuple(n + sum(own) for n, own in zip(source.shape, widths, strict=True))

    def held(self) -> Value:
        if self.value is None:
            with self.owner.running():
                self.value = self._cut([0] * len(self.shape), self.shape)._buffer.latest()
        return self.value

    def window(self, geometry: Geometry) -> View | None:
        if self.value is not None or geometry.root != self.shape or not geometry.windowed:
            return None
        (window, numbers), rank = geometry.windowed, len(self.shape)
        is_plain = (window.axes, window.steps) == (tuple(range(rank)), (1,) * rank)
        is_near = max(map(max, self._widths)) <= _MOST_SHIFT
        is_shift = is_plain and is_near and geometry.shape == self._source.shape
        return self._cut(numbers[:rank], geometry.shape) if is_shift else None

    def _cut(self, starts: Any, shape: tuple[int, ...]) -> Any:
        """So many points of the padded array, from these on. It is padded axis by axis."""
        result = self._source
        for axis, (start, length) in enumerate(zip(starts, shape, strict=True)):
            extent, shift = result.shape[axis], self._widths[axis][0] - start
            if length == extent and (self._mode == "wrap" or not shift):
                result = roll(result, shift, axis) if shift else result
            else:
                result = self._shifted(result, axis, shift, length)
        return result

    def _shifted(self, source: Any, axis: int, shift: int, length: int) -> Any:
        """`length` points along an axis, of which number `shift` is the source's first."""
        extent, (before, after) = source.shape[axis], self._fills[axis]
        first, end = min(max(shift, 0), length), max(min(shift + extent, length), 0)
        result = full((*source.shape[:axis], length, *source.shape[axis + 1 :]), before, self.dtype)
        if first < end:
            assign(along(result, axis, first, end), along(source, axis, first - shift, end - shift))
        if self._mode == "constant":
            if after != before:
                assign(along(result, axis, end, length), after)
            return result
        origins = np.pad(np.arange(extent), self._widths[axis], self._mode).tolist()
        for place in (*range(first), *range(end, length)):
            origin = origins[place - shift + self._widths[axis][0]]
            assign(along(result, axis, place, place + 1), along(source, axis, origin, origin + 1))
        return result
