"""Every application on every machine: the engines agree in bits, in link words and in cycles."""

import h5py
import netCDF4
import numpy as np
import pytest

import emu
from emu.machines.catalogue import machine_names
from jobs.targets import application_names
from support import assert_same_bits
from support.applications import application
from support.engines import assert_figures_agree
from support.swe import records, swe

PARTS = np.real, np.imag
CASES = {
    "swe": "--nx 18 --ny 12 --steps 3 --form scaled --no-reference",
    "stencil": "--shape 20x18 --steps 3 --no-reference",
    "fft": "--shape 12x18 --no-reference",
    "gemm": "--shape 20x33x18 --no-reference",
    "xtx": "--shape 40x10 --components 2 --no-reference",
    "qubo": "--size 12 --agents 10 --steps 4 --rounds 1",
    "sedov": "--nx 9 --ny 4 --case sod --no-reference",
}
CORES = {"groq": "1x1", "groqnode": "2x2"}
QUICK = ("host", "wse2", "groq")
NEED_F32 = ("xtx", "qubo", "sedov")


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


@pytest.mark.parametrize(
    "machine",
    [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in machine_names()],
)
@pytest.mark.parametrize("app", application_names())
def test_the_engines_agree(app, machine):
    if machine == "grayskull" and app in NEED_F32:
        with pytest.raises(emu.WaferbenchError, match="grayskull has no f32"):
            run(app, f"{CASES[app]} --machine {machine} --out refused")
        return
    flags = f"{CASES[app]} --machine {machine} --cores {CORES.get(machine, '3x3')}"
    fast, cycle = (run(app, f"{flags} --engine {e} --out {e}") for e in ("fast", "cycle"))
    if machine != "host":  # It has one engine and no cycles: this shows only that it runs.
        assert_figures_agree(fast, cycle)
        assert fast.cycles and (fast.link_words or fast.cores == (1, 1))
    pairs = list(zip(results(app, "fast"), results(app, "cycle"), strict=True))
    assert pairs
    for actual, expected in pairs:
        assert_same_bits(actual, expected)
