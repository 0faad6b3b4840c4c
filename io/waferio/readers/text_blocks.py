"""A text table of any size, cut into blocks of whole rows, which pyarrow parses one at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import compression_of, open_unpacked, parsing, state_of
from waferio.readers.cells import FAILED_FORMULA, MISSING, Row, decode, split_rows, to_number
from waferio.readers.selection import column_name

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 8 << 20

_MAX_QUOTED_LINES = 1000
_SPELT_MISSING = [spell(word) for word in MISSING for spell in (str.lower, str.upper, str.title)]
_NO_COMMENT = rf"{FAILED_FORMULA.pattern}|#[,;]"
COMMENT = re.compile(rf"^(?:[ \t]*(?!{_NO_COMMENT})#|sep=).*", re.MULTILINE)
# Where the first column holds labels, they may be such as #12, or colours.
COMMENT_AMONG_LABELS = re.compile(rf"(?!#(?:\d|[\da-fA-F]{{6}}\b)){COMMENT.pattern}", re.MULTILINE)


def remarks(delimiters: str) -> re.Pattern[str]:
    """A comment after a row's numbers. Group 1 is the number before it, which is a whole cell."""
    number = rf"(?:^|[{delimiters}]) {{0,40}}[-+.\deEdD{'' if ',' in delimiters else ','}]*[\d.]"
    opening = rf" +(?!{FAILED_FORMULA.pattern}|#\d)[#!]|[ \t]*# "
    return re.compile(rf'({number})(?:{opening})[^"\n]*$', re.MULTILINE)


class Block(NamedTuple):
    start: int
    stop: int
    above: int  # The lines before it.


def cut(path: Path, size: int) -> Iterator[tuple[Block, str]]:
    """Blocks of about `size` bytes, each with its text."""
    start, above, raw = 0, 0, b""
    with open_unpacked(path) as file:
        while raw := raw + (more := file.read(max(size, len(raw)))):
            end = _end_of_rows(raw) if more else len(raw)
            if not end and len(raw) >= MAX_LINE_BYTES:
                raise WaferbenchError(
                    f"{path}, line {above + 1} is over {MAX_LINE_BYTES >> 20} MiB, the limit for "
                    "text. Give a row to a sample, or save it as .npy or HDF5."
                )
            if end:
                text = decode(path, raw[:end])
                yield Block(start, start + end, above), text
                start, above, raw = start + end, above + text.count("\n"), raw[end:]


def _end_of_rows(raw: bytes) -> int:
    """After the last line that ends outside quotes, or 0. A lone quote is a letter, as in 12"."""
    ending = b"\n" if b"\n" in raw else b"\r"
    end = last = raw.rfind(ending, 0, -1) + 1
    quotes = raw.count(b'"', 0, end) if b'"' in raw else 0
    for _ in range(_MAX_QUOTED_LINES):
        if quotes % 2 == 0:
            return end if end or len(raw) < MAX_LINE_BYTES else last
        start = raw.rfind(ending, 0, end - 1) + 1
        quotes, end = quotes - raw.count(b'"', start, end), start
    return last


def text_of(path: Path, block: Block) -> str:
    if compression_of(path):
        with parsing(path):
            return _text(path, _kept_open(path, state_of(path)), block)
    with open_unpacked(path) as file:
        return _text(path, file, block)


def _text(path: Path, file: BinaryIO, block: Block) -> str:
    file.seek(block.start)
    return decode(path, file.read(block.stop - block.start))


@lru_cache(maxsize=4)
def _kept_open(path: Path, state: object) -> BinaryIO:
    """A compressed file can seek only by reading on, so it stays open between blocks."""
    compression = compression_of(path)
    assert compression is not None
    file: BinaryIO = compression.open(path)
    return file


@dataclass(frozen=True)
class Parser:
    """Reads some `columns` of the rows below line `above`. Missing values become NaN."""

    path: Path
    delimiter: str
    comment: re.Pattern[str]
    width: int = 0
    above: int = 0
    names: tuple[str, ...] = ()
    columns: tuple[int, ...] = ()
    mark: str = "."

    def bare(self, block: Block, text: str) -> str:
        """The text without comments or the lines above the body. Lines keep their numbers."""
        if (skipped := self.above - block.above) > 0:
            *heads, rest = text.split("\n", skipped)
            text = "\n" * len(heads) + (rest if len(heads) == skipped else "")
        if "#" in text or "!" in text or "sep=" in text:
            text = remarks(self.delimiter).sub(r"\1", self.comment.sub("", text))
        # MATLAB and C end a row of numbers with a semicolon.
        return (
            re.sub(r"; *$", "", text, flags=re.M) if self.delimiter != ";" and ";" in text else text
        )

    def rows(self, block: Block, text: str) -> list[Row]:
        rows = split_rows(self.path, self.bare(block, text), self.delimiter, block.above)
        for line, cells in rows if self.width else ():
            if len(cells) < self.width or any(cells[self.width :]):
                raise WaferbenchError(
                    f"{self.path}, line {line}: the row has {len(cells)} cells, and others have "
                    f"{self.width}. Give every row the same cells, or remove the line."
                )
        return rows

    def values(self, block: Block, text: str) -> NDArray[np.float64]:
        values = self.by_pyarrow(block, text)
        return self.cell_by_cell(block, text) if values is None else values

    def by_pyarrow(self, block: Block, text: str) -> NDArray[np.float64] | None:
        """None if a row or a cell is not plain."""
        import pyarrow
        from pyarrow import csv

        text, delimiter, is_spaced = self.bare(block, text), self.delimiter, self.delimiter == " "
        if '"' in text and text.count('"') % 2:
            return None
        raw = re.sub(
            rf'\n(?!"" *\n)[{delimiter} \t"]*+(?=\n)'.encode(), b"", f"\n{text}\n".encode()
        )
        if is_spaced and any(gap in raw for gap in (b"  ", b"\t", b"\n ", b" \n")):
            raw = b"\n".join(b" ".join(line.split()) for line in raw.split(b"\n"))
        if raw.isspace():
            return np.empty((0, len(self.columns)))
        wanted = list(map(str, self.columns))
        names = list(map(str, range(self.width)))
        try:
            table = csv.read_csv(
                pyarrow.py_buffer(raw),
                csv.ReadOptions(use_threads=False, block_size=len(raw), column_names=names),
                csv.ParseOptions(delimiter=delimiter, newlines_in_values='"' in text),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pyarrow.float64()),
                    include_columns=wanted,
                    null_values=_SPELT_MISSING,
                    decimal_point=self.mark,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        return np.asarray(table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True))

    def cell_by_cell(self, block: Block, text: str) -> NDArray[np.float64]:
        """Reads grouped digits and Fortran's exponents too, and names the line of any fault."""
        rows = self.rows(block, text)
        values = np.empty((len(rows), len(self.columns)))
        for row, (line, cells) in enumerate(rows):
            numbers = [to_number(cells[n], self.mark) for n in self.columns]
            if None in numbers:
                column = self.columns[numbers.index(None)]
                raise WaferbenchError(
                    f"{self.path}, line {line}, column {column_name(self.names, column)}: "
                    f"{cells[column][:40]!r} is not a number such as 1{self.mark}5. Correct it, "
                    "or leave the column out with --skip-columns."
                )
            values[row] = numbers
        return values
