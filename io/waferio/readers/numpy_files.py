"""NumPy's .npy and .npz files, and SciPy's sparse matrices in .npz."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import parsing
from waferio.readers.held import held_variable
from waferio.readers.store import Box, Variable

_COLUMN_RUN = 512  # Fewer values of a column are not worth a visit to its page.


def variables(path: Path) -> dict[str, Variable]:
    with parsing(path), path.open("rb") as file:
        if file.read(2) == b"PK":
            return _members(path)
        file.seek(0)
        shape, by_columns, dtype = _header(file)
    if dtype.hasobject:
        raise WaferbenchError(f"{path} holds Python objects. Save it after astype(float).")
    _read(path, (slice(0, 0),) * len(shape))  # This finds a file that is cut short.
    chunks = (_COLUMN_RUN, *[1] * (len(shape) - 1)) if by_columns else ()
    return {"": Variable(shape, dtype, partial(_read, path), chunks=chunks)}


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(file)
    read = (
        np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    )
    shape, by_columns, dtype = read(file)
    if major == 3 and dtype.names:  # It differs from version 2 only in that its names are UTF-8.
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    return shape, by_columns, dtype


def _read(path: Path, box: Box) -> NDArray[Any]:
    """The map is dropped at once, or the pages that it has touched would stay resident."""
    with parsing(path), np.errstate(over="ignore"):
        whole: Any = np.lib.format.open_memmap(path, "r")
        if not (part := whole[*box, ...]).flags.c_contiguous or not part.size:
            return np.array(part)
        offset = whole.offset + part.ctypes.data - whole.ctypes.data  # A read beats page faults.
        return np.fromfile(path, part.dtype, part.size, offset=offset).reshape(part.shape)


def _members(path: Path) -> dict[str, Variable]:
    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if (name := member.removesuffix(".npy")) != member:
                with archive.open(member) as file:
                    shape, _, dtype = _header(file)
                found[name] = held_variable(_member, path, name, shape, dtype)
    is_sparse = {"format", "shape", "data"} <= found.keys() and found["format"].dtype.kind in "SU"
    return {"": held_variable(_sparse, path, "")} if is_sparse else found


def _member(path: Path, name: str) -> Any:
    with np.load(path) as archive:
        return archive[name]


def _sparse(path: Path, name: str) -> Any:
    import scipy.sparse

    return scipy.sparse.load_npz(path)
