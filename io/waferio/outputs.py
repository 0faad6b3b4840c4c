"""The arrays that a run left in its folder: the last record of `fields.nc`, or `result.h5`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferio import fields, result_file
from waferio.hdf5_files import open_hdf5
from waferio.netcdf_files import open_netcdf
from waferio.run_folder import FIELDS_FILE, RESULT_FILE


class Axis(NamedTuple):
    """The coordinates of the first point and the last. Without units, they are indices."""

    name: str
    units: str
    first: float
    last: float
    points: int


class Output(NamedTuple):
    name: str
    units: str
    values: NDArray[Any]
    axes: list[Axis]
    is_field: bool = False


def read_outputs(folder: Path, most: int | None = None) -> Iterator[Output]:
    """For a picture: at `most` so many points along an axis, and the middle level of three axes."""
    if (records := fields.read_records(folder / FIELDS_FILE)) and records.steps:
        yield from _fields(folder / FIELDS_FILE, most)
    if (folder / RESULT_FILE).exists():
        yield from _results(folder / RESULT_FILE, most)


def _fields(path: Path, most: int | None) -> Iterator[Output]:
    with open_netcdf(path) as file:
        file.set_auto_mask(False)
        axes = [Axis(x, file[x].units, file[x][0], file[x][-1], len(file[x])) for x in "yx"]
        for name, field in file.variables.items():
            if field.ndim == 3:
                values = _thinned(field, (-1,), most)
                yield Output(name, getattr(field, "units", ""), values, axes, is_field=True)


def _results(path: Path, most: int | None) -> Iterator[Output]:
    import h5py

    with open_hdf5(path, result_file.VERSION) as file:
        for name, stored in file.items():
            if not isinstance(stored, h5py.Dataset) or stored.is_scale:
                continue
            level = (len(stored) // 2,) if most and stored.ndim == 3 else ()
            axes = [_axis(stored, each) for each in range(len(level), stored.ndim)]
            title = f"{name}, level {level[0]}" if level else name
            yield Output(title, stored.attrs.get("units", ""), _thinned(stored, level, most), axes)


def _axis(stored: Any, number: int) -> Axis:
    points, name = stored.shape[number], f"axis {number}"
    for scale in stored.dims[number].values():
        name = scale.name[1:]
        if "units" in scale.attrs and scale.dtype.kind in "fiu":
            return Axis(name, scale.attrs["units"], scale[0], scale[-1], points)
    return Axis(name, "", 0, points - 1, points)


def _thinned(stored: Any, leading: tuple[int, ...], most: int | None) -> NDArray[Any]:
    """netCDF reads with a stride point by point, so rows are read whole."""
    shape = stored.shape[len(leading) :]
    strides = [math.ceil(each / most) if most else 1 for each in shape]
    if len(shape) == 2 and max(strides) > 1:
        rows = range(0, shape[0], strides[0])
        return np.array([stored[*leading, row][:: strides[1]].copy() for row in rows])
    return np.asarray(stored[*leading, *(slice(None, None, each) for each in strides)])
