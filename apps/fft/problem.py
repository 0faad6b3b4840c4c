"""A transform's input, and its program."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import Source, extents, on_root, open_inputs, parts_of, uniform
from apps.fft.options import Options
from precision.formats import F32, float_format
from waferio.array_files import ArrayFile, Box

DEFAULT_SHAPE = "64x64x64"

_FORWARD_POWERS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}


@dataclass(frozen=True)
class Problem:
    """`shape` is the input's, and `lengths` are those of the transforms along `axes`."""

    options: Options
    file: ArrayFile | None
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    lengths: tuple[int, ...]

    def record(self, device: emu.Device) -> tuple[emu.Array | emu.Complex, float]:
        """The result, and what the host multiplies it by.

        A format with less range than f32 gets its input scaled by a power of two, to the square
        root of its largest number, and divides by the length as it goes. So no value grows.
        """
        options, format = self.options, float_format(device.format)
        norm, shift, scale = options.norm, 0, 1.0
        if format.exponent_bits < F32.exponent_bits:
            file = None if device.options.estimate else self.file
            largest = on_root(file.largest) if file else 1.0
            shift = math.frexp(format.largest)[1] // 2 - math.frexp(largest)[1]
            power = _FORWARD_POWERS[norm] if options.inverse else 1 - _FORWARD_POWERS[norm]
            scale = math.ldexp(math.prod(self.lengths) ** power, -shift)
            norm = "backward" if options.inverse else "forward"
        parts = [device.read(partial(_scaled, each, shift), self.shape) for each in self._sources()]
        values = emu.Complex(*parts) if len(parts) == 2 else parts[0]
        if not options.real:
            return (device.ifft if options.inverse else device.fft)(values, self.axes, norm), scale
        if options.inverse:
            return device.irfft(values, self.axes, norm, length=self.lengths[-1]), scale
        return device.rfft(parts[0], self.axes, norm), scale

    def _sources(self) -> list[Source]:
        options, file = self.options, self.file
        if file is None:
            count = 1 if options.real and not options.inverse else 2
            return [partial(_centred, uniform(self.shape, options.seed, n)) for n in range(count)]
        return list(parts_of(file))


def pose(options: Options) -> Problem:
    to_real = options.real and options.inverse
    if options.length is not None and not (to_real and options.input):
        raise emu.WaferbenchError("--length goes with --real --inverse --input. Leave it out.")
    file = open_inputs([options.input], options)[0] if options.input else None
    if file and file.is_complex and options.real and not options.inverse:
        raise emu.WaferbenchError(f"{file.spec} is complex. Leave out --real, or add --inverse.")
    shape = list(file.shape if file else extents(options.shape or DEFAULT_SHAPE))
    given = list(map(int, options.axes.split(","))) if options.axes else range(len(shape))
    axes = tuple(each % len(shape) for each in given if -len(shape) <= each < len(shape))
    if len(set(axes)) != len(given):
        raise emu.WaferbenchError(
            f"--axes {options.axes} does not suit shape {tuple(shape)}. Name axes from 0 to "
            f"{len(shape) - 1}, each once."
        )
    lengths = [shape[axis] for axis in axes]
    if to_real and file:
        lengths[-1] = options.length or max(1, 2 * (lengths[-1] - 1))
    elif to_real:
        shape[axes[-1]] = lengths[-1] // 2 + 1
    return Problem(options, file, tuple(shape), axes, tuple(lengths))


def _centred(source: Source, box: Box) -> NDArray[Any]:
    return np.asarray(2 * source(box) - 1)


def _scaled(source: Source, shift: int, box: Box) -> NDArray[Any]:
    return np.asarray(np.ldexp(source(box), shift))
