"""HDF5 files, among them MATLAB's of version 7.3."""

import math
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.hdf5_files import BARE_DIMENSION, open_hdf5
from waferio.readers.held import held_variable
from waferio.readers.packing import ATTRIBUTES, as_text
from waferio.readers.store import Box, Variable

_NOT_NUMBERS = ("char", "cell", "string")


def variables(path: Path) -> dict[str, Variable]:
    with open_hdf5(path) as file:
        if "_NCProperties" in file.attrs or path.suffix.lower() in (".nc", ".nc4", ".cdf"):
            from waferio.readers import netcdf

            return netcdf.variables(path)
        names: list[str] = []
        file.visit_links(names.append)
        found: dict[str, Variable] = {}
        for name in (name for name in names if not name.startswith("#")):  # MATLAB's own.
            item, parent = file.get(name), file.get(name.rpartition("/")[0] or "/")
            attributes = getattr(item, "attrs", {})
            if "pandas_type" in attributes:
                raise WaferbenchError(f"{path} is a pandas store. Save the frame with to_parquet.")
            if "MATLAB_sparse" in attributes:
                found[name] = held_variable(_matlab_sparse, path, name)
            elif isinstance(item, h5py.Dataset) and _is_array(item, parent):
                found[name] = _variable(path, name, item)
        return found


def _is_array(dataset: Any, parent: Any) -> bool:
    attributes = dataset.attrs
    is_bare = as_text(attributes.get("NAME", "")).startswith(BARE_DIMENSION)
    is_other = (
        as_text(attributes.get("MATLAB_class")) in _NOT_NUMBERS or "MATLAB_empty" in attributes
    )
    return not (is_bare or is_other or "MATLAB_sparse" in parent.attrs)


def _variable(path: Path, name: str, dataset: Any) -> Variable:
    is_elsewhere = dataset.is_virtual or dataset.external
    dimensions = [name] if dataset.is_scale else list(map(_scale, dataset.dims))
    variable = Variable(
        dataset.shape or (),
        dataset.dtype,
        partial(read, path, name),
        tuple(dimensions) if any(dimensions) else (),
        {key: dataset.attrs[key] for key in ATTRIBUTES if key in dataset.attrs},
        dataset.chunks or (),
        math.inf if is_elsewhere else dataset.file.id.get_filesize(),
    )
    if "MATLAB_class" not in dataset.attrs:
        return variable
    shape, chunks = variable.shape[::-1], variable.chunks[::-1]  # MATLAB stores by columns.
    return replace(variable, shape=shape, chunks=chunks, read=partial(_read_by_columns, path, name))


def _scale(axis: Any) -> str:
    return str(axis[0].name.lstrip("/") if len(axis) else axis.label)


def read(path: Path, name: str, box: Box) -> NDArray[Any]:
    with open_hdf5(path) as file:
        dataset = file[name]
        for source in dataset.virtual_sources() if dataset.is_virtual else ():
            _require_source(path, Path(source.file_name))
        return np.asarray(dataset[box])


def _require_source(path: Path, source: Path) -> None:
    """HDF5 gives the fill value for a virtual dataset's file that is in none of its places."""
    places = (source, path.parent / source, path.parent / source.name, Path(source.name))
    if not ("%" in source.name or "HDF5_VDS_PREFIX" in os.environ or any(map(Path.exists, places))):
        raise WaferbenchError(f"{path} takes values from {source}, which is missing. Put it back.")


def _read_by_columns(path: Path, name: str, box: Box) -> NDArray[Any]:
    return read(path, name, box[::-1]).T


def _matlab_sparse(path: Path, name: str) -> Any:
    import scipy.sparse

    with open_hdf5(path) as file:
        group = file[name]
        values, rows, starts = (group.get(key, np.zeros(0, int))[:] for key in ("data", "ir", "jc"))
        shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    values = values["real"] + 1j * values["imag"] if values.dtype.names else values
    matrix = scipy.sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape)
    matrix.check_format()
    return matrix
