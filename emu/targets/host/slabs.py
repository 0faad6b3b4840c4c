"""Moving values in and out of blocks a slab at a time, so that no rank holds a whole array."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.host_values import to_format
from emu.ir.operations import Sink, Source
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from precision.arrays import real_array
from precision.kernel.block import Block
from precision.kernel.compiled import Region
from waferio.errors import WaferbenchError

_SLAB_POINTS = 1 << 17


def load(
    arrays: Sequence[tuple[Variable, Block]], region: Region, source: Source, check: bool
) -> None:
    """Fill this rank's blocks from `source`, rounding to nearest even."""
    if not all(region.shape):
        return
    variable = arrays[0][0]
    axis = _slab_axis(variable)
    for rows in _slabs(region.shape, axis):
        local = tuple(rows if n == axis else slice(0, region.shape[n]) for n in range(3))
        box = tuple(
            slice(region.origin[n] + local[n].start, region.origin[n] + local[n].stop)
            for n in variable.axes
        )
        values, shape = real_array(source(box)), tuple(span.stop - span.start for span in box)
        for (word, block), slab in zip(arrays, values if arrays[1:] else [values], strict=True):
            if slab.shape != shape:
                raise WaferbenchError(f"A source gave shape {slab.shape} for a slab of {shape}.")
            block.values[local].transpose(_order(word))[...] = to_format(slab, word.format, check)


def store(
    world: World,
    ranks: Decomposition,
    arrays: Sequence[tuple[Variable, Block]],
    sink: Sink,
    margin: int,
) -> None:
    """Call `sink(rows, *slabs)` on rank 0, from the first rows to the last."""
    first = arrays[0][0]
    axis, region = _slab_axis(first), ranks.region(first.grid)
    failure = None
    for rows in _slabs(first.grid, axis):
        wanted = np.arange(rows.start - margin, rows.stop + margin) % first.grid[axis]
        local = wanted - region.origin[axis]
        held = np.flatnonzero((local >= 0) & (local < region.shape[axis]))
        piece = None
        if held.size and all(region.shape) and ranks.holds_first_copy(first.grid):
            target: list[Any] = [
                slice(low, low + n) for low, n in zip(region.origin, region.shape, strict=True)
            ]
            target[axis] = held
            index = (slice(None),) * axis + (local[held],)
            piece = tuple(target), [block.values[index] for _, block in arrays]
        pieces = world.gather(piece)
        if world.rank == 0 and failure is None:
            try:
                sink(rows, *_assemble([variable for variable, _ in arrays], len(wanted), pieces))
            except Exception as error:
                failure = error  # The other ranks are still sending.
    world.agree("write", failure)


def _assemble(variables: list[Variable], rows: int, pieces: list[Any]) -> list[NDArray[Any]]:
    first = variables[0]
    grid = [rows if axis == _slab_axis(first) else first.grid[axis] for axis in range(3)]
    slabs = [np.empty(grid, variable.format.carrier) for variable in variables]
    for target, parts in filter(None, pieces):
        for slab, part in zip(slabs, parts, strict=True):
            slab[target] = part
    shape = [grid[axis] for axis in first.axes]
    return [slab.transpose(_order(first)).reshape(shape) for slab in slabs]


def _order(variable: Variable) -> list[int]:
    """The grid's axes, with those that users see last and in their order."""
    return [*(axis for axis in range(3) if axis not in variable.axes), *variable.axes]


def _slab_axis(variable: Variable) -> int:
    return variable.axes[0] if variable.axes else 2


def _slabs(shape: Sequence[int], axis: int) -> Iterator[slice]:
    rows = max(1, _SLAB_POINTS * shape[axis] // math.prod(shape))
    for start in range(0, shape[axis], rows):
        yield slice(start, min(start + rows, shape[axis]))
