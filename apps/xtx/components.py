"""The leading eigenvectors of a covariance, which the host finds, and the samples along them."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import emu
from apps.common import require_kind
from apps.xtx.covariance import Covariance, Values, shared
from apps.xtx.passes import Words
from emu import Value

_TIE = 1e-4  # An entry this close to the largest ties with it, so that no sign hangs on noise.
_ROUNDINGS = 16
_MOST_IN_FULL = 2048  # Of a larger matrix, only the leading eigenvectors are found.


class Spectrum(NamedTuple):
    """`vectors` has one in each row. `null` numbers those whose variance is rounding error."""

    values: Values
    vectors: Values
    null: list[int]


class Components:
    """The first of each eigenvector's largest entries is positive.

    With `standardize` they are the correlation's, and samples are in standard deviations.
    """

    def __init__(self, covariance: Covariance, count: int, standardize: bool = False) -> None:
        require_kind(covariance, Covariance, "xtx.covariance")
        passes = covariance.passes
        if not (isinstance(count, Integral) and 1 <= count <= passes.data.shape[1]):
            raise emu.WaferbenchError(
                f"Components cannot number {count!r}. Ask for 1 to {passes.data.shape[1]}, as many "
                "as there are columns."
            )
        self.covariance: Covariance = covariance
        self.count: int = int(count)
        self._standardize: bool = standardize
        self._found: Spectrum | None = None

    @property
    def values(self) -> Values:
        """The largest first."""
        return self._shared().values

    @property
    def vectors(self) -> Values:
        """One in each row."""
        return self._shared().vectors

    @property
    def null(self) -> list[int]:
        """The numbers of those whose variance is no more than rounding error."""
        return self._shared().null

    def _shared(self) -> Spectrum:
        return shared(self.covariance.passes.device, self.root_spectrum, "eigenvectors")

    def root_spectrum(self) -> Spectrum:
        if self._found is None:
            covariance = self.covariance
            matrix = (
                np.nan_to_num(covariance.root_correlation())
                if self._standardize
                else covariance.root_matrix
            )
            self._found = _leading(matrix, self.count, covariance.passes.formats.roundoff)
        return self._found

    def root_weights(self) -> Values:
        """What the centred samples are multiplied by."""
        weights = self.root_spectrum().vectors.T
        deviations = self.covariance.root_deviations()[:, None]
        return weights / np.where(deviations, deviations, np.inf) if self._standardize else weights


@emu.kernel
def added(first: Value, second: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return first + second


class Projection:
    """The centred samples along the components, from one more pass over them.

    Rank 0 keeps it, or else calls `sink(rows, slab)` for each slab of it in turn.
    """

    def __init__(self, components: Components, sink: Any = None) -> None:
        require_kind(components, Components, "xtx.Components")
        if not (sink is None or callable(sink)):
            raise emu.WaferbenchError(f"The sink is {sink!r}. Give a function of rows and a slab.")
        covariance, self._slabs, self._done = components.covariance, list[NDArray[Any]](), 0
        passes = covariance.passes
        self._device, self._sink, formats = passes.device, sink, passes.formats

        def eigenvectors() -> tuple[Values, ...]:
            weights = components.root_weights()
            return tuple(weights[each.start : each.stop] for each in passes.panels)

        shapes = [(len(each), components.count) for each in passes.panels]
        weights = self._device.on_host(eigenvectors, shapes=shapes, format=formats.samples.name)

        def project(chunks: list[Words], state: tuple[()]) -> tuple[()]:
            total = None
            for chunk, centre, part in zip(chunks, covariance.centres, weights, strict=True):
                term = self._device.matmul(passes.centred(chunk, centre), part, **formats.product)
                total = term if total is None else added(total, term, formats.work)
            assert total is not None
            self._device.write(total, self._take)
            return state

        passes.stream(passes.panels, project, ())

    @property
    def values(self) -> Values:
        """A row for each sample."""
        if self._sink is not None:
            raise emu.WaferbenchError(
                "This projection went to its sink. Leave that out to keep it."
            )
        return shared(self._device, lambda: np.concatenate(self._slabs, dtype=np.float64))

    def _take(self, _: slice, slab: NDArray[Any]) -> None:
        rows = slice(self._done, self._done + len(slab))
        if self._sink is None:
            self._slabs.append(slab)
        else:
            self._sink(rows, slab)
        self._done = rows.stop


def _leading(matrix: Values, count: int, roundoff: float) -> Spectrum:
    from scipy.linalg import eigh

    # Columns of very different scales need the largest first, and LAPACK's divide and conquer.
    size, order = len(matrix), np.argsort(-np.diag(matrix), kind="stable")
    wanted = (
        {"driver": "evd"}
        if size <= _MOST_IN_FULL
        else {"subset_by_index": (size - count, size - 1)}
    )
    with threadpool_limits(1):  # The bits would depend on the threads.
        columns = eigh(matrix[np.ix_(order, order)], **wanted)[1]
        vectors = columns.T[::-1][:count, np.argsort(order)]
        values = np.maximum(((vectors @ matrix) * vectors).sum(axis=1), 0.0)
    falling = np.argsort(-values, kind="stable")
    values, vectors = values[falling], vectors[falling]
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= (1 - _TIE) * sizes.max(axis=1, keepdims=True), axis=1)
    vectors = vectors * np.sign(vectors[np.arange(count), first])[:, None]
    spreads = (sizes * np.sqrt(np.abs(np.diag(matrix)))).sum(axis=1)
    noise = _ROUNDINGS * (roundoff * spreads**2 + size * np.finfo(float).eps ** 2 * values[0])
    return Spectrum(values, vectors, np.flatnonzero(values <= noise).tolist())
