"""Recording slices, single layers and transposes."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from emu.api.recording.shapes import checked_axis
from emu.ir.builder import Builder
from emu.ir.composites import Permute
from emu.ir.operations import IndexMap, Take
from emu.ir.variable import Variable
from waferio.errors import WaferbenchError


def take(
    builder: Builder, variable: Variable, index: int, axis: int | None, keepdims: bool
) -> Variable:
    ndim = len(variable.axes)
    axes = range(ndim) if axis is None else [checked_axis(axis, ndim)]
    extents = [variable.shape[own] for own in axes]
    places = np.unravel_index(_checked_index(index, math.prod(extents)), extents)
    for own, place in zip(axes, places, strict=True):
        variable = _layer(builder, variable, own - ndim, int(place), keepdims)
    return variable


def index(builder: Builder, variable: Variable, key: Any) -> Variable:
    order: list[int | None] = []
    axis = 0  # Among the axes that are left.
    for part in _spelled_out(key, variable.shape):
        if part is None:
            order.append(None)
        elif isinstance(part, slice):
            variable = _slice(builder, variable, axis, part)
            order.append(axis)
            axis += 1
        else:
            place = _checked_index(part, variable.shape[axis])
            variable = _layer(builder, variable, axis, place, keepdims=False)
    return permuted(builder, variable, order) if None in order else variable


def transpose(builder: Builder, variable: Variable, axes: Sequence[int] | None) -> Variable:
    ndim = len(variable.axes)
    given = range(ndim)[::-1] if axes is None else np.atleast_1d(axes).tolist()
    order = [checked_axis(axis, ndim) for axis in given]
    if sorted(order) != list(range(ndim)):
        raise WaferbenchError(f"Axes {axes} do not reorder {ndim} axes. Name each of them once.")
    return permuted(builder, variable, order)


def all_to_all(builder: Builder, variable: Variable, axis: int) -> Variable:
    shape = variable.shape
    other = checked_axis(axis, len(shape))
    if len(shape) < 3 or not other or 1 in (shape[0], shape[other]):
        raise WaferbenchError(
            f"all_to_all got shape {shape} and axis {axis}. It exchanges the first of three axes "
            "with axis 1 or 2, and both must be longer than 1."
        )
    return permuted(builder, variable, (1, 0, 2) if other == 1 else (2, 1, 0))


def permuted(builder: Builder, variable: Variable, order: Iterable[int | None]) -> Variable:
    """The array with its axes in `order`, where None is a new axis."""
    order = tuple(order)
    return builder.emit(Permute((variable,), (variable.permuted(order),), order))[0]


def _spelled_out(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """One part for each axis, and None for each new one."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(part is None or part is ... or _is_index(part) for part in parts):
        raise WaferbenchError(
            "A device array takes integers and slices of them as indices, with ... and None. For "
            "a mask, use emu.where in a kernel; for anything else, gather()."
        )
    spare = len(shape) - sum(part is not None and part is not ... for part in parts)
    if spare < 0 or parts.count(...) > 1:
        raise WaferbenchError(f"Index {key} is too long for shape {shape}. Give one for each axis.")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * spare
    if sum(part is None or isinstance(part, slice) for part in parts) > 3:
        raise WaferbenchError(f"Index {key} makes more than three axes. Leave out a None.")
    return parts


def _is_index(part: object) -> bool:
    if isinstance(part, slice):
        return all(end is None or _is_index(end) for end in (part.start, part.stop, part.step))
    return isinstance(part, Integral) and not isinstance(part, bool)


def _checked_index(index: object, size: int) -> int:
    if not (isinstance(index, Integral) and -size <= int(index) < size):
        raise WaferbenchError(f"Index {index!r} is not one of {size}. Give one below that.")
    return int(index) % size


def _slice(builder: Builder, variable: Variable, axis: int, part: slice) -> Variable:
    extent = variable.shape[axis]
    points = range(0) if part.step == 0 else range(extent)[part]
    if not points:
        raise WaferbenchError(f"{part} picks none of {extent} points. An array needs at least one.")
    if len(points) == 1:
        return _layer(builder, variable, axis, points[0], True) if extent > 1 else variable
    index_map = IndexMap(points.start, points.step)
    return builder.sliced(variable, variable.axes[axis], len(points), index_map)


def _layer(builder: Builder, variable: Variable, axis: int, at: int, keepdims: bool) -> Variable:
    result = variable.collapsed(variable.axes[axis], keepdims).standard()
    return builder.emit(Take((variable,), (result,), variable.axes[axis], at))[0]
