"""netCDF files, classic or not. Values are read as they are stored, and unpacked later."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.netcdf_files import open_netcdf, require_whole
from waferio.readers.packing import ATTRIBUTES
from waferio.readers.store import Box, Variable


def variables(path: Path) -> dict[str, Variable]:
    with open_netcdf(path) as file:
        require_whole(path, file)
        return dict(_variables(path, file))


def _variables(path: Path, group: Any) -> Iterator[tuple[str, Variable]]:
    for variable in group.variables.values():
        name, chunks, read = _path(variable), variable.chunking(), _read
        if chunks == "contiguous" and variable.name not in group.dimensions:
            from waferio.readers.hdf5 import read  # It opens the file ten times as fast.
        is_ragged = variable.dtype is str or type(variable.datatype).__name__ == "VLType"
        keys = set(ATTRIBUTES).intersection(variable.ncattrs())
        attributes = {key: variable.getncattr(key) for key in keys}
        attributes["unlimited"] = [_path(x) for x in variable.get_dims() if x.isunlimited()]
        yield (
            name,
            Variable(
                variable.shape,
                np.dtype(object if is_ragged else variable.dtype),
                partial(read, path, name),
                tuple(map(_path, variable.get_dims())),
                attributes,
                tuple(chunks) if isinstance(chunks, list) else (),
                path.stat().st_size,
                is_netcdf=True,
            ),
        )
    for inner in group.groups.values():
        yield from _variables(path, inner)


def _path(item: Any) -> str:
    return f"{item.group().path}/{item.name}".lstrip("/")


def _read(path: Path, name: str, box: Box) -> NDArray[Any]:
    with open_netcdf(path) as file:
        variable = file[name]
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
        if isinstance(variable.chunking(), list):
            variable.set_var_chunk_cache(size=1 << 20)  # One read meets no chunk twice.
        return np.asarray(variable[box])
