"""Values that pass between blocks: ghost cells, the cells of a new mesh, and corrected fluxes.

Each is a gather from the stack. A cell is copied from a block of its own level, restricted from a
finer one, and prolonged from a coarser one.
"""

from typing import Any, NamedTuple

import emu
import precision
from apps.sedov import scheme
from apps.sedov.amr.geometry import EAST, GHOSTS, NORTH, Geometry
from apps.sedov.amr.tree import Blocks, Maps, leaves_at
from apps.sedov.scheme import Offset


class Sources(NamedTuple):
    """For each cell of a stack, the cell of a leaf that it takes its value from."""

    y: Any
    x: Any
    slot: Any
    is_finer: Any  # The source is then the first of the four cells round this one's centre.
    offset_y: Any  # From a coarser source's centre to this cell's, in the source's widths; else 0.
    offset_x: Any

    def of(self, field: emu.Array) -> emu.Array:
        return field[self.y, self.x, self.slot]


def centres(device: emu.Device, geometry: Geometry, blocks: Blocks) -> tuple[emu.Array, emu.Array]:
    """For each cell of the stack, the y and x of the finest grid's cell just before its centre."""
    height, width, slots = geometry.stack_shape(blocks.level.size)
    return (
        device.generate(
            _centres_along, (height, 1, slots), "y", blocks.level, blocks.row, geometry
        ),
        device.generate(
            _centres_along, (1, width, slots), "x", blocks.level, blocks.column, geometry
        ),
    )


def located(device: emu.Device, geometry: Geometry, blocks: Blocks, maps: Maps) -> Sources:
    """Where the cells of `blocks` lie among the leaves of `maps`: their own, or an older mesh's."""
    y, x = centres(device, geometry, blocks)
    leaves = leaves_at(device, maps, y // geometry.block[0], x // geometry.block[1])
    y, x, *rest = _sources(y, x, blocks.level, leaves.level, geometry)
    return Sources(y, x, leaves.slot, *rest)


def filled(field: emu.Array, sources: Sources) -> emu.Array:
    """A field with new ghost cells. Slopes need ghost cells too, so prolongation comes second."""
    flat = _copied_or_restricted(field, sources)
    return _prolonged(flat, flat, sources)


def regridded(field: emu.Array, sources: Sources) -> emu.Array:
    """A field on a new mesh, with ghost cells. Those of the old mesh must be filled."""
    return _prolonged(_copied_or_restricted(field, sources), field, sources)


@emu.kernel
def flux_rows(y: Any, geometry: Geometry) -> Any:
    """The rows from which cells gather `edge_fluxes`, given the rows of their sources."""
    row = emu.index(0) - GHOSTS
    return y + emu.cast((row < 0) | (row >= geometry.block[0]), "int32")


@emu.kernel
def edge_fluxes(across_x: Any, across_y: Any, geometry: Geometry) -> Any:
    """The fluxes through a block's edges, as a coarser neighbour sees them: means of two faces.

    Of the four cells that make up one of that neighbour's ghost cells, the first holds the flux
    across x, and the one north of it the flux across y.
    """
    is_south, is_west = (emu.index(axis) < GHOSTS + geometry.block[axis] // 2 for axis in (0, 1))
    on_x = emu.where(is_west, across_x[0, -1, 0], across_x[0, 1, 0])
    on_y = emu.where(is_south, across_y[-2, 0, 0], across_y)
    with precision.region("mesh"):
        return 0.5 * emu.where((emu.index(0) & 1) == 0, on_x + on_x[NORTH], on_y + on_y[EAST])


def corrected(own: Any, finer: Any, is_finer: Any, ahead: Offset) -> Any:
    """In a kernel: the flux towards `ahead`, which at a coarse-fine face is the finer side's."""
    return emu.where(is_finer, finer, emu.where(is_finer[ahead], finer[ahead], own))


def _copied_or_restricted(field: emu.Array, sources: Sources) -> emu.Array:
    flat: emu.Array = _either(sources.is_finer, sources.of(_means(field)), sources.of(field))
    return flat


def _prolonged(flat: emu.Array, source: emu.Array, sources: Sources) -> emu.Array:
    along_y, along_x = map(sources.of, _half_slopes(source))
    field: emu.Array = _sloped(flat, along_y, along_x, sources.offset_y, sources.offset_x)
    return field


@emu.kernel
def _centres_along(name: str, level: Any, first: Any, geometry: Geometry) -> Any:
    axis, height = "yx".index(name), geometry.finest - level
    cell = ((first * geometry.block[axis]) >> height) + emu.index(axis) - GHOSTS
    extent = geometry.shape[axis] >> height
    if geometry.is_periodic:
        cell = emu.where(cell < 0, cell + extent, emu.where(cell < extent, cell, cell - extent))
    else:
        cell = emu.minimum(emu.maximum(cell, 0), extent - 1)
    return (cell << height) + (((1 << height) - 1) >> 1)


@emu.kernel
def _sources(y: Any, x: Any, level: Any, source_level: Any, geometry: Geometry) -> tuple[Any, ...]:
    ratio = 1 << emu.maximum(level - source_level, 0)
    cells, offsets = [], []
    for centre, extent in zip((y, x), geometry.block, strict=True):
        cells.append((centre >> (geometry.finest - source_level)) % extent + GHOSTS)
        child = (centre >> (geometry.finest - level)) & (ratio - 1)
        offsets.append((2 * child + 1 - ratio) / (2 * ratio))
    return *cells, source_level > level, *offsets


@emu.kernel
def _means(field: Any) -> Any:
    with precision.region("mesh"):
        pair = field + field[EAST]
        return 0.25 * (pair + pair[NORTH])


@emu.kernel
def _either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return emu.where(condition, chosen, otherwise)


@emu.kernel
def _half_slopes(field: Any) -> tuple[Any, Any]:
    with precision.region("mesh"):
        return scheme.half_slope(field, NORTH), scheme.half_slope(field, EAST)


@emu.kernel
def _sloped(mean: Any, along_y: Any, along_x: Any, offset_y: Any, offset_x: Any) -> Any:
    """A cell's children have its mean, because their offsets cancel."""
    with precision.region("mesh"):
        return mean + 2 * (offset_y * along_y + offset_x * along_x)
