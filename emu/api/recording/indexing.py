"""Slices, single layers and transposes of device arrays."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from emu.api.recording.axes import checked_axis, grid_axis, without
from emu.ir.callers import calling_line
from emu.ir.operations import IndexMap, Take
from emu.ir.variable import Variable, upright_axes
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.api.array import Array
    from emu.api.recording.recorder import Recorder

_NEAR = range(-2, 3)


def take(recorder: Recorder, array: Array, index: int, axis: int | None, keepdims: bool) -> Array:
    variable = recorder.operand(array)
    axes = variable.axes if axis is None else (grid_axis(variable, axis),)
    extents = [variable.grid[each] for each in axes]
    places = np.unravel_index(_checked_index(index, math.prod(extents)), extents)
    for each, place in zip(axes, places, strict=True):
        variable = _layer(recorder, variable, each, int(place), keepdims)
    return recorder.handle(variable)


def index(recorder: Recorder, array: Array, key: Any) -> Array:
    variable = recorder.operand(array)
    remaining = iter(variable.axes)
    _warn_of_offset(recorder, variable, key)
    shown: list[int | None] = []
    for part in _spelled_out(key, variable.shape):
        axis = None if part is None else next(remaining)
        if axis is not None and isinstance(part, slice):
            variable = _slice(recorder, variable, axis, part)
        elif axis is not None:
            place = _checked_index(part, variable.grid[axis])
            variable = _layer(recorder, variable, axis, place, keepdims=False)
            continue
        shown.append(axis)
    return recorder.handle(_showing(recorder, variable, shown) if None in shown else variable)


def transpose(recorder: Recorder, array: Array, axes: Sequence[int] | None) -> Array:
    variable = recorder.operand(array)
    ndim = len(variable.axes)
    given = range(ndim)[::-1] if axes is None else np.atleast_1d(axes).tolist()
    order = [checked_axis(each, ndim) for each in given]
    if sorted(order) != list(range(ndim)):
        raise WaferbenchError(f"Axes {axes} do not reorder {ndim} axes. Name each of them once.")
    return recorder.handle(_showing(recorder, variable, [variable.axes[each] for each in order]))


def all_to_all(recorder: Recorder, array: Array, axis: int) -> Array:
    shape = recorder.operand(array).shape
    other = checked_axis(axis, len(shape))
    if len(shape) < 3 or not other or 1 in (shape[0], shape[other]):
        raise WaferbenchError(
            f"all_to_all got shape {shape} and axis {axis}. It exchanges the first of three axes "
            "with axis 1 or 2, and both must be longer than 1."
        )
    return transpose(recorder, array, (1, 0, 2) if other == 1 else (2, 1, 0))


def _warn_of_offset(recorder: Recorder, variable: Variable, key: Any) -> None:
    """A stencil that lacks its decorator is a valid program too, with another answer.

    It shows as elements next to the origin, taken in a loop or twice on a line.
    """
    parts = key if isinstance(key, tuple) else (key,)
    is_near = all(isinstance(each, Integral) and int(each) in _NEAR for each in parts)
    if not (is_near and any(parts) and len(parts) == len(variable.axes)):
        return
    line = calling_line()
    earlier, recorder.last_element = recorder.last_element, (id(variable), line)
    is_suspect = recorder.scopes.innermost or earlier == recorder.last_element
    if is_suspect and min(variable.shape) > len(_NEAR) and recorder.runner.world.rank == 0:
        warnings.warn(
            "Outside a kernel an index picks one element, as in NumPy. If it means a neighbour, "
            "decorate this function with @emu.kernel; if not, device.take says so.",
            stacklevel=4,
        )


def _showing(recorder: Recorder, variable: Variable, shown: Sequence[int | None]) -> Variable:
    """An upright array whose axes are these of the grid. None is a new one."""
    axes, arranger = upright_axes(len(shown)), recorder.arranger
    moves = {old: new for old, new in zip(shown, axes, strict=True) if old is not None}
    return arranger.seen_as(arranger.moved(variable, moves), axes)


def _spelled_out(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """One part for each axis, and None for each new one."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(each is None or each is ... or _is_index(each) for each in parts):
        raise WaferbenchError(
            "A device array takes integers and slices of them as indices, with ... and None. For "
            "a mask, use emu.where in a kernel; for anything else, gather()."
        )
    spare = len(shape) - sum(each is not None and each is not ... for each in parts)
    if spare < 0 or parts.count(...) > 1:
        raise WaferbenchError(f"Index {key} is too long for shape {shape}. Give one for each axis.")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * spare
    if sum(each is None or isinstance(each, slice) for each in parts) > 3:
        raise WaferbenchError(f"Index {key} makes more than three axes. Leave out a None.")
    return parts


def _is_index(part: object) -> bool:
    if isinstance(part, slice):
        return all(each is None or _is_index(each) for each in (part.start, part.stop, part.step))
    return isinstance(part, Integral) and not isinstance(part, bool)


def _checked_index(index: object, size: int) -> int:
    if not (isinstance(index, Integral) and -size <= int(index) < size):
        raise WaferbenchError(f"Index {index!r} is not one of {size}. Give one below that.")
    return int(index) % size


def _slice(recorder: Recorder, variable: Variable, axis: int, part: slice) -> Variable:
    extent = variable.grid[axis]
    points = range(0) if part.step == 0 else range(extent)[part]
    if not points:
        raise WaferbenchError(f"{part} picks none of {extent} points. An array needs at least one.")
    if len(points) == 1:
        return _layer(recorder, variable, axis, points[0], True) if extent > 1 else variable
    return recorder.arranger.cut(variable, axis, len(points), IndexMap(points.start, points.step))


def _layer(recorder: Recorder, variable: Variable, axis: int, at: int, keepdims: bool) -> Variable:
    return recorder.emit(Take(axis, at, (variable,), (without(variable, axis, keepdims),)))[0]
