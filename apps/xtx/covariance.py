"""Covariance by centred chunks.

Each chunk is centred on the mean of those before it, and merged as in Welford's update (Chan, Golub
and LeVeque, 1983). Of a covariance in panels, only the upper triangle of blocks is computed.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import options_for
from apps.xtx.data import Data
from apps.xtx.options import Settings
from apps.xtx.passes import Centre, Passes, Words
from emu import Array, Value

T = TypeVar("T")
Values = NDArray[np.float64]

MAX_HELD_COLUMNS = 1 << 15  # Rank 0 puts the covariance together.


class _Moments(NamedTuple):
    """Of the rows so far. `scatter` is the sum of the products of their deviations."""

    count: Any
    shifts: tuple[Any, ...]
    scatter: Any


@emu.kernel
def counted(count: Value, rows: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return count + rows


@emu.kernel
def moved(shift: Value, total: Value, count: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return shift + total / count


@emu.kernel
def merged(
    scatter: Value, product: Value, totals: tuple[Value, Value], count: Value, work: str
) -> Value:
    with emu.arithmetic(work):
        return scatter + (product - totals[0] * totals[1] * (1.0 / count))


class Covariance:
    """Its values are computed when one is first asked for. All ranks must ask, and all get it."""

    def __init__(self, passes: Passes, ddof: int) -> None:
        length, width = passes.data.shape
        if length <= ddof:
            raise emu.WaferbenchError(
                f"{passes.data.origin} has {length} row{'s' * (length > 1)}, and a covariance with "
                f"ddof {ddof} needs {ddof + 1}. Give more samples, or --ddof 0."
            )
        if width > MAX_HELD_COLUMNS and not passes.device.options.estimate:
            raise emu.WaferbenchError(
                f"{width:,} columns are more than the {MAX_HELD_COLUMNS:,} whose covariance the "
                "host holds. Give fewer, with a row for each sample, or use --estimate."
            )
        self._passes, self._divisor = passes, length - ddof
        self._centres: list[Centre] = []  # With each panel's final mean.
        starts = {each: self._first_centre(each) for each in passes.panels}
        for down, across in combinations_with_replacement(passes.panels, 2):
            moments = self._block({each: starts[each] for each in (down, across)})
            passes.device.write(moments.scatter, partial(self._take_block, down, across))
            if down == across:
                self._centres.append(Centre(starts[down].origin, moments.shifts[0]))
                passes.device.write(
                    [*starts[down].origin, *moments.shifts], partial(self._take_mean, down)
                )

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns, if the samples have any."""
        return self._passes.data.names

    @property
    def matrix(self) -> Values:
        return shared(self._passes.device, lambda: self._matrix)

    @property
    def mean(self) -> Values:
        return shared(self._passes.device, lambda: self._mean)

    @property
    def correlation(self) -> Values:
        """NaN beside a constant column."""
        return shared(self._passes.device, self._correlation, is_declared=True)

    @cached_property
    def _matrix(self) -> Values:
        """On rank 0, as are the mean, the deviations and the correlation."""
        return np.zeros((self._passes.data.shape[1],) * 2)

    @cached_property
    def _mean(self) -> Values:
        return np.zeros(self._passes.data.shape[1])

    def _deviations(self) -> Values:
        return np.asarray(np.sqrt(np.maximum(np.diag(self._matrix), 0.0)))

    def _correlation(self) -> Values:
        deviations = self._deviations()
        deviations[deviations == 0] = np.nan
        ratios = np.clip(self._matrix / np.outer(deviations, deviations), -1, 1)
        np.fill_diagonal(ratios, deviations / deviations)
        return np.asarray(ratios)

    def _first_centre(self, panel: range) -> Centre:
        """The mean of the first chunk."""
        passes, device, work = self._passes, self._passes.device, self._passes.formats.work
        centre = Centre(passes.first_rows(panel, 1), device.zeros((1, len(panel)), format=work))
        chunk = passes.centred(passes.first_rows(panel, passes.rows), centre, work)
        total = device.sum(chunk, 0, keepdims=True)
        return centre._replace(shift=moved(centre.shift, total, float(passes.rows), work))

    def _block(self, centres: dict[range, Centre]) -> _Moments:
        """Of two panels, or of one with itself."""
        passes, device, work = self._passes, self._passes.device, self._passes.formats.work
        panels, origins = list(centres), [each.origin for each in centres.values()]

        def take_in(chunks: list[Words], old: _Moments) -> _Moments:
            sides = list(map(passes.centred, chunks, map(Centre, origins, old.shifts)))
            product = device.matmul(sides[0], sides[-1], transposed=True, **passes.formats.product)
            totals = [device.sum(each, 0, keepdims=True, format=work) for each in sides]
            count = counted(old.count, float(sides[0].shape[0]), work)
            shifts = (moved(*each, count, work) for each in zip(old.shifts, totals, strict=True))
            scatter = merged(old.scatter, product, (totals[0].T, totals[-1]), count, work)
            return _Moments(count, tuple(shifts), scatter)

        shapes = (), (len(panels[0]), len(panels[-1]))
        count, scatter = (device.zeros(shape, format=work) for shape in shapes)
        shifts: tuple[Array, ...] = tuple(each.shift for each in centres.values())
        return passes.stream(panels, take_in, _Moments(count, shifts, scatter))

    def _take_block(self, down: range, across: range, rows: slice, slab: NDArray[Any]) -> None:
        box = slice(down[rows].start, down[rows].stop), slice(across.start, across.stop)
        self._matrix[box] = self._matrix.T[box] = slab / np.float64(self._divisor)

    def _take_mean(self, panel: range, rows: slice, *parts: NDArray[Any]) -> None:
        self._mean[panel.start : panel.stop] = np.sum(parts[::-1], (0, 1), np.float64)


def covariance(device: emu.Device, samples: Any, **settings: Any) -> Covariance:
    """Record it, of a file by name or of an array. `settings` are options, such as `method=`."""
    checked = options_for(device, Settings, settings)
    record = partial(Covariance, ddof=checked.ddof)
    return record(Passes.fitted(device, Data.of(samples, checked), checked, record))


def shared(device: emu.Device, value: Callable[[], T], is_declared: bool = False) -> T:
    """Run the device, and give every rank what rank 0 then finds."""
    if device.options.estimate:
        raise emu.WaferbenchError("An estimate computes no values. Leave out estimate to get them.")
    device.run()
    found: T = device.on_host(value) if is_declared else device.on_root(value)
    return found
