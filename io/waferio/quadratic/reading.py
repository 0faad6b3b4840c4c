"""Choosing a file's reader, and the checks that hold for every format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from waferio.errors import WaferbenchError, unknown_name
from waferio.files import split_name
from waferio.quadratic.detection import format_by_shape
from waferio.quadratic.graphs import read_dimacs, read_edges
from waferio.quadratic.lines import Lines
from waferio.quadratic.matrices import read_matrix, read_mtx
from waferio.quadratic.models import read_model
from waferio.quadratic.term_lists import read_coo, read_orlib, read_qbsolv, read_rudy
from waferio.quadratic.terms import MAX_TERMS, MAX_VARIABLES, InputFormat, Kind, Terms
from waferio.readers.formats import identify
from waferio.readers.selection import Header, Selection

_READERS = {"rudy": read_rudy, "qbsolv": read_qbsolv, "coo": read_coo, "mtx": read_mtx}
# How else a comment starts. A node may be called c; and the weights of nodes play no part in a cut.
_COMMENTS = {"qbsolv": "c", "dimacs": r"c|n\s", "edges": "//"}


def read_terms(
    path: Path,
    format: InputFormat | None = None,
    problem: int | None = None,
    kind: Kind | None = None,
    *,
    header: Header = None,
    columns: Sequence[str | int] = (),
    skip_columns: Sequence[str | int] = (),
) -> Terms:
    """`format` follows from the content, and `kind` from the format. `problem` counts from 1."""
    if format not in (None, *get_args(InputFormat)):
        raise unknown_name("input format", str(format), get_args(InputFormat))
    if kind not in (None, *get_args(Kind)):
        raise unknown_name("kind", str(kind), get_args(Kind))
    (file, name), selection = split_name(path), Selection.of(header, columns, skip_columns)
    is_part = name or selection.has_columns
    signed = format or identify(file).problems
    if format == "matrix" and not is_part and identify(file).problems == "mtx":
        signed = "mtx"
    is_guessed = not (signed or is_part) and identify(file).name == "text"
    taken = format_by_shape(file, header) if is_guessed else signed or "matrix"
    if taken != "matrix" and (is_part or (header and taken != "edges")):
        raise WaferbenchError(
            f"{file} is read as {taken}. Leave out :NAME, --header, --columns and --skip-columns, "
            "or give an --input-format that takes them: matrix, or edges for --header."
        )
    if taken != "orlib" and problem not in (None, 1):
        raise WaferbenchError(f"{path} holds one problem. Leave out --problem {problem}.")
    try:
        terms = replace(_read(path, taken, problem, kind, selection), format=taken)
    except WaferbenchError as error:
        if not is_guessed or taken == "matrix":
            raise
        hint = f"It was read as {taken}; --input-format chooses another."
        raise WaferbenchError(f"{error} {hint}") from None
    _check(path, terms, is_kind_guessed=is_guessed and not kind)
    return terms


def _read(
    path: Path, format: str, problem: int | None, kind: Kind | None, selection: Selection
) -> Terms:
    if format == "matrix":
        return read_matrix(path, kind, selection)
    if format in ("json", "lp"):
        return read_model(path.expanduser(), format, kind)
    lines = Lines(path.expanduser(), _COMMENTS.get(format, r"c\b"))
    if format == "orlib":
        terms = read_orlib(lines, kind, problem)
    elif format == "edges":
        terms = read_edges(lines, kind, selection.header)
    elif format == "dimacs":
        terms = read_dimacs(lines, kind)
    else:
        terms = _READERS[format](lines, kind)
    return replace(terms, notes=lines.finish() + terms.notes)


def _check(path: Path, terms: Terms, is_kind_guessed: bool) -> None:
    if not 1 <= terms.size <= MAX_VARIABLES or len(terms.weights) > MAX_TERMS:
        raise WaferbenchError(
            f"{path} has {terms.size:,} variables and {len(terms.weights):,} terms. Give 1 to "
            f"{MAX_VARIABLES:,} variables, and up to {MAX_TERMS:,} terms."
        )
    with np.errstate(over="ignore"):
        if not np.isfinite(np.abs(terms.weights).sum() + abs(terms.offset)):
            raise WaferbenchError(f"{path}: a weight, or their sum, is not finite. Correct them.")
    loops = terms.weights[terms.rows == terms.columns]
    is_odd = {"coo": not loops.size, "edges": (loops != 1).any()}.get(terms.format)
    if is_kind_guessed and is_odd:  # A QUBO has linear terms, and a graph seldom weighted loops.
        raise WaferbenchError(
            f"{path} may be a graph's weighted edges, or a model's terms. Give --kind maxcut, qubo "
            "or ising."
        )
