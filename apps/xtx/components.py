"""The leading eigenvectors of a covariance, which the host finds, and the samples along them."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import emu
from apps.xtx.covariance import Covariance, Values, shared
from apps.xtx.passes import Words
from emu import Value

_TIE = 1e-4  # An entry this close to the largest ties with it, so that no sign hangs on noise.
_ROUNDINGS = 16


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
        passes = covariance._passes
        if not (isinstance(count, Integral) and 1 <= count <= passes.data.shape[1]):
            raise emu.WaferbenchError(
                f"{passes.data.origin} has no {count!r} components. Ask for 1 to "
                f"{passes.data.shape[1]}, as many as it has columns."
            )
        self._covariance: Covariance = covariance
        self._count: int = int(count)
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
        return shared(self._covariance._passes.device, self._eigenvectors, is_declared=True)

    def _eigenvectors(self) -> Spectrum:
        """On rank 0."""
        if self._found is None:
            covariance = self._covariance
            matrix = (
                np.nan_to_num(covariance._correlation())
                if self._standardize
                else covariance._matrix
            )
            self._found = _leading(matrix, self._count, covariance._passes.formats.roundoff)
        return self._found

    def _weights(self) -> Values:
        """What the centred samples are multiplied by."""
        weights = self._eigenvectors().vectors.T
        deviations = self._covariance._deviations()[:, None]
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
        covariance, self._slabs, self._done = components._covariance, list[NDArray[Any]](), 0
        passes = covariance._passes
        self._device, self._sink, formats = passes.device, sink, passes.formats

        def eigenvectors() -> tuple[Values, ...]:
            weights = components._weights()
            return tuple(weights[each.start : each.stop] for each in passes.panels)

        shapes = [(len(each), components._count) for each in passes.panels]
        weights = self._device.on_host(eigenvectors, shapes=shapes, format=formats.samples.name)

        def project(chunks: list[Words], state: tuple[()]) -> tuple[()]:
            total = None
            for chunk, centre, part in zip(chunks, covariance._centres, weights, strict=True):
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
        self._slabs.append(slab) if self._sink is None else self._sink(rows, slab)
        self._done = rows.stop


def _leading(matrix: Values, count: int, roundoff: float) -> Spectrum:
    from scipy.linalg import eigh

    size = len(matrix)
    with threadpool_limits(1):  # The bits would depend on the threads.
        values, columns = eigh(matrix, subset_by_index=(size - count, size - 1))
    values, vectors = np.maximum(values[::-1], 0.0), columns.T[::-1]
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= (1 - _TIE) * sizes.max(axis=1, keepdims=True), axis=1)
    vectors = vectors * np.sign(vectors[np.arange(count), first])[:, None]
    spreads = (sizes * np.sqrt(np.abs(np.diag(matrix)))).sum(axis=1)
    noise = _ROUNDINGS * (roundoff * spreads**2 + np.finfo(float).eps * values[0])
    return Spectrum(values, vectors, np.flatnonzero(values <= noise).tolist())
