"""Finding the numbers in a table, between its title, its header and its labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferio.csv_cells import FAILED_FORMULA, Row, is_number, is_text, to_number
from waferio.errors import WaferbenchError, unknown_name

_SAMPLE_ROWS = 200
_MANY_ROWS = 50
_NO_CHANCE = 12  # So many numbers do not fall in order by chance.
_TOTALS = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_DAMAGED = re.compile(rf"{FAILED_FORMULA.pattern}|\W*\d[\W\d]*")
_ANNOTATED = re.compile(r"\S+ [-+]?\d+[.,]\d+|[-+]?\d+[.,]\d+ ?\S+")
_DATES = re.compile(r"date([ _]?time)?|timestamp", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


class Layout(NamedTuple):
    """`header` is empty or has `width` cells."""

    header: list[str]
    body: list[Row]
    width: int


def find_layout(path: Path, rows: list[Row], delimiter: str) -> Layout:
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
    require_width(path, body, width)
    if delimiter == ",":
        _refuse_split_decimals(path, rows, body)
    return Layout(_header(rows[:start], width, numeric), body, width)


def numbered_header(path: Path, rows: Sequence[Row]) -> Row | None:
    """The first row of numbers, if they run in order as wavelengths do, unlike those below."""
    width = len(rows[-1].cells) if rows else 0
    wide = [row for row in rows[:_SAMPLE_ROWS] if len(row.cells) == width]
    start = next((n for n, row in enumerate(wide) if any(map(is_number, row.cells))), len(wide))
    if len(wide) - start < 3 or any(all(row.cells[1:]) for row in wide[:start]):
        return None
    first, *others = (list(filter(is_number, row.cells)) for row in wide[start:])
    if len(first) < 3 or not _is_ordered(first):
        return None
    below = list(chain.from_iterable(others))
    are_decimals = sum(x.lstrip("-").isdigit() for x in below) < len(below) / 10
    if are_decimals and all(map(str.isdigit, first)):
        if len(others) < _NO_CHANCE and len(first) < _NO_CHANCE and wide[start].cells[0]:
            raise _header_or_data(path, wide[start])
        return wide[start]
    if len(first) >= _NO_CHANCE:
        return None if any(map(_is_ordered, others)) else wide[start]
    is_even = (len(set(_steps(cells))) == 1 for cells in (first, *others))
    return wide[start] if len(others) >= _MANY_ROWS and next(is_even) and not any(is_even) else None


def _steps(cells: Sequence[str]) -> list[float]:
    numbers = (to_number(cell, ".") or to_number(cell, ",") or 0 for cell in cells)
    return [b - a for a, b in pairwise(numbers)]


def _is_ordered(cells: Sequence[str]) -> bool:
    steps = _steps(cells)
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def require_width(path: Path, body: Iterable[Row], width: int) -> None:
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            raise WaferbenchError(
                f"{path}, line {row.line}: the row has {len(row.cells)} cells, and others have "
                f"{width}. Give every row the same cells, with decimal points, or remove the line."
            )


def refuse_total(path: Path, last: Row) -> None:
    if any(_TOTALS.fullmatch(cell) for cell in last.cells):
        raise WaferbenchError(f"{path}, line {last.line}: this looks like a total. Remove it.")


def choose_columns(path: Path, header: Sequence[str], body: Sequence[Row], name: str) -> list[int]:
    """Those of numbers, or with a `name`, that one alone."""
    columns = _numeric_columns(header, body)
    if not name:
        return columns
    if not header:
        raise WaferbenchError(f"{path} has no header to name columns. Leave out :{name}.")
    names = [header[n] for n in columns]
    if name not in names:
        raise WaferbenchError(f"{path}: {unknown_name('column', name, names)}")
    return [columns[names.index(name)]]


def in_columns(rows: Iterable[Row], columns: Sequence[int]) -> Iterator[Row]:
    return (Row(row.line, [row.cells[n] for n in columns]) for row in rows)


def to_values(
    path: Path, body: Sequence[Row], columns: Sequence[int], mark: str
) -> NDArray[np.float64]:
    """Missing ones are NaN."""
    values = np.empty((len(body), len(columns)))
    for place, (line, cells) in enumerate(in_columns(body, columns)):
        numbers = [to_number(cell, mark) for cell in cells]
        if None in numbers:
            n = numbers.index(None)
            raise WaferbenchError(
                f"{path}, line {line}, column {columns[n] + 1}: {cells[n][:40]!r} is not a number "
                f"such as 1{mark}5. Correct it, or remove its row or column."
            )
        values[place] = numbers
    return values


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
    last = above[-1].cells if above else []
    lacks_a_few = len(last) == width and 2 * sum(map(bool, last)) > width
    return header or (last if lacks_a_few else [])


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
        raise _header_or_data(path, first)


def _header_or_data(path: Path, row: Row) -> WaferbenchError:
    return WaferbenchError(
        f"{path}, line {row.line}: this may be a header or data. Remove the line, or write "
        f"its {row.cells[-1]} as {row.cells[-1]}.0 if it is data."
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
