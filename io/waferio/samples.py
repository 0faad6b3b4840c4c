"""A tall matrix in a user's file, whose rows are samples. It is never held whole."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import changed
from waferio.labels import Labels
from waferio.readers.opening import open_store
from waferio.readers.selection import LISTED, Header, Selection, left_out
from waferio.readers.store import MAX_COLUMNS, Store, overlaps, view

BLOCK_POINTS = 1 << 20
_MAX_BAND_BYTES = 64 << 20
_MAX_BLOCK_CHUNKS = 2048  # HDF5 takes some kilobytes for each chunk in a read.
_MAX_POINTS_PER_BYTE = 2000  # Deflate reaches 1032.
_FEW_POINTS = 1 << 27


@dataclass(frozen=True, eq=False)
class Samples:
    """A table that holds no open file, so one rank can make it and send it to the others."""

    origin: str
    store: Store = field(repr=False)
    _drops: bool
    _fill: float | None
    _block_rows: int
    _starts: NDArray[np.int64] = field(repr=False)  # The rows kept before each block, and in all.

    @property
    def shape(self) -> tuple[int, int]:
        return int(self._starts[-1]), self.store.shape[1]

    @property
    def dropped(self) -> int:
        return self.store.shape[0] - self.shape[0]

    @property
    def labels(self) -> Labels:
        return self.store.labels

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels.column_names

    @property
    def notes(self) -> tuple[str, ...]:
        return self.store.notes

    def read(self, box: tuple[slice, slice]) -> NDArray[Any]:
        """A new C-ordered array of float32 or float64. Rows and columns count those kept."""
        rows, columns = (
            slice(*part.indices(n)[:2]) for part, n in zip(box, self.shape, strict=True)
        )
        is_direct = self.store.is_complete and not self.store.chunks
        if is_direct or rows.start >= rows.stop:
            return np.ascontiguousarray(self.store.read((rows, columns)), self._dtype)
        parts = [_mended(self, n)[part, columns] for n, part in overlaps(self._starts, rows)]
        return np.ascontiguousarray(np.concatenate(parts))

    @property
    def _dtype(self) -> type:
        """The narrowest that holds the values and the fill."""
        with np.errstate(over="ignore"):
            fits = self._fill is None or float(np.float32(self._fill)) == self._fill
        return np.float32 if fits and np.can_cast(self.store.dtype, np.float32) else np.float64

    def _block(self, number: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A block's values, and which of them are missing."""
        start = number * self._block_rows
        rows = slice(start, min(start + self._block_rows, self.store.shape[0]))
        stored = self.store.read((rows, slice(None)))
        with np.errstate(over="ignore", invalid="ignore"):
            values: NDArray[Any] = stored.astype(self._dtype, copy=False)
        is_complete = self.store.is_complete or np.isfinite(values).all()
        gaps = np.zeros((len(values), 1), bool) if is_complete else ~np.isfinite(values)
        if not self._drops and self._fill is None and gaps.any():
            row, column = divmod(int(gaps.argmax()), self.shape[1])
            raise WaferbenchError(
                f"{self.origin}, {self.store.describe_gap([start + row, column])}. Leave out such "
                "rows with --drop-missing, or give a value for such cells with --fill."
            )
        return values, gaps


@lru_cache(maxsize=1)
def _mended(samples: Samples, number: int) -> NDArray[Any]:
    values, gaps = samples._block(number)
    if gaps.any() and samples._fill is not None:
        values[gaps] = samples._fill
    elif gaps.any():
        values = values[~gaps.any(axis=1)]
    if len(values) != samples._starts[number + 1] - samples._starts[number]:
        raise changed(samples.origin)
    return values


