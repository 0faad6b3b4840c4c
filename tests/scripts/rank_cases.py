"""Runs whose results must not depend on the ranks. They are left in the folder that is named."""

import sys
from pathlib import Path

import numpy as np

import emu
from apps.swe.options import parse
from apps.swe.run import run

RUNS = {
    "uneven": "--nx 37 --ny 23 --cores 5x3",
    "stochastic": "--nx 37 --ny 23 --form scaled --format f16 --rounding stochastic --cores 9x9",
    "tiny": "--nx 2 --ny 2 --output-every 2",
    "flat": "--nx 16 --ny 4 --output-every 2",
    "bump": "--init bump.nc --cores 2x2",
}


@emu.kernel
def radius_four(t):
    return sum(t[n, 0] + t[0, n] + t[n, -n] for n in range(-4, 5)) / 27 + 0.01 * emu.uniform()


def main(folder):
    for name, flags in RUNS.items():
        run(parse([*flags.split(), "--steps", "10", "--out", str(folder / name)]))
    device = emu.Device(cores=(5, 5), format="bf16", rounding="stochastic")
    arrays = []
    for boundary in ("periodic", ("odd", "outflow"), (1.5, "even")):
        t = device.random((10, 10), boundary=boundary)
        t = device.repeat(3, lambda step, t: radius_four(t), t)
        arrays += [t, device.sum(t), device.sum(t, 0), device.argmin(t)]
    values, cycles = [array.gather() for array in arrays], device.report().cycles
    if device.is_root:
        np.savez(folder / "script.npz", *values, cycles)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
