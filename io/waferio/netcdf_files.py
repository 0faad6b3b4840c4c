"""Opening netCDF files, and noticing that a classic one is cut short."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from waferio.errors import WaferbenchError
from waferio.files import explaining

_TAG_BYTES = 4
# The bytes of a count and of an offset, from the netCDF classic format specification.
_WIDTHS = {"NETCDF3_CLASSIC": (4, 4), "NETCDF3_64BIT_OFFSET": (4, 8), "NETCDF3_64BIT_DATA": (8, 8)}


@contextmanager
def open_netcdf(path: Path) -> Iterator[Any]:
    """For reading."""
    import netCDF4

    with explaining("read", path):
        name = path.absolute()  # Which cannot be taken for a URL.
        with netCDF4.Dataset(name) as file:
            yield file


def require_whole(path: Path, file: Any) -> None:
    """The library would read the lost end of a classic file as zeros."""
    if file.data_model not in _WIDTHS:
        return
    data = sum(math.prod(each.shape) * each.dtype.itemsize for each in file.variables.values())
    needed, size = _header_bytes(file) + data, path.stat().st_size
    if size < needed:
        raise WaferbenchError(
            f"{path} is cut short: it has {size:,} of {needed:,} bytes. Copy it again."
        )


def _header_bytes(file: Any) -> int:
    count, offset = _WIDTHS[file.data_model]

    def counted(value: Any) -> int:
        size = len(value.encode()) if isinstance(value, str) else np.asarray(value).nbytes
        return count + -(-size // 4) * 4

    def attributes(owner: Any) -> int:
        pairs = ((name, owner.getncattr(name)) for name in owner.ncattrs())
        return _TAG_BYTES + count + sum(counted(k) + _TAG_BYTES + counted(v) for k, v in pairs)

    dimensions = sum(counted(name) + count for name in file.dimensions)
    variables = sum(
        counted(name) + count * (2 + each.ndim) + attributes(each) + _TAG_BYTES + offset
        for name, each in file.variables.items()
    )
    return 3 * (_TAG_BYTES + count) + dimensions + attributes(file) + variables
