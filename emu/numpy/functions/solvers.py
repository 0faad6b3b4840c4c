"""Factorisations and solves, written in NumPy. Their loops are recognised as a script's are."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import array, as_array, full
from emu.numpy.functions.indexing import side_of_diagonal
from emu.numpy.functions.rearranging import concatenate
from emu.numpy.views import UnsupportedError, require


class Factors(NamedTuple):
    Q: Any
    R: Any


class Determinant(NamedTuple):
    sign: Any
    logabsdet: Any


def _matrix(a: Any, *others: Any, is_square: bool = True) -> Any:
    """A copy, in the dtype that LAPACK would compute in."""
    matrix = as_array(a)
    if matrix.ndim > 2:
        raise UnsupportedError("a stack of matrices")
    if matrix.ndim < 2 or (is_square and len(set(matrix.shape)) > 1):
        raise ValueError("the shape")
    dtypes = (x.dtype if x.dtype.kind in "fc" else float for x in (matrix, *others))
    return array(matrix, np.result_type(*dtypes))


def _identity(shape: tuple[int, int], dtype: Any) -> Any:
    return (side_of_diagonal(shape) == 0).astype(dtype)


def _diagonal(matrix: Any) -> Any:
    return np.where(side_of_diagonal(matrix.shape) == 0, matrix, 0).sum(0)[: len(matrix)]


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(as_array(a).T.conj()).T.conj()
    factor = _matrix(a)
    for k in range(len(factor)):
        column = factor[k:, k] / np.sqrt(factor[k, k].real)
        factor[k:, k:] -= np.outer(column, column.conj())
        factor[k:, k] = column
    require((_diagonal(factor).real > 0).all(), LinAlgError, "Matrix is not positive definite")
    return np.tril(factor)


def _eliminated(rows: Any) -> tuple[Any, Any]:
    """Gaussian elimination with partial pivoting, in place: the pivots, and the count of swaps."""
    swaps = full((), 0)[()]
    for k in range(len(rows) - 1):
        best = k + np.argmax(abs(rows[k:, k]))
        pivot_row = np.take(rows, best, 0)
        rows[best] = rows[k]
        rows[k] = pivot_row
        factors = rows[k + 1 :, k] / np.where(pivot_row[k] == 0, 1, pivot_row[k])
        rows[k + 1 :] -= np.outer(factors, pivot_row)
        swaps = swaps + (best != k)
    return _diagonal(rows), swaps


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    given = as_array(b)
    matrix = _matrix(a, given)
    if given.ndim not in (1, 2):
        raise UnsupportedError("a stack of matrices")
    size, rows = len(matrix), concatenate([matrix, given.reshape(len(given), -1)], 1)
    require((_eliminated(rows)[0] != 0).all(), LinAlgError, "Singular matrix")
    for k in reversed(range(size)):
        solved = rows[k, size:] / rows[k, k]
        rows[: k + 1, size:] -= np.outer(rows[: k + 1, k], solved)
        rows[k, size:] = solved
    return (rows[:, size] if given.ndim == 1 else rows[:, size:]).copy()


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix = _matrix(a)
    return solve(matrix, _identity(matrix.shape, matrix.dtype))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    pivots, swaps = _eliminated(_matrix(a))
    return np.prod(pivots) * (1 - 2 * (swaps % 2)).astype(pivots.dtype)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Determinant:
    pivots, swaps = _eliminated(_matrix(a))
    sign = np.prod(np.sign(pivots)) * (1 - 2 * (swaps % 2)).astype(pivots.dtype)
    return Determinant(sign, np.log(abs(pivots)).sum())


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """By Householder's reflections, with LAPACK's signs."""
    upper = _matrix(a, is_square=False)
    if mode not in ("reduced", "complete", "r") or upper.dtype.kind == "c":
        raise UnsupportedError(f"mode {mode} and dtype {upper.dtype}")
    height, width = upper.shape
    count, kept = min(height - 1, width), height if mode == "complete" else min(height, width)
    normals = full(upper.shape, 0, upper.dtype)  # Each has the length sqrt(2), or 0.
    for k in range(count):
        normal, first = upper[:, k].copy(), upper[k, k]
        normal[: k + 1] = 0
        rest = normal @ normal
        length = np.copysign(np.sqrt(first * first + rest), first)
        normal[k] = first + length
        normal = np.where(rest == 0, 0, normal / np.sqrt(length * (first + length)))
        upper -= np.outer(normal, normal @ upper)
        normals[:, k] = normal
    triangle = np.triu(upper[:kept])
    if mode == "r":
        return triangle
    basis = _identity((height, kept), upper.dtype)
    for k in reversed(range(count)):
        normal = normals[:, k].copy()
        basis -= np.outer(normal, normal @ basis)
    return Factors(basis, triangle)
