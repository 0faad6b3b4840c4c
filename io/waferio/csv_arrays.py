"""Finding the numbers in a table, between its title, its header and its labels."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from waferio.array_stores import Store
from waferio.csv_cells import (
    FAILED_FORMULA,
    Row,
    decimal_mark,
    is_number,
    is_text,
    read_rows,
    to_number,
)
from waferio.errors import WaferbenchError, unknown_name
from waferio.labels import Dimension, Labels

_SAMPLE_ROWS = 200
_TOTALS = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_DAMAGED = re.compile(rf"{FAILED_FORMULA.pattern}|\W*\d[\W\d]*")
_ANNOTATED = re.compile(r"\S+ [-+]?\d+[.,]\d+|[-+]?\d+[.,]\d+ ?\S+")
_DATES = re.compile(r"date([ _]?time)?|timestamp", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


def csv_store(path: Path, name: str, allow_missing: bool) -> Store:
    """With a `name`, that column alone."""
    rows, delimiter = read_rows(path)
    header, body = _header_and_body(path, rows)
    if delimiter == ",":
        _refuse_split_decimals(path, rows, body)
    columns = _numeric_columns(header, body)
    names = tuple(header[n] for n in columns) if header else ()
    if name:
        if not names:
            raise WaferbenchError(f"{path} has no header to name columns. Leave out :{name}.")
        if name not in names:
            raise WaferbenchError(f"{path}: {unknown_name('column', name, names)}")
        columns, names = [columns[names.index(name)]], (name,)
    values = _values(path, body, columns, delimiter, allow_missing)
    headings = Dimension("column", np.array(names, object) if names else None)
    dimensions: tuple[Dimension, ...] = (Dimension("row"), headings)
    if 1 in values.shape:
        dimensions = dimensions[:1] if len(columns) == 1 else dimensions[1:]
        values = values.ravel()
    labels = Labels(dimensions if names else (), columns=names)
    return Store(name, values.shape, values.dtype, values.__getitem__, labels)


def _header_and_body(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    sample = [row.cells for row in rows[-_SAMPLE_ROWS:] if any(map(is_number, row.cells))]
    if not sample:
        raise WaferbenchError(f"{path} has no rows of numbers. Give .npy, HDF5, netCDF or CSV.")
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    numeric = {n for cells in sample for n, cell in enumerate(cells) if is_number(cell)}
    start = next((n for n, row in enumerate(rows) if _is_data(row, width, numeric)), None)
    if start is None:
        raise WaferbenchError(f"{path} has no whole row of numbers. Remove the text among them.")
    first = rows[start].cells
    counts = [str(n) for n in range(width)]
    if width > 1 and first == ["", *counts[:-1]] and start + 1 < len(rows):
        start += 1  # pandas numbers the columns that have no names.
    elif not start and len(rows) > 1:
        _refuse_numbers_as_header(path, rows[0], rows[1], counts)
    body = rows[start:]
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            raise WaferbenchError(
                f"{path}, line {row.line}: the row has {len(row.cells)} cells, and others have "
                f"{width}. Give every row the same cells, with decimal points, or remove the line."
            )
    if any(_TOTALS.fullmatch(cell) for cell in body[-1].cells):
        raise WaferbenchError(f"{path}, line {body[-1].line}: this looks like a total. Remove it.")
    return _header(rows[:start], width, numeric), body


def _header(above: Sequence[Row], width: int, numeric: set[int]) -> list[str]:
    """Of the rows that could be one, the first of the last paragraph: units may follow it."""
    header: list[str] = []
    next_line = 0
    for line, cells in above:
        # R leaves out the heading above the rows' names.
        padded = [""] * (width - len(cells)) + cells[:width]
        is_wide = len(cells) >= max(width - 1, min(width, 2))
        if is_wide and all(padded[n] for n in numeric if 0 < n < width):
            if line != next_line or width == 1:
                header = padded
            next_line = line + 1
    return header


def _is_data(row: Row, width: int, numeric: set[int]) -> bool:
    """A damaged row counts, so that it is refused and not skipped as a title."""
    if width == 1 and _ANNOTATED.fullmatch(" ".join(row.cells)):
        return True
    cells = [cell for n, cell in enumerate(row.cells) if n in numeric]
    if len(row.cells) < width or any(row.cells[width:]):
        return all(is_number(cell) or not cell for cell in row.cells)
    if set(cells) == {"-"}:  # A row of units.
        return False
    if not any(map(is_text, cells)):
        return any(cells) or not row.cells[0] or row.cells[0][0].isdigit()
    is_title = not all(cells) and is_text(row.cells[0])
    return not is_title and any(is_number(x) or _DAMAGED.fullmatch(x) for x in cells)


def _refuse_numbers_as_header(path: Path, first: Row, second: Row, counts: list[str]) -> None:
    counted = len(counts) > 1 and first.cells == counts and all("." in x for x in second.cells)
    years = [all(map(_YEAR.fullmatch, row.cells[1:])) for row in (first, second)]
    if counted or (len(counts) > 2 and years == [True, False] and not is_number(first.cells[0])):
        raise WaferbenchError(
            f"{path}, line {first.line}: this may be a header or data. Remove the line, or write "
            f"its {first.cells[-1]} as {first.cells[-1]}.0 if it is data."
        )


def _refuse_split_decimals(path: Path, rows: Sequence[Row], body: Sequence[Row]) -> None:
    """One column with decimal commas looks like two of whole numbers."""
    if not all(re.fullmatch(r"[-+]?\d+;\d+([eE][-+]?\d+)?", ";".join(x.cells)) for x in body):
        return
    above = rows[: len(rows) - len(body)]
    if above and len(above[-1].cells) == 2:
        return
    odd = (x for x in body if x.cells[0] == "-0" or re.match(r"0\d", x.cells[1]))
    if row := next(odd, body[0] if above else None):
        raise WaferbenchError(
            f"{path}, line {row.line}: {','.join(row.cells)!r} may be one number or two. Use "
            "decimal points, or put a header with two names above."
        )


def _numeric_columns(header: Sequence[str], body: Sequence[Row]) -> list[int]:
    """Not labels, dates, empty margins, or an index that has no heading."""
    columns = []
    for n in range(min(len(row.cells) for row in body)):
        has_numbers = any(is_number(row.cells[n]) for row in body)
        is_lost = bool(header and header[n]) and not any(is_text(row.cells[n]) for row in body)
        if has_numbers or is_lost:
            columns.append(n)
    if not header:
        return columns
    return [n for n in columns if (n or header[n]) and not _DATES.fullmatch(header[n])] or columns


def _values(
    path: Path, body: Sequence[Row], columns: Sequence[int], delimiter: str, allow_missing: bool
) -> NDArray[np.float64]:
    kept = [Row(row.line, [row.cells[n] for n in columns]) for row in body]
    mark, values = decimal_mark(path, kept, delimiter), np.empty((len(body), len(columns)))
    for place, (line, cells) in enumerate(kept):
        numbers = [to_number(cell, mark) for cell in cells]
        if None in numbers:
            n = numbers.index(None)
            raise WaferbenchError(
                f"{path}, line {line}, column {columns[n] + 1}: {cells[n][:40]!r} is not a number "
                f"such as 1{mark}5. Correct it, or remove its row or column."
            )
        values[place] = numbers
    if not (allow_missing or np.isfinite(values).all()):
        place, n = np.argwhere(~np.isfinite(values))[0]
        raise WaferbenchError(
            f"{path}, line {kept[place].line}, column {columns[n] + 1}: the value is missing or "
            "not finite. Fill in every cell, or give a value for such cells with --fill."
        )
    return values
