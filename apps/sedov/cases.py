"""The two problems, as the RAPTOR paper (SC'25) runs them in Flash-X."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apps.sedov.scheme import GAMMA, Gas
from waferio.array_files import Box

Values = NDArray[np.float64]

BLAST_RADIUS = 0.013671875
AMBIENT_PRESSURE = 1e-5

_SEDOV_ALPHA = 0.984  # For a cylindrical blast with gamma = 1.4 (Kamm and Timmes, 2007).


@dataclass(frozen=True)
class Case:
    name: str
    boundary: str
    cfl: float
    end: float
    steps_per_cell: float  # Along the longer side: measured at 128 x 128, for estimates.
    shape: tuple[int, int] = (1, 1)

    @property
    def spacing(self) -> tuple[float, float]:
        return 1 / self.shape[0], 1 / self.shape[1]

    @property
    def expected_steps(self) -> int:
        return math.ceil(self.steps_per_cell * max(self.shape))

    @property
    def similarity_radius(self) -> float:
        """Of the shock at the end, for unit energy and density."""
        return float((self.end**2 / _SEDOV_ALPHA) ** 0.25)

    def radii(self, box: Box) -> Values:
        y, x = self._centres(box)
        return np.asarray(np.hypot(y - 0.5, x - 0.5))

    def start(self, box: Box) -> Gas:
        y, x = self._centres(box)
        zeros = np.zeros(np.broadcast_shapes(y.shape, x.shape))
        if self.name == "sod":
            density, pressure = (np.where(x < 0.5, 1.0, right) for right in (0.125, 0.1))
            return Gas(zeros + density, zeros, zeros, zeros + pressure / (GAMMA - 1))
        radius, cells = self._blast
        inside = math.prod(self.shape) / cells
        energy = np.where(self.radii(box) <= radius, inside, AMBIENT_PRESSURE / (GAMMA - 1))
        return Gas(zeros + 1, zeros, zeros, energy)

    @cached_property
    def _blast(self) -> tuple[float, int]:
        """Its cells share an energy of exactly 1. On a coarse grid they are the nearest ones."""
        reaches = ((n // 2, math.ceil(BLAST_RADIUS * n) + 1, n) for n in self.shape)
        radii = self.radii(tuple(slice(max(0, m - r), min(n, m + r + 1)) for m, r, n in reaches))
        radius = max(BLAST_RADIUS, float(radii.min()) * (1 + 1e-9))
        return radius, int((radii <= radius).sum())

    def _centres(self, box: Box) -> tuple[Any, ...]:
        axes = zip(box, self.shape, strict=True)
        return np.ix_(*((np.arange(*part.indices(n)) + 0.5) / n for part, n in axes))


CASES = {
    "sedov": Case("sedov", "periodic", cfl=0.45, end=0.05, steps_per_cell=1.67),
    "sod": Case("sod", "outflow", cfl=0.3, end=0.175, steps_per_cell=1.27),
}
