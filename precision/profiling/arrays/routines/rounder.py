"""Arithmetic on plain arrays, real or complex, in which every real operation is rounded."""

from typing import Any

import numpy as np

from precision.formats import F64, Arithmetic
from precision.kernel.strided import address_of
from precision.profiling.arrays.rules import STORE, compiled
from precision.profiling.arrays.tracked import Values

_KEY_STEP = 0xD1342543DE82EF95  # Odd, so that no two operations share their random numbers.


class Rounder:
    """Each operation is done in f64 and then rounded. `operations` counts the real ones."""

    def __init__(self, arithmetic: Arithmetic, key: int = 0) -> None:
        self.arithmetic, self.operations, self._key = arithmetic, 0, key
        self._is_wide = arithmetic.format == F64
        self._in_mode = compiled(STORE, arithmetic, (True,), 1, False)
        self._nearest = compiled(STORE, Arithmetic(arithmetic.format), (True,), 1, False)

    def operand(self, values: Any) -> Values:
        """A copy in f64 or complex128, rounded to nearest."""
        copy = np.array(values, complex if np.iscomplexobj(values) else float, order="C")
        self._nearest.on_one_row(copy.nbytes // 8, [address_of(copy)] * 2, 0, 0)
        return copy

    def result(self, fresh: Any) -> Values:
        """Round, in place, the new array that one operation in f64 has made."""
        fresh = np.asarray(fresh)
        size = fresh.nbytes // 8
        self.operations += size
        if not self._is_wide:
            self._key = (self._key + _KEY_STEP) % 2**64
            self._in_mode.on_one_row(size, [address_of(fresh)] * 2, 0, self._key)
        return fresh  # type: ignore[no-any-return]

    def add(self, a: Values, b: Values) -> Values:
        return self.result(a + b)

    def subtract(self, a: Values, b: Values) -> Values:
        return self.result(a - b)

    def multiply(self, a: Values, b: Values) -> Values:
        if a.dtype.kind != "c" or b.dtype.kind != "c":
            return self.result(a * b)
        return self.add(self.result(a.real * b), 1j * self.result(a.imag * b))

    def divide(self, a: Values, b: Values) -> Values:
        return self.result(a / b)

    def sqrt(self, a: Values) -> Values:
        return self.result(np.sqrt(a))

    def less_product(self, total: Values, a: Values, b: Values) -> Values:
        return self.subtract(total, self.multiply(a, b))

    def sum(self, terms: Values) -> Values:
        """Pairwise, along the first axis."""
        while (count := len(terms)) > 1:
            sums = self.add(terms[: count // 2], terms[count // 2 : count - count % 2])
            terms = np.concatenate([sums, terms[-1:]]) if count % 2 else sums
        return np.asarray(terms.sum(0))

    def matmul(self, a: Values, b: Values) -> Values:
        """The product of matrices, or of stacks. Each element is summed from first to last."""
        total = np.zeros_like(a[..., :0] @ b[..., :0, :])
        for k in range(a.shape[-1]):
            term = self.multiply(a[..., k : k + 1], b[..., k : k + 1, :])
            total = self.add(total, term) if k else term
        return total

    def add_at(self, totals: Values, places: Values, terms: Values) -> None:
        """As `numpy.add.at` along the first axis: the terms of one place are added in order."""
        order = np.argsort(places, kind="stable")
        starts = np.flatnonzero(np.diff(places[order], prepend=-1))
        ends = np.append(starts[1:], len(order))
        while len(starts):
            chosen = order[starts]
            totals[places[chosen]] = self.add(totals[places[chosen]], terms[chosen])
            has_more = starts + 1 < ends
            starts, ends = starts[has_more] + 1, ends[has_more]
