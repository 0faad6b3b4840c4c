"""The formats in which a method holds the samples, multiplies them and merges the chunks."""

from dataclasses import dataclass
from typing import Any, Self

import emu
from apps.xtx.options import Settings
from precision.formats import F32, F32X2, F64, FloatFormat, float_format
from precision.products.methods import OZAKI
from precision.products.splitting import SPLITTINGS


@dataclass(frozen=True)
class Formats:
    """With two `words`, a sample is its value in `samples` and what that leaves of it."""

    method: str
    samples: FloatFormat
    sums: FloatFormat
    words: int = 1

    @classmethod
    def choose(cls, device: emu.Device, settings: Settings) -> Self:
        method, own = settings.method, float_format(device.format)
        if method in OZAKI:
            return cls(method, F64, F64) if device.has("f64") else cls(method, F32X2, F32X2, 2)
        if method in SPLITTINGS:
            return cls(method, F32, F32)
        sums = float_format(settings.accumulate) if settings.accumulate else _at_least_f32(own)
        return cls(method, own, sums)

    @property
    def work(self) -> str:
        """That of the centring and the merging."""
        return _at_least_f32(max(self.samples, self.sums, key=lambda each: each.precision)).name

    @property
    def product(self) -> dict[str, Any]:
        """The keywords of `matmul`."""
        return {"method": self.method, "accumulate": self.sums.name, "normwise": True}

    @property
    def roundoff(self) -> float:
        """Of a covariance, as a share of its two standard deviations."""
        bits = min(self.sums.precision, 2 * self.samples.precision)
        if rule := SPLITTINGS.get(self.method):
            bits = min(bits, float_format(rule.format).precision * (rule.level + 1))
        return 2.0**-bits

    def __str__(self) -> str:
        text = f"{self.samples.name} with sums in {self.sums.name}"
        return text if self.method == "native" else f"{text}, by {self.method}"


def _at_least_f32(format: FloatFormat) -> FloatFormat:
    return F32 if F32.contains(format) else format if format == F32X2 else F64
