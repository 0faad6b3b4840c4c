"""A small case of each application, and the arrays that it writes."""

import h5py
import netCDF4
import numpy as np

from support.applications import application
from support.swe import records, swe

PARTS = np.real, np.imag
CASES = {
    "swe": "--nx 18 --ny 12 --steps 3 --form scaled --no-reference",
    "stencil": "--shape 20x18 --steps 3 --no-reference",
    "fft": "--shape 12x18 --no-reference",
    "gemm": "--shape 20x33x18 --no-reference",
    "xtx": "--shape 40x10 --components 2 --no-reference",
    "qubo": "--size 12 --agents 10 --steps 4 --rounds 1",
    "solve": "--shape 12x10 --method multigrid --iterations 2",
    "sedov": "--nx 9 --ny 4 --case sod --no-reference",
}
CORES = {"groq": "1x1", "groqnode": "2x2"}


def run(app, flags):
    return swe(flags) if app == "swe" else application(app, flags)


def results(app, folder):
    if app == "swe":
        return [records(folder)]
    if app == "sedov":
        with netCDF4.Dataset(f"{folder}/fields.nc") as file:
            return [each[:].data for each in file.variables.values()]
    with h5py.File(f"{folder}/result.h5") as file:
        stored = [each[()] for each in file.values() if isinstance(each, h5py.Dataset)]
    return [part(each) for each in stored if each.dtype.kind in "fiuc" for part in PARTS]
