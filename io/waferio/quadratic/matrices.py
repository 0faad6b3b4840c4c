"""The formats that hold a square matrix: Matrix Market, and every file of arrays."""

import io
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from waferio.array_files import ArrayFile, open_array
from waferio.errors import WaferbenchError
from waferio.files import parsing
from waferio.quadratic.lines import TERMS, VARIABLES, Lines, split_words
from waferio.quadratic.term_lists import noting_mirrors
from waferio.quadratic.terms import MAX_TERMS, Kind, Terms
from waferio.readers.selection import Selection

MAX_DENSE_SIZE = 1 << 15

_NOTES: dict[Kind, str] = {
    "qubo": "Read as the Q of x'Qx. If it is a graph's adjacency matrix, give --kind maxcut.",
    "maxcut": "Read as a graph for max-cut, as it has no weights. For x'Qx, give --kind qubo.",
}


def terms_of_matrix(origin: object, matrix: Any, kind: Kind) -> Terms:
    """Each entry of a real, square matrix is a term; but a graph's may give each edge twice."""
    entries = sparse.coo_array(matrix)
    rows, columns = entries.row.astype(np.int64), entries.col.astype(np.int64)
    weights = entries.data.astype(np.float64)
    terms = Terms(kind, entries.shape[0], rows, columns, weights, maximize=kind == "maxcut")
    return terms.with_edges_once(origin) if kind == "maxcut" else terms


def read_mtx(lines: Lines, kind: Kind | None) -> Terms:
    """SciPy reads only the banner: mmread takes `1D-3` and `1,5` for 1, and can crash on junk."""
    import scipy.io

    banner = " ".join(split_words(lines.declared("banner", r'"?%+ ?MatrixMarket\b(.*)') or ""))
    is_dense = "array" in banner.lower()
    head = f"%%MatrixMarket {banner.lower()}\n1 1{'' if is_dense else ' 0'}\n"
    with parsing(lines.path):
        *_, field, symmetry = scipy.io.mminfo(io.BytesIO(head.encode()))
    if field == "complex" or symmetry not in ("general", "symmetric"):
        raise WaferbenchError(f"{lines.path} is {field} {symmetry}. Save it as real general.")
    lines.skip_titles()
    limits = {"rows": VARIABLES, "columns": VARIABLES} | ({} if is_dense else {"entries": TERMS})
    size, width, *count = lines.counts(limits)
    if size != width:
        raise lines.error(f"the matrix is {size} x {width}. Give a square one.", lines.at - 1)
    taken: Kind = kind or ("maxcut" if field == "pattern" else "qubo")
    if not is_dense:
        layout = "i j" if field == "pattern" else "i j w"
        terms = lines.terms(taken, range(1, size + 1), layout, count[0])
        matrix = sparse.coo_array((terms.weights, (terms.rows, terms.columns)), (size, size))
    elif symmetry == "general":
        matrix = sparse.coo_array(lines.table("w", size * size).reshape(size, size)).T
    else:
        values = lines.table("w", size * (size + 1) // 2)[:, 0]
        matrix = sparse.coo_array((values, np.triu_indices(size)[::-1]))
        matrix.eliminate_zeros()
    if symmetry == "general":
        terms = terms_of_matrix(lines.path, matrix, taken)
    else:
        terms = replace(terms_of_matrix("", matrix, "qubo"), kind=taken, maximize=taken == "maxcut")
        terms = noting_mirrors(terms).with_both_triangles()
    return terms if kind else terms.noting(_NOTES[taken])


def read_matrix(spec: Path, kind: Kind | None, selection: Selection) -> Terms:
    array = open_array(spec, math.nan, **asdict(selection))  # Its own refusal would advise --fill.
    size = array.shape[0]
    if array.shape not in [(size, size), (1,)] or array.is_complex:
        raise WaferbenchError(
            f"{spec} holds {'a complex' if array.is_complex else 'an'} array of shape "
            f"{array.shape}. Give a real, square matrix, leave columns out with --skip-columns, "
            "or name the format with --input-format."
        )
    held = array.store.load() if array.store.load else None
    matrix = sparse.coo_array(held if sparse.issparse(held) else _made_sparse(array))
    if not (is_finite := np.isfinite(matrix.data)).all():
        row, column = matrix.row[is_finite.argmin()] + 1, matrix.col[is_finite.argmin()] + 1
        raise WaferbenchError(
            f"{spec}, row {row}, column {column} of the matrix: the value is missing or not "
            "finite. Write 0 where there is no term."
        )
    terms = terms_of_matrix(spec, matrix, kind or "qubo")
    return replace(terms, notes=array.notes + terms.notes).noting(_NOTES["qubo"], when=not kind)


def _made_sparse(array: ArrayFile) -> Any:
    size, parts, count = array.shape[0], [], 0
    for slab in array.slabs():
        parts.append(sparse.coo_array(slab.reshape(len(slab), -1)))
        if (count := count + parts[-1].nnz) > MAX_TERMS or size > MAX_DENSE_SIZE:
            raise WaferbenchError(
                f"{array.spec} is {size} x {size}; a dense matrix may have {MAX_DENSE_SIZE:,} "
                f"rows, and {MAX_TERMS:,} terms. Give a smaller problem, or a sparse format."
            )
    return sparse.vstack(parts)
