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
Cells = NDArray[Any]  # Indices along one axis.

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
    leaves_per_block: float  # Of an adaptive mesh, for each finest block across the domain.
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
        return self._radii_at(*self._cells(box))

    def start(self, box: Box) -> Gas:
        return self.start_at(*self._cells(box))

    def start_at(self, rows: Cells, columns: Cells) -> Gas:
        """The start in the cells that these indices name. They broadcast."""
        zeros = np.zeros(np.broadcast_shapes(rows.shape, columns.shape))
        if self.name == "sod":
            is_left = (columns + 0.5) / self.shape[1] < 0.5
            density, pressure = (np.where(is_left, 1.0, right) for right in (0.125, 0.1))
            return Gas(zeros + density, zeros, zeros, zeros + pressure / (GAMMA - 1))
        radius, cells = self._blast
        inside, is_inside = math.prod(self.shape) / cells, self._radii_at(rows, columns) <= radius
        return Gas(
            zeros + 1, zeros, zeros, np.where(is_inside, inside, AMBIENT_PRESSURE / (GAMMA - 1))
        )

    def disturbed(self, margin: int) -> tuple[range, ...]:
        """The rows and the columns that come within `margin` cells of a jump in the start."""
        reaches = (0.5, 0.0) if self.name == "sod" else (self._blast[0],) * 2
        halves = (
            math.ceil(reach * n) + margin for reach, n in zip(reaches, self.shape, strict=True)
        )
        return tuple(
            range(max(0, n // 2 - half), min(n, n // 2 + half))
            for n, half in zip(self.shape, halves, strict=True)
        )

    @cached_property
    def _blast(self) -> tuple[float, int]:
        """Its cells share an energy of exactly 1. On a coarse grid they are the nearest ones."""
        reaches = ((n // 2, math.ceil(BLAST_RADIUS * n) + 1, n) for n in self.shape)
        radii = self.radii(tuple(slice(max(0, m - r), min(n, m + r + 1)) for m, r, n in reaches))
        radius = max(BLAST_RADIUS, float(radii.min()) * (1 + 1e-9))
        return radius, int((radii <= radius).sum())

    def _cells(self, box: Box) -> tuple[Cells, ...]:
        axes = zip(box, self.shape, strict=True)
        return np.ix_(*(np.arange(*part.indices(n)) for part, n in axes))

    def _radii_at(self, rows: Cells, columns: Cells) -> Values:
        y, x = (rows + 0.5) / self.shape[0], (columns + 0.5) / self.shape[1]
        return np.asarray(np.hypot(y - 0.5, x - 0.5))


CASES = {
    "sedov": Case(
        "sedov", "periodic", cfl=0.45, end=0.05, steps_per_cell=1.67, leaves_per_block=11.5
    ),
    "sod": Case("sod", "outflow", cfl=0.3, end=0.175, steps_per_cell=1.27, leaves_per_block=18),
}
