"""Runs in the cycle engine whose results must not depend on the ranks."""

import runpy
import sys
from pathlib import Path

import numpy as np

import emu
from apps.swe.options import parse
from apps.swe.run import run

folder = Path(sys.argv[1])
flags = "--engine cycle --trace --no-reference --steps 2 --machine wse3"
for name, more in {
    "long": "--nx 17 --ny 11 --cores 5x3 --wrap long --flip 1,1,south,3,9",
    "few_cores": "--nx 9 --ny 7 --cores 3x2 --form scaled --format f16 --rounding stochastic",
}.items():
    run(parse([*f"{flags} {more}".split(), "--out", str(folder / name)]))

sys.argv = ["halo_exchange.py", "--trace", "--out", str(folder / "by_hand")]
runpy.run_path(str(Path(__file__).parents[2] / "examples" / "halo_exchange.py"))

results = []
for engine in ("fast", "cycle"):
    device = emu.Device(cores=(4, 3), engine=engine, format="f16", rounding="stochastic")
    a = device.random((5, 7, 9))
    arrays = [device.all_to_all(a, 1), device.all_to_all(a, 2), device.take(a, 4, 1)]
    arrays += [device.sum(a, algorithm="tree"), device.sum(a, 2, algorithm="two-phase")]
    arrays += [device.max(a, everywhere=False)]
    results += [*(each.gather() for each in arrays), device.report().cycles]
try:
    run(parse(f"{flags} --nx 8 --ny 8 --cores 4x4 --cut 2,3,west --out {folder}.cut".split()))
except emu.DeadlockError as deadlock:
    results.append(np.frombuffer(str(deadlock).encode(), np.uint8))
if device.is_root:
    np.savez(folder / "script.npz", *results)
