"""The values of a scan: the compiled kernel on each layer, and the ranks in turn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emu.ir.operations import Scan
from emu.plan.steps import along
from emu.targets.host.share import Share
from precision.kernel.block import Block
from precision.kernel.compiled import CompiledKernel, Fault, Region


def scan(
    share: Share, statement: Scan, kernel: CompiledKernel, blocks: Sequence[Block], key: int
) -> Fault | None:
    axis, grid, count = statement.axis, statement.writes[0].grid, len(statement.writes)
    ranks, comm, region = share.ranks, share.world.comm, share.ranks.region(grid)
    if not all(region.shape):
        return None
    direction = -1 if statement.reverse else 1
    split, mine = ranks.split(grid, axis), ranks.part(grid, axis)
    before, after = (
        ranks.peer(axis, part) if 0 <= part < split.parts and split.size(part) else None
        for part in (mine - direction, mine + direction)
    )
    initial = [block.values for block in blocks[:count]]
    layers = [Block(along(block.shape, axis, 1), block.dtype) for block in blocks]
    carried = initial if before is None else comm.recv(source=before)
    for layer, values in zip(layers, carried, strict=False):
        layer.values[...] = values
    fault = _sweep(statement, kernel, region, blocks, layers, key)
    if after is not None:
        comm.send([layer.values for layer in layers[:count]], after)
    return fault


def _sweep(
    statement: Scan,
    kernel: CompiledKernel,
    region: Region,
    blocks: Sequence[Block],
    layers: Sequence[Block],
    key: int,
) -> Fault | None:
    """Scan this rank's blocks. `layers` has one layer for each block, the carried values first."""
    axis, count, graph = statement.axis, len(statement.writes), statement.graph
    wholes = [np.moveaxis(block.values, axis, 0) for block in blocks]
    planes = [np.moveaxis(layer.values, axis, 0) for layer in layers]
    inputs = list(zip(planes[count:-count], wholes[count:-count], strict=True))
    outputs = list(zip(planes[:count], planes[-count:], wholes[-count:], strict=True))
    needs_position = graph.draws or bool(graph.index_axes)
    launch = None
    for at in range(region.shape[axis])[:: -1 if statement.reverse else 1]:
        index = region.origin[axis] + at
        if launch is None or needs_position:
            here = Region(along(region.origin, axis, index), layers[-1].shape, region.whole)
            launch = kernel.bind(here, layers[:-count], layers[-count:])
        for layer, whole in inputs:
            layer[0] = whole[at % len(whole)]
        if fault := launch(statement.numbers, key):
            return replace(fault, point=along(fault.point, axis, index))
        for carried, new, whole in outputs:
            whole[at] = carried[0] = new[0]
    return None
