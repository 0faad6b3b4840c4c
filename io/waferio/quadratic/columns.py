"""Lines of numbers: headers that declare sizes, and the columns below them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from waferio.csv_cells import Row, decimal_mark, to_number
from waferio.quadratic.lines import Line, Lines, quoted, split_cells
from waferio.quadratic.terms import MAX_TERMS, MAX_VARIABLES

VARIABLES = range(1, MAX_VARIABLES + 1)
TERMS = range(MAX_TERMS + 1)

_BATCH = 1 << 14

Triplets = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]


@dataclass(frozen=True)
class Columns:
    lines: Lines
    line_numbers: NDArray[np.int64]
    values: NDArray[np.float64]

    def require(self, column: int, is_good: NDArray[np.bool_], complaint: str) -> None:
        if not is_good.all():
            row = is_good.argmin()
            value = self.values[row, column]
            raise self.lines.error(self.line_numbers[row], f"{value:.16g} {complaint}")

    def triplets(self, indices: range) -> Triplets:
        """Counted from 0. The weights are 1 if there are only two columns."""
        pairs = self.values[:, :2]
        is_good = (pairs >= indices.start) & (pairs < indices.stop) & (pairs == np.floor(pairs))
        self.require(
            int(is_good.argmin() % 2) if is_good.size else 0,
            is_good[:, 0] & is_good[:, 1],
            f"is not an index, a whole number from {indices[0]} to {indices[-1]}. Correct the "
            f"line; this format counts from {indices[0]}.",
        )
        rows, columns = (each.astype(np.int64) - indices.start for each in pairs.T)
        has_weights = self.values.shape[1] > 2
        return rows, columns, self.values[:, 2].copy() if has_weights else np.ones(len(rows))


def read_header(lines: Lines, limits: Mapping[str, range]) -> list[int]:
    """The next line: one count for each name."""
    line = lines.peek()
    if not line or len(cells := split_cells(line[1])) != len(limits):
        raise lines.missing(f"a line that counts the {' and the '.join(limits)}")
    lines.take(1)
    return to_counts(lines, cells, limits)


def to_counts(lines: Lines, cells: Sequence[str], limits: Mapping[str, range]) -> list[int]:
    """`cells` are of the last line taken."""
    counts = []
    for cell, (name, allowed) in zip(cells, limits.items(), strict=True):
        count = to_number(cell, ".")
        if count is None or not count.is_integer() or int(count) not in allowed:
            raise lines.error(
                lines.last,
                f"the count of {name} is {quoted(cell)}, and must be a whole number from "
                f"{allowed[0]} to {allowed[-1]:,}. Correct it, or give a smaller problem.",
            )
        counts.append(int(count))
    return counts


def read_columns(lines: Lines, layout: str, count: int | None, header: int = 0) -> Columns:
    """`count` lines such as `layout`, as line `header` declares; or all that are left."""
    width = len(layout.split())
    wanted = MAX_TERMS if count is None else count
    expected = f"`{layout}`" + (f" (line {header} calls for {count} such lines)" if count else "")
    numbers, values = [np.empty(0, np.int64)], [np.empty((0, width))]
    while batch := lines.take(min(wanted, _BATCH)):
        numbers.append(np.array([number for number, _ in batch], np.int64))
        values.append(_parse(lines, batch, width, expected))
        wanted -= len(batch)
    if count is None and (line := lines.peek()):
        raise lines.error(line[0], f"the limit is {MAX_TERMS:,} terms. Give a smaller problem.")
    if count and wanted:
        raise lines.error(
            lines.last,
            f"the file ends after {count - wanted} of the {count} lines `{layout}` that line "
            f"{header} calls for. Get the whole file, or correct that count.",
        )
    return Columns(lines, np.concatenate(numbers), np.concatenate(values))


def require_end(lines: Lines, header: int) -> None:
    if line := lines.peek():
        raise lines.error(
            line[0],
            f"{quoted(line[1])} comes after all that line {header} calls for. Correct that count, "
            "or remove what is extra.",
        )


def _parse(lines: Lines, batch: Sequence[Line], width: int, expected: str) -> NDArray[np.float64]:
    texts = [text for _, text in batch]
    delimiter = next((each for each in ";," if each in texts[0]), None)
    # Between semicolons, a point may group thousands.
    if delimiter != ";" or not any("." in text for text in texts):
        with suppress(ValueError):
            values = np.loadtxt(texts, delimiter=delimiter, comments=None, ndmin=2)
            if values.shape == (len(batch), width) and np.isfinite(values).all():
                return values
    rows = [Row(number, split_cells(text)) for number, text in batch]
    mark = decimal_mark(lines.path, rows, delimiter or " ")
    return np.array([list(_numbers(lines, row, mark, width, expected)) for row in rows])


def _numbers(lines: Lines, row: Row, mark: str, width: int, expected: str) -> Iterator[float]:
    if len(row.cells) != width:
        raise lines.error(
            row.line,
            f"expected {expected}, but found {quoted(' '.join(row.cells))}. Correct the line, or "
            "start it with # if it is a comment.",
        )
    for cell in row.cells:
        value = to_number(cell, mark)
        if value is None or not math.isfinite(value):
            raise lines.error(
                row.line,
                f"{quoted(cell)} is not a finite number such as 1{mark}5. Correct it, or start "
                "the line with # if it is a comment.",
            )
        yield value
