"""A tall matrix in a user's file, whose rows are samples. It is never held whole."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.binary_tables import MAX_COLUMNS, BinaryTable, binary_table, changed
from waferio.csv_tables import CsvTable, csv_table
from waferio.errors import WaferbenchError
from waferio.files import split_name
from waferio.labels import Labels
from waferio.stores import binary_store

MAX_COORDINATES = 1 << 18  # Every rank holds them, so longer ones are left behind.


class _LastBlock(dict[int, NDArray[Any]]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class Samples:
    """It is small and holds no open file, so one rank can make it and send it to the others."""

    origin: str
    shape: tuple[int, int]
    names: tuple[str, ...]
    labels: Labels
    dropped: int
    notes: tuple[str, ...]
    _table: BinaryTable | CsvTable = field(repr=False)
    _starts: Sequence[int] = field(repr=False)  # The rows kept before each block.
    _gaps: bytes | None = field(repr=False)  # Whether a block lacks values. None if unchecked.
    _policy: _Policy = field(repr=False)
    _last: _LastBlock = field(default_factory=_LastBlock, repr=False, compare=False)

    def read(self, box: tuple[slice, slice]) -> NDArray[Any]:
        """A new C-ordered array of float32 or float64. Rows and columns count those kept."""
        (start, stop, _), (left, right, _) = map(slice.indices, box, self.shape)
        table, columns = self._table, slice(left, right)
        dtype = self._policy.dtype(table.dtype)
        if start >= stop or left >= right:
            return np.empty((max(stop - start, 0), max(right - left, 0)), dtype)
        first, last = (bisect_right(self._starts, row) - 1 for row in (start, stop - 1))
        is_whole = self._gaps is not None and not any(self._gaps[first : last + 1])
        if is_whole and isinstance(table, BinaryTable) and table.reads_well(stop - start):
            shift = first * table.block_rows - self._starts[first]
            stored = table.read(slice(start + shift, stop + shift), columns, has_gaps=False)
            return np.ascontiguousarray(stored, dtype)
        values = np.empty((stop - start, right - left), dtype)
        for number in range(first, last + 1):
            row = max(start, self._starts[number])
            part = slice(row - self._starts[number], stop - self._starts[number])
            count = min(stop, self._end(number)) - row
            if count:
                values[row - start :][:count] = self._block(number)[part, columns]
        return values

    def _end(self, number: int) -> int:
        return self._starts[number + 1] if number + 1 < len(self._starts) else self.shape[0]

    def _block(self, number: int) -> NDArray[Any]:
        if number not in self._last:
            self._last.clear()
            has_gaps = self._gaps is None or bool(self._gaps[number])
            values = self._table.block(number, has_gaps)
            if has_gaps:
                values = self._policy.mend(values, self._policy.gaps(self._table, number, values))
            if len(values) != self._end(number) - self._starts[number]:
                raise changed(self.origin)
            self._last[number] = values
        return self._last[number]


def open_samples(
    spec: str | Path, *, drop_missing: bool = False, fill: float | None = None, check: bool = True
) -> Samples:
    """`spec` is FILE or FILE:NAME.

    Without `check`, a binary file's missing values are met only when they are read.
    """
    if fill is not None and drop_missing:
        raise WaferbenchError("--drop-missing and --fill exclude each other. Give one of them.")
    if fill is not None and not math.isfinite(fill):
        raise WaferbenchError(f"--fill is {fill}. Give a finite number.")
    policy = _Policy(str(spec), drop_missing, fill)
    path, name = split_name(Path(spec))
    store = binary_store(path, name, MAX_COORDINATES)
    table = binary_table(str(spec), store) if store else csv_table(path, name, MAX_COLUMNS)
    if check or drop_missing or isinstance(table, CsvTable):
        return _checked(table, policy)
    shape = table.store.shape[0], table.width
    starts = range(0, shape[0], table.block_rows)
    return Samples(
        str(spec), shape, table.names, table.labels, 0, table.notes, table, starts, None, policy
    )


def _checked(table: BinaryTable | CsvTable, policy: _Policy) -> Samples:
    """Only counts are kept of the rows that are dropped: a block's are found when it is read."""
    labels, notes = table.labels, table.notes
    rows = labels.dimension(0)
    starts, gaps, kept_rows = [0], bytearray(), []
    total = missing = 0
    for number in range(table.block_count):
        lacking, kept = _survey(table, number, policy)
        starts.append(starts[-1] + int(np.count_nonzero(kept)))
        gaps.append(bool(lacking))
        total, missing = total + len(kept), missing + lacking
        if rows.coordinates is not None:
            kept_rows.append(kept)
    shape = starts.pop(), table.width
    if not shape[0]:
        raise WaferbenchError(
            f"{policy.origin} lacks a value in each of its {total:,} rows, so --drop-missing "
            "leaves nothing. Remove the columns that are mostly empty, or use --fill."
        )
    if dropped := total - shape[0]:
        notes += (f"Dropped {dropped:,} of {total:,} rows for missing values.",)
        if rows.coordinates is not None:
            rows = replace(rows, coordinates=rows.coordinates[np.concatenate(kept_rows)])
            labels = replace(labels, dimensions=(rows, labels.dimension(1)))
    elif missing:
        notes += (f"Filled {missing:,} missing value{'s' * (missing > 1)} with {policy.fill:g}.",)
    return Samples(
        policy.origin,
        shape,
        table.names,
        labels,
        dropped,
        notes,
        table,
        starts,
        bytes(gaps),
        policy,
    )


def _survey(
    table: BinaryTable | CsvTable, number: int, policy: _Policy
) -> tuple[int, NDArray[np.bool_]]:
    """How many of a block's values are missing, and which of its rows are kept."""
    values = table.block(number, has_gaps=True)
    gaps = policy.gaps(table, number, values)
    kept = np.ones(len(values), bool)
    if gaps is None:
        return 0, kept
    if policy.drop:
        kept[gaps.any(axis=1)] = False
    return int(np.count_nonzero(gaps)), kept


@dataclass(frozen=True)
class _Policy:
    """What becomes of missing values."""

    origin: str
    drop: bool
    fill: float | None

    def dtype(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        """The narrowest that holds the values and the fill."""
        with np.errstate(over="ignore"):
            fits = self.fill is None or float(np.float32(self.fill)) == self.fill
        return stored if fits else np.dtype(np.float64)

    def gaps(
        self, table: BinaryTable | CsvTable, number: int, values: NDArray[Any]
    ) -> NDArray[np.bool_] | None:
        finite: NDArray[np.bool_] = np.isfinite(values)
        if finite.all():
            return None
        if not self.drop and self.fill is None:
            place = table.place(number, *divmod(int(finite.argmin()), table.width))
            raise WaferbenchError(
                f"{self.origin}, {place}: the value is missing or not finite. Leave out such rows "
                "with --drop-missing, or give a value for such cells with --fill."
            )
        return ~finite

    def mend(self, values: NDArray[Any], gaps: NDArray[np.bool_] | None) -> NDArray[Any]:
        if gaps is None:
            return values
        if self.drop:
            return values.compress(~gaps.any(axis=1), axis=0)
        values = values.astype(self.dtype(values.dtype), copy=False)
        values[gaps] = self.fill
        return values
