"""Where the numbers are in a text table: below its title, header and units, and between its labels.

No library finds that. What could mean two things is refused, naming the flag that settles it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_
from pathlib import Path

import numpy as np

from waferio.errors import WaferbenchError
from waferio.readers.cells import FAILED_FORMULA, Row, is_number, is_text, to_number
from waferio.readers.selection import Header

_SAMPLE_ROWS = 200
_NO_CHANCE = 12  # So many numbers do not fall into a pattern by chance.
_DAMAGED = re.compile(
    rf"{FAILED_FORMULA.pattern}|\*{{4,}}|\W*\d[\W\d]*|\S+ [-+]?\d+[.,]\d+|[-+]?\d+[.,]\d+ ?\S+"
)
# Money, percentages, complex numbers and the ends of MATLAB's rows are no labels.
_AMOUNT = re.compile(
    r"[-+(]?[$€£¥] ?[-+]?[\d., ]+\)?|[-+]?[\d., ]+[%$€£¥;]|\(?[-+]?\d[\d.eE]*[-+][-+\d.eE]+[ij]\)?"
)
_DATES = re.compile(r"date([ _]?time)?|timestamp", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class TableLayout:
    """`names` is empty, or has one for each cell of the `body`'s rows."""

    names: list[str]
    body: list[Row]
    width: int
    passed_over: list[int]  # The lines above the body that are not its header.


def find_layout(path: Path, rows: list[Row], header: Header, are_samples: bool) -> TableLayout:
    """From a table's first rows. Only the columns of samples may be named by numbers, unasked."""
    sample = [row.cells for row in rows[-_SAMPLE_ROWS:] if any(map(is_number, row.cells))]
    if not sample:
        example = f", only text such as {rows[-1].cells[-1][:40]!r}" if rows else ""
        raise WaferbenchError(f"{path} has no rows of numbers{example}. Save plain numbers.")
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    numeric = {n for x in sample if len(x) == width for n, cell in enumerate(x) if is_number(cell)}
    start = next(
        (n for n, row in enumerate(rows) if _may_be_data(row, width, numeric)), len(rows) - 1
    )
    heading = None if header == "no" else _heading(rows[:start], width, numeric)
    is_open = heading is None and header != "no" and len(rows) > start + 1
    if is_open and (header or _names_the_columns(path, rows[start:], numeric, are_samples)):
        heading, start = rows[start], start + 1
    while heading and rows[start + 1 :] and _gives_units(rows[start], rows[start + 1 :], numeric):
        start += 1
    # R leaves out the heading above the rows' names.
    names = [""] * (width - len(heading.cells)) + heading.cells[:width] if heading else []
    return TableLayout(
        names, rows[start:], width, [x.line for x in rows[:start] if x is not heading]
    )


def _may_be_data(row: Row, width: int, numeric: set[int]) -> bool:
    """A damaged row counts, so that it is refused and not passed over as a title."""
    if width == 1 and _DAMAGED.fullmatch(" ".join(row.cells)):
        return True
    if len(row.cells) < width or any(row.cells[width:]):
        return all(is_number(cell) or not cell for cell in row.cells[: max(width, 2)])
    cells = [row.cells[n] for n in numeric]
    if not any(map(is_text, cells)):
        is_label_alone = not any(cells) and row.cells[0] and not row.cells[0][0].isdigit()
        return set(cells) != {"-"} and not is_label_alone
    has_words = any(is_text(cell) and not _DAMAGED.fullmatch(cell) for cell in cells)
    is_title = not all(cells) and is_text(row.cells[0])
    return not is_title and (any(map(is_number, cells)) or not has_words)


def _heading(above: Sequence[Row], width: int, numeric: set[int]) -> Row | None:
    """The header among the rows above the data, if there is one.

    Where several adjacent rows could be it, it is the first: the others may give units.
    """
    heading, next_line = None, 0
    for row in above:
        padded = [""] * (width - len(row.cells)) + row.cells
        is_wide = len(row.cells) >= max(width - 1, min(width, 2)) and not any(row.cells[width:])
        if is_wide and all(padded[n] for n in numeric if n):
            heading = row if row.line != next_line or width == 1 else heading
            next_line = row.line + 1
    last = above[-1].cells if above else []
    named = list(dropwhile(not_, last))
    lacks_a_few = len(last) == width and 2 * sum(map(bool, named)) > max(len(named), 2)
    return heading or (above[-1] if lacks_a_few else None)


