"""Joining arrays by their dimensions and coordinates, where their files give those."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from waferio.array_files import ArrayFile
from waferio.labels import Dimension, axis_role, metres_in

_WAY_OUT = "Put both on one grid, or save one without its labels, as .npy."
_SAME_WITHIN = 1e-3  # Of the spacing. Coordinates are often stored in f32.


def on_grid_of(grid: ArrayFile, file: ArrayFile) -> ArrayFile:
    """`file`, with its axes and points in the order of those of `grid`, to which it broadcasts."""
    if not (grid.labels.dimensions and file.labels.dimensions):
        return file
    if grid.store.is_table or file.store.is_table:
        return _by_headings(grid, file)
    own, wanted = file.labels.dimensions, grid.labels.dimensions
    places = [_place(dimension, wanted, own) for dimension in own]
    # An axis that nothing names goes where broadcasting would put it, or to the one place left.
    free = [n for n in range(len(wanted)) if n not in places]
    for axis in [axis for axis, place in enumerate(places) if place is None]:
        usual = axis + len(wanted) - len(own)
        if usual not in free and len(free) > 1:
            raise emu.WaferbenchError(
                f"{file.spec} has dimensions {_names(own)}, and {grid.spec} has {_names(wanted)}. "
                "Give them the same names."
            )
        places[axis] = free.pop(free.index(usual) if usual in free else 0)
    taken = [place for place in places if place is not None]
    axes = [taken.index(n) if n in taken else None for n in range(min(taken), len(wanted))]
    picks = {
        axis: order
        for axis, place in enumerate(taken)
        if (order := _order(file, axis, grid, place)) is not None
    }
    if not picks and axes == list(range(len(own))):
        return file
    return file.arranged(picks, axes, f"Reordered to match {grid.spec} {_names(wanted)}.")


def as_right_factor(left: ArrayFile, right: ArrayFile) -> ArrayFile:
    """`right`, with its first axis matched to the axis of `left` along which they are summed."""
    if not (left.labels.dimensions and right.labels.dimensions):
        return right
    if left.store.is_table or right.store.is_table:
        return right
    outer, inner = left.labels.dimensions, right.labels.dimensions
    summed, last = _place(outer[-1], inner, outer), len(outer) - 1
    places = [_place(dimension, inner, outer) for dimension in outer]
    if places == [0, 1]:  # Two matrices on one grid: no dimension is singled out.
        right, summed = on_grid_of(left, right), 0
    elif summed is None and places[0] is not None:
        raise emu.WaferbenchError(
            f"{left.spec} {_names(outer)} and {right.spec} {_names(inner)} share {outer[0].name}, "
            f"but the product sums along {outer[-1].name}. Save --a transposed, or as .npy."
        )
    first = summed or 0
    order = _order(right, first, left, last, is_summed=True)
    if order is None and not first:
        return right
    axes = [first, *(axis for axis in range(len(inner)) if axis != first)]
    note = f"Reordered to match {outer[-1].name} of {left.spec}."
    return right.arranged({} if order is None else {first: order}, axes, note)


def _place(
    dimension: Dimension, among: Sequence[Dimension], own: Sequence[Dimension]
) -> int | None:
    """The one axis `among` some that has this name, or else this meaning, as x and lon have."""
    for key in (str, str.casefold, axis_role):
        wanted = key(dimension.name)
        found = [n for n, other in enumerate(among) if wanted and key(other.name) == wanted]
        if len(found) == 1 and [key(other.name) for other in own].count(wanted) == 1:
            return found[0]
    return None


def _order(
    file: ArrayFile, axis: int, other: ArrayFile, place: int, is_summed: bool = False
) -> Sequence[int] | None:
    """The indices that put an axis of `file` in the order of the other's. None if it is in it."""
    own, wanted = file.labels.dimension(axis), other.labels.dimension(place)
    have, want = own.coordinates, wanted.coordinates
    if have is None or want is None or len(have) != len(want) or len(have) == 1:
        return None
    order = np.argsort(have, kind="stable")[np.argsort(np.argsort(want, kind="stable"))]
    is_namesake, is_staggered = own.name == wanted.name, False
    if have.dtype == object or want.dtype == object:
        is_same = list(map(str, have[order])) == list(map(str, want))
    else:
        offsets = abs(_in_units_of(wanted, own)[order] - want)
        spacing, largest = np.diff(np.sort(want.astype(float))).min(), abs(want).max()
        rounding = np.spacing(np.float32(largest)) * (np.float32 in (have.dtype, want.dtype))
        is_same = bool((offsets <= _SAME_WITHIN * spacing + rounding).all())
        is_staggered = not (is_namesake or is_summed) and bool((offsets < spacing).all())
    if is_same or is_staggered:
        steps = set(np.diff(order).tolist())
        return (
            None if steps == {1} else range(len(order))[::-1] if steps == {-1} else order.tolist()
        )
    if is_summed and not is_namesake:
        return None
    raise emu.WaferbenchError(
        f"{own.name} of {file.spec} ({_span(have, own.units)}) is not {wanted.name} of "
        f"{other.spec} ({_span(want, wanted.units)}). {_WAY_OUT}"
    )


def _in_units_of(wanted: Dimension, own: Dimension) -> NDArray[np.float64]:
    """The coordinates of `own`, if they are lengths or dates. NaN if they do not convert."""
    values = np.asarray(own.coordinates, np.float64)
    if (metres := metres_in(own.units)) and (wanted_metres := metres_in(wanted.units)):
        return values * (metres / wanted_metres)
    if own.units == wanted.units or not all(" since " in x.units for x in (own, wanted)):
        return values
    import netCDF4

    calendar = own.calendar or "standard"
    try:
        dates = netCDF4.num2date(values, own.units, calendar)
        return np.asarray(netCDF4.date2num(dates, wanted.units, calendar), np.float64)
    except (ValueError, OverflowError):
        return np.full(len(values), np.nan)


def _span(coordinates: NDArray[Any], units: str) -> str:
    return f"{coordinates[0]} to {coordinates[-1]} {units}".strip()


def _by_headings(grid: ArrayFile, file: ArrayFile) -> ArrayFile:
    """Two tables are joined by position, unless they have the same headings in another order."""
    own, wanted = file.labels.columns, grid.labels.columns
    if own == wanted or sorted(own) != sorted(set(wanted)):
        return file
    picks = {len(file.shape) - 1: [own.index(name) for name in wanted]}
    return file.arranged(picks, range(len(file.shape)), f"Columns reordered to match {grid.spec}.")


def _names(dimensions: Sequence[Dimension]) -> str:
    return f"({', '.join(dimension.name or '?' for dimension in dimensions)})"
