"""Arrays in .npy files."""

from __future__ import annotations

import math
from functools import partial
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import explaining
from waferio.stores.store import BinaryStore, Index

_COLUMN_RUN = 512  # Fewer values of a column are not worth a seek.
_PIECE_BYTES = 1 << 20
_SEEK_BYTES = 1 << 13  # Reading these costs as much as skipping them.


def npy_store(path: Path, name: str) -> BinaryStore:
    if name:
        raise WaferbenchError(f"{path} holds one array, with no name. Leave out :{name}.")
    array = _mapped(path)
    by_columns = not array.flags.c_contiguous
    return BinaryStore(
        "",
        array.shape,
        array.dtype,
        partial(_read_npy, path),
        read_unmasked=partial(
            _read_matrix, path, array.offset, array.shape, array.dtype, by_columns
        ),
        disk_bytes=array.nbytes,
        chunks=(_COLUMN_RUN, 1) if by_columns else (),
    )


def _mapped(path: Path) -> np.memmap[Any, Any]:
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


def _read_matrix(
    path: Path,
    offset: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    by_columns: bool,
    index: Any,
) -> NDArray[Any]:
    """Of one or two axes, with no map: the pages around those that are read would stay resident."""
    if by_columns:
        return _read_matrix(path, offset, shape[::-1], dtype, False, index[::-1]).T
    values = np.empty([part.stop - part.start for part in index], dtype)
    stride = math.prod(shape[1:]) * dtype.itemsize
    start, skipped = offset + index[0].start * stride, stride - values[:1].nbytes
    with explaining("read", path), path.open("rb") as file:
        if not skipped:
            _read_into(values, file, start)
        elif skipped >= _SEEK_BYTES:
            for n, row in enumerate(values):
                _read_into(row, file, start + n * stride + index[1].start * dtype.itemsize)
        else:
            piece = np.empty((-(-_PIECE_BYTES // stride), shape[1]), dtype)
            for n in range(0, len(values), len(piece)):
                rows = piece[: len(values) - n]
                _read_into(rows, file, start + n * stride)
                values[n : n + len(rows)] = rows[:, index[1]]
    return values


def _read_into(values: NDArray[Any], file: BufferedReader, offset: int) -> None:
    file.seek(offset)
    if file.readinto(values.view(np.uint8).data) < values.nbytes:
        raise WaferbenchError(f"{file.name} is cut short. Copy or save it again.")
