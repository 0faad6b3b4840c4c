"""A text table of any size: its layout is judged from its first rows, and then from any doubts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from waferio.csv_blocks import MAX_LINE_BYTES, Block, Body, Parser, cut, text_of
from waferio.csv_cells import (
    MISSING,
    OTHER_MARK,
    Row,
    best_delimiter,
    decimal_mark,
    is_number,
    is_text,
    split_lines,
    split_rows,
    usual_mark,
)
from waferio.csv_layout import (
    Layout,
    choose_columns,
    find_layout,
    in_columns,
    numbered_header,
    refuse_total,
)
from waferio.errors import WaferbenchError
from waferio.labels import NO_LABELS, Dimension, Labels

_LEAST_LINES = 16
_LISTED = 5
_DATE = re.compile(r"\d+([-/.])\w+\1\d+|\d+:\d\d|\d{4}-\d\d$")


@dataclass(frozen=True)
class CsvTable:
    names: tuple[str, ...]
    notes: tuple[str, ...]
    _parser: Parser
    _blocks: NDArray[np.int64]

    dtype = np.dtype(np.float64)

    @property
    def width(self) -> int:
        return len(self._parser.columns)

    @property
    def block_count(self) -> int:
        return len(self._blocks)

    @property
    def labels(self) -> Labels:
        dimensions = Dimension("row"), Dimension("column", np.array(self.names, object))
        return Labels(dimensions, columns=self.names) if self.names else NO_LABELS

    def block(self, number: int, has_gaps: bool) -> NDArray[np.float64]:
        return self._parser.values(Block(*self._blocks[number].tolist()))

    def place(self, number: int, row: int, column: int) -> str:
        line = self._parser.body.rows(Block(*self._blocks[number].tolist()))[row].line
        name = self.names and self.names[column]
        return f"line {line}, column {name or self._parser.columns[column] + 1!r}"


def csv_table(path: Path, name: str, max_columns: int) -> CsvTable:
    """With a `name`, that column alone."""
    body, (header, sample, _), notes = _judge(path, max_columns)
    index = np.fromiter(chain.from_iterable(cut(path)), np.int64).reshape(-1, len(Block._fields))

    def blocks(step: int = 1) -> Iterator[Block]:
        return (Block(*each.tolist()) for each in index[::step])

    refuse_total(path, next(filter(None, map(body.rows, blocks(-1))))[-1])
    sample += _first_entries(body, sample, blocks())
    columns = choose_columns(path, header, sample, name)
    if not columns:
        raise WaferbenchError(f"{path} has no column of numbers. Remove the text among them.")
    mark = usual_mark(body.delimiter)
    if any(_may_hold(OTHER_MARK[mark], body, block) for block in blocks()):
        rows = chain.from_iterable(map(body.rows, blocks()))
        mark = decimal_mark(path, in_columns(rows, columns), body.delimiter)
    if not name:
        notes += _on_columns(header, sample, columns, body.width)
    names = tuple(header[n] for n in columns) if header else ()
    return CsvTable(names, tuple(notes), Parser(body, tuple(columns), mark), index)


def _judge(path: Path, max_columns: int) -> tuple[Body, Layout, list[str]]:
    lines: list[str] = []
    for block in cut(path):
        lines += split_lines(text_of(path, block))
        if len(lines) - lines.count("\n") >= _LEAST_LINES or block.stop > MAX_LINE_BYTES // 2:
            break
    delimiter = best_delimiter(lines)
    rows = split_rows(path, lines, delimiter)
    if rows and len(rows[-1].cells) > max_columns:
        raise WaferbenchError(
            f"{path} has {len(rows[-1].cells):,} columns; the limit is {max_columns:,}. "
            "Give a row to a sample."
        )
    notes = []
    if numbered := numbered_header(path, rows):
        line, cells = numbered
        layout = find_layout(path, [x for x in rows if x.line > line], delimiter)
        layout = layout._replace(header=cells)
        notes.append(f"Line {line} names the columns by numbers. If it is data, add a header.")
    else:
        layout = find_layout(path, rows, delimiter)
    above = max((row.line for row in rows[: -len(layout.body)]), default=0)
    return Body(path, delimiter, layout.width, above), layout, notes


def _first_entries(body: Body, sample: Sequence[Row], blocks: Iterable[Block]) -> list[Row]:
    """A row that shows what the columns that are empty in the sample hold further down."""
    empty = [n for n in range(body.width) if all(x.cells[n].lower() in MISSING for x in sample)]
    entries = [""] * body.width
    for block in blocks:
        if not empty:
            break
        rows = body.rows(block)
        for n in empty:
            entries[n] = next((x.cells[n] for x in rows if x.cells[n].lower() not in MISSING), "")
        empty = [n for n in empty if not entries[n]]
    return [Row(0, entries)] if any(entries) else []


def _may_hold(mark: str, body: Body, block: Block) -> bool:
    text = body.text(block)
    return mark in text and (mark != body.delimiter or '"' in text)


def _on_columns(
    header: Sequence[str], sample: Sequence[Row], columns: Sequence[int], width: int
) -> Iterator[str]:
    def named(n: int) -> str:
        return repr((header and header[n]) or n + 1)

    reasons: dict[str, list[str]] = {}
    for n in sorted(set(range(width)) - set(columns)):
        cells = [row.cells[n] for row in sample]
        if any(cells) or n < width - 1:  # A row may end in its delimiter.
            reasons.setdefault(_kind(cells, bool(header and header[n])), []).append(named(n))
    for kind, names in reasons.items():
        listed = ", ".join(names[:_LISTED])
        more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
        yield f"Left out column{'s' * (len(names) > 1)} {listed}{more}: {kind}."
    first = [row.cells[columns[0]] for row in sample if row.line]
    counts = (list(map(str, range(start, start + len(first)))) for start in (0, 1))
    if len(columns) > 1 and len(first) > 2 and first in counts:
        yield f"Column {named(columns[0])} counts the rows, but is read as data."


def _kind(cells: Sequence[str], is_headed: bool) -> str:
    if any(map(is_number, cells)):
        return "dates" if is_headed else "an index with no heading"
    if texts := list(filter(is_text, cells)):
        return "dates" if all(map(_DATE.match, texts)) else "labels"
    return "no values"
