"""A tracer blows round a hill and mixes vertically, in the pattern of a weather model's step.

Advection is explicit and upwind. Mixing is implicit: a tridiagonal solve in each column, by two
scans within the core. The air's mask comes from --mask, or hill.nc, which is made if need be.
"""

from pathlib import Path

import netCDF4
import numpy as np
from pydantic import Field
from scipy.linalg import solve_banded

import emu
from waferio.array_files import open_array

COURANT = (0.1, 0.2, 0.4)  # Along z, y and x.
MIXING = 2.0  # Diffusivity times the step, over the square of the spacing.
BOUNDARY = ("fixed", "periodic", "periodic")


class Options(emu.Options):
    mask: Path | None = Field(None, description="A netCDF file with air(z, y, x): 1, or 0 in rock.")
    steps: int = Field(20, ge=1)


@emu.kernel
def plume(air):
    return emu.where(air & (emu.index(0) < 3) & (emu.index(2) < 8), 1.0, 0.0)


@emu.kernel
def advect(q, air):
    up = emu.where(air & air[-1, 0, 0], COURANT[0] * q[-1, 0, 0], 0.0)
    south = emu.where(air & air[0, -1, 0], COURANT[1] * q[0, -1, 0], 0.0)
    east = emu.where(air & air[0, 0, -1], COURANT[2] * q[0, 0, -1], 0.0)
    return q + (up - up[1, 0, 0]) + (south - south[0, 1, 0]) + (east - east[0, 0, 1])


@emu.kernel
def couplings(air):
    below = emu.where(air & air[-1, 0, 0], MIXING, 0.0)
    return below, below[1, 0, 0]


@emu.kernel
def eliminate(previous, q, below, above):
    ratio, partial = previous
    pivot = 1 + below + above - below * ratio
    return above / pivot, (q + below * partial) / pivot


@emu.kernel
def substitute(following, ratio, partial):
    return partial + ratio * following


def step(_, q):
    eliminated = device.scan(eliminate, (0.0, 0.0), advect(q, air), below, above)
    return device.scan(substitute, 0.0, *eliminated, reverse=True)


def write_hill(path):
    z, y, x = np.indices((12, 24, 32))
    with netCDF4.Dataset(path, "w") as file:
        for name, extent in zip("zyx", z.shape, strict=True):
            file.createDimension(name, extent)
        height = 8 * np.exp(-((y - 12) ** 2 + (x - 16) ** 2) / 30)
        file.createVariable("air", "i1", tuple("zyx"))[:] = z + 0.5 > height


def by_numpy(q, air, steps):
    faces = [air & np.roll(air, 1, axis) for axis in range(3)]
    faces[0][0] = False
    below = MIXING * faces[0].transpose(1, 2, 0).ravel()  # Column after column.
    above = np.roll(below, -1)
    for _ in range(steps):
        fluxes = [COURANT[axis] * faces[axis] * np.roll(q, 1, axis) for axis in range(3)]
        q = q + sum(flux - np.roll(flux, -1, axis) for axis, flux in enumerate(fluxes))
        columns = q.transpose(1, 2, 0)
        solved = solve_banded((1, 1), [-below, 1 + below + above, -above], columns.ravel())
        q = solved.reshape(columns.shape).transpose(2, 0, 1)
    return q


options = Options.from_args()
device = emu.Device.from_options(options)
path = options.mask or Path("hill.nc")
device.on_root(lambda: options.mask or path.exists() or write_hill(path))

mask = open_array(f"{path}:air")
air = device.read(mask.read, mask.shape, format="bool", boundary=BOUNDARY)
below, above = couplings(air)
start = plume(air)
tracer = device.repeat(options.steps, step, start)

if not options.estimate:
    expected = by_numpy(start.gather().astype(float), air.gather(), options.steps)
    error = np.linalg.norm(tracer.gather() - expected) / np.linalg.norm(expected)
    device.finish({"error": error}, {"Answer": f"{error:.2g} from NumPy and SciPy in f64"})
