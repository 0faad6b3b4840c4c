"""The operations on a device that put points in another order, or go through them in order."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from numbers import Integral
from typing import Literal, TypeVar

import numpy as np

from emu.api import builtin_kernels
from emu.api.array import Array
from emu.api.complex import Complex
from emu.api.operations import Operations
from emu.api.recording import reshaping
from emu.api.recording.shapes import checked_axis
from emu.ir.composites import Order
from emu.ir.spreading import nearly_square
from emu.ir.variable import Variable
from precision.formats import (
    BOOL,
    F32,
    F32X2,
    F64,
    INT32,
    FloatFormat,
    Format,
    HeldBlock,
    storage_format,
)
from waferio.errors import WaferbenchError, unknown_name

A = TypeVar("A", Array, Complex)

_MOST_IN_TURN = 256  # The points of a vector whose prefix sums are taken one after another.


class Arrangements(Operations):
    """The part of `Device` that joins, sorts and searches arrays. NumPy's conventions hold."""

    def arange(self, start: int, stop: int | None = None, step: int = 1) -> Array:
        """As `numpy.arange` of integers, in int32."""
        ends = (0, start) if stop is None else (start, stop)
        if not (
            all(isinstance(n, Integral) for n in (*ends, step)) and step and range(*ends, step)
        ):
            raise WaferbenchError(
                f"arange got {ends[0]!r} to {ends[1]!r} by {step!r}. Give whole numbers that leave "
                "at least one point; for floats, scale the result."
            )
        points = range(*ends, step)
        numbers: Array = self.generate(builtin_kernels.counting, len(points), points)
        return numbers

    def concatenate(self, arrays: Sequence[A], axis: int | None = 0) -> A:
        """As `numpy.concatenate`. The result has a format that holds all the arrays' values."""
        if not (isinstance(arrays, Sequence) and arrays):
            raise WaferbenchError("concatenate takes a list of device arrays, with one at least.")
        if any(isinstance(array, Complex) for array in arrays):
            pairs = [x if isinstance(x, Complex) else (x, self.zeros(x.shape)) for x in arrays]
            return Complex(*(self.concatenate(parts, axis) for parts in zip(*pairs, strict=True)))  # type: ignore[return-value]
        formats = [self._workspace.operand(array).format for array in arrays]
        parts: Sequence[A] = [array.reshape(-1) for array in arrays] if axis is None else arrays
        along: int = checked_axis(axis or 0, len(parts[0].shape))
        others = {(len(x.shape), x.shape[:along], x.shape[along + 1 :]) for x in parts}
        if len(others) > 1:
            raise WaferbenchError(
                f"Shapes {[part.shape for part in parts]} cannot be joined along axis {along}. "
                "Their other axes must be equal."
            )
        edges = list(accumulate((part.shape[along] for part in parts), initial=0))
        shape = (*parts[0].shape[:along], edges[-1], *parts[0].shape[along + 1 :])
        call = builtin_kernels.zero.bind(reduce(_holding_both, formats).name)
        whole: A = self._workspace.apply(call, shape, self._workspace.operand(parts[0]).boundaries)
        for part, span in zip(parts, map(slice, edges, edges[1:]), strict=True):
            whole = whole.at[(*[slice(None)] * along, span)].set(part)
        return whole

    def stack(self, arrays: Sequence[A], axis: int = 0) -> A:
        """As `numpy.stack`."""
        if not (
            isinstance(arrays, Sequence) and all(isinstance(x, Array | Complex) for x in arrays)
        ):
            raise WaferbenchError("stack takes a list of device arrays.")
        axis = checked_axis(axis, len(arrays[0].shape) + 1) if arrays else 0
        return self.concatenate(
            [x.reshape(*x.shape[:axis], 1, *x.shape[axis:]) for x in arrays], axis
        )

    def sort(self, array: Array, axis: int | None = -1) -> Array:
        """As `numpy.sort`."""
        return self._along(array, axis, lambda lines, own: self._ordered(lines, own)[0])

    def argsort(self, array: Array, axis: int | None = -1) -> Array:
        """As `numpy.argsort(kind="stable")`, in int32."""
        return self._along(array, axis, lambda lines, own: self._ordered(lines, own)[1])

    def cumsum(self, array: Array, axis: int | None = None, *, format: str | None = None) -> Array:
        """As `numpy.cumsum`, added up in `format`, which is chosen as for `sum`."""
        return self._added_up(
            array, format, lambda terms: self._along(terms, axis, self._prefix_sums)
        )

    def searchsorted(
        self, table: Array, values: Array, side: Literal["left", "right"] = "left"
    ) -> Array:
        """As `numpy.searchsorted`, in int32, by bisection."""
        if side not in ("left", "right"):
            raise unknown_name("side", str(side), ("left", "right"))
        held = self._workspace.operand(table)
        is_whole = isinstance(values, Array) or np.asarray(values).dtype.kind in "biu"
        given = held.format if is_whole else _holding_both(held.format, storage_format(self.format))
        values = self._workspace.array(self._workspace.as_operand(values, given))
        if table.ndim != 1:
            raise WaferbenchError(
                f"searchsorted got a table of shape {table.shape}. Give a vector."
            )
        format = _holding_both(held.format, self._workspace.operand(values).format)
        search = builtin_kernels.Search(held.size, side == "right", format)

        def halve(step: Array, found: Array) -> Array:
            probed = table[builtin_kernels.probe(found, step, search)]
            narrowed: Array = builtin_kernels.narrow(found, step, probed, values, search)
            return narrowed

        start = self.zeros(values.shape, format="int32")
        return self.repeat(held.size.bit_length(), halve, start)

    def _along(self, array: Array, axis: int | None, work: Callable[[Array, int], Array]) -> Array:
        """Do `work` on an array of at most three axes, along the one that stands for `axis`."""
        self._workspace.operand(array)
        array = array.reshape(-1) if axis is None else array
        axis, ndim = checked_axis(axis or 0, array.ndim), array.ndim
        if ndim <= 3:
            return work(array, axis)
        if axis >= ndim - 2:
            return work(array.reshape(-1, *array.shape[-2:]), axis + 3 - ndim).reshape(array.shape)
        order = list(range(ndim))
        order[axis], order[-1] = order[-1], axis
        return self.transpose(self._along(self.transpose(array, order), -1, work), order)

    def _ordered(self, array: Array, axis: int) -> tuple[Array, ...]:
        keys = self._workspace.operand(array)
        if keys.format == F32X2:
            raise WaferbenchError("Keys in f32x2 cannot be sorted. Convert them to f32.")
        reshaping.require_numbered(array.shape)
        with self._workspace.recorder.call() as builder:
            wide = (
                builder.converted(keys, INT32)
                if keys.format == BOOL
                else reshaping.movable(builder, keys)
            )
            results = tuple(
                Variable.new(keys.shape, own, keys.boundaries) for own in (wide.format, INT32)
            )
            values, places = builder.emit(Order((wide,), results, keys.axes[axis]))
            values = builder.converted(values, BOOL) if keys.format == BOOL else values
        return self._workspace.array(values), self._workspace.array(places)

    def _prefix_sums(self, terms: Array, axis: int) -> Array:
        """A long vector is summed along its rows all at once, and then from row to row."""
        zero, shape = self.zeros((), format=terms.format), terms.shape
        if len(shape) > 1 or shape[0] <= _MOST_IN_TURN:
            sums: Array = self.scan(builtin_kernels.running_sum, zero, terms, axis=axis)
            return sums
        plane = nearly_square(shape[0])
        rows = self._workspace.record(reshaping.in_order, terms, plane)
        if math.prod(plane) > shape[0]:
            rows = rows.at[-1, shape[0] % plane[1] :].set(0)
        rows = self._prefix_sums(rows, 1)
        _, before = self.scan(builtin_kernels.sum_before, (zero, zero), rows[:, -1:])
        return self._workspace.record(
            reshaping.in_order, builtin_kernels.running_sum(before, rows), shape
        )


def _holding_both(first: Format, second: Format) -> Format:
    """Integers that a narrow float cannot hold widen it to f32, but no further."""
    first, second = (F32 if isinstance(own, HeldBlock) else own for own in (first, second))
    if isinstance(first, FloatFormat) and isinstance(second, FloatFormat):
        return next(
            x for x in (first, second, F32, F32X2, F64) if x.contains(first) and x.contains(second)
        )
    wider = max(first, second, key=lambda own: (isinstance(own, FloatFormat), own.bits))
    other = first if wider is second else second
    if isinstance(wider, FloatFormat) and other.bits > wider.precision + 1:
        return _holding_both(wider, F32)
    return wider
