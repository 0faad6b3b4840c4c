"""Cutting a text table of any size into blocks of whole rows, and parsing one block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferio.csv_cells import MISSING, Row, decode, split_lines, split_rows
from waferio.csv_layout import require_width, to_values
from waferio.errors import WaferbenchError
from waferio.files import explaining

BLOCK_BYTES = 1 << 18
MAX_LINE_BYTES = 8 << 20

_MAX_QUOTED_LINES = 1000
_MISSING = "|".join(map(re.escape, sorted(MISSING)))


class Block(NamedTuple):
    start: int
    stop: int
    above: int  # The lines before it.


def cut(path: Path) -> Iterator[Block]:
    start = above = 0
    with explaining("read", path), path.open("rb") as file:
        size = BLOCK_BYTES
        while raw := file.read(size):
            end = len(raw) if len(raw) < size else _end_of_rows(raw)
            if end:
                yield Block(start, start + end, above)
                start += end
                above += raw.count(b"\n", 0, end)
                if b"\r" in raw:
                    above += raw.count(b"\r", 0, end) - raw.count(b"\r\n", 0, end)
            elif size >= MAX_LINE_BYTES:
                raise WaferbenchError(
                    f"{path}, line {above + 1} is over {MAX_LINE_BYTES >> 20} MiB, the limit for "
                    "CSV. Give a row to a sample, or save it as .npy or HDF5."
                )
            size = BLOCK_BYTES if end else 2 * size
            file.seek(start)


def _end_of_rows(raw: bytes) -> int:
    """After the last line that ends outside quotes, or 0. A lone quote is a letter, as in 12"."""
    end = last = _line_start(raw, len(raw) - 1)
    quotes = raw.count(b'"', 0, end) if b'"' in raw else 0
    for _ in range(_MAX_QUOTED_LINES):
        if quotes % 2 == 0:
            return end if end or len(raw) < MAX_LINE_BYTES else last
        start = _line_start(raw, end - 1)
        quotes, end = quotes - raw.count(b'"', start, end), start
    return last


def _line_start(raw: bytes, place: int) -> int:
    if place and raw.startswith(b"\r\n", place - 1):
        place -= 1
    start = raw.rfind(b"\n", 0, place) + 1
    return max(start, raw.rfind(b"\r", start, place) + 1)


def text_of(path: Path, block: Block) -> str:
    with explaining("read", path), path.open("rb") as file:
        file.seek(block.start)
        text = decode(path, file.read(block.stop - block.start))
    return StringIO(text, newline=None).read() if "\r" in text else text


@dataclass(frozen=True)
class Body:
    """A table's rows of numbers."""

    path: Path
    delimiter: str
    width: int
    above: int  # The lines of titles and header.

    def text(self, block: Block) -> str:
        """Without comments, and with empty lines for those above the body."""
        text = text_of(self.path, block)
        if block.above >= self.above and "#" not in text and "sep=" not in text:
            return text
        lines = enumerate(split_lines(text), block.above)
        return "".join("\n" if n < self.above else line for n, line in lines)

    def rows(self, block: Block) -> list[Row]:
        rows = split_rows(self.path, split_lines(self.text(block)), self.delimiter, block.above)
        require_width(self.path, rows, self.width)
        return rows


@dataclass(frozen=True)
class Parser:
    """Missing values become NaN."""

    body: Body
    columns: tuple[int, ...]
    mark: str

    def values(self, block: Block) -> NDArray[np.float64]:
        values = self.quickly(block)
        return self.carefully(block) if values is None else values

    def carefully(self, block: Block) -> NDArray[np.float64]:
        return to_values(self.body.path, self.body.rows(block), self.columns, self.mark)

    def quickly(self, block: Block) -> NDArray[np.float64] | None:
        """By NumPy's parser. None if a cell is not plain."""
        text = self.body.text(block)
        if '"' in text and text.count('"') % 2:
            return None
        if self.body.delimiter == " " and not text.isascii():
            return None  # NumPy would split at the spaces that group digits.
        values = self._load(text)
        return self._load(self._with_nans(text)) if values is None else values

    def _with_nans(self, text: str) -> str:
        """Without blank rows, and with missing values as NumPy spells them."""
        delimiter = re.escape(self.body.delimiter)
        text = re.sub(rf'\n(?!"" *\n)(?:""|{delimiter}|[^\S\n])*+(?=\n)', "", f"\n{text}\n")
        missing = rf"(?![-+]?\d) *+(?i:{_MISSING}) *+(?=[{delimiter}\n])"
        if self.body.delimiter == " ":
            missing = rf"(?=\S){missing}"
        text = re.sub(delimiter + missing, f"{self.body.delimiter}nan", text)
        return re.sub(rf"\n{missing}", "\nnan", text)

    def _with_points(self, text: str) -> str:
        if self.mark == ".":
            return text
        text = text.replace(".", "_")  # It groups thousands, which must not pass for decimals.
        if self.body.delimiter != ",":
            return text.replace(",", ".")
        parts = text.split('"')
        parts[1::2] = [quoted.replace(",", ".") for quoted in parts[1::2]]
        return '"'.join(parts)

    def _load(self, text: str) -> NDArray[np.float64] | None:
        if not text or text.isspace():
            return np.empty((0, len(self.columns)))
        lines, delimiter = StringIO(self._with_points(text)), self.body.delimiter.strip(" ") or None
        try:
            records = np.loadtxt(lines, self._record, None, delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return None
        return records.view(np.float64).reshape(-1, len(self.columns))

    @cached_property
    def _record(self) -> np.dtype[Any]:
        """Columns that are left out take no room. Unlike `usecols`, this checks a row's width."""
        runs = groupby(range(self.body.width), set(self.columns).__contains__)
        fields = (
            [("f8", (len(list(run)),))] if kept else [("U0",) for _ in run] for kept, run in runs
        )
        return np.dtype([("", *field) for run in fields for field in run])
