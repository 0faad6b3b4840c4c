"""The kernels behind a device's own operations."""

import math
from functools import cache

from emu.api.array import Array
from precision.formats import INT32, FloatFormat
from precision.kernel.functions import arithmetic, cast, index, uniform, where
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
        raise WaferbenchError(
            f"Indices into shape {array.shape} exceed int32. Give argmin an axis."
        )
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
