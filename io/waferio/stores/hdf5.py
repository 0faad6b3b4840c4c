"""Arrays in HDF5 and netCDF files, each of which may be the other."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError, unknown_name
from waferio.hdf5_files import open_hdf5
from waferio.labels import Dimension, Labels
from waferio.netcdf_files import open_netcdf, require_whole
from waferio.stores.store import BinaryStore, Index

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_NUMBERS = "biufc"
_MAX_NAME = 1024
_MARKS = ("_FillValue", "missing_value")
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")
# The attributes by which CF marks other variables as descriptions, and not data.
_REFERENCES = ("bounds", "coordinates", "grid_mapping")


def hdf5_store(path: Path, name: str, max_coordinates: int) -> BinaryStore:
    import h5py

    with open_hdf5(path) as file:
        if "_NCProperties" in file.attrs or path.suffix.lower() in _NETCDF_SUFFIXES:
            return netcdf_store(path, name, max_coordinates)
        paths: list[str] = []
        file.visit_links(paths.append)
        found = {each: x for each in paths if isinstance(x := file.get(each), h5py.Dataset)}
        data = [k for k, x in found.items() if x.shape and _is_numeric(x) and not x.is_scale]
        records = [k for k, x in found.items() if x.shape and x.dtype.names]
        name = _choose(path, name, list(found), data or records)
        dataset = found[name]
        shape = dataset.shape or ()
        dimensions = map(partial(_hdf5_dimension, max_coordinates), dataset.dims, shape)
        is_elsewhere = dataset.is_virtual or dataset.external
        return BinaryStore(
            name,
            shape,
            dataset.dtype,
            partial(_read_hdf5, path, name, _MARKS),
            Labels(tuple(dimensions), _text(dataset.attrs.get("units", ""))),
            read_unmasked=partial(_read_hdf5, path, name, ()),
            disk_bytes=math.inf if is_elsewhere else dataset.file.id.get_filesize(),
            has_marks=any(key in dataset.attrs for key in _MARKS),
            slow_to_open=True,
            chunks=dataset.chunks or (),
            headings=_hdf5_headings(dataset, max_coordinates),
        )


def _hdf5_dimension(limit: int, axis: Any, extent: int) -> Dimension:
    if not len(axis):
        return Dimension(axis.label)
    scale = axis[0]
    name = axis.label or scale.name.rpartition("/")[2]
    is_bare = _text(scale.attrs.get("NAME", "")).startswith(BARE_DIMENSION)
    if is_bare or scale.shape != (extent,) or extent > limit or not _is_numeric(scale):
        return Dimension(name)
    units, calendar = (_text(scale.attrs.get(key, "")) for key in ("units", "calendar"))
    return Dimension(name, scale[:], units, calendar)


def _hdf5_headings(dataset: Any, limit: int) -> tuple[str, ...]:
    if dataset.ndim != 2 or dataset.shape[1] > limit:
        return ()
    scales = (x for x in dataset.dims[1].values() if x.shape == dataset.shape[1:])
    return next((tuple(map(_text, x[:])) for x in scales if x.dtype.kind in "OS"), ())


def _read_hdf5(path: Path, name: str, marked_by: Sequence[str], index: Index) -> NDArray[Any]:
    with open_hdf5(path) as file:
        dataset = file[name]
        attributes, values = dataset.attrs, np.asarray(dataset[index])
        for key in attributes.keys() & marked_by:
            marks = _numbers(path, key, attributes[key]).astype(values.dtype)
            values = np.ma.masked_where(np.isin(values, marks), values, copy=False)
        for key, unpack in (("scale_factor", np.multiply), ("add_offset", np.add)):
            if key in attributes:
                values = unpack(values, np.float64(_numbers(path, key, attributes[key])[0]))
        return values


def _numbers(path: Path, key: str, attribute: Any) -> NDArray[Any]:
    numbers = np.ravel(attribute)
    if not (numbers.size and _is_numeric(numbers)):
        raise WaferbenchError(f"{path}: {key} is {attribute!r}. Store it as a number.")
    return numbers


def netcdf_store(path: Path, name: str, max_coordinates: int) -> BinaryStore:
    with open_netcdf(path, auto_complex=True) as file:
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
        dimensions = tuple(_netcdf_dimension(max_coordinates, x) for x in variable.get_dims())
        chunks = variable.chunking()
        read_unmasked = partial(_read_netcdf, path, name, False)
        if _is_plain_hdf5(variable):
            read_unmasked = partial(_read_hdf5, path, name, ())
        return BinaryStore(
            name,
            variable.shape,
            np.dtype(variable.dtype if _is_numeric(variable) else object),
            partial(_read_netcdf, path, name, True),
            Labels(dimensions, _text(getattr(variable, "units", ""))),
            read_unmasked=read_unmasked,
            disk_bytes=path.stat().st_size,
            has_marks=True,
            slow_to_open=True,
            chunks=tuple(chunks) if isinstance(chunks, list) else (),
            headings=_netcdf_headings(variable, max_coordinates),
        )


def _is_plain_hdf5(variable: Any) -> bool:
    """Then h5py reads the same values, and opens the file ten times as fast."""
    is_packed = {"scale_factor", "add_offset", "_Unsigned"} & set(variable.ncattrs())
    is_renamed = variable.name in variable.group().dimensions
    return variable.chunking() == "contiguous" and not (is_packed or is_renamed)


def _variables(group: Any) -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield f"{group.path}/{name}".lstrip("/"), variable
    for each in group.groups.values():
        yield from _variables(each)


def _netcdf_dimension(limit: int, dimension: Any) -> Dimension:
    name = dimension.name
    variable = dimension.group().variables.get(name)
    along = variable is not None and variable.dimensions == (name,)
    if not (along and _is_numeric(variable)) or len(dimension) > limit:
        return Dimension(name)
    units, calendar = (_text(getattr(variable, key, "")) for key in ("units", "calendar"))
    return Dimension(name, np.ma.getdata(variable[:]), units, calendar)


def _netcdf_headings(variable: Any, limit: int) -> tuple[str, ...]:
    if variable.ndim != 2 or variable.shape[1] > limit:
        return ()
    columns = variable.get_dims()[1]
    names = columns.group().variables.get(columns.name)
    if names is None or names.dimensions[:1] != (columns.name,):
        return ()
    if names.dtype == "S1" and names.ndim == 2 and names.shape[1] <= _MAX_NAME:
        names.set_auto_chartostring(False)
        return tuple(_text(row.tobytes().rstrip(b"\0 ")) for row in np.ma.getdata(names[:]))
    return tuple(names[:]) if names.dtype is str and names.ndim == 1 else ()


def _read_netcdf(path: Path, name: str, masked: bool, index: Index) -> NDArray[Any]:
    with open_netcdf(path, auto_complex=True) as file:
        variable = file[name]
        variable.set_auto_mask(masked)
        if isinstance(variable.chunking(), list):
            variable.set_var_chunk_cache(size=1 << 20)  # One read meets no chunk twice.
        values: NDArray[Any] = variable[index]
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
