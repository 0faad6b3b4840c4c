"""A quadratic problem as its file gives it, and what the two sides of its diagonal mean."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from waferio.errors import WaferbenchError

Kind = Literal["qubo", "ising", "maxcut"]
InputFormat = Literal[
    "rudy", "orlib", "qbsolv", "coo", "dimacs", "edges", "json", "lp", "mtx", "matrix"
]

MAX_VARIABLES = 10**7
MAX_TERMS = 2 * 10**8


@dataclass(frozen=True, eq=False)
class Terms:
    """Terms (i, j, w), from 0 and in any order. Repeated pairs add up. The value is `offset` and:

    qubo: the sum of w x_i x_j, with x in {0, 1}.
    ising: the sum of w s_i s_j, or of w s_i where i == j, with s in {-1, +1}.
    maxcut: the sum of w over the terms whose ends differ.
    """

    kind: Kind
    size: int  # Variables, isolated ones too.
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    weights: NDArray[np.float64]
    maximize: bool = False  # The file's own sense.
    labels: tuple[Hashable, ...] | None = None  # None where they are 0 to size - 1.
    format: str = ""
    notes: tuple[str, ...] = ()  # Sentences for the user.
    offset: float = 0.0

    def noting(self, note: str, when: object = True) -> Self:
        return replace(self, notes=(*self.notes, note)) if when else self

    def mirrored_pairs(self) -> int:
        """How many pairs are given both as `i j` and as `j i`."""
        if (self.rows <= self.columns).all() or (self.rows >= self.columns).all():
            return 0
        is_given = (self.weights != 0) & (self.rows != self.columns)
        given = sparse.csr_array((is_given, (self.rows, self.columns)), shape=(self.size,) * 2)
        return int(given.multiply(given.T).count_nonzero()) // 2

    def with_both_triangles(self) -> Self:
        """A symmetric matrix's entry off the diagonal is two terms of x'Qx, or one edge."""
        is_single = (self.rows == self.columns) | (self.kind == "maxcut")
        with np.errstate(over="ignore"):
            return replace(self, weights=np.where(is_single, 1, 2) * self.weights)

    def with_edges_once(self, origin: object) -> Self:
        """A graph may give every edge both ways, or every edge once."""
        if not self.mirrored_pairs():
            return self
        rows, columns, weights = self.rows, self.columns, self.weights
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(self.size,) * 2)
        if (unequal := (matrix != matrix.T).tocoo()).nnz:
            i, j, names = unequal.row[0], unequal.col[0], self.labels or range(1, self.size + 1)
            raise WaferbenchError(
                f"{origin} has weight {matrix[i, j]} from {names[i]} to {names[j]}, and "
                f"{matrix[j, i]} back. Make the graph symmetric, or give each edge once."
            )
        upper = rows <= columns
        once = replace(self, rows=rows[upper], columns=columns[upper], weights=weights[upper])
        return once.noting("Each edge is given both ways, and counts once.")