def _gives_units(row: Row, below: Sequence[Row], numeric: set[int]) -> bool:
    """Whether a row under the header is mostly words, in columns that have none further down."""
    cells = {n: cell for n, cell in enumerate(row.cells) if n in numeric}
    words = [n for n, cell in cells.items() if is_text(cell) and not _DAMAGED.fullmatch(cell)]
    is_alone = not any(is_text(cell) for x in below for n in words for cell in x.cells[n : n + 1])
    return is_alone and len(words) > sum(map(is_number, cells.values()))


def _names_the_columns(
    path: Path, rows: Sequence[Row], numeric: set[int], are_samples: bool
) -> bool:
    """Whether the first of these rows is a header, though it has numbers."""
    first, width = rows[0].cells, len(rows[0].cells)
    counts = [str(n) for n in range(width)]
    if width > 1 and first == ["", *counts[:-1]]:
        return True  # pandas numbers the columns that have no names.
    columns = [n for n in sorted(numeric) if n < width and first[n]]
    others = [row.cells for row in rows[1:_SAMPLE_ROWS] if len(row.cells) == width]
    cells, *below = ([row[n] for n in columns] for row in (first, *others))
    if not (below and cells):
        return False
    is_ordered = are_samples and len(cells) > 2 and _is_ordered(np.array(list(map(_value, cells))))
    is_spelt_apart = (
        all(map(str.isdigit, cells)) and np.char.isdigit(np.char.lstrip(below, "-")).mean() < 0.1
    )
    is_no_chance = is_ordered and max(len(below), len(cells)) >= _NO_CHANCE
    if is_no_chance and ((is_spelt_apart and first == counts) or _stands_out(cells, below)):
        return True
    are_years = [all(map(_YEAR.fullmatch, x[1:])) for x in (first, others[0])] == [True, False]
    if (
        any(map(is_text, cells))
        or (is_spelt_apart and (is_ordered or first == counts))
        or (are_years and width > 2 and (not is_number(first[0]) or _are_consecutive(first)))
    ):
        raise WaferbenchError(
            f"{path}, line {rows[0].line}: {','.join(first)[:40]!r} may be a header or data. Say "
            "which, with --header yes or --header no."
        )
    return False


def _stands_out(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether ordered numbers, such as wavelengths, lie far from all the values under them."""
    own, *others = np.array([list(map(_value, row)) for row in (cells, *below)])
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    is_far = (np.maximum(low - own, own - high) > (high - low) / 10).all()
    return bool(is_far) and len(below) > 2 and not all(map(_is_ordered, others))


def _value(cell: str) -> float:
    return next((x for mark in ".," if (x := to_number(cell, mark)) is not None), np.nan)


def _are_consecutive(cells: Sequence[str]) -> bool:
    return set(np.diff(list(map(_value, cells)))) == {1}


def _is_ordered(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def why_not_data(name: str, cells: Sequence[str], is_index: bool) -> str | None:
    """Why a column is left out unless it is asked for. `is_index` is for leading ones, unnamed."""
    if any(map(is_number, cells)):
        return (
            "an index with no heading" if is_index else "dates" if _DATES.fullmatch(name) else None
        )
    if text := next(filter(is_text, cells), None):
        return None if _AMOUNT.fullmatch(text) else f"text, such as {text[:20]!r}"
    return None if name else "no values"


def refuse_split_decimals(path: Path, layout: TableLayout) -> None:
    """One column with decimal commas looks like two of whole numbers between commas."""
    body, pattern = layout.body, r"[-+]?\d+;\d+([eE][-+]?\d+)?"
    if layout.names or not all(re.fullmatch(pattern, ";".join(row.cells)) for row in body):
        return
    odd = (row for row in body if row.cells[0] == "-0" or re.match(r"0\d", row.cells[1]))
    if row := next(odd, body[0] if layout.passed_over else None):
        raise WaferbenchError(
            f"{path}, line {row.line}: {','.join(row.cells)!r} may be one number or two. Use "
            "decimal points, or put a header with two names above."
        )
