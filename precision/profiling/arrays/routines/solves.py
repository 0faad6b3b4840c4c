"""The solves of `numpy.linalg` and `scipy.linalg`, under those libraries' own argument names."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from precision.profiling.arrays.routines import factorisations
from precision.profiling.arrays.routines.factorisations import Band, substituted
from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.tracked import Values

_GENERAL = (None, "gen", "general")
_HERMITIAN = ("pos", "positive definite", "her", "hermitian")
_SYMMETRIC = ("sym", "symmetric")


def columns_of(unit: Rounder, b: Any, a: Values) -> Values:
    """A right-hand side as a matrix, in the type of the solution."""
    right = unit.operand(b)
    return (right[:, None] if right.ndim == 1 else right).astype(np.result_type(a, right))


def _like(solution: Values, b: Any) -> Values:
    return solution[..., 0] if np.ndim(b) == 1 else solution


def _solve(
    unit: Rounder,
    a: Any,
    b: Any,
    lower: bool = False,
    *,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a = unit.operand(a)
    if assume_a not in (*_GENERAL, *_HERMITIAN, *_SYMMETRIC) or a.ndim < 2:
        return NotImplemented
    if assume_a not in _GENERAL:
        half = np.tril(a) if lower else np.triu(a)
        a = np.where(half != 0, half, half.mT.conj() if assume_a in _HERMITIAN else half.mT)
    a, right = a.mT if transposed else a, columns_of(unit, b, a)
    batch = np.broadcast_shapes(a.shape[:-2], right.shape[:-2])
    a, right = (
        np.broadcast_to(x, batch + x.shape[-2:]).reshape(-1, *x.shape[-2:]).copy()
        for x in (a, right)
    )
    solution = factorisations.lu_solved(unit, a, factorisations.lu(unit, a), right)
    return _like(solution.reshape(batch + solution.shape[-2:]), b)


def _inverse(unit: Rounder, a: Any) -> Any:
    return _solve(unit, a, np.eye(np.shape(a)[-1]))


def _diagonals(unit: Rounder, a: Any) -> tuple[Values, Values]:
    """The diagonals of LU's upper factors, along the first axis, and the permutations' signs."""
    *batch, size, _ = np.shape(a)
    factors = unit.operand(a).reshape(math.prod(batch), size, size)
    swaps = (factorisations.lu(unit, factors) != np.arange(size)).sum(1)
    return factors.diagonal(0, 1, 2).T.reshape(size, *batch), (-1.0) ** swaps.reshape(batch)


def _determinant(unit: Rounder, a: Any) -> Any:
    diagonals, signs = _diagonals(unit, a)
    return signs * reduce(unit.multiply, diagonals)


def _log_determinant(unit: Rounder, a: Any) -> Any:
    diagonals, signs = _diagonals(unit, a)
    logarithm = unit.sum(unit.result(np.log(abs(diagonals))))
    return unit.operand(signs * np.sign(diagonals).prod(0)), logarithm


def _lu_factor(unit: Rounder, a: Any) -> Any:
    if np.ndim(a) != 2 or len(a) != len(a[0]):
        return NotImplemented
    factors = unit.operand(a)
    return factors, factorisations.lu(unit, factors[None])[0]


def _lu_solve(unit: Rounder, lu_and_piv: Any, b: Any) -> Any:
    factors, pivots = unit.operand(lu_and_piv[0]), np.asarray(lu_and_piv[1])
    if factors.ndim != 2 or np.ndim(b) > 2:
        return NotImplemented
    right = columns_of(unit, b, factors)
    return _like(factorisations.lu_solved(unit, factors[None], pivots[None], right[None])[0], b)


def _cholesky(unit: Rounder, a: Any, lower: bool = False) -> Values:
    a = unit.operand(a)
    return factorisations.cholesky(unit, a) if lower else factorisations.cholesky(unit, a.mT).mT


def _cho_factor(unit: Rounder, a: Any, lower: bool = False) -> Any:
    unused = np.triu(a, 1) if lower else np.tril(a, -1)
    return _cholesky(unit, a, lower) + unit.operand(unused), lower


def _cho_solve(unit: Rounder, c_and_lower: Any, b: Any) -> Any:
    factor = unit.operand(c_and_lower[0])
    if factor.ndim != 2:
        return NotImplemented
    lower = factor if c_and_lower[1] else factor.T.conj()
    halfway = substituted(unit, lower, columns_of(unit, b, lower), True)
    return _like(substituted(unit, lower.T.conj(), halfway, False), b)


def _solve_triangular(
    unit: Rounder, a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Any:
    a = unit.operand(a)
    if a.ndim != 2:
        return NotImplemented
    if trans not in (0, "N"):
        a, lower = a.T.conj() if trans in (2, "C") else a.T, not lower
    return _like(substituted(unit, a, columns_of(unit, b, a), lower, unit_diagonal), b)


def _solve_banded(unit: Rounder, l_and_u: Any, ab: Any, b: Any) -> Any:
    ab = unit.operand(ab)
    if ab.ndim != 2 or np.ndim(b) > 2:
        return NotImplemented
    diagonals, columns = np.indices(ab.shape)
    rows = columns + diagonals - l_and_u[1]
    inside = (rows >= 0) & (rows < ab.shape[1])
    band = Band.of(ab.shape[1], rows[inside], columns[inside], ab[inside])
    pivots = factorisations.band_lu(unit, band)
    return _like(factorisations.band_solved(unit, band, pivots, columns_of(unit, b, ab)), b)


def _solveh_banded(unit: Rounder, ab: Any, b: Any, *, lower: bool = False) -> Any:
    ab = np.asarray(ab)
    if ab.ndim != 2:
        return NotImplemented
    half, step = (ab, 1) if lower else (ab[::-1], -1)
    mirrored = [np.roll(half[k].conj(), step * k) for k in range(len(ab) - 1, 0, -1)]
    return _solve_banded(unit, [len(ab) - 1] * 2, np.array([*mirrored, *half])[::step], b)


def _qr(unit: Rounder, a: Any, mode: str = "reduced") -> Any:
    a = unit.operand(a)
    if (
        a.ndim != 2
        or a.dtype.kind == "c"
        or mode not in ("reduced", "economic", "complete", "full")
    ):
        return NotImplemented
    rows, columns = a.shape
    both = np.hstack([a, np.eye(rows)])
    factorisations.triangularise(unit, both, columns)
    kept = both if mode in ("complete", "full") else both[:columns]
    return kept[:, columns:].T, kept[:, :columns]


def _least_squares(unit: Rounder, a: Any, b: Any, rcond: Any = None) -> Any:
    """By QR, for a real matrix of full rank. Its singular values are only rounded."""
    if np.iscomplexobj(a) or np.iscomplexobj(b) or np.ndim(a) != 2:
        return NotImplemented
    *_, rank, singular = np.linalg.lstsq(a, b, rcond)
    if rank < (columns := np.shape(a)[1]):
        return NotImplemented
    a = unit.operand(a)
    both = np.hstack([a, columns_of(unit, b, a)])
    factorisations.triangularise(unit, both, columns)
    misfit = both[columns:, columns:]
    residues = unit.sum(unit.multiply(misfit, misfit)) if len(misfit) else np.empty(0)
    solution = substituted(unit, both[:columns, :columns], both[:columns, columns:], False)
    return _like(solution, b), residues, rank, unit.operand(singular)


def _pseudoinverse(unit: Rounder, a: Any) -> Any:
    if np.ndim(a) != 2:
        return NotImplemented
    tall = np.asarray(a) if len(a) >= len(a[0]) else np.transpose(a)
    fit = _least_squares(unit, tall, np.eye(len(tall)))
    if fit is NotImplemented:
        return fit
    return fit[0] if len(a) >= len(a[0]) else fit[0].T


def _givens(unit: Rounder, f: Any, g: Any) -> Any:
    """LAPACK's dlartg, with which SciPy's GMRES makes its rotations."""
    f, g = unit.operand(f), unit.operand(g)
    length = unit.result(np.copysign(np.hypot(f, g), f if f else 1) if g else f.copy())
    return (unit.divide(f, length), unit.divide(g, length), length) if g else (1.0, 0.0, length)


SOLVES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("numpy.linalg.solve", "scipy.linalg.solve"), _solve),
    **dict.fromkeys(("numpy.linalg.inv", "scipy.linalg.inv"), _inverse),
    **dict.fromkeys(("numpy.linalg.det", "scipy.linalg.det"), _determinant),
    **dict.fromkeys(("numpy.linalg.lstsq", "scipy.linalg.lstsq"), _least_squares),
    **dict.fromkeys(("numpy.linalg.pinv", "scipy.linalg.pinv"), _pseudoinverse),
    "numpy.linalg.slogdet": _log_determinant,
    "numpy.linalg.cholesky": lambda unit, a, *, upper=False: _cholesky(unit, a, not upper),
    "numpy.linalg.qr": _qr,
    "scipy.linalg.qr": lambda unit, a, *, mode="full": _qr(unit, a, mode),
    "scipy.linalg.cholesky": _cholesky,
    "scipy.linalg.cho_factor": _cho_factor,
    "scipy.linalg.cho_solve": _cho_solve,
    "scipy.linalg.lu_factor": _lu_factor,
    "scipy.linalg.lu_solve": _lu_solve,
    "scipy.linalg.solve_triangular": _solve_triangular,
    "scipy.linalg.solve_banded": _solve_banded,
    "scipy.linalg.solveh_banded": _solveh_banded,
    "compiled.dlartg": _givens,
}
