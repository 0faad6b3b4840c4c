"""A product's factors, and its program."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import Parts, Source, as_right_factor, extents, open_inputs, parts_of, uniform
from apps.gemm.options import Options
from precision.formats import IntegerFormat, any_format
from precision.products.methods import OZAKI
from waferio.array_files import ArrayFile, Box
from waferio.labels import NO_LABELS, Labels

DEFAULT_SHAPE = "512x512x512"

_EXACT_BITS = 80  # Of a reference for products that are as good as f64's own.


class Factor(NamedTuple):
    origin: str
    sources: tuple[Source, ...]  # Of its real part, and of any imaginary one.
    shape: tuple[int, ...]
    labels: Labels = NO_LABELS
    file: ArrayFile | None = None

    def read(self, device: emu.Device, format: str | None, shared_axis: int) -> Parts:
        read = partial(device.read, shape=self.shape, format=format, block_axis=shared_axis)
        real, *imaginary = map(read, self.sources)
        return emu.Complex(real, *imaginary) if imaginary else real


@dataclass(frozen=True)
class Problem:
    left: Factor
    right: Factor
    algorithm: str | None  # None leaves it to the compiler.
    options: Options

    @property
    def labels(self) -> Labels:
        """The left factor's rows, and the right one's columns."""
        sides = ((self.left, 0), (self.right, 1))
        kept = tuple(each.labels.dimension(axis) for each, axis in sides if len(each.shape) == 2)
        names = [each.name for each in kept if each.name]
        return Labels(kept) if len(set(names)) == len(names) > 0 else NO_LABELS

    @property
    def flops(self) -> int:
        """Those of the plain product, whatever the method does."""
        left, right = self.left, self.right
        terms = math.prod(left.shape + right.shape[1:])
        return 2 * terms * len(left.sources) * len(right.sources)

    @property
    def algorithm_name(self) -> str:
        """With a vector, `all-reduce` stands for the reduction that the compiler chooses."""
        sides = self.left.shape + self.right.shape
        if len(sides) == 4 and 1 not in sides:
            return self.algorithm or "summa"
        if self.algorithm in (None, "summa", "cannon", "stationary"):
            return "two-phase" if self.options.group else "all-reduce"
        return str(self.algorithm)

    def factors_format(self, device: emu.Device) -> str:
        method = self.options.method
        default = device.format if method == "native" else "f64" if method in OZAKI else "f32"
        return self.options.factors or default

    def record(self, device: emu.Device) -> Parts:
        names = {"method", "accumulate", "group", "unit", "slices", "moduli", "bits"}
        choices = self.options.model_dump(include=names)
        factors = self._read(device, self.factors_format(device))
        product: Parts = device.matmul(*factors, algorithm=self.algorithm, **choices)
        return product

    def record_at_least(self, device: emu.Device) -> Parts:
        """A program that needs no more memory than `record`'s, whatever the factors' values."""
        if self.options.method not in OZAKI:
            return self.record(device)
        product: Parts = device.matmul(*self._read(device, device.format))
        return product

    def reference(self, host: emu.Device, is_exact: bool) -> Parts:
        choices: dict[str, Any] = {"method": "ozaki2", "bits": _EXACT_BITS} if is_exact else {}
        product: Parts = host.matmul(*self._read(host, "f64"), **choices)
        return product

    def _read(self, device: emu.Device, format: str) -> tuple[Parts, Parts]:
        return self.left.read(device, format, -1), self.right.read(device, format, 0)


def pose(options: Options) -> Problem:
    left, right = _from_files(options) if options.a or options.b else _random(options)
    if not {len(left.shape), len(right.shape)} <= {1, 2} or left.shape[-1] != right.shape[0]:
        raise emu.WaferbenchError(
            f"{left.origin} has shape {left.shape} and {right.origin} has {right.shape}. Give "
            "matrices or vectors, with as many columns in --a as there are rows in --b."
        )
    return Problem(left, right, None if options.algorithm == "auto" else options.algorithm, options)


def _random(options: Options) -> list[Factor]:
    sizes = extents(options.shape or DEFAULT_SHAPE)
    if len(sizes) == 1:
        raise emu.WaferbenchError(f"--shape {options.shape} is one number. Give MxKxN, or MxK.")
    format, factors = any_format(options.factors or "f64"), []
    for stream, shape in enumerate((sizes[:2], sizes[1:])):
        source = uniform(shape, options.seed, stream)
        if isinstance(format, IntegerFormat):
            source = partial(_whole, source, format.largest + 1)
        factors.append(Factor("random", (source,), shape))
    return factors


def _whole(source: Source, count: int, box: Box) -> NDArray[Any]:
    return np.asarray(np.floor(source(box) * count))


def _from_files(options: Options) -> list[Factor]:
    if not (options.a and options.b) or options.shape:
        raise emu.WaferbenchError("Give both --a and --b, or else --shape alone.")
    left, right = open_inputs([options.a, options.b], options)
    files = left, as_right_factor(left, right) if len(left.shape + right.shape) <= 4 else right
    return [Factor(str(file.spec), parts_of(file), file.shape, file.labels, file) for file in files]
