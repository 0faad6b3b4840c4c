"""The values of gathers and sorts, and what their indices show. No rank collects a whole table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.displacements import Displacement
from emu.ir.lookups import CheckIndex, Displacements, Gather, Lookup, Sort
from emu.plan.steps import along
from emu.targets.host.boxes import Subarray, fetch, redistribute
from emu.targets.host.share import Share
from precision.kernel import scalar_loops
from precision.kernel.block import Block
from precision.kernel.graph import Triple

Integers = NDArray[Any]

_PANEL_POINTS = 1 << 20


def gather(share: Share, statement: Gather, blocks: Sequence[Block], key: int) -> None:
    source, result, grid = blocks[0].values, blocks[-1].values, statement.reads[0].grid
    indices = indices_of(statement, blocks)
    if statement.keeps_order and share.world.size == 1 and source.size == result.size:
        result[...] = source.reshape(result.shape)
        return
    if all(share.ranks.split(grid, axis).parts == 1 for axis in statement.axes):
        if result.size:
            scalar_loops.gather(result, source, indices)
        return
    points = named_points(share, statement, indices, statement.writes[0].grid)
    shares, origin = by_holder(share, grid, points), share.ranks.region(grid).origin
    asked = share.world.exchange([points[:, own] for own in shares])
    answers = [source[tuple(wanted - np.reshape(origin, (3, 1)))] for wanted in asked]
    found = np.empty(result.size, result.dtype)
    for own, answer in zip(shares, share.world.exchange(answers), strict=True):
        found[own] = answer
    result[...] = found.reshape(result.shape)


def sort(share: Share, statement: Sort, blocks: Sequence[Block], key: int) -> None:
    axis, grid = statement.axis, statement.reads[0].grid
    side = max(
        1, int((_PANEL_POINTS / grid[axis]) ** (1 / 2 if min(along(grid, axis, 2)) > 1 else 1))
    )
    for panel in share.panels(grid, along((side,) * 3, axis, grid[axis])):
        sources = map(share.source, statement.reads, blocks)
        keys, tags = lines = [fetch(share.world, source, panel) for source in sources]
        order = np.lexsort((tags, keys), axis)
        for variable, block, own in zip(statement.writes, blocks[2:], lines, strict=True):
            in_order = Subarray(panel.origin, np.take_along_axis(own, order, axis))
            redistribute(share.world, share.target(variable, block), in_order)


def first_out_of_range(
    share: Share, check: CheckIndex, block: Block
) -> tuple[int, tuple[int, ...]] | None:
    """This rank's first bad index, and its point."""
    indices, extent = block.values, check.extent
    if indices.view(np.uint32).max(initial=0) < extent:  # One pass shows the usual case.
        return None
    if -extent <= indices.min() and indices.max() < extent:
        return None
    first = np.argwhere((indices < -extent) | (indices >= extent))[0]
    origin = share.ranks.region(check.reads[0].grid).origin
    return int(indices[tuple(first)]), tuple((first + origin).tolist())


def displacements(share: Share, statement: Lookup, blocks: Sequence[Block]) -> Displacements:
    """How far the requests reach, on any rank. All must ask."""
    requests, grid = statement.requests, statement.reads[0].grid
    places, own = _places(share, requests), [Displacement(), Displacement()]
    for axis, index in indices_of(statement, blocks).items():
        if axis in statement.crossing_axes:
            points, at = np.broadcast_arrays(_in_range(index, grid[axis]), places[axis])
            if statement.count is not None:
                matters = np.ravel_multi_index(places, requests) < statement.count
                points, at = (np.broadcast_to(x, matters.shape)[matters] for x in (points, at))
            own[axis - 1] = Displacement.of(points, at, (grid[axis], requests[axis]))
    down, across = map(Displacement.covering, zip(*share.world.everyones(own), strict=True))
    return down, across


def indices_of(statement: Lookup, blocks: Sequence[Block]) -> dict[int, Integers]:
    own = blocks[len(statement.reads) - len(statement.axes) :]
    return {axis: block.values for axis, block in zip(statement.axes, own, strict=False)}


def named_points(
    share: Share, statement: Lookup, indices: dict[int, Integers], grid: Triple
) -> Integers:
    """The (z, y, x) in the array that each of this rank's points of a `grid` names."""
    extents, places = statement.reads[0].grid, _places(share, grid)
    points = np.empty((3, *share.ranks.region(grid).shape), np.int32)
    for axis, extent in enumerate(extents):
        points[axis] = _in_range(indices.get(axis, places[axis]), extent)
    return points.reshape(3, -1)


def by_holder(share: Share, grid: Triple, points: Integers) -> list[Any]:
    """For each rank, which of these points of a grid it holds the first copy of."""
    if share.world.size == 1:
        return [slice(None)]
    rows, columns = (share.ranks.split(grid, axis).owners(points[axis]) for axis in (1, 2))
    holders = rows * share.ranks.ranks[2] + columns
    return [np.flatnonzero(holders == rank) for rank in range(share.world.size)]


def _places(share: Share, grid: Triple) -> tuple[Integers, ...]:
    region = share.ranks.region(grid)
    return np.ix_(*(at + np.arange(n) for at, n in zip(region.origin, region.shape, strict=True)))


def _in_range(indices: Integers, extent: int) -> Integers:
    return np.asarray(np.clip(np.where(indices < 0, indices + extent, indices), 0, extent - 1))
