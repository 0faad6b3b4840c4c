"""Matrix products on one core: beside SciPy's BLAS, and with f16 sums beside NumPy's float16."""

import numpy as np
from scipy.linalg import get_blas_funcs
from threadpoolctl import threadpool_limits

import emu
from benchmarks.measure import best_of, device_seconds, verdict, wall_seconds

CASES = ((512, "f64"), (1024, "f64"), (2000, "f64"), (1024, "f32"), (2000, "f32"))
F16_SIZE = 384
ROUNDS = 7


def main() -> None:
    for size, format in CASES:
        with threadpool_limits(1):
            times = _beside_blas(size, format)
        ratio = verdict(times["peer"] / times["ours"], at_least=0.8)
        print(f"  {size:>4} {format}  SciPy {2e-9 * size**3 / times['peer']:5.1f} GFlop/s  {ratio}")
    times = _beside_float16()
    rate, ratio = 2e-9 * F16_SIZE**3 / times["peer"], times["peer"] / times["ours"]
    print(f"  {F16_SIZE:>4} f16  NumPy {rate:5.2f} GFlop/s  {verdict(ratio, at_least=20)}")


def _beside_blas(size: int, format: str) -> dict[str, float]:
    a, b = np.random.default_rng(0).random((2, size, size), f"float{format[1:]}")
    gemm = get_blas_funcs("gemm", (a, b))
    # The transposes are in Fortran's order, so that SciPy copies nothing.
    return _compare(emu.Device("host", format=format), a, b, lambda: gemm(1, b.T, a.T).T, 1e-5)


def _beside_float16() -> dict[str, float]:
    a, b = np.random.default_rng(0).random((2, F16_SIZE, F16_SIZE)).astype(np.float16)

    def loop() -> np.ndarray:
        total = np.zeros_like(a)
        for k in range(F16_SIZE):
            total += a[:, k, None] * b[k]
        return total

    # NumPy rounds each product too, where the machine's multiply-add is fused.
    return _compare(emu.Device("wse3", format="f16", cores=(16, 16)), a, b, loop, 1e-2)


def _compare(device, a, b, peer, tolerance: float) -> dict[str, float]:
    left, right = device.array(a), device.array(b)
    np.testing.assert_allclose((left @ right).gather(), peer(), rtol=tolerance)
    rivals = {
        "ours": lambda: device_seconds(device, lambda: left @ right),
        "peer": lambda: wall_seconds(peer),
    }
    return best_of(rivals, ROUNDS)
