"""The formats and the parameters that suit a problem."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import emu
from apps.qubo.ising import Ising
from apps.qubo.options import Settings
from precision.formats import F32, F32X2, F64, FloatFormat, float_format

_HEAT = 0.06  # Kanao and Goto, 2022.
_LEAST_STEPS, _MOST_STEPS, _HALVINGS = 100, 4000, 3
_DENSE_FROM = 0.25
_LEAST_DENSE_SIZE = 129
_SMALL = 64  # Such a matrix has all its eigenvalues found.


@dataclass(frozen=True)
class Shape:
    """What the machine's formats and work depend on. Every coupling is a multiple of `unit`."""

    size: int
    entries: int
    greatest_force: float
    unit: float

    @classmethod
    def of(cls, ising: Ising) -> Self:
        fractions, exponents = np.frexp(ising.couplings.data[ising.couplings.data != 0])
        digits = np.ldexp(fractions, F64.precision).astype(np.int64)
        units = np.ldexp((digits & -digits).astype(np.float64), exponents - F64.precision)
        return cls(ising.size, len(digits), ising.greatest_force, float(units.min(initial=1.0)))

    @classmethod
    def complete(cls, size: int) -> Self:
        """That of a complete graph with weights of 1 and -1."""
        return cls(size, size * (size - 1), (size - 1) / 4, 0.25)

    def is_exact_in(self, format: FloatFormat) -> bool:
        """Whether every sum of a row's couplings is, whatever their signs."""
        most = min(self.unit * 2.0**format.precision, format.largest)
        return self.unit >= format.smallest_normal and self.greatest_force <= most


@dataclass(frozen=True)
class Formats:
    """How a machine holds a problem."""

    storage: str
    couplings: FloatFormat
    sums: FloatFormat

    @classmethod
    def choose(cls, device: emu.Device, shape: Shape, settings: Settings) -> Self:
        """Forces are added up in the couplings' own format if that is exact, or else wider."""
        state, is_discrete = float_format(device.format), "ballistic" not in settings.variant
        couplings = float_format(settings.couplings) if settings.couplings else state
        if couplings == F32X2 and settings.couplings:
            raise emu.WaferbenchError("Couplings cannot be in f32x2. Give --couplings f32.")
        is_same_in_f32 = state == F64 and is_discrete and shape.is_exact_in(F32)
        if not settings.couplings and (state == F32X2 or is_same_in_f32):
            couplings = F32
        sums = couplings
        if not (is_discrete and shape.is_exact_in(couplings)):
            is_wide = not F32.contains(couplings) or (state == F64 and not shape.is_exact_in(F32))
            sums = F64 if is_wide else F32
        is_dense = shape.size >= _LEAST_DENSE_SIZE and shape.entries >= _DENSE_FROM * shape.size**2
        storage = (
            settings.storage if settings.storage != "auto" else "dense" if is_dense else "sparse"
        )
        return cls(storage, couplings, sums)


@dataclass(frozen=True)
class Dynamics:
    """The equations' c, their longest dt, and their gamma."""

    gain: float = 1.0
    dt: float = 1.0
    heat: float = 0.0

    @classmethod
    def choose(cls, ising: Ising | None, settings: Settings) -> Self:
        """The fields count towards c as an extra spin's couplings would."""
        heat = _HEAT * settings.variant.startswith("heated")
        if ising is None:
            return cls(heat=heat)
        squares = float(np.square(ising.couplings.data).sum() + 2 * np.square(ising.fields).sum())
        gain = 0.5 * math.sqrt(max(1, ising.size - 1) / squares) if squares else 1.0
        # A longer step makes the stiffest mode swing from wall to wall.
        stable = min(1.0, 1.2 / math.sqrt(1 + gain * _stiffest(ising.couplings)))
        # Two digits, so that the last bits of an eigenvalue cannot count.
        return cls(gain, settings.dt or float(f"{stable:.2g}"), heat)


def steps_of(round_number: int, size: int, settings: Settings) -> int:
    """By default the first rounds are short, as an easy problem needs no more."""
    longest = min(_MOST_STEPS, _LEAST_STEPS + 2 * size)
    halvings = max(0, _HALVINGS - round_number // 2)
    return settings.steps or max(_LEAST_STEPS, longest >> halvings)


def rounded_for_exact_sums(couplings: Any, shape: Shape, sums: FloatFormat) -> Any:
    """To the last place of the largest sum. A discrete force then has no order of its terms."""
    if shape.is_exact_in(sums):
        return couplings
    place = math.frexp(shape.greatest_force)[1] + 1 - sums.precision
    rounded = couplings.copy()
    rounded.data = np.ldexp(np.trunc(np.ldexp(rounded.data, -place)), place)
    return rounded


def _stiffest(couplings: Any) -> float:
    """The largest eigenvalue of -J."""
    size = couplings.shape[0]
    if not couplings.count_nonzero():
        return 0.0
    if size <= _SMALL:
        return float(np.linalg.eigvalsh(-couplings.toarray())[-1])
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(-couplings, 1, which="LA", v0=start, tol=1e-2)[0][0])