def open_samples(
    spec: str | Path,
    *,
    drop_missing: bool = False,
    fill: float | None = None,
    check: bool = True,
    header: Header = None,
    columns: Sequence[str | int] = (),
    skip_columns: Sequence[str | int] = (),
) -> Samples:
    """Without `check`, a binary file's missing values are met only when they are read."""
    if fill is not None and drop_missing:
        raise WaferbenchError("--drop-missing and --fill exclude each other. Give one of them.")
    if fill is not None and not math.isfinite(fill):
        raise WaferbenchError(f"--fill is {fill}. Give a finite number.")
    store = open_store(Path(spec), Selection.of(header, columns, skip_columns), as_table=True)
    _require_table(spec, store)
    store = view(store, {}, (0, 1 if store.shape[1:] else None))
    rows = _block_rows(store)
    starts = np.append(np.arange(0, store.shape[0], rows), store.shape[0])
    samples = Samples(str(spec), store, drop_missing, fill, rows, starts)
    is_due = (check or drop_missing or store.format == "text") and not store.is_complete
    return _checked(samples) if is_due else samples


def _require_table(spec: object, store: Store) -> None:
    shape, points = store.shape, math.prod(store.shape)
    if store.dtype.kind == "c":
        raise WaferbenchError(f"{spec} is complex. Save its real and imaginary parts as columns.")
    if len(shape) not in (1, 2) or not points or math.prod(shape[1:]) > MAX_COLUMNS:
        raise WaferbenchError(
            f"{spec} has shape {shape}. Give a matrix with a row to a sample: one or two axes, "
            f"none empty, and up to {MAX_COLUMNS:,} columns. FILE:NAME[0] takes a part."
        )
    if points > max(_FEW_POINTS, _MAX_POINTS_PER_BYTE * store.disk_bytes):
        raise WaferbenchError(
            f"{spec} declares shape {shape}, but has only {store.disk_bytes:,} bytes. Check that "
            "its values were written."
        )


def _block_rows(store: Store) -> int:
    """Whole bands of chunks, so that each is inflated once, or equal parts of a large band."""
    (height, width), rows = store.shape, max(1, BLOCK_POINTS // store.shape[1])
    if not store.chunks:
        return rows
    band, row_bytes = min(store.chunks[0], height), width * max(store.dtype.itemsize, 4)
    if band * row_bytes > _MAX_BAND_BYTES:
        return math.ceil(band / math.ceil(band * row_bytes / _MAX_BAND_BYTES))
    return band * max(1, min(rows // band, _MAX_BLOCK_CHUNKS // math.ceil(width / store.chunks[1])))


def _checked(samples: Samples) -> Samples:
    """Only counts are kept of the rows that are dropped: a block's are found when it is read."""
    store, counts, missing, places, kept = samples.store, [], 0, list[str](), []
    has_coordinates = store.labels.dimension(0).coordinates is not None
    for number, start in enumerate(samples._starts[:-1].tolist()):
        values, gaps = samples._block(number)
        missing += int(np.count_nonzero(gaps))
        is_dropped = gaps.any(axis=1) if samples._drops else np.zeros(len(values), bool)
        counts.append(len(values) - int(np.count_nonzero(is_dropped)))
        places += [str(start + row) for row in np.flatnonzero(is_dropped)[: LISTED - len(places)]]
        kept += [start + np.flatnonzero(~is_dropped)] if has_coordinates else []
    dropped, notes, labels = store.shape[0] - sum(counts), store.notes, store.labels
    if not sum(counts):
        raise WaferbenchError(
            f"{samples.origin} lacks a value in each of its {dropped:,} rows, so --drop-missing "
            "leaves nothing. Leave out the empty columns with --skip-columns, or use --fill."
        )
    if dropped:
        reason = f"missing values, in {dropped:,} of {store.shape[0]:,} rows, counted from 0"
        notes += left_out("row", places, reason, dropped)
        labels = labels.picked({0: np.concatenate(kept)} if kept else {}, (0, 1))
    elif missing:
        notes += (f"Filled {missing:,} missing value{'s' * (missing > 1)} with {samples._fill:g}.",)
    store = replace(store, labels=labels, notes=notes, is_complete=not missing)
    return replace(samples, store=store, _starts=np.cumsum([0, *counts]))
