"""What an array's axes and values mean, as far as its file says."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_METRES = {"m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3}
_AXIS_NAMES = {
    "x": r"n?x[a-z]?|lon|longitude|easting|west_east.*|x_.*|.*_x|projection_x_coordinate",
    "y": r"n?y[a-z]?|lat|latitude|northing|south_north.*|y_.*|.*_y|projection_y_coordinate",
    "t": r"t|.*times?|time.*|step|record",
}


def axis_role(name: str) -> str:
    """What a dimension's name says that it is: "x", "y", "t" for time, or nothing."""
    last = name.rpartition("/")[2].lower()
    return next((role for role, names in _AXIS_NAMES.items() if re.fullmatch(names, last)), "")


def metres_in(units: str) -> float | None:
    """None if these are not the units of a length."""
    names = r"(?:(k)ilo|(c)enti|(m)illi)?met(?:re|er)s?"
    return _METRES.get(re.sub(names, r"\1\2\3m", units.strip().lower()))


@dataclass(frozen=True, eq=False)
class Dimension:
    """`units` and `calendar` are those of the coordinates, which are numbers or strings."""

    name: str = ""
    coordinates: NDArray[Any] | None = None
    units: str = ""
    calendar: str = ""

    def picked(self, indices: Any) -> "Dimension":
        if indices is None or self.coordinates is None:
            return self
        return replace(self, coordinates=self.coordinates.take(indices))


@dataclass(frozen=True)
class Labels:
    """There is one dimension for each axis, or none at all. `columns` are a table's headings."""

    dimensions: tuple[Dimension, ...] = ()
    units: str = ""
    columns: tuple[str, ...] = ()

    @property
    def column_names(self) -> tuple[str, ...]:
        """A table's headings, or else the coordinates of a matrix's columns."""
        names = self.dimensions[1].coordinates if len(self.dimensions) == 2 else None
        return self.columns or (() if names is None else tuple(map(str, names)))

    def picked(self, picks: Mapping[int, Any], axes: Sequence[int | None]) -> "Labels":
        """For these indices along some axes, with the axes in this order. None is a new axis."""
        kept = (Dimension() if n is None else self.dimension(n).picked(picks.get(n)) for n in axes)
        columns = (
            [self.columns[n] for n in picks[1]] if self.columns and 1 in picks else self.columns
        )
        return Labels(tuple(kept) if self.dimensions else (), self.units, tuple(columns))

    def dimension(self, axis: int) -> Dimension:
        return self.dimensions[axis] if self.dimensions else Dimension()


NO_LABELS = Labels()


def table_labels(names: Sequence[str], rows: Dimension | None = None) -> Labels:
    columns = Dimension("column", np.array(names, object))
    return Labels((rows if rows and rows.name else Dimension("row"), columns), columns=tuple(names))
