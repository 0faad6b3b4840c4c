"""Telling apart, by the shape of their first lines, the text formats that have no signature."""

import re
from itertools import takewhile
from pathlib import Path
from statistics import mode

from waferio.errors import WaferbenchError
from waferio.quadratic.graphs import ATTRIBUTES, HEADINGS
from waferio.quadratic.lines import Lines, is_title, split_cells, split_words
from waferio.quadratic.terms import InputFormat
from waferio.readers.cells import is_number, to_number
from waferio.readers.selection import Header

_HEADER_REMAINS = re.compile(r"\b\d|MatrixMarket|vartype|source\W+target", re.IGNORECASE)


def format_by_shape(path: Path, header: Header) -> InputFormat:
    lines = Lines(path, blocks=2)
    head = lines.texts[:100]
    has_headings = any(map(HEADINGS.match, takewhile(is_title, head)))
    body = head[len(head) // 2 :]  # Surely below any titles.
    if has_headings or (body and (ATTRIBUTES.search(body[-1]) or all(map(_joins_names, body)))):
        return "edges"
    if not any(is_number(cell) for text in head for cell in split_cells(text)):
        raise WaferbenchError(f"{path} does not start with numbers or edges. Give a problem.")
    lines.at += header == "yes"
    lines.skip_titles()
    rows = [split_cells(text) for text in lines.texts[lines.at :][:100]]
    widths = list(map(len, rows))
    is_labelled = not any(is_number(cell) for cells in rows for cell in cells[:1])
    if is_labelled or min(mode(widths), max(widths[:2])) > 3:
        return "matrix"
    if widths in ([2] * 2, [3] * 3):
        if all(_is_count(cell) for cells in rows for cell in cells[:2]):
            raise _unsure(lines, f"a {len(rows)} x {len(rows)} matrix, or a list of terms or edges")
        return "matrix"
    if widths[:3] == [1, 2, 2] and not all(map(_is_count, rows[1])):
        raise lines.error("this looks like a portfolio. Make a QUBO of it with read_portfolio.")
    if widths[0] == 1:
        return "orlib"
    if widths[0] == 2 and (widths == [2] or 3 in widths):
        return "rudy"
    if lines.at and not header and _HEADER_REMAINS.search(lines.texts[lines.at - 1]):
        lines.at -= 1
        raise _unsure(lines, "a title above terms or edges, or a damaged header")
    return "edges" if widths[0] == 2 else "coo"


def _joins_names(text: str) -> bool:
    numeric = list(map(is_number, split_words(text)))
    return numeric[:2] == [False, False] and sum(numeric) < 2


def _is_count(cell: str) -> bool:
    value = to_number(cell, ".")
    return value is not None and value >= 0 and value.is_integer()


def _unsure(lines: Lines, readings: str) -> WaferbenchError:
    return lines.error(f"{lines.text[:40]!r} may start {readings}. Give --input-format.")
