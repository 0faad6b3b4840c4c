"""The values of matrix products, in the plan's order. Ranks fetch a panel of terms at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Product, VectorProduct
from emu.ir.split import Split
from emu.plan.products import panel_width
from emu.plan.steps import along
from emu.targets.host import blas, matrix_unit, thin_products
from emu.targets.host.boxes import Box, Subarray, fetch, redistribute
from emu.targets.host.reductions import order_of, tree_in_use
from emu.targets.host.share import Share
from precision.kernel.block import Block
from precision.kernel.chains import Chains, Rotation
from precision.kernel.compiled import Region
from precision.kernel.fold import fold_block

_TERMS_AT_ONCE = 256


def multiply(share: Share, statement: Product, blocks: Sequence[Block], key: int) -> None:
    if statement.algorithm == "stationary":
        thin_products.multiply_stationary(share, statement, blocks, key)
        return
    count, grid, depth = len(statement.writes), statement.writes[0].grid, statement.depth
    factors = list(map(share.source, statement.reads, blocks))
    left, right = factors[:count], factors[count:]
    targets = list(map(share.target, statement.writes, blocks[len(factors) :]))
    sizes = grid[1], depth, grid[2]
    if statement.is_transposed:
        second = left[0] if statement.is_symmetric else right[0]
        blas.multiply_transposed(share, left[0], second, targets[0], sizes)
        return
    if statement.algorithm is None:
        blas.multiply(share, (left[0], right[0]), targets[0], sizes)
        return
    box, strides = targets[0].box, (grid[1] * grid[2], grid[2], 1)
    rotation = _cannon_rotation(share, statement, box)
    if statement.operation.is_product:
        matrix_unit.multiply(share.world, statement, (left[0], right[0]), targets[0], rotation)
        return
    first = int(np.dot(box.origin, strides))
    chains = Chains(statement.operation, box.shape[1:], key, first, strides, rotation)
    for lap in range(2 if rotation else 1):
        for start in range(0, depth, _TERMS_AT_ONCE):
            terms = start, min(_TERMS_AT_ONCE, depth - start)
            rows = [fetch(share.world, word, box.along(2, *terms)) for word in left]
            columns = [fetch(share.world, word, box.along(1, *terms)) for word in right]
            if all(box.shape):
                panels = [word[0] for word in rows], [word[0] for word in columns]
                chains.add(*panels, start, second_lap=lap == 1)
    for target, sums in zip(targets, chains.sums, strict=True):
        target.values[0] = sums


def multiply_vector(
    share: Share, statement: VectorProduct, blocks: Sequence[Block], key: int
) -> None:
    """Multiply a matrix and a vector. Each rank sums all tiles for its share of the result."""
    axis, grid, world = statement.axis, statement.reads[0].grid, share.world
    matrix, vector = map(share.source, statement.reads, blocks)
    target = share.target(statement.writes[0], blocks[2])
    if statement.tree is None:
        vector = vector.transposed((0, 2, 1))
        factors = (matrix, vector) if axis == 2 else (vector, matrix)
        sizes = (grid[1], grid[2], 1) if axis == 2 else (1, grid[1], grid[2])
        blas.multiply(share, factors, target, sizes)
        return
    other, tiles = 3 - axis, share.tiles(axis, grid[axis])
    elements, strides = Split(grid[other], world.size), (grid[1] * grid[2], grid[2], 1)
    box = Box(shape=grid).along(other, elements.start(world.rank), elements.size(world.rank))
    weights = fetch(world, vector, Box(shape=statement.reads[1].grid)).reshape(1, -1)
    terms = np.moveaxis(fetch(world, matrix, box)[0], axis - 1, 0)
    totals = Block(along(box.shape, axis, tiles.parts), target.values.dtype)
    for tile in range(tiles.parts if all(box.shape) else 0):
        span = slice(tiles.start(tile), tiles.start(tile + 1))
        first = int(np.dot(box.along(axis, span.start, 1).origin, strides))
        shape = (1, box.shape[other])
        chains = Chains(statement.operation, shape, key, first, (strides[0], 0, strides[other]))
        chains.add([weights[:, span]], [terms[span]], 0)
        np.moveaxis(totals.values[0], axis - 1, 0)[tile] = chains.sums[0, 0]
    order = order_of(tree_in_use(share, statement.tree), tiles)
    region = Region(box.origin, totals.shape, grid)
    state = np.zeros((order.slots, *along(box.shape, axis, 1)), totals.dtype)
    fold_block(statement.addition, totals, region, axis, order.joining_steps(), state, key)
    redistribute(world, target, Subarray(box.origin, state[order.total]))


def _cannon_rotation(share: Share, statement: Product, box: Box) -> Rotation | None:
    if statement.algorithm != "cannon" or share.placement is None:
        return None
    count, grid = share.placement.rows, statement.writes[0].grid
    width = panel_width(statement.operation, statement.depth, count)

    def starts(axis: int) -> NDArray[np.int64]:
        indices = box.origin[axis] + np.arange(box.shape[axis])
        edges = share.tiles(axis, grid[axis]).edges()
        return width * (np.searchsorted(edges, indices, "right") - 1)

    return Rotation(starts(1), starts(2), count * width)
