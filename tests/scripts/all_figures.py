"""Print the bits and cycles of every application on every machine, and of random programs.

A refactoring must not change a line. From an empty folder, at each of two commits:

    PYTHONPATH=REPO:REPO/io:REPO/tests python REPO/tests/scripts/all_figures.py apps programs
"""

import contextlib
import hashlib
import io
import random
import sys
import warnings
from functools import partial
from itertools import product

import numpy as np

import emu
from emu.machines.catalogue import machine_names
from support.application_cases import CASES, CORES, results, run
from support.random_programs import RandomProgram

PROGRAMS = 400
FIGURES = "cores cycles link_words flops bytes_per_core transfer_seconds joules methods"
VARIANTS = [
    ("swe", "--format f32x2"),
    ("swe", "--format f16 --rounding stochastic"),
    ("gemm", "--method ozaki1"),
    ("gemm", "--method ozaki2"),
    ("gemm", "--method f16x3"),
    ("fft", "--real"),
    ("fft", "--format f32x2"),
    *((app, "--estimate") for app in CASES),
]


def application(app, flags):
    with contextlib.redirect_stdout(io.StringIO()):
        summary = run(app, f"{CASES[app]} {flags} --out run --force")
    return summary, [] if summary.estimate else results(app, "run")


def program(seed):
    rng = random.Random(seed)
    machine = rng.choice(["host", "host", "wse2", "wse3", "wse3", "blackhole", "wormhole", "groq"])
    options = rng.choice(
        [{}, {}, {}, {"format": "f32x2"}, {"format": "f32", "rounding": "stochastic"}]
    )
    if machine not in ("host", "groq"):
        options["cores"] = rng.choice([None, "2x1", "2x2"])
        options["engine"] = rng.choice(["fast", "fast", "cycle"])
    methods = ["native"] * 4 + ([] if "rounding" in options else ["ozaki2", "f16x3"])
    device = emu.Device(machine, **options)
    device.zeros((9, 9))
    arrays = RandomProgram(device, seed, methods).record()
    device.run()
    values = [array.gather() for array in arrays]
    return device.report(), values


def cases(kinds):
    if "apps" in kinds:
        for app, machine, engine in product(CASES, machine_names(), ("fast", "cycle")):
            flags = f"--machine {machine} --cores {CORES.get(machine, '3x3')} --engine {engine}"
            yield f"{app} {flags}", partial(application, app, flags)
        for (app, flags), machine in product(VARIANTS, ("host", "wse3", "blackhole", "groq")):
            flags += f" --machine {machine}"
            yield f"{app} {flags}", partial(application, app, flags)
    if "programs" in kinds:
        yield from ((f"program {seed}", partial(program, seed)) for seed in range(PROGRAMS))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, case in cases(sys.argv[1:]):
        try:
            summary, arrays = case()
        except emu.WaferbenchError as error:
            print(f"{name}: refused: {str(error).splitlines()[0]}", flush=True)
            continue
        bits = hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays))
        figures = [getattr(summary, figure) for figure in FIGURES.split()]
        print(f"{name}: {bits.hexdigest()[:16]} {figures}", flush=True)
