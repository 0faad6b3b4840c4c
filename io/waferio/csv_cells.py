"""Splitting a text table into cells, and reading numbers as people spell them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from waferio.errors import WaferbenchError
from waferio.files import explaining

MAX_BYTES = 32 << 20
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "?", "."})
FAILED_FORMULA = re.compile(r"#(N/A|[A-Z/0]+[!?])")

_SAMPLE_LINES = 50
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPING = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER_MARK = {".": ",", ",": "."}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?)",
        re.IGNORECASE,
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = {
    mark: str.maketrans(f"{mark}dD", ".ee", other + _GROUPING)
    for mark, other in _OTHER_MARK.items()
}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> tuple[list[Row], str]:
    """The rows that are not blank or comments, and the delimiter."""
    with explaining("read", path), path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise WaferbenchError(
            f"{path} is over {MAX_BYTES >> 20} MiB, the limit for CSV. Save it as .npy or HDF5."
        )
    try:
        text = raw.decode("utf-8-sig").replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError:
        raise WaferbenchError(
            f"{path} is not .npy, HDF5, netCDF or UTF-8 text. Save it as one of these."
        ) from None
    lines = ["\n" if _is_skipped(line) else line for line in StringIO(text, newline=None)]
    try:
        sample = [line for line in lines if line.strip()][-_SAMPLE_LINES:]
        votes = Counter(filter(None, map(_delimiter_of, reversed(sample))))
        delimiter = max(votes, key=votes.__getitem__, default=",")
        return list(_rows(lines, delimiter)), delimiter
    except csv.Error as error:
        raise WaferbenchError(f"{path} is not a table: {error}. Check its quotes.") from None


def is_number(cell: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (is_number(cell) or cell.lower() in MISSING)


def decimal_mark(path: Path, rows: Sequence[Row], delimiter: str) -> str:
    """From the first number that can be read in only one way, as 1.5 can and 1.500 cannot."""
    doubts: dict[str, tuple[int, str]] = {}
    for line, cell in ((row.line, cell) for row in rows for cell in row.cells):
        if "." in cell or "," in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks:
                doubts.setdefault("." if "." in cell else ",", (line, cell))
    usual = "," if delimiter == ";" else "."
    if _OTHER_MARK[usual] in doubts:
        line, cell = doubts[_OTHER_MARK[usual]]
        raise WaferbenchError(
            f"{path}, line {line}: {cell!r} may have a decimal mark or a thousands separator. "
            "Save the file with commas between cells, decimal points and no grouping."
        )
    return usual


def to_number(cell: str, mark: str) -> float | None:
    """NaN if it is missing, and None if it is no number with this decimal mark."""
    if _SPELLINGS[mark].fullmatch(cell):
        return float(cell.translate(_PLAIN[mark]))
    return float("nan") if cell.lower() in MISSING else None


def _is_skipped(line: str) -> bool:
    is_comment = line.startswith("#") and not (FAILED_FORMULA.match(line) or line[1:2] in ",;")
    return is_comment or line.isspace() or line.startswith("sep=")  # Excel's hint.


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        # A lone pair of quotes is how a missing value is saved in a single column.
        if any(stripped := [cell.strip() for cell in cells]) or cells == [""]:
            yield Row(reader.line_num, stripped)


def _delimiter_of(line: str) -> str | None:
    """The one that leaves the fewest cells of text, among those that leave a number."""
    misfits = {}
    for delimiter in "\t;|, ":
        cells = next((row.cells for row in _rows([line], delimiter)), [])
        if len(cells) > 1 and any(map(is_number, cells)):
            misfits[delimiter] = sum(map(is_text, cells))
            if delimiter in ";|" or (delimiter == "\t" and not misfits[delimiter]):
                return delimiter
    if "\t" in misfits and " " in misfits and misfits[" "]:
        del misfits[" "]  # The spaces are within labels.
    return min(misfits, key=misfits.__getitem__, default=None)
