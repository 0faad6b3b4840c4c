"""The tree and the transfers between blocks, against a plain quadtree and plain geometry."""

from itertools import product

import numpy as np
import pytest

import emu
from apps.sedov.amr import transfer, tree
from apps.sedov.amr.geometry import Geometry

SLOTS = 400
INNER = slice(2, -2), slice(2, -2)


def quadtree_levels(wanted, finest, is_periodic):
    """Split blocks one by one. A block that is split needs its parent's neighbours to exist."""
    split = set()

    def require(level, row, column):
        if level == 0 or (parent := (level - 1, row // 2, column // 2)) in split:
            return
        split.add(parent)
        rows, columns = (n >> (finest - parent[0]) for n in wanted.shape)
        for y, x in product(*(range(at - 1, at + 2) for at in parent[1:])):
            if is_periodic or (0 <= y < rows and 0 <= x < columns):
                require(parent[0], y % rows, x % columns)

    for (y, x), level in np.ndenumerate(wanted):
        require(level, y >> (finest - level), x >> (finest - level))
    levels = np.zeros_like(wanted)
    for y, x in np.ndindex(wanted.shape):
        levels[y, x] = sum(
            (n, y >> (finest - n), x >> (finest - n)) in split for n in range(finest)
        )
    return levels


def scattered(geometry, seed):
    """A few points that want a level of their own. One is a corner that wants the finest."""
    random, shape = np.random.default_rng(seed), geometry.map_shape
    wanted = random.integers(0, geometry.finest + 1, shape) * (random.random(shape) < 0.01)
    wanted[-(seed % 2), -1] = geometry.finest
    return wanted


def mesh(device, geometry, wanted):
    levels = tree.balanced(device, geometry, device.array(wanted, format="int32"))
    return *tree.numbered(device, geometry, levels, SLOTS), tree.count_leaves(
        device, geometry, levels
    )


def centres(geometry, blocks):
    """The y and x of each cell of a stack, in finest cells. Ghost cells may be outside."""
    width = 2 ** (geometry.finest - blocks.level.gather())
    y, x = np.ix_(*(np.arange(-2, n + 2) + 0.5 for n in geometry.block))
    return np.broadcast_arrays(
        blocks.row.gather() * geometry.block[0] + y[..., None] * width,
        blocks.column.gather() * geometry.block[1] + x[..., None] * width,
    )


@pytest.mark.parametrize("is_periodic", [True, False])
def test_balancing_gives_the_plain_quadtree_and_each_leaf_a_slot(is_periodic):
    geometry, device = Geometry.of((256, 384), 5, is_periodic=is_periodic), emu.Device("host")
    for seed in range(4):
        wanted = scattered(geometry, seed)
        maps, blocks, leaves = mesh(device, geometry, wanted)
        levels, slots = (array.gather() for array in maps)
        np.testing.assert_array_equal(levels, quadtree_levels(wanted, 4, is_periodic))
        painted = np.full_like(slots, -1)
        for slot, (level, y, x) in enumerate(np.transpose([a.gather() for a in blocks])):
            if slot < int(leaves):
                painted[y : y + (16 >> level), x : x + (16 >> level)] = slot
        np.testing.assert_array_equal(slots, painted)


@pytest.fixture
def two_meshes():
    """Blocks of 6 x 8 cells. The second mesh is finer in some places and coarser in others."""
    geometry, device = Geometry.of((144, 256), 4, is_periodic=False), emu.Device("host")
    old = mesh(device, geometry, scattered(geometry, 1))
    levels = old[0].level.gather()
    new = mesh(device, geometry, np.clip(levels + np.where(np.arange(32) < 12, 1, -1), 0, 3))
    assert set(np.unique(new[0].level.gather() - levels)) == {-1, 0, 1}
    return device, geometry, old, new


def test_regridding_conserves_a_rough_field_and_keeps_it_positive(two_meshes):
    device, geometry, old, new = two_meshes
    rough = device.array(np.random.default_rng(0).random(geometry.stack_shape(SLOTS)) ** 8)
    before = transfer.filled(rough, transfer.located(device, geometry, old[1], old[0]))
    after = transfer.regridded(before, transfer.located(device, geometry, new[1], old[0]))

    def total(field, maps):
        return field.gather()[INNER].mean((0, 1))[maps.slot.gather()].mean()

    assert total(after, new[0]) == pytest.approx(total(rough, old[0]), rel=1e-14)
    assert after.gather()[INNER].min() >= 0


def test_ghost_cells_and_new_cells_are_exact_for_a_linear_field(two_meshes):
    device, geometry, old, new = two_meshes
    y, x = centres(geometry, old[1])
    bare = np.full(y.shape, 1e6)
    bare[INNER] = (3 * y - 5 * x)[INNER]
    before = transfer.filled(device.array(bare), transfer.located(device, geometry, old[1], old[0]))
    after = transfer.regridded(before, transfer.located(device, geometry, new[1], old[0]))
    for field, (_, blocks, leaves) in ((before, old), (after, new)):
        y, x = centres(geometry, blocks)
        is_judged = (abs(y - 72) < 56) & (abs(x - 128) < 112) & (np.arange(SLOTS) < int(leaves))
        np.testing.assert_allclose(field.gather()[is_judged], (3 * y - 5 * x)[is_judged], atol=1e-9)
