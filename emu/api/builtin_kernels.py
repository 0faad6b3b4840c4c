"""The kernels behind a device's own operations."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

from emu.api.array import Array
from precision.formats import INT32, FloatFormat, Format
from precision.kernel.functions import arithmetic, cast, index, minimum, uniform, where
from precision.kernel.trace import Kernel, LibraryKernel
from precision.kernel.value import Value
from waferio.errors import WaferbenchError


@LibraryKernel
def random(format: str) -> Value:
    with arithmetic(format):
        return uniform()


def places_of(wanted: Array, array: Array, axis: int | None) -> Array:
    """Each point's index where it equals `wanted`, and the largest int32 elsewhere."""
    if axis is not None:
        strides = {axis: 1}
    elif math.prod(array.shape) <= INT32.largest:
        strides = {n: math.prod(array.shape[n + 1 :]) for n in range(array.ndim)}
    else:
        raise WaferbenchError(f"Indices into shape {array.shape} exceed int32. Give an axis.")
    places: Array = _places_kernel(tuple(strides.items()))(array, wanted)
    return places


@cache
def _places_kernel(strides: tuple[tuple[int, int], ...]) -> Kernel:
    def places(values: Value, wanted: Value) -> Value:
        place = sum((index(axis) * stride for axis, stride in strides), cast(0, "int32"))
        format = values.node.format  # In the device's own, two values might round to one.
        with arithmetic(format.name if isinstance(format, FloatFormat) else None, "nearest-even"):
            is_wanted = (values == wanted) | (values != values)
        return where(is_wanted, place, INT32.largest)

    return LibraryKernel(places)


def in_format_of(value: Value) -> AbstractContextManager[None]:
    format = value.node.format
    return arithmetic(format.name if isinstance(format, FloatFormat) else None)


@LibraryKernel
def zero(format: str) -> Value:
    return cast(0, format)


@LibraryKernel
def counting(points: range) -> Value:
    place = index(0) if points.step == 1 else index(0) * points.step
    return place + points.start if points.start else place


@LibraryKernel
def running_sum(total: Value, term: Value) -> Value:
    with in_format_of(term):
        return total + term


@LibraryKernel
def sum_before(totals: tuple[Value, Value], term: Value) -> tuple[Value, Value]:
    """The sums with this term and without it."""
    return running_sum(totals[0], term), totals[0]


@dataclass(frozen=True)
class Search:
    """A bisection of a table of `length`, which finds a bit of each place in each step."""

    length: int
    is_right: bool
    format: Format  # It holds both the table's values and those that are sought.

    def candidate(self, found: Value, step: Value) -> Value:
        return found + (1 << self.length.bit_length() - 1 >> step)


@LibraryKernel
def probe(found: Value, step: Value, search: Search) -> Value:
    return minimum(search.candidate(found, step), search.length) - 1


@LibraryKernel
def narrow(found: Value, step: Value, probed: Value, value: Value, search: Search) -> Value:
    """As in NumPy, a NaN is greater than any number."""
    candidate, format = search.candidate(found, step), search.format
    low, high = (value, probed) if search.is_right else (probed, value)
    with arithmetic(format.name if isinstance(format, FloatFormat) else None, "nearest-even"):
        is_less = low < high
        if isinstance(format, FloatFormat):
            is_less |= (low == low) & (high != high)
    is_before = ~is_less if search.is_right else is_less
    return where(is_before & (candidate <= search.length), candidate, found)
