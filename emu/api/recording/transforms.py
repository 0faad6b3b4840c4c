"""Recording Fourier transforms. A real array is one variable, and a complex one two."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from emu.api.recording.shapes import checked_axis
from emu.ir.builder import Builder
from emu.ir.composites import FORWARD_POWERS, Transform
from emu.ir.variable import Variable
from waferio.errors import WaferbenchError, unknown_name


def transform(
    builder: Builder,
    parts: Sequence[Variable],
    axes: object,
    norm: str | None,
    inverse: bool = False,
    is_half: bool = False,
    length: int | None = None,
) -> tuple[Variable, ...]:
    """With `is_half`, one side is real. `length` is then that of an inverse's last axis."""
    norm, shape = norm or "backward", parts[0].extents
    if norm not in FORWARD_POWERS:
        raise unknown_name("norm", str(norm), FORWARD_POWERS)
    given = range(len(shape)) if axes is None else np.atleast_1d(np.array(axes, object))
    chosen = tuple(checked_axis(axis, len(shape)) for axis in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise WaferbenchError(
            f"A transform of shape {shape} got axes {list(chosen)}. Name at least one, and none "
            "twice."
        )
    extent = shape[chosen[-1]]
    if stack := parts[0].stack:
        if min(chosen) < len(stack):
            raise WaferbenchError(
                f"Of the axes of {shape}, only the last two can be transformed. Give axes=, after "
                "device.transpose if need be."
            )
        chosen = tuple(axis + 1 - len(stack) for axis in chosen)
    if is_half and inverse:
        extent = _real_length(extent, length)
    elif is_half:
        if len(parts) > 1:
            raise WaferbenchError("rfft got complex values. Use fft, or give it their real part.")
        extent = extent // 2 + 1
    result = parts[0].resized(parts[0].axes[chosen[-1]], extent)
    count = 1 if is_half and inverse else 2
    results = tuple(replace(result, format=builder.arithmetic.format) for _ in range(count))
    return builder.emit(Transform(tuple(parts), results, chosen, norm, inverse, is_half))


def fixed_boundary(parts: Sequence[Variable]) -> list[Any] | None:
    """The boundary of a complex array, if its parts have a fixed value that is not zero."""
    real, *imaginary = ([part.boundaries[axis] for axis in part.axes] for part in parts)
    values = [
        complex(boundary.value, imaginary[0][axis].value if imaginary else 0.0)
        for axis, boundary in enumerate(real)
    ]
    if not any(values) or any(boundary.disputed for boundary in real):
        return None
    return [value or boundary.edge for value, boundary in zip(values, real, strict=True)]


def _real_length(coefficients: int, length: int | None) -> int:
    length = 2 * (coefficients - 1) if length is None else length
    if not (isinstance(length, Integral) and length > 0 and length // 2 + 1 == coefficients):
        lengths = " or ".join(str(n) for n in (2 * coefficients - 2, 2 * coefficients - 1) if n)
        raise WaferbenchError(
            f"{coefficients} coefficients are not those of {length!r} real values. Give "
            f"length={lengths}."
        )
    return int(length)
