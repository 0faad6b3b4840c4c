"""The formats that hold a square matrix: Matrix Market, and dense arrays."""

import math
from pathlib import Path

import numpy as np

from waferio.array_files import open_array
from waferio.errors import WaferbenchError
from waferio.quadratic.columns import (
    TERMS,
    VARIABLES,
    Triplets,
    read_columns,
    read_header,
    require_end,
)
from waferio.quadratic.lines import BANNER, Lines, quoted, split_words
from waferio.quadratic.terms import MAX_TERMS, Kind, Terms
from waferio.quadratic.triangles import from_triangle, from_whole, mirror_notes

MAX_DENSE_SIZE = 1 << 15

_ARRAY_SIZES = range(1, math.isqrt(MAX_TERMS) + 1)
_BANNER_WORDS = (
    ("matrix",),
    ("coordinate", "array"),
    ("real", "double", "integer", "pattern"),
    ("general", "symmetric"),
)
_NOTES: dict[Kind, str] = {
    "qubo": "Read as the Q of x'Qx. If it is a graph's adjacency matrix, give --kind maxcut.",
    "maxcut": "Read as a graph for max-cut, as it has no weights. For x'Qx, give --kind qubo.",
}


def read_mtx(lines: Lines, kind: Kind | None) -> Terms:
    _, storage, field, symmetry = _banner(lines)
    is_dense, is_symmetric = storage == "array", symmetry == "symmetric"
    limits = dict.fromkeys(["rows", "columns"], _ARRAY_SIZES if is_dense else VARIABLES)
    size, width, *count = read_header(lines, limits if is_dense else limits | {"entries": TERMS})
    header = lines.last
    if size != width:
        raise lines.error(header, f"the matrix is {size} x {width}. Give a square one.")
    if is_dense:
        triplets = _by_columns(lines, size, is_symmetric)
    else:
        layout = "i j" if field == "pattern" else "i j w"
        triplets = read_columns(lines, layout, count[0], header).triplets(range(1, size + 1))
    require_end(lines, header)
    taken: Kind = kind or ("maxcut" if field == "pattern" else "qubo")
    notes: tuple[str, ...] = () if kind else (_NOTES[taken],)
    if is_symmetric:
        notes += mirror_notes(triplets, size)
        triplets = from_triangle(triplets, taken)
    else:
        triplets = from_whole(lines.path, triplets, size, taken)
    return Terms(taken, size, *triplets, maximize=taken == "maxcut", notes=notes)


def read_matrix(spec: Path, kind: Kind | None) -> Terms:
    array = open_array(spec, fill=math.nan)  # Its own refusal would advise --fill.
    size = array.shape[0]
    if array.shape not in [(size, size), (1,)] or array.is_complex:
        raise WaferbenchError(
            f"{spec} holds {'a complex' if array.is_complex else 'an'} array of shape "
            f"{array.shape}. Give a real, square matrix, or name the format with --input-format."
        )
    parts, start, count = [], 0, 0
    too_large = WaferbenchError(
        f"{spec} is {size} x {size}; a dense matrix may have {MAX_DENSE_SIZE:,} rows, and "
        f"{MAX_TERMS:,} entries that are not 0. Give a smaller problem, or a sparse format."
    )
    if size > MAX_DENSE_SIZE:
        raise too_large
    for slab in map(np.ravel, array.slabs()):
        places = np.flatnonzero(slab)
        if (count := count + len(places)) > MAX_TERMS:
            raise too_large
        if not (is_finite := np.isfinite(slab)).all():
            row, column = divmod(start + int(is_finite.argmin()), size)
            raise WaferbenchError(
                f"{spec}, row {row + 1}, column {column + 1} of the matrix: the value is missing "
                "or not finite. Write 0 where there is no term."
            )
        parts.append((*np.divmod(start + places, size), slab[places]))
        start += len(slab)
    rows, columns, weights = map(np.concatenate, zip(*parts, strict=True))
    triplets = from_whole(spec, (rows, columns, weights), size, kind or "qubo")
    notes = () if kind else (_NOTES["qubo"],)
    return Terms(kind or "qubo", size, *triplets, maximize=kind == "maxcut", notes=notes)


def _banner(lines: Lines) -> list[str]:
    form = "`%%MatrixMarket matrix coordinate real general` or the like"
    if not (line := lines.skip_titles(until=BANNER)):
        raise lines.missing(form)
    words = split_words(BANNER.sub("", line[1]).lower())
    if len(words) != len(_BANNER_WORDS) or words[1:3] == ["array", "pattern"]:
        raise lines.error(line[0], f"{quoted(line[1])} is not {form}. Correct it.")
    for word, allowed in zip(words, _BANNER_WORDS, strict=True):
        if word not in allowed:
            raise lines.error(
                line[0], f"{quoted(word)} is not supported. Save it as {' or '.join(allowed)}."
            )
    return words


def _by_columns(lines: Lines, size: int, is_symmetric: bool) -> Triplets:
    count = size * (size + 1) // 2 if is_symmetric else size * size
    weights = read_columns(lines, "w", count, lines.last).values[:, 0]
    columns, rows = np.triu_indices(size) if is_symmetric else np.divmod(np.arange(count), size)
    kept = weights != 0
    return rows[kept], columns[kept], weights[kept]
