"""The formats that list terms as `i j w`: rudy, orlib, qbsolv and coo."""

import math
from dataclasses import replace

import numpy as np

from waferio.errors import WaferbenchError
from waferio.quadratic.lines import TERMS, VARIABLES, Lines, split_cells
from waferio.quadratic.terms import Kind, Terms
from waferio.readers.cells import to_number

_LABELS = range(2**53)  # Which f64 holds exactly.
_VARTYPES: dict[str, Kind] = {"BINARY": "qubo", "SPIN": "ising"}


def read_rudy(lines: Lines, kind: Kind | None) -> Terms:
    lines.skip_titles()
    terms = _sized_list(lines, kind or "maxcut")
    if kind == "qubo":
        return terms.with_both_triangles().noting(
            "Each term off the diagonal counts twice. Biq Mac's QUBOs are minimised, which is the "
            "default; MQLib's need --maximize."
        )
    loops = np.count_nonzero(terms.rows == terms.columns)
    ignored = f", in which its lines with i = j ({loops}) count nothing" if loops else ""
    note = f"Read as a graph for max-cut{ignored}. For a Biq Mac or MQLib QUBO, give --kind qubo."
    return terms.noting(note, when=not kind)


def read_orlib(lines: Lines, kind: Kind | None, problem: int | None) -> Terms:
    lines.skip_titles()
    (count,) = lines.counts({"problems": range(1, 10**6 + 1)})
    if problem is not None and not 1 <= problem <= count:
        raise lines.error(f"there is no problem {problem}. Give --problem from 1 to {count}.", 0)
    terms = [_sized_list(lines, kind or "qubo") for _ in range(count)][(problem or 1) - 1]
    note = f"Took the first of the file's {count} problems. Choose with --problem K."
    return replace(terms.with_both_triangles(), maximize=True).noting(
        note, count > 1 and not problem
    )


def read_qbsolv(lines: Lines, kind: Kind | None) -> Terms:
    limits = {"variables": VARIABLES, "diagonals": TERMS, "couplers": TERMS}
    size, diagonals, couplers = lines.program(r"p qubo \S+", "p qubo 0", limits)
    header = lines.at - 1
    terms = lines.terms(kind or "qubo", range(size), "i j w", diagonals + couplers)
    if (found := np.count_nonzero(terms.rows == terms.columns)) != diagonals:
        raise lines.error(f"the diagonals number {found}, not {diagonals}. Correct that.", header)
    note = "A qbsolv file holds no sense: the default is --minimize, and the other --maximize."
    return noting_mirrors(terms).noting(note, when=kind != "maxcut")


def read_coo(lines: Lines, kind: Kind | None) -> Terms:
    """dimod's own loader is not used: it drops lines such as `0 1 1e-3`, and the offset."""
    vartype = lines.declared("vartype", r'"?#.*?vartype\s*[:=]\s*(?:vartype\.)?(\w*)')
    if vartype is not None and vartype.upper() not in _VARTYPES:
        raise WaferbenchError(f"{lines.path} has the vartype {vartype!r}. Write BINARY or SPIN.")
    spelt = lines.declared(
        "offset", r'"?#(?:\W*offset\s*(?:[:=]|(?=[-+\d]))|.*\boffset\s*=)\s*([^\s;"]*)'
    )
    offset = 0.0 if spelt is None else to_number(spelt.rstrip(","), ".")
    if offset is None or not math.isfinite(offset):
        raise WaferbenchError(f"{lines.path} has the offset {spelt!r}. Write one such as 1.5.")
    lines.skip_titles()
    declared = _VARTYPES.get((vartype or "").upper())
    terms = replace(labelled_terms(lines, kind or declared or "qubo", "u v bias"), offset=offset)
    if declared:
        note = f"Read as {kind}, as --kind asks, though the vartype line means {declared}."
        return terms.noting(note, when=terms.kind != declared)
    is_last = terms.rows[0] == terms.columns[0] == terms.size - 1
    return terms.noting(
        "With no vartype line, read as a QUBO. Give --kind ising or maxcut if it is not.", not kind
    ).noting(
        "The first line was read as a term, but could be a matrix's sizes. If it is, put "
        "`%%MatrixMarket matrix coordinate real general` above it.",
        when=is_last and terms.weights[0] == len(terms.weights) - 1,
    )


def labelled_terms(lines: Lines, kind: Kind, layout: str) -> Terms:
    """All lines that are left. The variables are the numbers that occur in them, ascending."""
    if not lines.text:
        raise lines.unexpected(f"`{layout}`")
    terms = lines.terms(kind, _LABELS, layout)
    numbers, ends = np.unique(np.concatenate([terms.rows, terms.columns]), return_inverse=True)
    rows, columns = np.split(ends, 2)
    labels = None if numbers[-1] == len(numbers) - 1 else tuple(numbers.tolist())
    return replace(terms, size=len(numbers), rows=rows, columns=columns, labels=labels)


def noting_mirrors(terms: Terms) -> Terms:
    """For the formats that should give each pair once."""
    count = terms.mirrored_pairs()
    note = f"Pairs given both as `i j` and as `j i` ({count} of them) were added up."
    return terms.noting(f"{note} If the matrix is whole and symmetric, remove a triangle.", count)


def _sized_list(lines: Lines, kind: Kind) -> Terms:
    """`n m`, and its m terms."""
    size, count = lines.counts({"variables": VARIABLES, "terms": TERMS})
    if lines.text and all(map(str.isalpha, split_cells(lines.text))):
        lines.skip()  # The columns' headings.
    return noting_mirrors(lines.terms(kind, range(1, size + 1), "i j w", count))
