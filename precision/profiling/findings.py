"""What a profile found: by line, over the grid, and in all."""

from __future__ import annotations

import linecache
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from precision.formats import F64
from precision.policy import short_path
from precision.profiling.ledger import Account
from precision.simd.tallies import LEAST_EXPONENT, Measure

MAP_SIDE = 128
MOST_MAPS = 6
EVENTS = ("overflows", "underflows", "cancellations", "absorptions", "flips")

# The floats of a "call" are given back or written to its arguments. Those of an "opaque" one stay
# in an object of the library's. "elsewhere" is another thread or process. A "driver" is an
# integrator or optimiser that exists only in f64, and whose callbacks are followed.
EscapeKind = Literal["call", "opaque", "floats", "elsewhere", "driver"]

_DIGITS = 6  # Of a mean, so that the order in which ranks add up does not show.


class Split(NamedTuple):
    """A count inside the scopes that are narrower than f64, and outside them."""

    inside: int = 0
    outside: int = 0


@dataclass(frozen=True)
class Line:
    """Errors are mean relative ones, of the line's `worst` operation.

    `local_error` is what the line would make of exact inputs, or 1 if it overflows.
    `inherited_error` is what its inputs' errors change, and `error` is against the f64 shadow.
    """

    file: str
    line: int
    function: str
    regions: tuple[str, ...]
    text: str
    formats: tuple[str, ...]
    operations: int
    bytes: int
    worst: str
    local_error: float
    largest_local_error: float
    inherited_error: float
    error: float
    overflows: int
    underflows: int
    cancellations: int
    absorptions: int
    flips: int
    exponents: dict[int, int]  # How many shadows are in each binade.
    growth: tuple[tuple[float, float], ...]  # The error, by the share of the run that has passed.

    @property
    def place(self) -> str:
        return f"{short_path(self.file)}:{self.line}"


@dataclass(frozen=True)
class Escape:
    """Work that was not followed. It `is_declared` if it is in a region that is given f64."""

    file: str
    line: int
    function: str
    calls: int
    kind: EscapeKind = "call"
    is_declared: bool = False

    def __str__(self) -> str:
        times = "" if self.calls == 1 else f", {self.calls:,} times"
        how = "in another thread or process" if self.kind == "elsewhere" else "in full precision"
        return f"{short_path(self.file)}:{self.line}: {self.function} ran {how}{times}"


@dataclass(frozen=True)
class ErrorMap:
    """The largest |value - shadow| in each cell of the last two axes. A NaN is infinite."""

    name: str
    shape: tuple[int, ...]
    errors: NDArray[np.float64]

    @classmethod
    def blank(cls, name: str, shape: tuple[int, ...]) -> ErrorMap:
        return cls(name, shape, np.zeros([min(each, MAP_SIDE) for each in (1, 1, *shape)[-2:]]))

    def add(self, values: NDArray[Any], reference: NDArray[Any], first_row: int = 0) -> None:
        """Take in a slab that is cut along the first axis."""
        origin = (0, first_row, *[0] * (len(self.shape) - 1))[-2:]
        cells = coarse_errors(values, reference, origin, (1, 1, *self.shape)[-2:])
        np.maximum(self.errors, cells, out=self.errors)


