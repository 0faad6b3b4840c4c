"""A user's problem as spins that minimise E = -s'Js/2 - h's, and its exact value for any spins."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import emu
from precision.arrays import real_array
from waferio.errors import unknown_name
from waferio.quadratic import Kind, Terms
from waferio.quadratic.matrices import terms_of_matrix

Spins = NDArray[np.int8]  # Of -1 and +1. A bit is 1 where its spin is +1.


@dataclass(frozen=True)
class Ising:
    """Neither the order of the terms nor a power of two in all of them changes a bit of it."""

    terms: Terms
    couplings: Any  # J, as SciPy's compressed rows: symmetric, with no diagonal, and below 1.
    fields: NDArray[np.float64]

    @classmethod
    def of(cls, terms: Terms) -> Self:
        size = terms.size
        rows, columns, weights = _merged(terms)
        is_pair = rows != columns
        linear = np.bincount(rows[~is_pair], weights[~is_pair], size)
        upper = sparse.csr_array((weights[is_pair], (rows[is_pair], columns[is_pair])), (size,) * 2)
        pairs = upper + upper.T
        if terms.kind == "qubo":
            return cls(terms, pairs * -0.25, -(linear / 2 + pairs.sum(axis=1) / 4))
        if terms.kind == "ising":
            return cls(terms, -pairs, -linear.astype(np.float64))
        return cls(terms, pairs * 0.5, np.zeros(size))

    @property
    def size(self) -> int:
        return self.terms.size

    @cached_property
    def greatest_force(self) -> float:
        """The largest absolute row sum of J."""
        return float(abs(self.couplings).sum(axis=1).max())

    def value(self, spins: Spins) -> float:
        """In the problem's own terms: their exact sum, rounded once."""
        terms = self.terms
        first, second = spins[terms.rows], spins[terms.columns]
        if terms.kind == "qubo":
            counted = terms.weights[(first > 0) & (second > 0)]
        elif terms.kind == "ising":
            counted = terms.weights * np.where(terms.rows == terms.columns, first, first * second)
        else:
            counted = terms.weights[first != second]
        counted = np.append(counted, terms.offset)
        return float(counted.sum()) + 0.0 if self.is_whole else math.fsum(counted)

    @cached_property
    def is_whole(self) -> bool:
        """Whether the weights are whole numbers, so small that no value or energy is rounded."""
        weights = np.append(self.terms.weights, self.terms.offset)
        return bool((weights == np.floor(weights)).all() and np.abs(weights).sum() < 2.0**48)


def terms_of(matrix: Any, kind: Kind, maximize: bool) -> Terms:
    """A graph's matrix is symmetric, or has each edge once."""
    if kind not in get_args(Kind):
        raise unknown_name("kind of problem", str(kind), get_args(Kind))
    if not isinstance(maximize, bool | np.bool_):
        raise emu.WaferbenchError(f"maximize is {maximize!r}. Give True or False.")
    if isinstance(matrix, Mapping):
        raise emu.WaferbenchError("solve takes a matrix. For a dict, use apps.qubo.sampler.")
    given = matrix if sparse.issparse(matrix) else real_array(matrix)
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.shape[0]:
        raise emu.WaferbenchError(f"The matrix has shape {given.shape}. Give a square one.")
    entries = sparse.coo_array(given.astype(np.promote_types(given.dtype, float)))
    entries.data = real_array(entries.data)
    return replace(terms_of_matrix("The matrix", entries, kind), maximize=bool(maximize))


def _merged(terms: Terms) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """The upper triangle to minimise, each pair once, and scaled by a power of two to below 1."""
    with np.errstate(over="ignore"):
        total = float(np.abs(terms.weights).sum())
    if not math.isfinite(total):
        raise emu.WaferbenchError("A weight, or their sum, is not finite. Correct or scale them.")
    low, high = np.minimum(terms.rows, terms.columns), np.maximum(terms.rows, terms.columns)
    keys = low * terms.size + high
    order = np.argsort(keys)
    if (keys[order][2:] == keys[order][:-2]).any():  # Three terms' sum depends on their order.
        order = np.lexsort((terms.weights, keys))
    keys, weights = keys[order], terms.weights[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = np.add.reduceat(weights, starts) if keys.size else weights
    rows, columns = np.divmod(keys[starts], terms.size)
    if terms.kind == "maxcut":
        sums = np.where(rows == columns, 0.0, sums)  # A loop is never cut.
    sums = np.ldexp(sums, -math.frexp(np.abs(sums).max(initial=0.0))[1])
    return rows, columns, -sums if terms.maximize else sums
