"""`numpy.fft`, on the device's transforms."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import as_array
from emu.numpy.functions.elementwise import delivered
from emu.numpy.functions.padding import pad
from emu.numpy.functions.rearranging import along, roll
from emu.numpy.views import UnsupportedError, result


def _transform(
    name: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None
) -> Any:
    array = as_array(a)
    every = range(array.ndim) if s is None else range(-len(s), 0)
    axes = normalize_axis_tuple(every if axes is None else axes, array.ndim)
    if min(axes) < array.ndim - 2 and array.ndim > 3:
        raise UnsupportedError("a leading axis of more than three")
    lengths = [array.shape[axis] for axis in axes] if s is None else list(map(int, s))
    if name == "irfft" and s is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    is_real = array.dtype.kind != "c"
    if (
        min(lengths) < 1
        or norm not in (None, "backward", "ortho", "forward")
        or (name == "rfft" and not is_real)
    ):
        raise ValueError("NumPy refuses these")
    halved = [*lengths[:-1], lengths[-1] // 2 + 1]
    for axis, length in zip(axes, halved if name == "irfft" else lengths, strict=True):
        array = _with_length(array, axis, length)
    extents = dict(zip(axes, halved if name == "rfft" else lengths, strict=True))
    shape = tuple(extents.get(axis, n) for axis, n in enumerate(array.shape))
    dtype = np.result_type(array.dtype if array.dtype.kind in "fc" else float, np.complex64)
    real = np.finfo(dtype).dtype
    operands = array.astype(real if is_real and name != "irfft" else dtype, copy=False), lengths[-1]
    dtype = real if name == "irfft" else dtype
    return delivered(
        result("transform", operands, shape, dtype, name, axes, norm or "backward"), out
    )


def _with_length(array: Any, axis: int, length: int) -> Any:
    if (missing := length - array.shape[axis]) > 0:
        return pad(array, [(0, missing * (own == axis)) for own in range(array.ndim)])
    return along(array, axis, 0, length) if missing else array


def _along_one(name: str, a: Any, n: Any = None, axis: int = -1, *rest: Any, **how: Any) -> Any:
    return _transform(name, a, None if n is None else [n], [axis], *rest, **how)


def _along_two(
    name: str, a: Any, s: Any = None, axes: Any = (-2, -1), *rest: Any, **how: Any
) -> Any:
    return _transform(name, a, s, axes, *rest, **how)


def _shifted(sign: int, x: Any, axes: Any = None) -> Any:
    array = as_array(x)
    own = normalize_axis_tuple(range(array.ndim) if axes is None else axes, array.ndim)
    return roll(array, [sign * (array.shape[axis] // 2) for axis in own], own)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _function in (("", _along_one), ("2", _along_two), ("n", _transform)):
        implements(getattr(np.fft, _name + _suffix))(partial(_function, _name))
implements(np.fft.fftshift, among=None)(partial(_shifted, 1))
implements(np.fft.ifftshift, among=None)(partial(_shifted, -1))
