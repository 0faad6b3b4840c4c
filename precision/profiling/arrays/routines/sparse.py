"""Products, sums and direct solves with SciPy's sparse matrices."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from precision.profiling.arrays.routines import factorisations
from precision.profiling.arrays.routines.factorisations import Band
from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.routines.solves import columns_of
from precision.profiling.arrays.tracked import Values

_MOST_BAND_ENTRIES = 2**26  # Half a gigabyte.


def is_sparse(value: object) -> bool:
    """SciPy is not imported for this: without it there are no sparse matrices."""
    module = sys.modules.get("scipy.sparse._base")
    return (
        module is not None
        and type(value).__module__.startswith("scipy.sparse")
        and bool(module.issparse(value))
    )


def _operand(unit: Rounder, value: Any) -> Any:
    if not is_sparse(value):
        return unit.operand(value)[()]
    matrix = value.tocsr(copy=True)
    matrix.sum_duplicates()
    matrix.data = unit.operand(matrix.data)
    return matrix


def _rows_of(matrix: Any) -> Values:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _product(unit: Rounder, left: Any, right: Any) -> Any:
    """Each row's terms are added in the order of their columns."""
    if not is_sparse(left):
        turned = _product(unit, right.T, np.asarray(left).T)
        return turned if turned is NotImplemented else turned.T
    if left.ndim != 2 or np.ndim(right) not in (1, 2) or (is_sparse(right) and right.ndim < 2):
        return NotImplemented
    left, right = _operand(unit, left), _operand(unit, right)
    if is_sparse(right):
        return _sparse_product(unit, left, right)
    entries = left.data if right.ndim == 1 else left.data[:, None]
    terms = unit.multiply(entries, right[left.indices])
    totals = np.zeros((left.shape[0], *right.shape[1:]), terms.dtype)
    unit.add_at(totals, _rows_of(left), terms)
    return totals


def _sparse_product(unit: Rounder, left: Any, right: Any) -> Any:
    met = right[left.indices]  # For each entry on the left, the row that it multiplies.
    entries, width = _rows_of(met), right.shape[1]
    terms = unit.multiply(left.data[entries], met.data)
    cells, places = np.unique(_rows_of(left)[entries] * width + met.indices, return_inverse=True)
    totals = np.zeros(len(cells), terms.dtype)
    unit.add_at(totals, places, terms)
    return type(left)((totals, np.divmod(cells, width)), (left.shape[0], width))


def _entrywise(function: Any, unit: Rounder, left: Any, right: Any, **options: Any) -> Any:
    """A function that does one operation for each entry of its result."""
    result = function(_operand(unit, left), _operand(unit, right), **options)
    if not is_sparse(result):
        return unit.result(np.array(result))
    result = result.tocsr()
    result.data = unit.result(result.data.copy())
    return result


def _times(unit: Rounder, left: Any, right: Any) -> Any:
    """`*`, which for SciPy's older classes is the product of matrices."""
    is_older = any(isinstance(x, sys.modules["scipy.sparse"].spmatrix) for x in (left, right))
    if is_older and np.ndim(left) and np.ndim(right):
        return _product(unit, left, right)
    return _entrywise(operator.mul, unit, left, right)


def _sum(unit: Rounder, matrix: Any, axis: int | None = None) -> Any:
    if axis is None:
        return unit.sum(_operand(unit, matrix).data)
    matrix = matrix if axis % 2 else matrix.T
    return _product(unit, matrix, np.ones(matrix.shape[-1]))


def _kron(unit: Rounder, left: Any, right: Any, format: Any = None) -> Any:
    return _entrywise(sys.modules["scipy.sparse"].kron, unit, left, right)


class BandFactors:
    """A sparse matrix's LU factors, in the band that reverse Cuthill-McKee ordering leaves."""

    def __init__(self, unit: Rounder, matrix: Any) -> None:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        matrix = _operand(unit, csr_array(matrix))
        self._order = reverse_cuthill_mckee(abs(matrix))
        entries = matrix[self._order][:, self._order].tocoo()
        size, reach = matrix.shape[0], int(abs(entries.row - entries.col).max(initial=0))
        self.fits = size * (3 * reach + 1) <= _MOST_BAND_ENTRIES
        if self.fits:
            self._band = Band.of(size, entries.row, entries.col, entries.data)
            self._pivots = factorisations.band_lu(unit, self._band)

    def solve(self, unit: Rounder, b: Any) -> Any:
        if not self.fits:
            return NotImplemented
        right = columns_of(unit, b.toarray() if is_sparse(b) else b, self._band.matrix)
        solution = factorisations.band_solved(unit, self._band, self._pivots, right[self._order])
        right[self._order] = solution
        return right


def _solve(unit: Rounder, matrix: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = 0) -> Any:
    return BandFactors(unit, matrix).solve(unit, b)


def _solve_triangular(unit: Rounder, matrix: Any, b: Any, lower: bool = True) -> Any:
    sparse, matrix = sys.modules["scipy.sparse"], _operand(unit, matrix)
    others = (sparse.tril(matrix, -1) if lower else sparse.triu(matrix, 1)).tocsc()
    x, diagonal = columns_of(unit, b, matrix.data), matrix.diagonal()
    for k in range(len(x)) if lower else reversed(range(len(x))):
        x[k] = unit.divide(x[k], diagonal[k])
        column = slice(others.indptr[k], others.indptr[k + 1])
        rows = others.indices[column]
        x[rows] = unit.less_product(x[rows], others.data[column, None], x[k])
    return x


# By the name in `operator`. Each has a sparse operand.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{x: partial(_entrywise, getattr(operator, x)) for x in ("add", "sub", "truediv")},
    "mul": _times,
    "matmul": _product,
}
METHODS: dict[str, Callable[..., Any]] = {
    "dot": lambda unit, a, b: (_product if np.ndim(b) else _times)(unit, a, b),
    "multiply": partial(_entrywise, lambda a, b: a.multiply(b)),
    "power": partial(_entrywise, lambda a, b: a.power(b)),
    "sum": _sum,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "scipy.sparse.kron": _kron,
    "scipy.sparse.spsolve": _solve,
    "scipy.sparse.inv": lambda unit, matrix: _solve(unit, matrix, np.eye(matrix.shape[0])),
    "scipy.sparse.spsolve_triangular": _solve_triangular,
}
