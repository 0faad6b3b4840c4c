"""The main look-up of Monte Carlo neutron transport: a material's cross-section at an energy.

Each particle searches the grid of energies, and interpolates in the table of each nuclide.
"""

import numpy as np

import emu

PARTICLES, POINTS, NUCLIDES, MATERIALS = 20_000, 300, 5, 3

random = np.random.default_rng(0)
points = (
    np.r_[0, np.sort(random.choice(np.arange(1, 4096), POINTS - 2, replace=False)), 4096] / 4096
)
tables, densities = random.random((NUCLIDES, POINTS)), random.random((NUCLIDES, MATERIALS))
energies = random.random(PARTICLES, np.float32)
materials = random.integers(MATERIALS, size=PARTICLES)

device = emu.Device.from_args()
grid, microscopic, density, energy = map(device.array, (points, tables, densities, energies))
material = device.array(materials, format="int32")

upper = emu.kernel(emu.minimum)(device.searchsorted(grid, energy, side="right"), POINTS - 1)
lower = upper - 1
share = (energy - grid[lower]) / (grid[upper] - grid[lower])


def add_nuclide(nuclide, total):
    below, above = microscopic[nuclide, lower], microscopic[nuclide, upper]
    return total + density[nuclide, material] * (below + share * (above - below))


macroscopic = device.repeat(NUCLIDES, add_nuclide, device.zeros(PARTICLES))

if not device.options.estimate:
    each = [np.interp(energies, points, table) for table in tables]
    error = np.abs(macroscopic.gather() - (densities[:, materials] * each).sum(axis=0)).max()
    device.finish({"error": error}, {"Answer": f"{error:.2g} from NumPy's at most"}, error=error)
