"""Recording the reading of an index: slices, single layers, and lookups by device integers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from emu.api.recording.keys import ARRAYS, Key, Part, check_part, checked_index, parse_key
from emu.api.recording.reshaping import aligned, layer, movable, permuted, reshaped, selected
from emu.api.recording.shapes import checked_axis, checked_shape
from emu.ir.builder import Builder
from emu.ir.composites import Pick
from emu.ir.lookups import CheckIndex
from emu.ir.operations import IndexMap
from emu.ir.spreading import VERY_LONG
from emu.ir.variable import Variable
from waferio.errors import WaferbenchError


def take(
    builder: Builder, variable: Variable, at: Any, axis: int | None, keepdims: bool
) -> Variable:
    extents = variable.extents
    ndim = len(extents)
    axes = range(ndim) if axis is None else [checked_axis(axis, ndim)]
    if isinstance(at, Variable) or variable.stack:
        line = reshaped(builder, variable, (variable.size,)) if axis is None else variable
        taken = index(builder, line, (*[slice(None)] * axes[0], at) if axes else at)
        is_kept = keepdims and len(taken.extents) == ndim - len(axes)
        kept = tuple(1 if own in axes else extent for own, extent in enumerate(extents))
        return reshaped(builder, taken, kept) if is_kept else taken
    lengths = [extents[own] for own in axes]
    places = np.unravel_index(checked_index(at, math.prod(lengths)), lengths)
    for own, place in zip(axes, places, strict=True):
        variable = layer(builder, variable, own - ndim, int(place), keepdims)
    return variable


def index(builder: Builder, variable: Variable, given: Any) -> Variable:
    key = parse_key(given, variable.extents)
    is_cut = all(is_cuttable(variable, axis, part) for axis, part in enumerate(key.parts))
    if key.is_static and len(key.shape) <= 3 and is_cut:
        return _by_slices(builder, variable, key)
    layers = [x if isinstance(x, Variable) and not x.axes else slice(None) for x in key.parts]
    if any(isinstance(own, Variable) for own in layers):  # They leave less for the rest to do.
        variable = _looked_up(builder, variable, parse_key(tuple(layers), variable.extents))
        rest = (range(1) if x is own else x for x, own in zip(key.parts, layers, strict=True))
        key = replace(key, parts=tuple(rest))
    parts = list(key.parts)
    for axis, part in enumerate(parts):
        if isinstance(part, range) and is_cuttable(variable, axis, part):
            variable = _slice(builder, variable, axis - len(parts), part)
            parts[axis] = range(len(part))
    return reshaped(
        builder, _looked_up(builder, variable, replace(key, parts=tuple(parts))), key.shape
    )


def take_along_axis(builder: Builder, variable: Variable, indices: Variable, axis: int) -> Variable:
    extents = variable.extents
    axis = checked_axis(axis, len(extents))
    check_part(indices)
    pairs = list(zip(extents, indices.extents, strict=False))
    others = pairs[:axis] + pairs[axis + 1 :]
    if len(indices.extents) != len(extents) or any(a != b and min(a, b) > 1 for a, b in others):
        raise WaferbenchError(
            f"Indices of shape {indices.extents} do not suit shape {extents}. Give them as many "
            f"axes, which broadcast but for axis {axis}."
        )
    shape = tuple(b if own == axis else max(a, b) for own, (a, b) in enumerate(pairs))
    picks = [Pick(own if n > 1 else None) for own, n in enumerate(extents)]
    picks[axis] = Pick(array=0)
    builder.emit(CheckIndex((indices,), (), extents[axis], axis))
    return selected(builder, variable, shape, tuple(picks), (aligned(builder, indices, shape),))


def repeat(builder: Builder, variable: Variable, times: int, axis: int | None) -> Variable:
    if not (isinstance(times, Integral) and times > 0):
        raise WaferbenchError(f"repeat got {times!r} times. Give one whole number, from 1 up.")
    variable = reshaped(builder, variable, (variable.size,)) if axis is None else variable
    last = checked_axis(axis or 0, len(variable.extents)) - len(variable.extents)
    (extent,) = checked_shape(int(times) * variable.extents[last])
    return stretched(builder, variable, last, extent, range(0, extent, int(times)))


def stretched(
    builder: Builder, variable: Variable, last: int, extent: int, places: range
) -> Variable:
    """With `extent` points along an axis, counted from the last, and the old ones at `places`.

    Each is repeated up to the next. What lies before the first and after the last is not defined.
    """
    axis, is_long = len(variable.extents) + last, len(variable.axes) == 1 and extent > VERY_LONG
    if is_cuttable(variable, axis, places) and not is_long:
        index_map = IndexMap(-places.start, repeats=places.step)
        return builder.sliced(movable(builder, variable), variable.axes[last], extent, index_map)
    picks = [Pick(own) for own in range(len(variable.extents))]
    picks[axis] = Pick(axis, places.start, places.step, is_inverse=True)
    shape = (*variable.extents[:axis], extent, *variable.extents[axis + 1 :])
    return selected(builder, variable, shape, tuple(picks))


def is_cuttable(variable: Variable, axis: int, part: Part) -> bool:
    """Whether an axis is one of the grid's, so that `Slice` and `Take` can cut this part of it."""
    if variable.stack:
        return axis >= len(variable.stack)
    is_spread = len(variable.axes) == 1 and variable.size > VERY_LONG
    return not is_spread or (isinstance(part, range) and len(part) in (1, variable.size))


