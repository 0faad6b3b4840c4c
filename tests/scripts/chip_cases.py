"""Operations on systems of chips, which must not depend on the ranks. They go to chips.npz."""

import sys
from pathlib import Path

import numpy as np

import emu
from emu.api.nesting import leaves

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.random_operations import KINDS, case

MACHINE = sys.argv[1]
results = {}


def keep(name, device, arrays):
    for number, array in enumerate(leaves(arrays)):
        results[f"{name} {number}"] = array.gather()
    report = device.report()
    results[f"{name} figures"] = [report.cycles, report.link_words, *report.breakdown.values()]


a, b = np.random.default_rng(0).normal(size=(2, 9, 400))
for engine in ("fast", "cycle"):
    options = {"machine": MACHINE, "engine": engine, "format": "f16"}
    for kind in KINDS:
        example = case(kind, 0)
        more = example.options | {"cores": example.cores, "rounding": "stochastic"}
        device = emu.Device(**options, **more)
        keep(f"{kind} {engine}", device, example.record(device))
    for algorithm in ("summa", "cannon"):
        device = emu.Device(**options, cores=(2, 2))
        product = device.matmul(device.array(a), device.array(b.T), algorithm=algorithm)
        keep(f"{algorithm} {engine}", device, product)

if device.is_root:
    np.savez("chips.npz", **results)
