"""The measured benchmarks, each as the program that an application records for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import emu
from apps import fft, gemm, stencil
from apps.common import discard, uniform


@dataclass(frozen=True)
class Benchmark:
    """`record` takes the device, and then the row's `needs` and `may_have` by keyword."""

    record: Callable[..., object]
    needs: tuple[str, ...] = ("shape",)
    may_have: tuple[str, ...] = ()


def _chain_reduce(device: emu.Device, words: str) -> None:
    columns, rows = device.options.core_counts or (1, 1)
    if not words.isdecimal() or columns == rows == 1:
        raise emu.WaferbenchError("A chain needs a whole number of words=, and cores= such as 8x1.")
    shape, axis = (int(words), rows, columns), 2 if columns > 1 else 1
    vectors = device.read(uniform(shape, device.options.seed), shape)
    device.write(device.sum(vectors, axis, algorithm="chain", everywhere=False), discard)


def _product(form: str, algorithm: str, device: emu.Device, shape: str, **options: str) -> None:
    if shape.lower().count("x") != form.count("x"):
        raise emu.WaferbenchError(f"shape={shape} does not suit this benchmark. Give {form}.")
    gemm.record(device, shape=shape, algorithm=algorithm, **options)


def _seismic_stencil(device: emu.Device, shape: str, steps: str) -> None:
    """Its authors give the shape as x, y and z."""
    zyx = "x".join(shape.lower().split("x")[::-1])
    stencil.record(device, kernel="wave25", shape=zyx, steps=steps, boundary="fixed")


BENCHMARKS = {
    "gemm-cannon": Benchmark(partial(_product, "MxKxN", "cannon")),
    "gemm-summa": Benchmark(partial(_product, "MxKxN", "summa")),
    "gemv-allreduce": Benchmark(partial(_product, "MxK", "two-phase"), may_have=("group",)),
    "matvec": Benchmark(partial(_product, "MxK", "auto")),
    "chain-reduce": Benchmark(_chain_reduce, needs=("words",)),
    "fft": Benchmark(fft.record),
    "stencil-25pt": Benchmark(_seismic_stencil, needs=("shape", "steps")),
}
