"""Two-dimensional fields in a user's netCDF file, read a slab at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.netcdf_files import open_netcdf, require_whole

_SLAB_POINTS = 1 << 18
_AXIS_NAMES = {
    "x": r"n?x[a-z]?|lon|longitude|easting|west_east.*|x_.*|.*_x|projection_x_coordinate",
    "y": r"n?y[a-z]?|lat|latitude|northing|south_north.*|y_.*|.*_y|projection_y_coordinate",
    "t": r"t|.*times?|time.*|step|record",
}
_METRES = {"m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3}
_EVEN_WITHIN = 1e-3  # Coordinates are often stored in f32.


@dataclass(frozen=True)
class Axis:
    """`spacing` and `origin` are in metres. `doubt` says why coordinates do not give them."""

    extent: int
    descending: bool = False
    spacing: float | None = None
    origin: float = 0.0
    doubt: str | None = None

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
        with open_netcdf(self.path) as file:
            return self._read(file, box)

    def slabs(self) -> Iterator[NDArray[np.float64]]:
        rows = max(1, _SLAB_POINTS // self.x.extent)
        with open_netcdf(self.path) as file:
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
    with open_netcdf(path) as file:
        require_whole(path, file)
        fields = [_describe(path, file, _variable(path, file, name)) for name in names]
    if len({field.shape for field in fields}) > 1:
        shapes = ", ".join(f"{field.name} is {field.shape}" for field in fields)
        raise WaferbenchError(f"{path}: {shapes}. Give all the same (y, x) shape.")
    return fields


def _variable(path: Path, file: Any, name: str) -> Any:
    matches = [each for each in file.variables if each.lower() == name]
    if name in matches or len(matches) == 1:
        return file[name if name in matches else matches[0]]
    present = ", ".join(file.variables) or "none"
    if file.groups:
        present += f" outside its groups ({', '.join(file.groups)}), which are not read"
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


def _coordinate(file: Any, dimension: str) -> Any | None:
    """The variable of the dimension's name, or else one along it that is named for an axis."""
    along = [
        each
        for each in file.variables.values()
        if each.dimensions == (dimension,) and np.dtype(each.dtype).kind in "fiu"
    ]
    named = [each for each in along if each.name == dimension]
    return next(iter(named + [each for each in along if _role_of(each.name)]), None)


def _role(file: Any, dimension: str) -> str:
    coordinate = _coordinate(file, dimension)
    clues = [str(getattr(coordinate, key, "")) for key in ("axis", "standard_name", "name")]
    unnamed = "t" if file.dimensions[dimension].isunlimited() else ""
    return next(filter(None, map(_role_of, [*clues, dimension])), unnamed)


def _role_of(name: str) -> str:
    return next(
        (role for role, each in _AXIS_NAMES.items() if re.fullmatch(each, name.lower())), ""
    )


def _axis(path: Path, file: Any, dimension: str) -> Axis:
    extent, coordinate = len(file.dimensions[dimension]), _coordinate(file, dimension)
    if coordinate is None or extent < 2:
        return Axis(extent)
    values = np.ma.filled(coordinate[:].astype(np.float64), np.nan)
    step = float(values[-1] - values[0]) / (extent - 1)
    if not (abs(np.diff(values) - step) < _EVEN_WITHIN * abs(step)).all():
        raise WaferbenchError(f"{path}: {coordinate.name} is not evenly spaced. Regrid the fields.")
    units = str(getattr(coordinate, "units", "")).strip()
    symbol = re.sub(r"(?:(k)ilo|(c)enti|(m)illi)?met(?:re|er)s?", r"\1\2\3m", units.lower())
    if metres := _METRES.get(symbol):
        return Axis(extent, step < 0, abs(step) * metres, float(values.min()) * metres)
    if not units and abs(step) == 1:  # They only count the points.
        return Axis(extent, step < 0)
    problem = f"is in {units!r}, which is not a length" if units else "has no units"
    return Axis(extent, step < 0, doubt=f"{path}: {coordinate.name} {problem}")
