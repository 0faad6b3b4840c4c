"""A text table as a store. Its first rows give its layout, and one pass then checks the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, starmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError
from waferio.files import changed, state_of
from waferio.labels import NO_LABELS, table_labels
from waferio.readers import text_blocks
from waferio.readers.cells import (
    MISSING,
    OTHER_MARK,
    Row,
    best_delimiter,
    decimal_mark,
    in_columns,
    is_number,
    is_text,
    split_rows,
    usual_mark,
)
from waferio.readers.layout import TableLayout, find_layout, refuse_split_decimals, why_not_data
from waferio.readers.selection import LISTED, Header, Selection, column_name, left_out
from waferio.readers.store import MAX_COLUMNS, Box, Store, overlaps
from waferio.readers.text_blocks import COMMENT, COMMENT_AMONG_LABELS, Block, Parser, cut, text_of

HEAD_BYTES = 1 << 18

_LEAST_LINES = 16
_BYTES_A_COLUMN = 2048  # pyarrow pays for each column of each block.
_TOTALS = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)

Blocks = NDArray[np.int64]  # The fields of a Block, in each row.


def text_store(path: Path, name: str, selection: Selection, are_samples: bool) -> Store:
    """A `name` is that of a column, or several between commas."""
    parser, layout, head = _judge(path, selection.header, are_samples)
    names = tuple(layout.names)
    if not names and selection.header != "no":
        names = _names_in_a_comment(parser, head)
    if name:
        selection = replace(selection, columns=(name,) if name in names else tuple(name.split(",")))
    reasons = _reasons(parser, layout)
    usual = [n for n in range(layout.width) if n not in reasons]
    usual = usual or [n for n in reasons if is_number(layout.body[-1].cells[n])]
    columns = tuple(selection.choose(path, names or [""] * layout.width, usual))
    rows = chain(layout.body, _rows_with(parser, OTHER_MARK[usual_mark(parser.delimiter)]))
    mark = decimal_mark(path, in_columns(rows, columns), parser.delimiter)
    parser = replace(parser, names=names, columns=columns, mark=mark)
    blocks, starts, is_complete, comments = _survey(parser)
    return Store(
        name,
        (int(starts[-1]), len(columns)),
        np.dtype(np.float64),
        partial(_read, parser, blocks, starts),
        table_labels([names[n] for n in columns]) if names else NO_LABELS,
        (*_notes(parser, layout, reasons), *comments),
        is_table=True,
        is_complete=is_complete,
        locate=partial(_locate, parser, blocks, starts),
    )


def _judge(path: Path, header: Header, are_samples: bool) -> tuple[Parser, TableLayout, str]:
    head = ""
    for block, text in cut(path, HEAD_BYTES):
        head += text
        lines = sum(line[:1] not in "#" for line in head.split("\n"))
        if lines >= _LEAST_LINES or block.stop > text_blocks.MAX_LINE_BYTES // 2:
            break
    bare = COMMENT_AMONG_LABELS.sub("", head) if "#" in head else head
    if "#" in bare or "!" in bare:
        bare = text_blocks.remarks(",;|\t ").sub(r"\1", bare)
    parser = Parser(path, best_delimiter(bare), COMMENT)
    rows = parser.rows(Block(0, 0, 0), head)
    numeric = [row.cells for row in rows if any(map(is_number, row.cells))]
    if not numeric or is_text(numeric[-1][0]):
        parser = replace(parser, comment=COMMENT_AMONG_LABELS)
        rows = parser.rows(Block(0, 0, 0), head)
    if rows and len(rows[-1].cells) > MAX_COLUMNS:
        raise WaferbenchError(
            f"{path} has {len(rows[-1].cells):,} columns; the limit is {MAX_COLUMNS:,}. Give a row "
            "to a sample, or save it as .npy."
        )
    layout = find_layout(path, rows, header, are_samples)
    above = max((row.line for row in rows[: -len(layout.body)]), default=0)
    parser = replace(parser, width=layout.width, above=above)
    parser.rows(Block(0, 0, 0), head)  # This checks their widths.
    if parser.delimiter == ",":
        refuse_split_decimals(path, layout)
    return parser, layout, head


def _names_in_a_comment(parser: Parser, head: str) -> tuple[str, ...]:
    """numpy.savetxt writes its header as a comment, just above the numbers."""
    last = re.match(r'(?:#+([^"\n]*)\n|#.*\n)*', head)
    rows = split_rows(parser.path, (last and last[1]) or "", parser.delimiter)
    is_header = rows and len(rows[0].cells) == parser.width and all(map(is_text, rows[0].cells))
    return tuple(rows[0].cells) if is_header else ()


def _reasons(parser: Parser, layout: TableLayout) -> dict[int, str]:
    """Why each column that is no data is none. One that starts empty is judged further down."""
    columns = [[row.cells[n] for row in layout.body] for n in range(layout.width)]
    empty = [n for n, cells in enumerate(columns) if all(x.lower() in MISSING for x in cells)]
    for row in _rows_with(parser, "") if empty else ():
        for n in [n for n in empty if row.cells[n].lower() not in MISSING]:
            columns[n].append(row.cells[n])
            empty.remove(n)
        if not empty:
            break
    names = layout.names or [""] * layout.width
    unnamed = next((n for n, name in enumerate(layout.names) if name), 0)
    # pandas saves each level of an index, with no heading, before the columns.
    indices = [n for n in range(unnamed) if not n or all(map(str.isdigit, columns[n]))]
    found = (why_not_data(names[n], x, n in indices) for n, x in enumerate(columns))
    return {n: reason for n, reason in enumerate(found) if reason}


def _rows_with(parser: Parser, letter: str) -> Iterator[Row]:
    """All rows of the table, unless no cell of it can hold this letter."""
    blocks = partial(cut, parser.path, text_blocks.BLOCK_BYTES)
    if any(letter in text and (letter != parser.delimiter or '"' in text) for _, text in blocks()):
        yield from chain.from_iterable(starmap(parser.rows, blocks()))


def _survey(parser: Parser) -> tuple[Blocks, NDArray[np.int64], bool, tuple[str, ...]]:
    """The blocks, the rows before each, whether all values are there, and notes on lines."""
    size = min(max(text_blocks.BLOCK_BYTES, _BYTES_A_COLUMN * (parser.width - 512)), 16 << 20)
    blocks, starts, is_complete = [], [0], True
    listed, counts = defaultdict[str, list[str]](list), Counter[str]()
    for block, text in cut(parser.path, size):
        if len(values := parser.values(block, text)):
            blocks.append(block)
            starts.append(starts[-1] + len(values))
            is_complete, last = is_complete and bool(np.isfinite(values).all()), text
        if len(values) != text.count("\n") or "#" in text or "!" in text:
            for reason, line in _passed_over(parser, block, text):
                counts[reason] += 1
                listed[reason] += [str(line)] if counts[reason] <= LISTED else []
    if _TOTALS.search(last[-text_blocks.MAX_LINE_BYTES :]):
        line, cells = parser.rows(blocks[-1], last)[-1]
        if any(map(_TOTALS.fullmatch, cells)):
            raise WaferbenchError(
                f"{parser.path}, line {line}: this looks like a total. Remove it."
            )
    notes = (left_out("line", listed[reason], reason, count) for reason, count in counts.items())
    return np.array(blocks), np.array(starts), is_complete, tuple(chain(*notes))


def _passed_over(parser: Parser, block: Block, text: str) -> Iterator[tuple[str, int]]:
    """The reason, and the line's number, wherever a line or its end is not read."""
    remark = text_blocks.remarks(parser.delimiter)
    for number, line in enumerate(text.removesuffix("\n").split("\n"), block.above + 1):
        if "#" in line and parser.comment.match(line):
            yield "comments", number
        elif number <= parser.above:
            continue
        elif ("#" in line or "!" in line) and remark.search(line):
            yield "just the comment after the numbers", number
        elif not line.strip(f"{parser.delimiter} ") and (line.strip(" ") or parser.width == 1):
            yield "no values", number