def picks_of(
    builder: Builder, variable: Variable, key: Key
) -> tuple[tuple[int, ...], tuple[Pick, ...], tuple[Variable, ...]]:
    """The shape of a selection with its kept axes, the picks for it, and their checked arrays."""
    owners, spanned = key.kept_owners, iter(key.kept(key.shape))
    lengths = [len(part) if isinstance(part, range) else 1 for part in key.parts]
    shape = tuple(
        n if own == ARRAYS else lengths[own] for own, n in zip(owners, spanned, strict=True)
    )
    after = owners[::-1].index(ARRAYS) if key.has_arrays else 0
    picks, arrays = list[Pick](), list[Variable]()
    for axis, part in enumerate(key.parts):
        if isinstance(part, range):
            picks.append(
                Pick(owners.index(axis) if axis in owners else None, part.start, part.step)
            )
            continue
        builder.emit(CheckIndex((part,), (), variable.extents[axis], axis))
        placed = reshaped(builder, part, part.extents + (1,) * after) if part.size > 1 else part
        picks.append(Pick(array=len(arrays)))
        arrays.append(aligned(builder, placed, shape))
    return shape, tuple(picks), tuple(arrays)


def _looked_up(builder: Builder, variable: Variable, key: Key) -> Variable:
    if key.parts == tuple(map(range, variable.extents)):
        return variable
    return selected(builder, variable, *picks_of(builder, variable, key))


def _by_slices(builder: Builder, variable: Variable, key: Key) -> Variable:
    for axis, part in enumerate(key.parts):
        assert isinstance(part, range)
        own = axis - len(key.parts)
        if axis in key.owners:
            variable = _slice(builder, variable, own, part)
        else:
            variable = layer(builder, variable, own, part.start, keepdims=False)
    left = [owner for owner in key.owners if owner is not None]
    order: Sequence[int | None] = [None if own is None else left.index(own) for own in key.owners]
    return permuted(builder, variable, order) if None in order else variable


def _slice(builder: Builder, variable: Variable, axis: int, points: range) -> Variable:
    """`axis` counts from the last."""
    if len(points) == 1:
        is_cut = variable.shape[axis] > 1
        return layer(builder, variable, axis, points[0], True) if is_cut else variable
    index_map = IndexMap(points.start, points.step)
    return builder.sliced(variable, variable.axes[axis], len(points), index_map)
