"""Fourier transforms as users ask for them: any axes, any norm, real or complex."""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np

from emu.api.array import Array
from emu.api.complex import Complex
from emu.api.recording.axes import checked_axis, resized
from emu.api.recording.pencils import Pair, Pencils
from emu.api.recording.recorder import Recorder
from emu.ir.operations import IndexMap, LibraryFourier
from emu.ir.variable import Variable
from precision.formats import F32, F64
from precision.kernel.functions import cast
from precision.kernel.trace import kernel
from precision.kernel.value import Value
from waferio.errors import WaferbenchError, unknown_name

_FORWARD_POWERS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}


@kernel
def _zero_like(value: Value, format: str) -> Value:
    return cast(0.0, format)


@kernel
def _weighted(real: Value, imag: Value, weight: Value) -> tuple[Value, Value]:
    return real * weight, imag * weight


class Spectral:
    def __init__(
        self, recorder: Recorder, array: Array | Complex, axes: object, norm: str, inverse: bool
    ) -> None:
        norm = norm or "backward"
        if norm not in _FORWARD_POWERS:
            raise unknown_name("norm", str(norm), _FORWARD_POWERS)
        self._recorder, self._norm, self._inverse = recorder, norm, inverse
        self._format = recorder.arithmetic.format
        self._by_library = recorder.uses_libraries and self._format in (F32, F64)
        self._parts = self._operands(array)
        ndim = len(self._parts[0].axes)
        given = range(ndim) if axes is None else np.atleast_1d(np.array(axes, object))
        self._axes = [checked_axis(each, ndim) for each in given]
        if not self._axes or len(set(self._axes)) < len(self._axes):
            raise WaferbenchError(
                f"A transform of shape {self._parts[0].shape} got axes {self._axes}. Name at least "
                "one, and none twice."
            )
        power = _FORWARD_POWERS[norm]
        self._pencils = Pencils(recorder, 1 - power if inverse else power)

    def complex(self) -> Complex:
        pair = self._pair()
        if self._by_library:
            return self._handles(self._library(pair, (replace(pair[0]), replace(pair[0]))))
        return self._handles(self._transformed(pair, self._axes))

    def of_real(self) -> Complex:
        """The last axis is transformed as if it were complex, and half of it kept."""
        if len(self._parts) > 1:
            raise WaferbenchError("rfft got complex values. Use fft, or give it their real part.")
        (real,), last = self._parts, self._axes[-1]
        kept = real.shape[last] // 2 + 1
        if self._by_library:
            half = resized(real, real.axes[last], kept)
            return self._handles(self._library((real,), (half, replace(half))))
        pair = self._resized(self._transformed(self._pair(), [last]), last, kept)
        return self._handles(self._transformed(pair, self._axes[:-1]))

    def to_real(self, length: int | None) -> Array:
        """The missing half is the conjugate of the given one, so that counts twice."""
        pair, last = self._pair(), self._axes[-1]
        kept = pair[0].shape[last]
        length = 2 * (kept - 1) if length is None else length
        if not (isinstance(length, Integral) and length > 0 and length // 2 + 1 == kept):
            lengths = " or ".join(str(n) for n in (2 * kept - 2, 2 * kept - 1) if n)
            raise WaferbenchError(
                f"{kept} coefficients are not those of {length!r} real values. Give "
                f"length={lengths}."
            )
        if self._by_library:
            whole = resized(pair[0], pair[0].axes[last], length)
            return self._recorder.handle(self._library(pair, (whole,))[0])
        pair = self._transformed(pair, self._axes[:-1])
        weights = self._pencils.table(
            pair[0].axes[last], kept, lambda k: np.where((k == 0) | (2 * k == length), 1.0, 2.0)
        )
        pair = self._resized(self._recorder.apply_on_grid(_weighted, *pair, weights), last, length)
        return self._recorder.handle(self._transformed(pair, [last])[0])

    def _operands(self, array: Array | Complex) -> Pair:
        recorder = self._recorder
        parts = recorder.parts(array)
        parts = [recorder.arranger.along(each, parts[0].axes) for each in parts]
        return tuple(recorder.converted(each, self._format) for each in parts)

    def _pair(self) -> Pair:
        if len(self._parts) == 2:
            return self._parts
        zeros = self._recorder.apply_on_grid(_zero_like, self._parts[0], self._format.name)
        return self._parts + zeros

    def _transformed(self, pair: Pair, axes: list[int]) -> Pair:
        """The inverse is the forward transform, with the parts exchanged before and after."""
        turned = slice(None, None, -1 if self._inverse else 1)
        pair, remaining = pair[turned], list(axes)
        while remaining:
            # One that is in z goes first, as it needs no transpose.
            axis = min(remaining, key=lambda each: (0, 2, 1).index(pair[0].axes[each]))
            pair = self._pencils.transform(pair, pair[0].axes[axis])
            remaining.remove(axis)
        return pair[turned]

    def _resized(self, pair: Pair, axis: int, extent: int) -> Pair:
        arranger = self._recorder.arranger
        return tuple(arranger.cut(each, each.axes[axis], extent, IndexMap()) for each in pair)

    def _library(self, reads: Pair, writes: Pair) -> Pair:
        """Its flops are the customary 5 n log2 n, and half of that for real values."""
        whole = reads[0] if len(reads) <= len(writes) else writes[0]
        axes = tuple(whole.axes[each] for each in self._axes)
        halves = min(len(reads), len(writes))
        flops = round(2.5 * halves * whole.size * sum(math.log2(whole.grid[a]) for a in axes))
        statement = LibraryFourier(axes, self._inverse, self._norm, flops, reads, writes)
        return self._recorder.emit(statement)

    def _handles(self, pair: tuple[Variable, ...]) -> Complex:
        """The result has the boundary of what was transformed."""
        result = Complex(*map(self._recorder.handle, pair))
        real, *imaginary = ([part.boundaries[a] for a in part.axes] for part in self._parts)
        values = [
            complex(edge.value, imaginary[0][axis].value if imaginary else 0.0)
            for axis, edge in enumerate(real)
        ]
        if not any(values) or any(edge.disputed for edge in real):
            return result
        return result.with_boundary([x or edge.edge for x, edge in zip(values, real, strict=True)])
