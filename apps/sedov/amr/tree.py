"""The quadtree's leaves: which blocks exist, and in which slot of the stack each one lies.

A map has a point for each block of the finest level. The map of levels alone defines the tree.
"""

from functools import reduce
from typing import Any, NamedTuple

import emu
from apps.sedov.amr.geometry import Geometry

_LEVEL_BITS = 4
_COPIED_TABLE = 1024  # A device copies a table of so many points to all its cores.


class Maps(NamedTuple):
    """The level and the slot of the leaf that covers each point."""

    level: Any
    slot: Any


class Blocks(NamedTuple):
    """For each slot, its leaf's level and first point in the maps. Spare slots have zeros."""

    level: Any
    row: Any
    column: Any


def balanced(device: emu.Device, geometry: Geometry, wanted: emu.Array) -> emu.Array:
    """The coarsest tree that has the `wanted` levels, and whose neighbours differ by one at most.

    Neighbours include those across a corner.
    """
    boundary = "periodic" if geometry.is_periodic else "outflow"
    # A level spreads by a point a pass, and at most across the parent of its blocks.
    passes = (2 << geometry.finest) - 2
    return device.repeat(
        passes, lambda _, levels: _raised(levels, geometry), wanted.with_boundary(boundary)
    )


def count_leaves(device: emu.Device, geometry: Geometry, levels: emu.Array) -> emu.Array:
    return device.sum(_leaves(levels, geometry)[2])


def numbered(
    device: emu.Device, geometry: Geometry, levels: emu.Array, slots: int
) -> tuple[Maps, Blocks]:
    """Give the leaves the first of so many slots, in the order of their first points."""
    row, column, is_first = _leaves(levels, geometry)
    by_row = device.sum(is_first, axis=1, keepdims=True)
    slot = _slot(device.cumsum(by_row, axis=0), by_row, device.cumsum(is_first, axis=1))
    for axis, first in enumerate((row, column)):
        slot = device.scan(_from_first, 0, slot, _is_at(first, "yx"[axis]), axis=axis)
    spare = device.zeros(slots, format="int32")
    return Maps(levels, slot), Blocks(*(spare.at[slot].max(x) for x in (levels, row, column)))


def leaves_at(device: emu.Device, maps: Maps, rows: emu.Array, columns: emu.Array) -> Maps:
    """The maps' values at some points."""
    # Copies make the table too large to be sent to every core: a wafer's has no room for it.
    copies = 1 + _COPIED_TABLE // maps.level.size
    table = device.generate(_packed, (copies, *maps.level.shape), maps)
    found: Maps = _unpacked(table[rows & 0, rows, columns])
    return found


@emu.kernel
def _leaves(levels: Any, geometry: Geometry) -> tuple[Any, Any, Any]:
    """The first point of the leaf that covers each point; and 1 at those first points, else 0."""
    height = geometry.finest - levels
    row, column = (emu.index(axis) >> height << height for axis in (0, 1))
    return row, column, emu.cast((row == emu.index(0)) & (column == emu.index(1)), "int32")


@emu.kernel
def _is_at(points: Any, name: str) -> Any:
    return points == emu.index("yx".index(name))


@emu.kernel
def _from_first(carried: Any, own: Any, is_first: Any) -> Any:
    return emu.where(is_first, own, carried)


@emu.kernel
def _packed(maps: Maps) -> Any:
    return (maps.slot << _LEVEL_BITS) | maps.level


@emu.kernel
def _unpacked(packed: Any) -> Maps:
    return Maps(packed & (2**_LEVEL_BITS - 1), packed >> _LEVEL_BITS)


@emu.kernel
def _slot(through_row: Any, by_row: Any, in_row: Any) -> Any:
    return through_row - by_row + in_row - 1


@emu.kernel
def _raised(levels: Any, geometry: Geometry) -> Any:
    """One pass of balancing.

    A point is as fine as a neighbour whose parent it lies in, and else at most one level coarser.
    """
    siblings = around = levels
    for axis, offsets in enumerate((((-1, 0), (1, 0)), ((0, -1), (0, 1)))):
        around = reduce(emu.maximum, (around[offset] for offset in offsets), around)
        place, within_parent = emu.index(axis), (2 << (geometry.finest - siblings)) - 1
        onwards = emu.where((place & within_parent) == within_parent, 0, siblings)
        backwards = emu.where((place & within_parent) == 0, 0, siblings)
        siblings = reduce(emu.maximum, (onwards[offsets[0]], backwards[offsets[1]]), siblings)
    return emu.maximum(siblings, around - 1)
