"""The formats that list a graph's edges: DIMACS, and edge lists as networkx writes them."""

import csv
import re
from dataclasses import replace
from statistics import mode

from waferio.quadratic.lines import TERMS, VARIABLES, Lines, is_title, split_cells, split_words
from waferio.quadratic.term_lists import labelled_terms
from waferio.quadratic.terms import Kind, Terms
from waferio.readers.cells import is_number
from waferio.readers.selection import Header

HEADINGS = re.compile(
    r"\W*(?:source\W+target|from\W+to|src\W+dst|node_?1\W+node_?2)(?:\W+(?:w|weight|value))?\W*$",
    re.IGNORECASE,
)
ATTRIBUTES = re.compile(
    r"""^([^{]*[\s,;])"?\{(?:.*?['"]weight['"]: *(?:np\.\w+\()?([^,)}]+))?.*\}"?$"""
)


def read_dimacs(lines: Lines, kind: Kind | None) -> Terms:
    """The `p` line may count the lines, or the edges of a file that gives each both ways."""
    size, count = lines.program("p (?:edges?|col)", "p edge", {"nodes": VARIABLES, "edges": TERMS})
    for at in range(lines.at, len(lines.texts)):
        if not (edge := re.match(r'"?[eE]"?[\s,;]+(.*)', lines.texts[at])):
            raise lines.unexpected("`e i j` or `e i j w`", at)
        lines.texts[at] = edge[1]
    layout = "i j w" if len(split_cells(lines.text)) > 2 else "i j"
    given = lines.terms(kind or "maxcut", range(1, size + 1), layout)
    terms = given.with_edges_once(lines.path)
    if count not in (len(given.rows), len(terms.rows)):
        raise lines.error(
            f"the file ends after {len(given.rows)} edges, but its `p` line counts {count}. Get "
            "the whole file, or correct that count."
        )
    return terms


def read_edges(lines: Lines, kind: Kind | None, header: Header) -> Terms:
    lines.texts = [ATTRIBUTES.sub(_weight, x) if "{" in x else x for x in lines.texts]
    heading = next((at for at, text in enumerate(lines.texts[:100]) if HEADINGS.match(text)), None)
    has_header = header == "yes" if header else heading is not None
    while lines.text and lines.at <= (heading or 0) and has_header:
        lines.skip()
    sample = [split_words(text)[:2] for text in lines.texts[lines.at :][:100]]
    are_named = 2 * sum(not all(map(is_number, ends)) for ends in sample) > len(sample)
    names = _number_the_nodes(lines, is_sure=bool(header or has_header)) if are_named else None
    lines.skip_titles()
    is_weighted = len(split_cells(lines.text if heading is None else lines.texts[heading])) > 2
    first, is_sure = lines.at, header or has_header or names or is_weighted
    terms = labelled_terms(lines, kind or "maxcut", "u v weight" if is_weighted else "u v")
    labels = terms.labels or range(terms.size)
    counts = terms.rows[0] == terms.size - 1 and labels[terms.columns[0]] == len(terms.rows) - 1
    if counts and not is_sure:
        raise lines.error("this may count the nodes and edges. Give --header yes or no.", first)
    return replace(terms, labels=names or terms.labels).with_edges_once(lines.path)


def _weight(attributes: re.Match[str]) -> str:
    return attributes[1] + (attributes[2] or "1")


def _number_the_nodes(lines: Lines, is_sure: bool) -> tuple[str, ...]:
    """Put numbers in place of the names, in the order in which they first occur."""
    texts = lines.texts[lines.at :]
    parting = (x for x in "\t;," if all(x in text for text in texts[1:] or texts))
    delimiter = " " if re.search(r"\s[-+]?\d+,\d+$", texts[-1]) else next(parting, " ")
    texts = [text.replace("\t", " ") for text in texts] if delimiter == " " else texts
    rows = [next(csv.reader([x], delimiter=delimiter, skipinitialspace=True)) for x in texts]
    while len(rows[0]) not in (2, 3, len(rows[-1])) and is_title(lines.text):
        lines.skip()
        del rows[0]
    is_edge = any(map(is_number, rows[0][2:])) or any({*rows[0]} & {*row} for row in rows[1:])
    if not (is_sure or is_edge):
        raise lines.error(f"{lines.text[:40]!r} may be headings. Give --header yes or no.")
    numbers: dict[str, int] = {}
    width = 3 if mode(map(len, rows)) > 2 else 2
    for at, cells in enumerate(rows, lines.at):
        if len(cells) != width or not all(cells) or not all(map(is_number, cells[2:])):
            raise lines.unexpected("`u v` on all lines, or `u v weight` on all", at)
        ends = [str(numbers.setdefault(name.strip(), len(numbers))) for name in cells[:2]]
        lines.texts[at] = delimiter.replace(",", " ").join([*ends, *cells[2:]])
    return tuple(numbers)
