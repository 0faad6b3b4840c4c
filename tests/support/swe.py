"""Running the shallow-water application in this process, and reading what it wrote."""

import itertools
import shlex

import netCDF4
import numpy as np

from apps.swe.options import parse
from apps.swe.run import run

_numbers = itertools.count()


def swe(flags):
    """The summary."""
    return run(parse(shlex.split(flags)))


def final_state(flags):
    folder = f"run-{next(_numbers)}"
    swe(f"{flags} --no-reference --out {folder}")
    return last_record(folder)


def last_record(folder):
    return records(folder)[-1]


def records(folder):
    """As [time, field, y, x]."""
    with netCDF4.Dataset(f"{folder}/fields.nc") as file:
        return np.stack([np.asarray(file[name][:]) for name in "uvp"], axis=1)


def recorded_steps(folder):
    with netCDF4.Dataset(f"{folder}/fields.nc") as file:
        return file["step"][:].tolist()


def write_state(path, state):
    with netCDF4.Dataset(path, "w") as file:
        for axis, extent in zip("yx", state[0].shape, strict=True):
            file.createDimension(axis, extent)
        for name, values in zip("uvp", state, strict=True):
            file.createVariable(name, "f8", ("y", "x"))[:] = values


def random_state(nx, ny):
    u, v, p = np.random.default_rng(1).normal(size=(3, ny, nx))
    return np.array([u, v, 50000 + 100 * p])
