"""What the two sides of a matrix's diagonal mean for each kind of problem."""

from pathlib import Path

import numpy as np
from scipy import sparse

from waferio.errors import WaferbenchError
from waferio.quadratic.columns import Triplets
from waferio.quadratic.terms import Kind


def from_triangle(triplets: Triplets, kind: Kind) -> Triplets:
    """Of a symmetric matrix: an entry off the diagonal is two terms of x'Qx, or one edge."""
    rows, columns, weights = triplets
    if kind == "maxcut":
        return triplets
    with np.errstate(over="ignore"):
        return rows, columns, np.where(rows == columns, weights, 2 * weights)


def from_whole(path: Path | str, triplets: Triplets, size: int, kind: Kind) -> Triplets:
    """An adjacency matrix may give every edge twice, or every edge once."""
    if kind != "maxcut" or not _mirrored_pairs(triplets, size):
        return triplets
    rows, columns, weights = triplets
    matrix = sparse.csr_array((weights, (rows, columns)), shape=(size, size))
    unequal = (matrix != matrix.T).tocoo()
    if unequal.nnz:
        i, j = unequal.row[0], unequal.col[0]
        raise WaferbenchError(
            f"{path} has {matrix[i, j]} in row {i + 1}, column {j + 1}, and {matrix[j, i]} in row "
            f"{j + 1}, column {i + 1}. For max-cut, make the matrix symmetric or give one "
            "triangle; --kind qubo takes any matrix."
        )
    upper = rows <= columns
    return rows[upper], columns[upper], weights[upper]


def mirror_notes(triplets: Triplets, size: int) -> tuple[str, ...]:
    """For the formats that should give each pair once."""
    if count := _mirrored_pairs(triplets, size):
        return (
            f"Pairs given both as `i j` and as `j i` ({count} of them) were added up. If the file "
            "holds a whole symmetric matrix, remove one triangle.",
        )
    return ()


def _mirrored_pairs(triplets: Triplets, size: int) -> int:
    rows, columns, weights = triplets
    if (rows <= columns).all() or (rows >= columns).all():
        return 0
    is_given = (weights != 0) & (rows != columns)
    given = sparse.csr_array((is_given, (rows, columns)), shape=(size, size))
    return int(given.multiply(given.T).count_nonzero()) // 2
