"""Covariance by centred chunks.

Each chunk is centred on the mean of those before it, and merged as in Welford's update (Chan, Golub
and LeVeque, 1983). Of a covariance in panels, only the upper triangle of blocks is computed.
"""

from collections.abc import Callable
from copy import deepcopy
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
    """Its values are computed when one is first asked for. All ranks must ask, and all get it.

    Here and in the later steps, what is called root_ is for rank 0 alone, once the device has run.
    """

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
        self.passes, self.divisor = passes, length - ddof
        self.centres: list[Centre] = []  # With each panel's final mean.
        starts = {each: self._first_centre(each) for each in passes.panels}
        for down, across in combinations_with_replacement(passes.panels, 2):
            moments = self._block({each: starts[each] for each in (down, across)})
            passes.device.write(moments.scatter, partial(self._take_block, down, across))
            if down == across:
                self.centres.append(Centre(starts[down].origin, moments.shifts[0]))
                passes.device.write(
                    [*starts[down].origin, *moments.shifts], partial(self._take_mean, down)
                )

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns, if the samples have any."""
        return self.passes.data.names

    @property
    def matrix(self) -> Values:
        return shared(self.passes.device, lambda: self.root_matrix)

    @property
    def mean(self) -> Values:
        return shared(self.passes.device, lambda: self.root_mean)

    @property
    def correlation(self) -> Values:
        """NaN beside a constant column."""
        return shared(self.passes.device, self.root_correlation, "correlation")

    @cached_property
    def root_matrix(self) -> Values:
        return np.zeros((self.passes.data.shape[1],) * 2)

    @cached_property
    def root_mean(self) -> Values:
        return np.zeros(self.passes.data.shape[1])

    def root_deviations(self) -> Values:
        return np.asarray(np.sqrt(np.maximum(np.diag(self.root_matrix), 0.0)))

    def root_correlation(self) -> Values:
        deviations = self.root_deviations()
        deviations[deviations == 0] = np.nan
        ratios = np.clip(self.root_matrix / np.outer(deviations, deviations), -1, 1)
        np.fill_diagonal(ratios, deviations / deviations)
        return np.asarray(ratios)

    def _first_centre(self, panel: range) -> Centre:
        """The mean of the first chunk."""
        passes, device, work = self.passes, self.passes.device, self.passes.formats.work
        centre = Centre(passes.first_rows(panel, 1), device.zeros((1, len(panel)), format=work))
        chunk = passes.centred(passes.first_rows(panel, passes.rows), centre, work)
        total = device.sum(chunk, 0, keepdims=True)
        return centre._replace(shift=moved(centre.shift, total, float(passes.rows), work))

    def _block(self, centres: dict[range, Centre]) -> _Moments:
        """Of two panels, or of one with itself."""
        passes, device, work = self.passes, self.passes.device, self.passes.formats.work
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
        self.root_matrix[box] = self.root_matrix.T[box] = slab / np.float64(self.divisor)

    def _take_mean(self, panel: range, rows: slice, *parts: NDArray[Any]) -> None:
        self.root_mean[panel.start : panel.stop] = np.sum(parts[::-1], (0, 1), np.float64)


def covariance(device: emu.Device, samples: Any, **settings: Any) -> Covariance:
    """Record it, of a file by name or of an array. `settings` are options, such as `method=`."""
    checked = options_for(device, Settings, settings)
    record = partial(Covariance, ddof=checked.ddof)
    return record(Passes.fitted(device, Data.of(samples, checked), checked, record))


def shared(device: emu.Device, value: Callable[[], T], stage: str | None = None) -> T:
    """Run the device, and give every rank a copy of what rank 0 then finds, in any `stage`."""
    if device.options.estimate:
        raise emu.WaferbenchError("An estimate computes no values. Leave out estimate to get them.")
    device.run()
    found: T = device.on_host(named(stage, value)) if stage else device.on_root(value)
    return deepcopy(found)


def named(stage: str, work: Callable[[], T]) -> Callable[[], T]:
    """As the summary lists it."""

    def call() -> T:
        return work()

    call.__name__ = stage
    return call
