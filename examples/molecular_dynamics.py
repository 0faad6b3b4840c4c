"""Lennard-Jones atoms in a periodic square, with cell lists that the device makes at every step.

A cell has a few slots, so forces are a stencil on the cells. An atom too many stops the run.
"""

import numpy as np

import emu

CELLS, SLOTS, CUTOFF, DT, STEPS = 6, 9, 2.5, 0.004, 20
BOX, ROW = CELLS * CUTOFF, 12  # The atoms start in so many rows and columns.


def pair_force(dx, dy, counts, where):
    """Between two atoms, if the pair `counts`. It serves both the kernel and NumPy."""
    square = dx * dx + dy * dy
    is_near = counts & (square > 0) & (square < CUTOFF**2)
    inverse = 1 / where(is_near, square, 1.0)
    size = where(is_near, 24 * inverse**4 * (2 * inverse**3 - 1), 0.0)
    return size * dx, size * dy


@emu.kernel
def add_forces(force, own, other):
    """On each slot, from one slot of the nine cells round it. Places count from a cell's corner."""
    (fx, fy), (x, y, _), (other_x, other_y, is_filled) = force, own, other
    for i in (-1, 0, 1):
        for j in (-1, 0, 1):
            dx, dy = x - other_x[i, j] - j * CUTOFF, y - other_y[i, j] - i * CUTOFF
            px, py = pair_force(dx, dy, is_filled[i, j], emu.where)
            fx, fy = fx + px, fy + py
    return fx, fy


@emu.kernel
def locate(place):
    """An atom's cell along one axis, and its place within that."""
    cell = emu.floor(place / CUTOFF)
    return emu.cast(cell, "int32") % CELLS, place - cell * CUTOFF


def forces(x, y):
    (column, local_x), (row, local_y) = locate(x), locate(y)
    cell = row * CELLS + column
    order = device.argsort(cell)
    in_order = cell[order]
    rank = device.arange(x.size) - device.searchsorted(in_order, in_order)
    slots = rank.at[order].set(rank), row, column

    empty = device.zeros((SLOTS, CELLS, CELLS))
    atoms = empty.at[slots].set(local_x), empty.at[slots].set(local_y), empty.at[slots].add(1) > 0

    def from_slot(slot, force):
        return add_forces(force, atoms, tuple(field[slot] for field in atoms))

    return tuple(own[slots] for own in device.repeat(SLOTS, from_slot, (empty, empty)))


def leapfrog(state, forces):
    x, y, vx, vy = state
    fx, fy = forces(x, y)
    vx, vy = vx + DT * fx, vy + DT * fy
    return x + DT * vx, y + DT * vy, vx, vy


def all_pairs(x, y):
    dx, dy = ((own[:, None] - own + BOX / 2) % BOX - BOX / 2 for own in (x, y))
    return tuple(own.sum(axis=1) for own in pair_force(dx, dy, True, np.where))


random = np.random.default_rng(0)
lattice = np.indices((ROW, ROW)).reshape(2, -1) * BOX / ROW
start = (*lattice + 0.04 * random.normal(size=lattice.shape), *random.normal(size=lattice.shape))

device = emu.Device.from_args()
end = device.repeat(
    STEPS, lambda _, state: leapfrog(state, forces), tuple(map(device.array, start))
)

if not device.options.estimate:
    expected = start
    for _ in range(STEPS):
        expected = leapfrog(expected, all_pairs)
    error = np.abs([own.gather() for own in end[2:]] - np.array(expected[2:])).max()
    text = f"the velocities are {error:.2g} from those of all pairs in NumPy"
    device.finish({"error": error}, {"Answer": text}, error=error)
