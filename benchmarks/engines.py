"""The fast engine's cycles beside the cycle engine's, on random programs that only move data."""

import random

import numpy as np

import emu

CASES = 400
KERNELS = [
    emu.kernel(lambda a, b, c, d: (a[0, 1, 0], b[0, -1, 0], c[0, 0, 1], d[0, 0, -1])),
    emu.kernel(lambda a, b, c, d: (a[0, 2, 0], b[0, -2, 0], c[0, 0, 2], d[0, 0, -2])),
    emu.kernel(lambda a, b, c, d: (a[0, 1, 0] + a[0, -1, 0] + a[0, 0, 1] + a[0, 0, -1], b, c, d)),
    emu.kernel(lambda a, b, c, d: (a[0, 1, 1] + a[0, -1, -1], b, c, d)),
]


def main() -> None:
    for title, is_changed in (("as shipped", False), ("slower links, free descriptors", True)):
        errors = np.abs([_error(random.Random(seed), is_changed) for seed in range(CASES)])
        print(
            f"  {title}: of {CASES}, {np.sum(errors == 0)} are equal, {np.sum(errors > 0.02)} "
            f"differ by over 2% and {np.sum(errors > 0.05)} by over 5%; "
            f"the worst by {errors.max():.1%}"
        )


def _error(rng: random.Random, is_changed: bool) -> float:
    columns, rows = rng.randint(2, 9), rng.randint(2, 9)
    shape = (
        rng.choice([2, 5, 14, 30, 120]),
        rng.randint(rows, 2 * rows),
        rng.randint(columns, 2 * columns),
    )
    changes = {"cycles_per_wavelet": rng.choice([2, 4, 8]), "descriptor_load_cycles": 0}
    options = {
        "machine": rng.choice(["wse2", "wse3"]),
        "wrap": rng.choice(["long", "folded"]),
        "set": changes if is_changed else {},
    }
    kernel, steps, boundary = (
        rng.choice(KERNELS),
        rng.choice([2, 8, 40]),
        rng.choice(["periodic", 0]),
    )
    cycles = []
    for engine in ("fast", "cycle"):
        device = emu.Device(engine=engine, cores=(columns, rows), estimate=True, **options)
        state = tuple(device.array(np.zeros(shape), boundary=boundary) for _ in range(4))
        device.repeat(steps, lambda step, state: kernel(*state), state)
        cycles.append(device.report().cycles)
    return cycles[0] / cycles[1] - 1
