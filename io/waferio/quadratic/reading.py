"""Choosing a file's reader."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from waferio.errors import WaferbenchError, unknown_name
from waferio.files import split_name
from waferio.quadratic.detection import detect_format
from waferio.quadratic.lines import open_lines
from waferio.quadratic.matrices import read_matrix, read_mtx
from waferio.quadratic.term_lists import read_coo, read_orlib, read_qbsolv, read_rudy
from waferio.quadratic.terms import InputFormat, Kind, Terms

_READERS = {"rudy": read_rudy, "qbsolv": read_qbsolv, "coo": read_coo, "mtx": read_mtx}


def read_terms(
    path: Path,
    format: InputFormat | None = None,
    problem: int | None = None,
    kind: Kind | None = None,
) -> Terms:
    """`format` follows from the content, and `kind` from the format. `problem` counts from 1."""
    if format not in (None, *get_args(InputFormat)):
        raise unknown_name("input format", str(format), get_args(InputFormat))
    if kind not in (None, *get_args(Kind)):
        raise unknown_name("kind", str(kind), get_args(Kind))
    file, name = split_name(path)
    taken = format or ("matrix" if name else detect_format(file))
    if name and taken != "matrix":
        raise WaferbenchError(f"{file}, as {taken}, has no named arrays. Leave out :{name}.")
    if taken != "orlib" and problem not in (None, 1):
        raise WaferbenchError(f"{path} holds one problem. Leave out --problem {problem}.")
    try:
        terms = read_matrix(path, kind) if taken == "matrix" else _text(file, taken, problem, kind)
    except WaferbenchError as error:
        if format or taken == "matrix":
            raise
        hint = f"It was read as {taken}; --input-format chooses another."
        raise WaferbenchError(f"{error} {hint}") from None
    with np.errstate(over="ignore"):
        if not np.isfinite(np.abs(terms.weights).sum()):
            raise WaferbenchError(f"{path} has weights whose sum is beyond f64. Scale them down.")
    return replace(terms, format=taken)


def _text(path: Path, format: InputFormat, problem: int | None, kind: Kind | None) -> Terms:
    with open_lines(path, any_c=format == "qbsolv") as lines:
        if format == "orlib":
            terms = read_orlib(lines, kind, problem)
        else:
            terms = _READERS[format](lines, kind)
    return replace(terms, notes=lines.notes() + terms.notes)
