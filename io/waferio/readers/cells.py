"""The cells of a text table, and numbers as people spell them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from waferio.errors import WaferbenchError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "?", "."})
FAILED_FORMULA = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")
OTHER_MARK = {".": ",", ",": "."}

_SAMPLE_LINES = 50
_SAMPLE_LETTERS = 1 << 14  # Of a line.
_GROUPING = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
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


def decode(path: Path, raw: bytes) -> str:
    """UTF-8 text, with plain minus signs and line ends."""
    try:
        text = raw.decode("utf-8-sig").replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError:
        raise WaferbenchError(f"{path} is not UTF-8 text. Save it so.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_rows(path: Path, text: str, delimiter: str, above: int = 0) -> list[Row]:
    """The rows that are not blank. `above` counts the file's lines before this text."""
    lines = text.replace("\t", " ").split("\n") if delimiter == " " else text.split("\n")
    # Only a quote that is never closed reaches into the line that is added.
    ended = (f"{line.strip(' ')}\n" for line in [*lines, ""])
    reader, rows = csv.reader(ended, delimiter=delimiter, skipinitialspace=True), list[Row]()
    try:
        for cells in reader:
            # A lone pair of quotes is how a missing value is saved in a single column.
            if any(stripped := [cell.strip() for cell in cells]) or cells == [""]:
                if reader.line_num > len(lines):
                    raise csv.Error("a quote is not closed")
                rows.append(Row(above + reader.line_num, stripped))
    except csv.Error as error:
        line = (rows[-1].line if rows else above) + 1
        raise WaferbenchError(f"{path}, line {line}: {error}. Check its quotes.") from None
    return rows


def best_delimiter(text: str) -> str:
    """The delimiter that most of the last lines are best split by."""
    sample = [line for line in text.split("\n") if line.strip()][-_SAMPLE_LINES:]
    votes = Counter(filter(None, (_delimiter_of(x[:_SAMPLE_LETTERS]) for x in reversed(sample))))
    return max(votes, key=votes.__getitem__, default=",")


def _delimiter_of(line: str) -> str | None:
    """The delimiter that splits the line into at least one number and the fewest text cells."""
    misfits = {}
    for delimiter in "\t;|, ":
        text = line if delimiter == ";" else line.rstrip("; ")
        text = text.replace("\t", " ").strip() if delimiter == " " else text
        cells = [
            x.strip()
            for x in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        ]
        if len(cells) > 1 and any(map(is_number, cells)):
            misfits[delimiter] = sum(map(is_text, cells))
            if delimiter in ";|" or (delimiter == "\t" and not misfits[delimiter]):
                return delimiter
    if "\t" in misfits and misfits.get(" "):
        del misfits[" "]  # The spaces are within labels.
    return min(misfits, key=misfits.__getitem__, default=None)


def is_number(cell: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (is_number(cell) or cell.lower() in MISSING)


def usual_mark(delimiter: str) -> str:
    return "," if delimiter == ";" else "."


def decimal_mark(path: Path, rows: Iterable[Row], delimiter: str) -> str:
    """From the first number that can be read in only one way, as 1.5 can and 1.500 cannot."""
    usual, doubt = usual_mark(delimiter), None
    for line, cell in ((row.line, cell) for row in rows for cell in row.cells):
        if "." in cell or "," in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and OTHER_MARK[usual] in cell:
                doubt = doubt or f"line {line}: {cell!r}"
    if doubt:
        raise WaferbenchError(
            f"{path}, {doubt} may have a decimal mark or a thousands separator. Save the file "
            "with commas between cells, decimal points and no grouping."
        )
    return usual


def to_number(cell: str, mark: str) -> float | None:
    """NaN if the cell is missing, and None if it is no number with this decimal mark."""
    if _SPELLINGS[mark].fullmatch(cell):
        return float(cell.translate(_PLAIN[mark]))
    return float("nan") if cell.lower() in MISSING else None


def in_columns(rows: Iterable[Row], columns: Sequence[int]) -> Iterable[Row]:
    return (Row(row.line, [row.cells[n] for n in columns]) for row in rows)
