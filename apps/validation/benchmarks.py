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
    if not (words.isdecimal() and device.options.core_counts):
        raise emu.WaferbenchError(f"words={words} is no count. Give a whole number, and cores.")
    shape = (int(words), *device.options.core_counts[::-1])
    vectors = device.read(uniform(shape, device.options.seed), shape)
    device.write(device.sum(vectors, axis=2, algorithm="chain", everywhere=False), discard)


def _seismic_stencil(device: emu.Device, shape: str, steps: str) -> None:
    """Its authors give the shape as x, y and z."""
    zyx = "x".join(shape.lower().split("x")[::-1])
    stencil.record(device, kernel="wave25", shape=zyx, steps=steps, boundary="fixed")


BENCHMARKS = {
    "gemm-cannon": Benchmark(partial(gemm.record, algorithm="cannon")),
    "gemm-summa": Benchmark(partial(gemm.record, algorithm="summa")),
    "gemv-allreduce": Benchmark(partial(gemm.record, algorithm="two-phase"), may_have=("group",)),
    "matvec": Benchmark(gemm.record),
    "chain-reduce": Benchmark(_chain_reduce, needs=("words",)),
    "fft": Benchmark(fft.record),
    "stencil-25pt": Benchmark(_seismic_stencil, needs=("shape", "steps")),
}