def _notes(parser: Parser, layout: TableLayout, reasons: dict[int, str]) -> Iterator[str]:
    if layout.names and not any(map(is_text, layout.names)):
        yield f"Line {parser.above} names the columns by numbers. If it is data, give --header no."
    yield from left_out("line", list(map(str, layout.passed_over)), "titles or units")
    by_reason = defaultdict(list)
    for n in sorted(set(range(parser.width)) - set(parser.columns)):
        if n < parser.width - 1 or reasons.get(n) != "no values":  # A row may end in its delimiter.
            by_reason[reasons.get(n, "not chosen")].append(column_name(parser.names, n))
    for reason, names in by_reason.items():
        yield from left_out("column", names, reason)
    first = [row.cells[parser.columns[0]] for row in layout.body]
    counts = (list(map(str, range(start, start + len(first)))) for start in (0, 1))
    if len(parser.columns) > 1 and len(first) > 2 and first in counts:
        name = column_name(parser.names, parser.columns[0])
        yield f"Column {name} counts the rows, but is read as data. --skip-columns leaves it out."


def _read(
    parser: Parser, blocks: Blocks, starts: NDArray[np.int64], box: Box
) -> NDArray[np.float64]:
    parts = []
    for number, rows in overlaps(starts, box[0]):
        values = _values(parser, Block(*blocks[number].tolist()), state_of(parser.path))
        if len(values) != starts[number + 1] - starts[number]:
            raise changed(parser.path)
        parts.append(values[rows, box[1]])
    return np.concatenate(parts)


@lru_cache(maxsize=1)
def _values(parser: Parser, block: Block, state: object) -> NDArray[np.float64]:
    return parser.values(block, text_of(parser.path, block))


def _locate(parser: Parser, blocks: Blocks, starts: NDArray[np.int64], index: Sequence[int]) -> str:
    ((number, rows),) = overlaps(starts, slice(index[0], index[0] + 1))
    block = Block(*blocks[number].tolist())
    line = parser.rows(block, text_of(parser.path, block))[rows.start].line
    return f"line {line}, column {column_name(parser.names, parser.columns[index[1]])}"
