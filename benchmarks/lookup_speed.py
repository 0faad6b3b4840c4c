"""Sparse products and gathers on `host`, on one core, beside SciPy and NumPy."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

import emu
from benchmarks.measure import best_of, device_seconds, verdict, wall_seconds

Work = Callable[[], object]

ROWS, SIDE, ROUNDS = 1_000_000, 1000, 9


def main() -> None:
    random = np.random.default_rng(0)
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    matrices = {
        "tridiagonal": sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(ROWS, ROWS)),
        "five-point": sparse.kronsum(line, line),
        "random": sparse.random_array((ROWS // 10,) * 2, density=3e-4, rng=random),
    }
    for format in ("f64", "f32"):
        for name, matrix in matrices.items():
            _product(name, sparse.csr_array(matrix, dtype=f"float{format[1:]}"), format)
        for shape in ((1000,), (ROWS,), (ROWS // 100, 100)):
            _gather(random.random(shape, f"float{format[1:]}"), format)


def _product(name: str, matrix: sparse.csr_array, format: str) -> None:
    values = np.random.default_rng(1).random(matrix.shape[1], matrix.dtype)
    device = emu.Device("host", format=format)
    left, right = device.sparse(matrix), device.array(values)
    np.testing.assert_allclose((left @ right).gather(), matrix @ values, atol=1e-4)
    _report(f"{name} product", format, device, lambda: left @ right, lambda: matrix @ values)


def _gather(values: np.ndarray, format: str) -> None:
    indices = np.random.default_rng(1).integers(len(values), size=ROWS * len(values) // values.size)
    device = emu.Device("host", format=format)
    table, at = device.array(values), device.array(indices, format="int32")
    np.testing.assert_array_equal(table[at].gather(), values[indices])
    name = f"gather from {'x'.join(map(str, values.shape))}"
    _report(name, format, device, lambda: table[at], lambda: values[indices])


def _report(name: str, format: str, device: emu.Device, ours: Work, peer: Work) -> None:
    rivals = {"ours": lambda: device_seconds(device, ours), "peer": lambda: wall_seconds(peer)}
    times = best_of(rivals, ROUNDS)
    ratio = verdict(times["peer"] / times["ours"], at_least=1)
    print(f"  {name:<24} {format}  peer {times['peer'] * 1e3:5.2f} ms  {ratio}")
