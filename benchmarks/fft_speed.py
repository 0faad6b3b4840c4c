"""Fourier transforms on `host`, on one core, beside `scipy.fft`."""

import numpy as np
from scipy import fft

import emu
from benchmarks.measure import best_of, device_seconds, verdict, wall_seconds

CASES = (
    ("fft", (1 << 20,), "f64"),
    ("fft", (1024, 1024), "f64"),
    ("fft", (1000, 1500), "f32"),
    ("fft", (128, 128, 128), "f64"),
    ("fft", (256, 256, 256), "f32"),
    ("rfft", (2048, 2048), "f64"),
    ("rfft", (200, 200, 200), "f32"),
)
ROUNDS = 7


def main() -> None:
    for name, shape, format in CASES:
        times = _compare(name, shape, format)
        ratio = verdict(times["SciPy"] / times["ours"], at_least=0.8)
        size = "x".join(map(str, shape))
        print(f"  {name:<5}{size:<12} {format}  SciPy {times['SciPy'] * 1e3:6.1f} ms  {ratio}")


def _compare(name: str, shape: tuple[int, ...], format: str) -> dict[str, float]:
    real, imag = np.random.default_rng(0).random((2, *shape), f"float{format[1:]}")
    values = real if name == "rfft" else real + 1j * imag
    device, peer = emu.Device("host", format=format), getattr(fft, f"{name}n")
    ours, array = getattr(device, name), device.array(values)
    np.testing.assert_allclose(ours(array).gather(), peer(values), atol=1e-6 * values.size)
    rivals = {
        "ours": lambda: device_seconds(device, lambda: ours(array)),
        "SciPy": lambda: wall_seconds(lambda: peer(values)),
    }
    return best_of(rivals, ROUNDS)
