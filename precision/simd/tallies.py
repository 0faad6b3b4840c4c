"""What profiled code adds up as it runs: one row of memory for each operation in the source."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.formats import F64
from precision.simd.vector import BIT, DOUBLE, LONG, Emitter, Vector


class Measure(IntEnum):
    COUNT = 0
    LOCAL = 1
    INHERITED = 2
    ERROR = 3
    OVERFLOWS = 4
    UNDERFLOWS = 5
    CANCELLATIONS = 6
    ABSORPTIONS = 7
    FLIPS = 8
    LARGEST_LOCAL = 9  # The greatest, where the others are sums.
    EXPONENTS = 10  # A histogram.


MOST_LANES = 8
LEAST_EXPONENT, GREATEST_EXPONENT = -160, 160  # Those beyond are counted with these.

_BINS = GREATEST_EXPONENT - LEAST_EXPONENT + 2  # The first takes what has no exponent.
_HISTOGRAMS = 4  # Neighbours mostly share a bin, and would wait for each other.
_FIRST_BIN = Measure.EXPONENTS * MOST_LANES
ROW_WORDS = _FIRST_BIN + _HISTOGRAMS * _BINS
_FLOAT64 = np.dtype(np.float64)


def new_rows(count: int) -> NDArray[np.float64]:
    return np.zeros((count, ROW_WORDS))


def sums(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """The part of each row that `totals` reads."""
    return rows[:, :_FIRST_BIN]


def totals(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """By row and measure, without the histogram."""
    lanes = sums(rows).reshape(len(rows), Measure.EXPONENTS, MOST_LANES)
    found = lanes.sum(2)
    found[:, Measure.LARGEST_LOCAL] = lanes[:, Measure.LARGEST_LOCAL].max(1)
    return np.asarray(found)


def histograms(rows: NDArray[np.float64]) -> NDArray[Any]:
    """By row, from the least exponent."""
    counts = _bins(rows).reshape(len(rows), _BINS, _HISTOGRAMS)
    return np.asarray(counts.sum(2)[:, 1:])


def since(
    before: NDArray[np.float64], rows: NDArray[np.float64], left_out: Iterable[Measure]
) -> NDArray[np.float64]:
    """What has been added to rows, but for some measures."""
    added = np.empty_like(rows)
    np.subtract(sums(rows), sums(before), out=sums(added))
    np.subtract(_bins(rows), _bins(before), out=_bins(added))
    for measure in left_out:
        added[:, measure * MOST_LANES : (measure + 1) * MOST_LANES] = 0
    return added


def add(rows: NDArray[np.float64], added: NDArray[np.float64]) -> None:
    for part in (sums, _bins):
        np.add(part(rows), part(added), out=part(rows))


def _bins(rows: NDArray[np.float64]) -> NDArray[Any]:
    return rows[:, _FIRST_BIN:].view(np.int64)


def emit_tally(row: ir.Value, measure: Measure, value: Vector, mask: Vector | None) -> None:
    """Only the lanes of `mask` count. A value is never negative, nor NaN."""
    emitter = value.emitter
    is_condition = value.element == BIT  # Selecting is quicker than converting.
    value = value.select(emitter.constant(DOUBLE, 1), 0.0) if is_condition else value.to(DOUBLE)
    value = value if mask is None else mask.select(value, 0.0)
    home = emitter.advance(row, LONG(measure * MOST_LANES), _FLOAT64)
    if measure is Measure.EXPONENTS:
        _emit_histogram(emitter, home, value)
        return
    old = emitter.load(home, _FLOAT64)
    # A comparison and a select would become a masked store, which is slow on AMD's processors.
    new = old.call("maxnum", value) if measure is Measure.LARGEST_LOCAL else old + value
    emitter.store(new, home)


def _emit_histogram(emitter: Emitter, bins: ir.Value, value: Vector) -> None:
    builder = emitter.builder
    clamped = value.at_least(2.0**LEAST_EXPONENT).at_most(2.0**GREATEST_EXPONENT)
    number = (clamped.bits() >> F64.fraction_bits) + (1 - LEAST_EXPONENT - F64.bias)
    places = (value > 0.0).select(number * _HISTOGRAMS, 0)
    with builder.goto_entry_block():
        builder.position_at_start(builder.block)
        spilled = builder.alloca(places.value.type)
    builder.store(places.value, spilled)
    for lane in range(emitter.lanes):
        slot = builder.gep(spilled, [LONG(lane)], source_etype=LONG)
        place = builder.add(builder.load(slot, typ=LONG), LONG(lane % _HISTOGRAMS))
        counter = emitter.advance(bins, place, _FLOAT64)
        builder.store(builder.add(builder.load(counter, typ=LONG), LONG(1)), counter)
