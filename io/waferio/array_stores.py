"""Arrays in .npy, HDF5 and netCDF files. A store holds no open file, so ranks can share it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.classic import require_whole
from waferio.errors import WaferbenchError, unknown_name
from waferio.files import explaining
from waferio.labels import NO_LABELS, Dimension, Labels

MAX_COORDINATES = 1 << 22  # Every rank holds them, so longer ones are left behind.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."

_NUMBERS = "biufc"
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")
# The attributes by which CF marks other variables as descriptions, and not data.
_REFERENCES = ("bounds", "coordinates", "grid_mapping")

Index = tuple[slice | int, ...]


@dataclass(frozen=True)
class Store:
    """`read` gives unpacked values, in which missing ones are NaN or masked."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], NDArray[Any]]
    labels: Labels = NO_LABELS


def npy_store(path: Path, name: str) -> Store:
    if name:
        raise WaferbenchError(f"{path} holds one array, with no name. Leave out :{name}.")
    array = _mapped(path)
    return Store("", array.shape, array.dtype, partial(_read_npy, path))


def _mapped(path: Path) -> NDArray[Any]:
    try:
        with explaining("read", path), np.errstate(over="ignore"):
            return np.lib.format.open_memmap(path, "r")
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        if "Python objects" in str(error):
            raise WaferbenchError(
                f"{path} holds Python objects, not numbers. Save it after astype(float)."
            ) from None
        raise WaferbenchError(
            f"{path} is cut short or damaged ({str(error)[:100]}). Copy or save it again."
        ) from None


def _read_npy(path: Path, index: Index) -> NDArray[Any]:
    return np.array(_mapped(path)[index])


def hdf5_store(path: Path, name: str) -> Store:
    import h5py

    with _hdf5(path) as file:
        if "_NCProperties" in file.attrs or path.suffix.lower() in _NETCDF_SUFFIXES:
            return netcdf_store(path, name)
        paths: list[str] = []
        file.visit_links(paths.append)
        found = {each: x for each in paths if isinstance(x := file.get(each), h5py.Dataset)}
        data = [k for k, x in found.items() if x.shape and _is_numeric(x) and not x.is_scale]
        name = _choose(path, name, list(found), data)
        dataset = found[name]
        dimensions = tuple(map(_hdf5_dimension, dataset.dims, dataset.shape or ()))
        labels = Labels(dimensions, _text(dataset.attrs.get("units", "")))
        read = partial(_read_hdf5, path, name)
        return Store(name, dataset.shape or (), dataset.dtype, read, labels)


@contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with explaining("read", path), h5py.File(path, "r", locking=False) as file:
        yield file


def _hdf5_dimension(axis: Any, extent: int) -> Dimension:
    if not len(axis):
        return Dimension(axis.label)
    scale = axis[0]
    name = axis.label or scale.name.rpartition("/")[2]
    is_bare = _text(scale.attrs.get("NAME", "")).startswith(BARE_DIMENSION)
    if is_bare or scale.shape != (extent,) or extent > MAX_COORDINATES or not _is_numeric(scale):
        return Dimension(name)
    units, calendar = (_text(scale.attrs.get(key, "")) for key in ("units", "calendar"))
    return Dimension(name, scale[:], units, calendar)


def _read_hdf5(path: Path, name: str, index: Index) -> NDArray[Any]:
    with _hdf5(path) as file:
        attributes, values = file[name].attrs, np.asarray(file[name][index])
        for key in attributes.keys() & {"_FillValue", "missing_value"}:
            marks = _numbers(path, key, attributes[key]).astype(values.dtype)
            values = np.ma.masked_where(np.isin(values, marks), values)
        for key, unpack in (("scale_factor", np.multiply), ("add_offset", np.add)):
            if key in attributes:
                values = unpack(values, np.float64(_numbers(path, key, attributes[key])[0]))
        return values


def _numbers(path: Path, key: str, attribute: Any) -> NDArray[Any]:
    numbers = np.ravel(attribute)
    if not (numbers.size and _is_numeric(numbers)):
        raise WaferbenchError(f"{path}: {key} is {attribute!r}. Store it as a number.")
    return numbers


def netcdf_store(path: Path, name: str) -> Store:
    with _netcdf(path) as file:
        require_whole(path, file)
        found = dict(_variables(file))
        described = (_text(getattr(x, key, "")) for x in found.values() for key in _REFERENCES)
        auxiliary = " ".join(described).split()
        data = [
            key
            for key, x in found.items()
            if x.shape and _is_numeric(x) and x.name not in (*x.dimensions, *auxiliary)
        ]
        name = _choose(path, name, list(found), data)
        variable = found[name]
        for key in {"scale_factor", "add_offset"} & set(variable.ncattrs()):
            _numbers(path, key, variable.getncattr(key))
        dimensions = tuple(map(_netcdf_dimension, variable.get_dims()))
        labels = Labels(dimensions, _text(getattr(variable, "units", "")))
        dtype = np.dtype(variable.dtype if _is_numeric(variable) else object)
        return Store(name, variable.shape, dtype, partial(_read_netcdf, path, name), labels)


@contextmanager
def _netcdf(path: Path) -> Iterator[Any]:
    import netCDF4

    # An absolute name cannot be taken for a URL.
    with explaining("read", path), netCDF4.Dataset(path.absolute(), auto_complex=True) as file:
        yield file


def _variables(group: Any) -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield f"{group.path}/{name}".lstrip("/"), variable
    for each in group.groups.values():
        yield from _variables(each)


def _netcdf_dimension(dimension: Any) -> Dimension:
    name = dimension.name
    variable = dimension.group().variables.get(name)
    along = variable is not None and variable.dimensions == (name,)
    if not (along and _is_numeric(variable)) or len(dimension) > MAX_COORDINATES:
        return Dimension(name)
    units, calendar = (_text(getattr(variable, key, "")) for key in ("units", "calendar"))
    return Dimension(name, np.ma.getdata(variable[:]), units, calendar)


def _read_netcdf(path: Path, name: str, index: Index) -> NDArray[Any]:
    with _netcdf(path) as file:
        values: NDArray[Any] = file[name][index]
        return values


def _choose(path: Path, wanted: str, names: Sequence[str], data: Sequence[str]) -> str:
    """The array that was named, or else the only one that is data."""
    if not (data or (wanted and names)):
        raise WaferbenchError(f"{path} holds no array of numbers. Give a file that does.")
    if not wanted and len(data) > 1:
        listed = ", ".join(data[:20]) + ", ..." * (len(data) > 20)
        raise WaferbenchError(f"{path} holds {listed}. Name one, as in {path}:{data[0]}.")
    name = wanted.strip("/") or next(iter(data), wanted)
    if name not in names:
        raise WaferbenchError(f"{path}: {unknown_name('array', name, names[:100])}")
    return name


def _is_numeric(variable: Any) -> bool:
    is_ragged = type(getattr(variable, "datatype", None)).__name__ == "VLType"
    return np.dtype(variable.dtype).kind in _NUMBERS and not is_ragged


def _text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
