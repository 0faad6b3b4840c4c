"""`fields.nc`: CF-1.8 records of fields on a (time, y, x) grid.

The file is classic netCDF, whose header counts a record only once it is synced. So a kill loses
no finished record, which is not true of netCDF-4.
"""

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
        self.steps: list[int] = self._file["step"][:].tolist()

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
        self.steps.append(step)

    def read(self, name: str, record: int, rows: slice | None = None) -> NDArray[np.float64]:
        with explaining("read", self._path):
            return np.asarray(self._file[name][record if rows is None else (record, rows)])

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


def recorded_steps(path: Path) -> list[int]:
    with explaining("read", path):
        if not path.exists():
            return []
    with open_netcdf(path) as file:
        check_version(path, getattr(file, _VERSION_KEY, None), VERSION)
        require_whole(path, file)
        return [int(step) for step in file["step"][:]]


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
