"""Operations whose results must not depend on the ranks. They are left in operations.npz."""

import sys
from pathlib import Path

import numpy as np

import emu
from emu.api.nesting import leaves
from emu.targets.host import fourier, products

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.random_operations import KINDS, case

SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 2)
NARROW = {"format": "f16", "rounding": "stochastic"}

# So that small arrays are cut into several panels.
fourier._PANEL_POINTS, fourier._LEAST_PENCILS, products._BLAS_PANEL = 40, 2, 5
results = {}


def keep(name, device, arrays):
    for number, array in enumerate(leaves(arrays)):
        results[f"{name} {number}"] = array.gather()
    results[f"{name} cycles"] = device.report().cycles or 0


@emu.kernel
def heat(t):
    return t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


for kind in KINDS:
    for seed in SEEDS:
        example, device = case(kind, seed), emu.Device("host")
        keep(f"{kind} {seed} host", device, example.record(device))
        engine = "fast" if seed else "cycle"
        device = emu.Device(cores=example.cores, engine=engine, **example.options, **NARROW)
        keep(f"{kind} {seed} wafer", device, example.record(device))

for machine in ("host", "wse2"):
    device = emu.Device(machine)
    keep(f"ones {machine}", device, device.fft(device.full((5, 3), 1.0)))
    device = emu.Device(machine)
    keep(f"back {machine}", device, device.irfft(device.rfft(device.array(range(1, 6))), length=5))

a, b = np.random.default_rng(0).normal(size=(2, 9, 40)) ** 5
for machine, cores in (("host", None), ("wse2", (3, 2))):
    for method, format in (("ozaki1", "f64"), ("ozaki2", "f64"), ("bf16x6", "f32")):
        device = emu.Device(machine, cores=cores)
        x, y = (device.array(each, format=format) for each in (a, b))
        product = device.matmul(x, y.T, method=method)
        product.gather()  # The next product's factor is then surveyed from the ranks' blocks.
        keep(f"{method} {machine}", device, [product, device.matmul(product, y, method=method)])
    device = emu.Device(machine, cores=cores, format="f32x2")
    product = device.array(a) @ device.array(b.T)
    keep(f"f32x2 {machine}", device, [product, device.sum(product), device.max(product, 0)])
device = emu.Device("host")
keep("blocks", device, device.array(np.tile(a, 3), format="mxfp4"))

# Blocks this large take several steps in a pass.
device = emu.Device("host")
t = device.random((600, 600), boundary=("periodic", 0.5))
keep("heat", device, device.repeat(19, lambda step, t: heat(t), t))

device, rows = emu.Device(cores=(2, 2)), np.random.default_rng(0).random((23, 6))
gram = device.stream(
    rows.__getitem__, rows.shape, 5, lambda x, s: s + x.T @ x, device.zeros((6, 6))
)
keep("stream", device, device.on_host(np.linalg.cholesky, gram, shapes=[(6, 6)]))

if device.is_root:
    np.savez("operations.npz", **results)
