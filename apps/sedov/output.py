"""The records of `fields.nc`, and what is measured on their way. Only rank 0 opens the file."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

import emu
from apps.sedov.cases import Case, Values
from apps.sedov.scheme import GAMMA, Gas
from waferio.fields import Contents, FieldsFile
from waferio.run_folder import FIELDS_FILE

_FIELDS = {
    "density": {"long_name": "density", "units": "kg m-3"},
    "u": {"long_name": "x velocity", "units": "m s-1"},
    "v": {"long_name": "y velocity", "units": "m s-1"},
    "pressure": {"long_name": "pressure", "units": "Pa"},
}
_LEVEL = {"level": {"long_name": "refinement level, from 0 for the coarsest", "units": "1"}}
SERIES = {
    "mass": {"long_name": "domain mean of density", "units": "kg m-3"},
    "energy": {"long_name": "domain mean of total energy", "units": "J m-3"},
}


class Output:
    def __init__(self, device: emu.Device, case: Case, has_levels: bool) -> None:
        self._device, self._case = device, case
        self._fields = _FIELDS | _LEVEL if has_levels else _FIELDS
        self._clock: dict[str, float] = {"step": 0, "time": 0.0}
        self._means = dict.fromkeys(SERIES, 0.0)
        self._rings = np.zeros((2, max(case.shape) + 1))  # By radius: density summed, and cells.

    @cached_property
    def file(self) -> FieldsFile:
        case = self._case
        attributes = {
            "title": f"Euler equations: {case.name}",
            "source": f"waferbench: {self._device.format}, {self._device.options.rounding}",
            "history": "Written by python -m apps.sedov; run.toml repeats the run.",
        }
        origin = case.spacing[0] / 2, case.spacing[1] / 2
        contents = Contents(case.shape, case.spacing, origin, attributes, self._fields, SERIES)
        return FieldsFile(self._device.folder / FIELDS_FILE, contents)

    def record(self, write: Callable[[Callable[..., None]], None], **clock: emu.Array) -> None:
        """Add a record. `write` gives its sink the slabs of the gas, and then of any level."""
        for name, value in clock.items():
            self._device.write(value, partial(self._note, name))
        write(self._take)

    def steps(self) -> int:
        """The steps up to the last record."""
        return self.file.steps[-1]

    def shock_radius(self) -> float:
        """Where the last record's density, averaged round the centre, is half way up its front."""
        totals, cells = self._rings[:, self._rings[1] > 0]
        radii = (np.flatnonzero(self._rings[1]) + 0.5) / max(self._case.shape)
        profile = totals / cells
        half = (profile.max() + 1) / 2
        last = min(int(np.flatnonzero(profile >= half).max(initial=0)), len(profile) - 2)
        return float(np.interp(half, profile[[last + 1, last]], radii[[last + 1, last]]))

    def close(self) -> None:
        if "file" in vars(self):
            self.file.close()

    def _note(self, name: str, rows: slice, value: Any) -> None:
        self._clock[name] = value.item()

    def _take(self, rows: slice, *slabs: Values) -> None:
        gas, shape = Gas(*(each.astype(np.float64) for each in slabs[:4])), self._case.shape
        if rows.start == 0:
            self.file.begin()
            self._means, self._rings[:] = dict.fromkeys(SERIES, 0.0), 0
        with np.errstate(all="ignore"):
            u, v = gas.momentum_x / gas.density, gas.momentum_y / gas.density
            pressure = (GAMMA - 1) * (gas.energy - 0.5 * gas.density * (u * u + v * v))
        for name, values in zip(
            self._fields, (gas.density, u, v, pressure, *slabs[4:]), strict=True
        ):
            self.file.write(name, rows, values)
        for name, values in zip(SERIES, (gas.density, gas.energy), strict=True):
            self._means[name] += float(values.sum()) / (shape[0] * shape[1])
        rings = (self._case.radii((rows, slice(None))) * max(shape)).astype(int).ravel()
        for row, weights in zip(self._rings, (gas.density.ravel(), None), strict=True):
            row += np.bincount(rings, weights, len(row))
        if rows.stop == shape[0]:
            self.file.end(int(self._clock["step"]), self._clock["time"], self._means)
