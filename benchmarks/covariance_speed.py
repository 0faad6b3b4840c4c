"""A streamed covariance on one core, beside BLAS's syrk of the whole matrix; and its memory."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import get_blas_funcs
from threadpoolctl import threadpool_limits

import emu
from apps import xtx
from benchmarks.measure import best_of, run_app, verdict, wall_seconds

CASES = (
    *(((400_000, 100), "f64"), ((100_000, 500), "f64"), ((50_000, 1000), "f64")),
    *(((20_000, 2000), "f64"), ((50_000, 1000), "f32")),
)
ROUNDS = 5
MEMORY_SHAPE = (200_000, 50)


def main() -> None:
    for shape, format in CASES:
        with threadpool_limits(1):
            times = _beside_syrk(shape, format)
        rate = 1e-9 * shape[0] * shape[1] ** 2 / times["peer"]
        ratio = verdict(times["peer"] / times["computing"], at_least=0.8)
        whole = f"with loading {times['peer'] / times['whole']:.2f}x"
        print(
            f"  {shape[0]:>6} x {shape[1]:<4} {format}  syrk {rate:3.0f} GFlop/s {ratio}; {whole}"
        )
    small, large = (_peak_bytes(MEMORY_SHAPE[0] * each) for each in (1, 10))
    growth = verdict(large / small, at_most=1.1)
    print(f"  ten times the rows: {small / 1e6:.0f} to {large / 1e6:.0f} MB, {growth}")


def _beside_syrk(shape: tuple[int, int], format: str) -> dict[str, float]:
    samples = np.random.default_rng(0).random(shape, f"float{format[1:]}")
    syrk = get_blas_funcs("syrk", (samples,))

    def computing() -> float:
        device = emu.Device("host", format=format)
        assert abs(xtx.covariance(device, samples).matrix[0, 0] - 1 / 12) < 0.01
        return device.compute_seconds

    rivals = {
        "computing": computing,
        "whole": lambda: wall_seconds(computing),
        "peer": lambda: wall_seconds(lambda: syrk(1, samples.T)),  # In Fortran's order: no copy.
    }
    return best_of(rivals, ROUNDS)


def _peak_bytes(rows: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.npy"
        np.save(path, np.random.default_rng(0).random((rows, MEMORY_SHAPE[1])))
        return run_app("xtx", f"{path} --machine host --components 3").peak_bytes
