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

_OTHER_KINDS = ".npy, HDF5, netCDF or "
_SAMPLE_LINES = 50
_SAMPLE_LETTERS = 1 << 14  # Of a line.
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPING = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
OTHER_MARK = {".": ",", ",": "."}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?)",
        re.IGNORECASE,
    )
    for mark, other in OTHER_MARK.items()
}
_PLAIN = {
    mark: str.maketrans(f"{mark}dD", ".ee", other + _GROUPING) for mark, other in OTHER_MARK.items()
}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path, heading: str | None = None) -> tuple[list[Row], str]:
    """The rows that are not blank or comments, and the delimiter.

    That is the one beside a known `heading`, or else the one that best splits the numbers.
    """
    with explaining("read", path), path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise WaferbenchError(
            f"{path} is over {MAX_BYTES >> 20} MiB, the limit for CSV. Save it as .npy or HDF5."
        )
    lines = split_lines(decode(path, raw, "" if heading else _OTHER_KINDS))
    delimiter = best_delimiter(lines)
    beside = rf'(?im)(?:^|([,;\t|]))[ "]*{heading}[ "]*(?:([,;\t|])|$)'
    if heading and (found := re.search(beside, "".join(lines))):
        delimiter = found[1] or found[2] or delimiter
    return split_rows(path, lines, delimiter), delimiter


def decode(path: Path, raw: bytes, other_kinds: str = _OTHER_KINDS) -> str:
    try:
        return raw.decode("utf-8-sig").replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError:
        raise WaferbenchError(f"{path} is not {other_kinds}UTF-8 text. Save it so.") from None


def split_lines(text: str) -> list[str]:
    """Comments become empty lines, so that the others keep their numbers."""
    return ["\n" if _is_skipped(line) else line for line in StringIO(text, newline=None)]


def best_delimiter(lines: Sequence[str]) -> str:
    sample = [line for line in lines if line.strip()][-_SAMPLE_LINES:]
    votes = Counter(filter(None, (_delimiter_of(x[:_SAMPLE_LETTERS]) for x in reversed(sample))))
    return max(votes, key=votes.__getitem__, default=",")


def split_rows(path: Path, lines: Sequence[str], delimiter: str, above: int = 0) -> list[Row]:
    """Those that are not blank. `above` counts the file's lines before these."""
    rows: list[Row] = []
    try:
        # Only a quote that is never closed reaches into the line that is added.
        rows.extend(_rows([*lines, "\n"], delimiter, above))
        if rows and rows[-1].line > above + len(lines):
            rows.pop()
            raise csv.Error("a quote is not closed")
    except csv.Error as error:
        line = (rows[-1].line if rows else above) + 1
        raise WaferbenchError(
            f"{path} is not a table from line {line}: {error}. Check its quotes."
        ) from None
    return rows


def is_number(cell: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (is_number(cell) or cell.lower() in MISSING)


def usual_mark(delimiter: str) -> str:
    return "," if delimiter == ";" else "."


def decimal_mark(path: Path, rows: Iterable[Row], delimiter: str) -> str:
    """From the first number that can be read in only one way, as 1.5 can and 1.500 cannot."""
    doubts: dict[str, tuple[int, str]] = {}
    for line, cell in ((row.line, cell) for row in rows for cell in row.cells):
        if "." in cell or "," in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks:
                doubts.setdefault("." if "." in cell else ",", (line, cell))
    usual = usual_mark(delimiter)
    if OTHER_MARK[usual] in doubts:
        line, cell = doubts[OTHER_MARK[usual]]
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


def _rows(lines: Iterable[str], delimiter: str, above: int = 0) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        # A lone pair of quotes is how a missing value is saved in a single column.
        if any(stripped := [cell.strip() for cell in cells]) or cells == [""]:
            yield Row(above + reader.line_num, stripped)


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
