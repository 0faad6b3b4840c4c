"""LU, Cholesky and QR factorisations and their substitutions, as in LAPACK without blocks.

Operands are already rounded, and are overwritten.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.tracked import Values


def lu(unit: Rounder, a: Values) -> Values:
    """Factor a stack of matrices with partial pivoting. Gives each step's pivot row."""
    stack, size = np.arange(len(a)), a.shape[-1]
    pivots = np.empty((len(a), size), np.int32)
    for k in range(size):
        pivots[:, k] = rows = k + _magnitudes(a[:, k:, k]).argmax(1)
        a[stack, k], a[stack, rows] = a[stack, rows], a[stack, k]
        pivot = a[:, k, k, None]
        a[:, k + 1 :, k] = unit.divide(a[:, k + 1 :, k], np.where(pivot == 0, 1, pivot))
        rest = a[:, k + 1 :, k + 1 :]
        rest[...] = unit.less_product(rest, a[:, k + 1 :, k, None], a[:, None, k, k + 1 :])
    return pivots


def lu_solved(unit: Rounder, factors: Values, pivots: Values, b: Values) -> Values:
    stack = np.arange(len(b))
    for k, rows in enumerate(pivots.T):
        b[stack, k], b[stack, rows] = b[stack, rows], b[stack, k]
    return substituted(unit, factors, substituted(unit, factors, b, True, True), False)


def substituted(
    unit: Rounder, a: Values, b: Values, is_lower: bool, has_unit_diagonal: bool = False
) -> Values:
    """Solve triangular systems for the columns of `b`."""
    size = a.shape[-1]
    for k in range(size) if is_lower else reversed(range(size)):
        if not has_unit_diagonal:
            b[..., k, :] = unit.divide(b[..., k, :], a[..., k, k, None])
        rest = slice(k + 1, None) if is_lower else slice(k)
        b[..., rest, :] = unit.less_product(
            b[..., rest, :], a[..., rest, k, None], b[..., None, k, :]
        )
    return b


def cholesky(unit: Rounder, a: Values) -> Values:
    """The lower factor, from the lower triangle. It has NaNs if rounding makes `a` indefinite."""
    for k in range(a.shape[-1]):
        a[..., k, k] = root = unit.sqrt(a[..., k, k].real)
        a[..., k + 1 :, k] = column = unit.divide(a[..., k + 1 :, k], root[..., None])
        rest = a[..., k + 1 :, k + 1 :]
        rest[...] = unit.less_product(rest, column[..., None], column[..., None, :].conj())
    return np.tril(a)


def triangularise(unit: Rounder, a: Values, columns: int) -> None:
    """Make the first columns of a real matrix upper triangular, by Householder's reflections."""
    for k in range(min(columns, len(a) - 1)):
        column = a[k:, k]
        if not column[1:].any():
            continue
        scale = np.ldexp(1.0, np.frexp(abs(column).max())[1])  # Exact, and keeps squares in range.
        scaled = unit.operand(column / scale)
        length = unit.result(scale * unit.sqrt(unit.sum(unit.multiply(scaled, scaled))))
        diagonal = -np.copysign(length, column[0])
        gap = unit.subtract(column[0], diagonal)
        normal = np.append(1.0, unit.divide(column[1:], gap))[:, None]
        rest = a[k:, k + 1 :]
        shares = unit.multiply(unit.divide(-gap, diagonal), unit.sum(unit.multiply(normal, rest)))
        rest[...] = unit.less_product(rest, normal, shares)
        column[0], column[1:] = diagonal, 0


class Band(NamedTuple):
    """A square matrix whose memory holds only `below` diagonals under the main one, and `above`."""

    matrix: Values
    below: int
    above: int

    @classmethod
    def of(cls, size: int, rows: Values, columns: Values, entries: Values) -> "Band":
        """With room for the fill that pivoting makes."""
        below = int((rows - columns).max(initial=0))
        above = below + int((columns - rows).max(initial=0))
        memory = np.zeros(size * (below + above + 1), entries.dtype)
        strides = (below + above) * memory.itemsize, memory.itemsize
        matrix = as_strided(memory[below:], (size, size), strides)
        matrix[rows, columns] = entries
        return cls(matrix, below, above)


def band_lu(unit: Rounder, band: Band) -> list[int]:
    """Factor with partial pivoting. Gives each step's pivot row."""
    a, pivots = band.matrix, []
    for k in range(len(a)):
        window = a[k : k + band.below + 1, k : k + band.above + 1]
        if row := int(_magnitudes(window[:, 0]).argmax()):
            window[[0, row]] = window[[row, 0]]
        pivots.append(k + row)
        window[1:, :1] = factors = unit.divide(window[1:, :1], window[0, 0])
        window[1:, 1:] = unit.less_product(window[1:, 1:], factors, window[0, 1:])
    return pivots


def band_solved(unit: Rounder, factors: Band, pivots: list[int], b: Values) -> Values:
    a = factors.matrix
    for k, row in enumerate(pivots):
        if row != k:
            b[[k, row]] = b[[row, k]]
        rest = slice(k + 1, k + 1 + factors.below)
        b[rest] = unit.less_product(b[rest], a[rest, k, None], b[k])
    for k in reversed(range(len(a))):
        b[k] = unit.divide(b[k], a[k, k])
        rest = slice(max(0, k - factors.above), k)
        b[rest] = unit.less_product(b[rest], a[rest, k, None], b[k])
    return b


def _magnitudes(values: Values) -> Values:
    """As LAPACK compares pivots."""
    return abs(values.real) + abs(values.imag) if values.dtype.kind == "c" else abs(values)
