"""`fields.nc`: CF-1.8 records of fields on a (time, y, x) grid.

The file is classic netCDF, whose header counts a record only once it is synced. So a kill loses
no finished record, which is not true of netCDF-4.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import check_version, explaining, replacing, reserve
from waferio.netcdf_files import open_netcdf, require_whole

VERSION = 1

_VERSION_KEY = "waferbench_format_version"
_LARGEST_CLASSIC_BYTES = 2**32 - 4  # Of one variable's record, in the 64-bit offset format.
_COUNT_OFFSET = 4  # The number of records follows the magic number.
_TIME = {
    "standard_name": "time",
    "long_name": "model time",
    "units": "seconds since 2000-01-01 00:00:00",
    "calendar": "standard",
    "axis": "T",
}

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Contents:
    """The attributes of the file, of each field, and of each series of one number a record."""

    shape: tuple[int, int]
    spacing: tuple[float, float]  # Metres, along y and x.
    origin: tuple[float, float]
    attributes: Attributes
    fields: Mapping[str, Attributes]
    series: Mapping[str, Attributes]


class FieldsFile:
    """Opens `path` for appending, and creates it if need be. A record is begun, written, ended."""

    def __init__(self, path: Path, contents: Contents) -> None:
        import netCDF4

        header = _header(contents)
        if not path.exists():
            with replacing(path) as draft:
                draft.write_bytes(header)
        with explaining("write", path):
            self._file = netCDF4.Dataset(path.absolute(), "a")
        if any(self._file[name].shape[1:] != contents.shape for name in contents.fields):
            raise WaferbenchError(f"{path} is of another grid than this run. Move it away.")
        self._file.set_fill_off()
        self._file.set_auto_mask(False)
        self._path, self._header_bytes = path, len(header)
        field_bytes = 8 * contents.shape[0] * contents.shape[1]
        self._record_bytes = field_bytes * len(contents.fields) + 8 * (len(contents.series) + 2)
        records = _records(self._file)
        self.steps = records.steps
        self._hash = hashlib.sha256(_bytes(records.series))

    def begin(self) -> None:
        with explaining("write", self._path):
            reserve(self._path, self._header_bytes + (len(self.steps) + 1) * self._record_bytes)

    def write(self, name: str, rows: slice, values: NDArray[Any]) -> None:
        with explaining("write", self._path):
            self._file[name][len(self.steps), rows] = values

    def end(self, step: int, seconds: float, series: Mapping[str, float]) -> None:
        with explaining("write", self._path):
            for name, value in {**series, "step": step, "time": seconds}.items():
                self._file[name][len(self.steps)] = value
            self._file.sync()
            self._hash.update(
                _bytes(_series(self._file, slice(len(self.steps), len(self.steps) + 1)))
            )
        self.steps.append(step)

    def read(self, name: str, record: int, rows: slice | None = None) -> NDArray[np.float64]:
        with explaining("read", self._path):
            return np.asarray(self._file[name][record if rows is None else (record, rows)])

    def digest(self) -> str:
        """The digest that `Records` gives of the records so far."""
        return self._hash.hexdigest()

    def close(self) -> None:
        """A record that was begun but not ended is left out."""
        unfinished = len(self._file.dimensions["time"]) > len(self.steps)
        count_bytes = 8 if self._file.data_model == "NETCDF3_64BIT_DATA" else 4
        with explaining("write", self._path):
            self._file.close()
            if unfinished:
                with self._path.open("r+b") as file:
                    file.seek(_COUNT_OFFSET)
                    file.write(len(self.steps).to_bytes(count_bytes, "big"))


@dataclass(frozen=True)
class Records:
    """All of a file but its fields' values. `series` has a row of numbers for each record."""

    attributes: Attributes
    names: list[str]
    shape: tuple[int, ...]
    steps: list[int]
    times: list[float]
    series: NDArray[np.float64]

    def digest(self, count: int) -> str:
        """The digest of the steps, times and other series of the first `count` records."""
        return hashlib.sha256(_bytes(self.series[:count])).hexdigest()


def read_records(path: Path) -> Records | None:
    """None if there is no such file."""
    with explaining("read", path):
        if not path.exists():
            return None
    with open_netcdf(path) as file:
        if _VERSION_KEY not in file.ncattrs():
            raise WaferbenchError(f"{path} was not written by a run. Put the run's own file back.")
        check_version(path, file.getncattr(_VERSION_KEY), VERSION)
        require_whole(path, file)
        return _records(file)


def holds(path: Path, record: int, rows: slice, fields: Mapping[str, NDArray[Any]]) -> bool:
    """Whether some rows of a record have exactly these values."""
    with open_netcdf(path) as file:
        return all(np.array_equal(file[name][record, rows], fields[name]) for name in fields)


def _records(file: Any) -> Records:
    return Records(
        attributes={name: file.getncattr(name) for name in file.ncattrs()},
        names=list(file.variables),
        shape=tuple(len(file.dimensions[axis]) for axis in "yx"),
        steps=file["step"][:].tolist(),
        times=file["time"][:].tolist(),
        series=_series(file, slice(None)),
    )


def _series(file: Any, records: slice) -> NDArray[np.float64]:
    variables = [x for x in file.variables.values() if x.dimensions == ("time",)]
    return np.column_stack([np.asarray(variable[records]) for variable in variables])


def _bytes(series: NDArray[np.float64]) -> bytes:
    return series.astype("<f8").tobytes()


def _header(contents: Contents) -> bytes:
    """A file of no records. It is built in memory, because netCDF does not survive a full disk."""
    import netCDF4

    is_large = 8 * contents.shape[0] * contents.shape[1] > _LARGEST_CLASSIC_BYTES
    model: Any = "NETCDF3_64BIT_DATA" if is_large else "NETCDF3_64BIT_OFFSET"
    file = netCDF4.Dataset("header", "w", format=model, memory=1)
    file.setncatts({"Conventions": "CF-1.8", **contents.attributes})
    file.setncattr(_VERSION_KEY, np.int32(VERSION))
    file.createDimension("time", None)
    file.createVariable("time", "f8", ("time",)).setncatts(_TIME)
    file.createVariable("step", "i4", ("time",)).setncatts({"long_name": "time step", "units": "1"})
    for axis, extent in zip("yx", contents.shape, strict=True):
        file.createDimension(axis, extent)
        file.createVariable(axis, "f8", (axis,)).setncatts(
            {
                "standard_name": f"projection_{axis}_coordinate",
                "long_name": f"{axis} of the cell centre",
                "units": "m",
                "axis": axis.upper(),
            }
        )
    for name, attributes in contents.series.items():
        file.createVariable(name, "f8", ("time",)).setncatts(attributes)
    for name, attributes in contents.fields.items():
        file.createVariable(name, "f8", ("time", "y", "x")).setncatts(attributes)
    for n, axis in enumerate("yx"):
        file[axis][:] = contents.origin[n] + np.arange(contents.shape[n]) * contents.spacing[n]
    return bytes(file.close())
