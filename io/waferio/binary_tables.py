"""A table of samples in a binary file, read in blocks of rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from waferio.array_files import MAX_POINTS
from waferio.errors import WaferbenchError
from waferio.labels import NO_LABELS, Dimension, Labels
from waferio.stores import BinaryStore

MAX_COLUMNS = 1 << 18
BLOCK_POINTS = 1 << 20
_MAX_BAND_BYTES = 64 << 20
_MAX_BLOCK_CHUNKS = 2048  # HDF5 takes some kilobytes for each chunk in a read.
_MAX_POINTS_PER_BYTE = 2000  # Deflate reaches 1032.
_FEW_POINTS = 1 << 27
_REAL = "biuf"


@dataclass(frozen=True)
class BinaryTable:
    origin: str
    store: BinaryStore
    fields: tuple[str, ...]  # The columns, if it holds records.
    width: int

    @property
    def names(self) -> tuple[str, ...]:
        numbers = self.store.labels.dimension(1).coordinates if self.store.shape[1:] else None
        numbered = () if numbers is None else tuple(map(str, numbers))
        return self.fields or self.store.headings or numbered

    @property
    def labels(self) -> Labels:
        labels, names = self.store.labels, self.names
        if not (labels.dimensions or names):
            return NO_LABELS
        rows, columns = (*labels.dimensions, Dimension(), Dimension())[:2]
        if names and columns.coordinates is None:
            columns = Dimension(columns.name or "column", np.array(names, object))
        return Labels((rows, columns), labels.units, names)

    @property
    def notes(self) -> tuple[str, ...]:
        others = [repr(x) for x in self.store.dtype.names or () if x not in self.fields]
        return (f"Left out {', '.join(others)}: not real numbers.",) if others else ()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.read(slice(0, 1), slice(0, 1), has_gaps=False).dtype

    @cached_property
    def block_rows(self) -> int:
        """Whole bands of chunks, so that each is inflated once, or equal parts of a large band."""
        rows, chunks = max(1, BLOCK_POINTS // self.width), self.store.chunks
        if not chunks:
            return rows
        row_bytes = math.prod(self.store.shape[1:]) * max(self.store.dtype.itemsize, 4)
        band = min(chunks[0], self.store.shape[0])
        if band * row_bytes > _MAX_BAND_BYTES:
            parts = -(-band * row_bytes // _MAX_BAND_BYTES)
            return -(-band // parts)
        across = -(-math.prod(self.store.shape[1:]) // math.prod(chunks[1:]))
        return band * max(1, min(rows // band, _MAX_BLOCK_CHUNKS // across))

    @property
    def block_count(self) -> int:
        return -(-self.store.shape[0] // self.block_rows)

    def reads_well(self, rows: int) -> bool:
        """Whether so many rows are better read by themselves than taken from a block."""
        is_worth_opening = not self.store.slow_to_open or 2 * rows >= self.block_rows
        return is_worth_opening and not (self.store.chunks or self.fields)

    def block(self, number: int, has_gaps: bool) -> NDArray[Any]:
        start = number * self.block_rows
        rows = slice(start, min(start + self.block_rows, self.store.shape[0]))
        return self.read(rows, slice(0, self.width), has_gaps)

    def read(self, rows: slice, columns: slice, has_gaps: bool) -> NDArray[Any]:
        store = self.store
        read = store.read if has_gaps and store.has_marks else store.read_unmasked
        with np.errstate(over="ignore", invalid="ignore"):
            box = (rows, columns)[: len(store.shape)]
            masked = read(box)
            if masked.shape != tuple(part.stop - part.start for part in box):
                raise changed(self.origin)
            stored = np.ma.getdata(masked)
            if self.fields:
                stored = structured_to_unstructured(stored[list(self.fields)], np.float64)
            dtype = np.float32 if np.can_cast(stored.dtype, np.float32) else np.float64
            values: NDArray[Any] = stored.astype(dtype, copy=False)
        if np.ma.is_masked(masked):
            np.putmask(values, np.ma.getmask(masked), np.nan)
        return values.reshape(len(values), -1)

    def place(self, number: int, row: int, column: int) -> str:
        name = f" ({self.names[column]})" if self.names else ""
        return f"row {number * self.block_rows + row}, column {column}{name}, counted from 0"


def changed(origin: str) -> WaferbenchError:
    return WaferbenchError(f"{origin} changed while it was read. Run again once it is whole.")


def binary_table(origin: str, store: BinaryStore) -> BinaryTable:
    shape, dtype = store.shape, store.dtype
    fields = tuple(x for x in dtype.names or () if len(shape) == 1 and dtype[x].kind in _REAL)
    if dtype.kind == "c":
        raise WaferbenchError(f"{origin} is complex. Save its real and imaginary parts as columns.")
    if dtype.kind not in _REAL and not fields:
        raise WaferbenchError(f"{origin} holds {dtype}, not numbers. Store floats in it.")
    if len(shape) not in (1, 2) or 0 in shape:
        raise WaferbenchError(
            f"{origin} has shape {shape}. Give a matrix with a row to a sample: one or two axes, "
            "and none empty."
        )
    width = len(fields) or math.prod(shape[1:])
    points = shape[0] * width
    if width > MAX_COLUMNS or points > MAX_POINTS:
        raise WaferbenchError(
            f"{origin} declares shape {shape}; the limits are {MAX_COLUMNS:,} columns and 2^40 "
            "points. Check the file, and that its rows are the samples."
        )
    if points > max(_FEW_POINTS, _MAX_POINTS_PER_BYTE * store.disk_bytes):
        raise WaferbenchError(
            f"{origin} declares shape {shape}, but has only {store.disk_bytes:,} bytes. Check that "
            "its values were written."
        )
    return BinaryTable(origin, store, fields, width)