@dataclass
class Profile:
    """`lines` are ranked, the worst first. Print it for a table."""

    lines: list[Line]
    operations: Split
    bytes: Split
    has_shadows: bool = True
    escapes: list[Escape] = field(default_factory=list)
    maps: list[ErrorMap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    result: Any = None
    make_reference: Callable[[], Any] = field(default=lambda: None, repr=False)

    @classmethod
    def of(cls, account: Account, has_shadows: bool = True) -> Profile:
        by_line: dict[tuple[str, int], list[int]] = {}
        for number, site in enumerate(account.sites):
            by_line.setdefault((site.file, site.line), []).append(number)
        lines = [_line(account, numbers) for numbers in by_line.values()]
        lines = [x for x in lines if x.operations or x.overflows or x.underflows or x.flips]
        lines.sort(
            key=lambda x: (not x.overflows, -x.local_error if has_shadows else -x.operations)
        )
        counts = account.totals[:, Measure.COUNT]

        def split(weights: Sequence[float]) -> Split:
            is_inside = np.array([each.format != F64.name for each in account.sites], bool)
            return Split(*(round((counts * weights)[x].sum()) for x in (is_inside, ~is_inside)))

        flops, moved = [x.flops for x in account.sites], [x.bytes for x in account.sites]
        return cls(lines, split(flops), split(moved), has_shadows)

    @cached_property
    def reference(self) -> Any:
        """The result in f64."""
        return self.make_reference()

    def __str__(self) -> str:
        from precision.profiling.reports import as_text

        return as_text(self)

    def to_json(self) -> str:
        from precision.profiling.reports import as_json

        return as_json(self)

    def save(self, folder: str | Path) -> None:
        """Write profile.json, profile.h5 and profile.html."""
        from precision.profiling.reports import save

        save(self, Path(folder))


def coarse_errors(
    value: NDArray[Any], shadow: NDArray[Any], origin: Sequence[int], whole: Sequence[int]
) -> NDArray[np.float64]:
    """An `ErrorMap`'s cells, from the part at `origin` of a `whole` plane. Infinite for NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(value == shadow, 0.0, np.abs(value - shadow))
    errors = np.atleast_2d(np.where(np.isnan(errors), np.inf, errors))
    cells = np.zeros([min(each, MAP_SIDE) for each in whole])
    if not errors.size:
        return cells
    errors, places = errors.reshape(-1, *errors.shape[-2:]).max(0), []
    for axis in range(2):
        numbers = (origin[axis] + np.arange(errors.shape[axis])) * cells.shape[axis] // whole[axis]
        distinct, firsts = np.unique(numbers, return_index=True)
        errors = np.maximum.reduceat(errors, firsts, axis)
        places.append(distinct)
    cells[np.ix_(*places)] = errors
    return cells


def _line(account: Account, numbers: list[int]) -> Line:
    sites, totals = [account.sites[n] for n in numbers], account.totals[numbers]
    counts = totals[:, Measure.COUNT]
    means = totals / np.maximum(counts, 1)[:, None]
    worst = max(
        range(len(sites)), key=lambda n: (totals[n, Measure.OVERFLOWS], means[n, Measure.LOCAL])
    )
    events = {name: int(totals[:, Measure[name.upper()]].sum()) for name in EVENTS}
    histogram = account.exponents[[n for n in numbers if account.sites[n].flops] or numbers].sum(0)
    between = np.diff(account.progress[numbers[worst]], axis=0, prepend=0)
    first, ran = sites[0], [site for site, count in zip(sites, counts, strict=True) if count]
    return Line(
        file=first.file,
        line=first.line,
        function=first.function,
        regions=tuple(dict.fromkeys(name for each in ran for name in each.regions)),
        text=linecache.getline(first.file, first.line).strip(),
        formats=tuple(dict.fromkeys(each.format for each in ran if each.flops)),
        operations=round(float(counts @ [each.flops for each in sites])),
        bytes=round(float(counts @ [each.bytes for each in sites])),
        worst=sites[worst].operation,
        local_error=1.0 if events["overflows"] else _rounded(means[worst, Measure.LOCAL]),
        largest_local_error=float(totals[:, Measure.LARGEST_LOCAL].max()),
        inherited_error=_rounded(means[worst, Measure.INHERITED]),
        error=_rounded(means[worst, Measure.ERROR]),
        exponents={int(n) + LEAST_EXPONENT: int(histogram[n]) for n in np.flatnonzero(histogram)},
        growth=tuple(
            (time, _rounded(error / count))
            for time, (count, error) in zip(account.times, between, strict=True)
            if count
        ),
        **events,
    )


def _rounded(mean: float) -> float:
    return float(f"{mean:.{_DIGITS}g}") if math.isfinite(mean) else math.inf
