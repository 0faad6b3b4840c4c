"""The values of operations that only move points."""

from collections.abc import Sequence

import numpy as np

from emu.ir.operations import Slice, Swap, Take, Transpose
from emu.plan.steps import swap as swapped
from emu.targets.host.boxes import Subarray, fetch, redistribute
from emu.targets.host.share import Share
from precision.kernel.block import Block


def take(share: Share, statement: Take, blocks: Sequence[Block], key: int) -> None:
    source, target = _operands(share, statement, blocks)
    wanted = target.box.along(statement.axis, statement.index, 1)
    redistribute(share.world, Subarray(wanted.origin, target.values), source)


def swap(share: Share, statement: Swap | Transpose, blocks: Sequence[Block], key: int) -> None:
    order = swapped((0, 1, 2), statement.axis) if isinstance(statement, Swap) else (0, 2, 1)
    sources = map(share.source, statement.reads, blocks)
    targets = map(share.target, statement.writes, blocks[len(statement.reads) :])
    for source, target in zip(sources, targets, strict=True):
        redistribute(share.world, target, source.transposed(order))


def slice_points(share: Share, statement: Slice, blocks: Sequence[Block], key: int) -> None:
    source, target = _operands(share, statement, blocks)
    axis, index_map = statement.axis, statement.index_map
    points = target.origin[axis] + np.arange(target.box.shape[axis])
    levels = (statement.writes if index_map.folds else statement.reads)[0].grid[0]
    # `index` gives the source's level and point for each level and point of the result.
    along = (index_map.start + index_map.step * points[None]) // index_map.repeats
    index = np.ogrid[: target.box.shape[0], :1][0], along
    if index_map.folds:
        index = np.zeros((1, 1), int), index[0] + levels * points
    elif index_map.unfolds:
        index = points[None] % levels, points[None] // levels
    low, high = (index[1].min(), index[1].max() + 1) if points.size else (0, 0)
    wanted = target.box.along(0, 0, statement.reads[0].grid[0]).along(axis, low, high - low)
    values = fetch(share.world, source, wanted)
    if axis == 0:
        target.values[...] = values[index[1][0] - low]
    else:
        picked = np.moveaxis(values, axis, 1)[index[0], index[1] - low]
        np.moveaxis(target.values, axis, 1)[...] = picked


def _operands(
    share: Share, statement: Take | Slice, blocks: Sequence[Block]
) -> tuple[Subarray, Subarray]:
    return share.source(statement.reads[0], blocks[0]), share.target(statement.writes[0], blocks[1])
