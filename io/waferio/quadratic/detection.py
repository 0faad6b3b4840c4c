"""Telling a file's format from its first lines."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from statistics import mode

from waferio.csv_cells import is_number, to_number
from waferio.errors import WaferbenchError
from waferio.files import explaining, require_file
from waferio.quadratic.lines import (
    BANNER,
    PROGRAM,
    VARTYPE,
    Line,
    is_title,
    open_lines,
    quoted,
    split_cells,
)
from waferio.quadratic.terms import InputFormat

_HEAD_BYTES = 1024
_HEAD_LINES = 100
_HEADER_REMAINS = re.compile(r"\b\d|MatrixMarket|vartype", re.IGNORECASE)
_MARKERS: dict[re.Pattern[str], InputFormat] = {BANNER: "mtx", VARTYPE: "coo", PROGRAM: "qbsolv"}


def detect_format(path: Path) -> InputFormat:
    require_file(path)
    with explaining("read", path), path.open("rb") as file:
        if b"\0" in file.read(_HEAD_BYTES):  # As in every .npy, HDF5 and netCDF file.
            return "matrix"
    with open_lines(path) as lines:
        head = lines.take(_HEAD_LINES)
    for _, text in head:
        for marker, format in _MARKERS.items():
            if marker.match(text):
                return format
    body = list(dropwhile(lambda line: is_title(line[1]), head))
    if not any(is_number(cell) for _, text in head for cell in split_cells(text)):
        raise WaferbenchError(f"{path} does not start with numbers. Give a problem's file.")
    return _by_shape(path, head[: len(head) - len(body)], body)


def _by_shape(path: Path, titles: Sequence[Line], body: Sequence[Line]) -> InputFormat:
    rows = [split_cells(text) for _, text in body]
    widths = [len(cells) for cells in rows]
    is_labelled = not any(is_number(cell) for cells in rows for cell in cells[:1])
    if is_labelled or min(mode(widths), max(widths[:2])) > 3:
        return "matrix"
    if widths in ([2] * 2, [3] * 3):
        if all(_is_count(cell) for cells in rows for cell in cells[:2]):
            size = len(rows)
            raise _unsure(path, body[0], f"a {size} x {size} matrix, or a list of terms")
        return "matrix"
    if widths[:2] == [1, 2] and 2 in widths[2:3] and not all(map(_is_count, rows[1])):
        raise WaferbenchError(
            f"{path}, line {body[1][0]}: this looks like a portfolio's means and deviations, not "
            "a problem's counts. Build a QUBO from it with waferio.quadratic.read_portfolio."
        )
    if widths[0] == 1:
        return "orlib"
    if widths[0] == 2:
        return "rudy"
    if titles and _HEADER_REMAINS.search(titles[-1][1]):
        raise _unsure(path, titles[-1], "a title above coo terms, or a damaged header")
    return "coo"


def _is_count(cell: str) -> bool:
    value = to_number(cell, ".")
    return value is not None and value >= 0 and value.is_integer()


def _unsure(path: Path, line: Line, readings: str) -> WaferbenchError:
    return WaferbenchError(
        f"{path}, line {line[0]}: {quoted(line[1])} may start {readings}. Name the format with "
        "--input-format."
    )
