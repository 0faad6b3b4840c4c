"""The formats that list terms as `i j w`: rudy, orlib, qbsolv and coo."""

import numpy as np

from waferio.errors import WaferbenchError
from waferio.quadratic.columns import (
    TERMS,
    VARIABLES,
    Triplets,
    read_columns,
    read_header,
    require_end,
    to_counts,
)
from waferio.quadratic.lines import PROGRAM, VARTYPE, Lines, quoted, split_cells, split_words
from waferio.quadratic.terms import MAX_VARIABLES, Kind, Terms
from waferio.quadratic.triangles import from_triangle, mirror_notes

_PROBLEMS = range(1, 10**6 + 1)
_LABELS = range(2**53)  # Which f64 holds exactly.
_VARTYPES: dict[str, Kind] = {"BINARY": "qubo", "SPIN": "ising"}


def read_rudy(lines: Lines, kind: Kind | None) -> Terms:
    lines.skip_titles()
    header, size, triplets = _sized_list(lines)
    require_end(lines, header)
    notes = mirror_notes(triplets, size)
    if kind is None:
        loops = np.count_nonzero(triplets[0] == triplets[1])
        ignored = f", in which its lines with i = j ({loops}) count nothing" if loops else ""
        notes += (
            f"Read as a graph for max-cut{ignored}. If it is a Biq Mac QUBO, give --kind qubo.",
        )
    elif kind == "qubo":
        triplets = from_triangle(triplets, kind)
        notes += ("Read as a Biq Mac QUBO: each term off the diagonal counts twice.",)
    kind = kind or "maxcut"
    return Terms(kind, size, *triplets, maximize=kind == "maxcut", notes=notes)


def read_orlib(lines: Lines, kind: Kind | None, problem: int | None) -> Terms:
    lines.skip_titles()
    (count,) = read_header(lines, {"problems": _PROBLEMS})
    header, wanted = lines.last, 1 if problem is None else problem
    if not 1 <= wanted <= count:
        raise WaferbenchError(
            f"{lines.path} has no problem {wanted}. Give --problem from 1 to {count}."
        )
    for number in range(1, count + 1):
        found = _sized_list(lines)
        if number == wanted:
            _, size, triplets = found
    require_end(lines, header if count > 1 else found[0])
    notes = mirror_notes(triplets, size)
    if problem is None and count > 1:
        notes += (f"Took the first of the file's {count} problems. Choose with --problem K.",)
    kind = kind or "qubo"
    return Terms(kind, size, *from_triangle(triplets, kind), maximize=True, notes=notes)


def read_qbsolv(lines: Lines, kind: Kind | None) -> Terms:
    form = "`p qubo 0 VARIABLES DIAGONALS COUPLERS`"
    if not (program := lines.skip_titles(until=PROGRAM)):
        raise lines.missing(form)
    header, words = program[0], split_words(program[1])
    if len(words) != 6:
        raise lines.error(header, f"{quoted(program[1])} is not {form}. Correct it.")
    limits = {"variables": VARIABLES, "diagonals": TERMS, "couplers": TERMS}
    size, diagonals, couplers = to_counts(lines, words[3:], limits)
    to_counts(lines, [str(diagonals + couplers)], {"terms": TERMS})
    triplets = read_columns(lines, "i j w", diagonals + couplers, header).triplets(range(size))
    require_end(lines, header)
    if (found := np.count_nonzero(triplets[0] == triplets[1])) != diagonals:
        raise lines.error(
            header,
            f"the count of diagonals is {diagonals}, but the lines with i = j number {found}. "
            "Correct the counts or the terms.",
        )
    notes = mirror_notes(triplets, size)
    if kind != "maxcut":
        notes += (
            "A qbsolv file holds no sense: the default is --minimize, and the other --maximize.",
        )
    return Terms(kind or "qubo", size, *triplets, maximize=kind == "maxcut", notes=notes)


def read_coo(lines: Lines, kind: Kind | None) -> Terms:
    declared = _vartype(lines)
    if not lines.peek():
        raise lines.missing("`u v bias`")
    rows, columns, weights = read_columns(lines, "u v bias", None).triplets(_LABELS)
    labels, ends = np.unique(np.concatenate([rows, columns]), return_inverse=True)
    size = len(labels)
    if size > MAX_VARIABLES:
        raise WaferbenchError(
            f"{lines.path} has {size:,} variables, and the limit is {MAX_VARIABLES:,}. Give a "
            "smaller problem."
        )
    notes: tuple[str, ...] = ()
    if not (kind or declared):
        notes = ("With no vartype line, read as a QUBO. Give --kind ising or maxcut if it is not.",)
    elif kind and declared and kind != declared:
        notes = (f"Read as {kind}, as --kind asks, though the vartype line means {declared}.",)
    if not declared and rows[0] == columns[0] == labels[-1] and weights[0] == len(rows) - 1:
        notes += (
            "The first line was read as a term, but could be a matrix's sizes. If it is, put "
            "`%%MatrixMarket matrix coordinate real general` above it.",
        )
    return Terms(
        kind or declared or "qubo",
        size,
        ends[: len(rows)],
        ends[len(rows) :],
        weights,
        maximize=kind == "maxcut",
        labels=None if labels[-1] == size - 1 else tuple(labels.tolist()),
        notes=notes,
    )


def _sized_list(lines: Lines) -> tuple[int, int, Triplets]:
    """`n m` and its m terms, as the header's line, n and the terms."""
    size, count = read_header(lines, {"variables": VARIABLES, "terms": TERMS})
    header = lines.last
    if (line := lines.peek()) and all(map(str.isalpha, split_cells(line[1]))):
        lines.titles += lines.take(1)  # The columns' headings.
    return header, size, read_columns(lines, "i j w", count, header).triplets(range(1, size + 1))


def _vartype(lines: Lines) -> Kind | None:
    line = lines.skip_titles(until=VARTYPE)
    if not (line and (found := VARTYPE.match(line[1]))):
        return None
    if (name := found[1].upper()) not in _VARTYPES:
        raise lines.error(line[0], f"the vartype is {quoted(name)}. Write BINARY or SPIN.")
    if again := lines.skip_titles(until=VARTYPE):
        raise lines.error(again[0], "this is a second vartype line. Keep one.")
    return _VARTYPES[name]
