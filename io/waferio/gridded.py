"""Two-dimensional fields in a user's netCDF file, read a slab at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import explaining

_SLAB_POINTS = 1 << 18
_AXIS_NAMES = {
    "x": ("x", "nx", "lon", "longitude", "xc", "xt", "xu", "xh", "xq", "west_east"),
    "y": ("y", "ny", "lat", "latitude", "yc", "yt", "yv", "yh", "yq", "south_north"),
    "t": ("t", "time", "times", "step", "record"),
}
_METRES = dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0) | dict.fromkeys(
    ("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0
)
_EVEN_WITHIN = 1e-3  # Coordinates are often stored in f32.


@dataclass(frozen=True)
class Axis:
    extent: int
    spacing: float | None  # In metres, where the coordinates are lengths.
    descending: bool

    def stored(self, part: slice) -> slice:
        return slice(self.extent - part.stop, self.extent - part.start) if self.descending else part


@dataclass(frozen=True)
class Field:
    """The last record of a variable, as (y, x) with both coordinates rising."""

    path: Path
    name: str
    units: str
    y: Axis
    x: Axis
    roles: tuple[str, ...]  # Of each dimension: "y", "x", or "" for one read at its last index.

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.extent, self.x.extent

    def read(self, box: tuple[slice, ...]) -> NDArray[np.float64]:
        with _opened(self.path) as file:
            return self._read(file, box)

    def slabs(self) -> Iterator[NDArray[np.float64]]:
        rows = max(1, _SLAB_POINTS // self.x.extent)
        with _opened(self.path) as file:
            for start in range(0, self.y.extent, rows):
                box = slice(start, min(start + rows, self.y.extent)), slice(0, self.x.extent)
                yield self._read(file, box)

    def _read(self, file: Any, box: tuple[slice, ...]) -> NDArray[np.float64]:
        parts = {"y": self.y.stored(box[0]), "x": self.x.stored(box[1]), "": -1}
        stored = file[self.name][tuple(parts[role] for role in self.roles)]
        values = np.ma.filled(stored.astype(np.float64), np.nan)
        if self.roles.index("x") < self.roles.index("y"):
            values = values.T
        values = values[:: -1 if self.y.descending else 1, :: -1 if self.x.descending else 1]
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0] + [box[0].start, box[1].start]
            raise WaferbenchError(
                f"{self.path}: {self.name} is missing or not finite at y index {row}, x index "
                f"{column}. Fill in every point."
            )
        return np.asarray(values)


def find_fields(path: Path, names: Sequence[str]) -> list[Field]:
    """The variables of these names, in any letter case. They must have one shape."""
    with _opened(path) as file:
        _check_whole(path, file)
        fields = [_describe(path, file, _variable(path, file, name)) for name in names]
    if len({field.shape for field in fields}) > 1:
        shapes = ", ".join(f"{field.name} is {field.shape}" for field in fields)
        raise WaferbenchError(f"{path}: {shapes}. Give all the same (y, x) shape.")
    return fields


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import netCDF4

    # An absolute name cannot be taken for a URL.
    with explaining("read", path), netCDF4.Dataset(path.absolute()) as file:
        yield file


def _check_whole(path: Path, file: Any) -> None:
    """The library reads the lost end of a classic file as zeros."""
    if file.data_model.startswith("NETCDF3"):
        needed = sum(
            math.prod(each.shape) * each.dtype.itemsize for each in file.variables.values()
        )
        if path.stat().st_size < needed:
            raise WaferbenchError(
                f"{path} is cut short: its data take {needed:,} bytes. Copy it again."
            )


def _variable(path: Path, file: Any, name: str) -> Any:
    matches = [each for each in file.variables if each.lower() == name]
    if name in matches or len(matches) == 1:
        return file[name if name in matches else matches[0]]
    present = ", ".join(file.variables) or "none"
    raise WaferbenchError(f"{path} has no variable {name!r}; it has {present}. Add or rename one.")


def _describe(path: Path, file: Any, variable: Any) -> Field:
    where, dimensions = f"{path}: {variable.name}", variable.dimensions
    if np.dtype(variable.dtype).kind not in "fiu" or 0 in variable.shape:
        raise WaferbenchError(f"{where} holds no numbers. Store the field in it.")
    roles = [_role(file, name) for name in dimensions]
    for role in "xy":
        # Dimensions whose names say nothing are taken to end in (y, x).
        unknown = [n for n, each in enumerate(roles) if not each]
        if role not in roles and unknown:
            roles[unknown[-1]] = role
    extra = [n for n, role in enumerate(roles) if not role and variable.shape[n] > 1]
    if roles.count("x") != 1 or roles.count("y") != 1 or extra:
        raise WaferbenchError(
            f"{where} has dimensions ({', '.join(dimensions)}). It needs (y, x) or (time, y, x), "
            "and any other must be of length 1."
        )
    y, x = (_axis(path, file, dimensions[roles.index(role)]) for role in "yx")
    kept = tuple(role if role in ("x", "y") else "" for role in roles)
    return Field(path, variable.name, str(getattr(variable, "units", "")), y, x, kept)


def _role(file: Any, dimension: str) -> str:
    axis = str(getattr(file.variables.get(dimension), "axis", "")).lower()
    for role, names in _AXIS_NAMES.items():
        if axis == role or dimension.lower() in names:
            return role
    return "t" if file.dimensions[dimension].isunlimited() else ""


def _axis(path: Path, file: Any, dimension: str) -> Axis:
    extent, coordinate = len(file.dimensions[dimension]), file.variables.get(dimension)
    if coordinate is None or coordinate.shape != (extent,) or extent < 2:
        return Axis(extent, None, False)
    if np.dtype(coordinate.dtype).kind not in "fiu":
        return Axis(extent, None, False)
    values = np.ma.filled(coordinate[:].astype(np.float64), np.nan)
    step = float(values[-1] - values[0]) / (extent - 1)
    metres = _METRES.get(str(getattr(coordinate, "units", "")).strip().lower())
    if metres and not (abs(np.diff(values) - step) < _EVEN_WITHIN * abs(step)).all():
        raise WaferbenchError(f"{path}: {dimension} is not evenly spaced. Regrid the fields.")
    return Axis(extent, abs(step) * metres if metres else None, step < 0)
