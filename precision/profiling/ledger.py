"""The tallies of a run, while it goes on. Their memory does not grow with its length."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from precision.simd import tallies
from precision.simd.tallies import Measure

_MOST_SNAPSHOTS = 64


class Site(NamedTuple):
    """One operation in the source, in one format. It does `flops` and moves `bytes` an element."""

    file: str
    line: int
    function: str
    regions: tuple[str, ...]
    operation: str
    format: str
    flops: float
    bytes: float


class Account(NamedTuple):
    """By site: its measures, its exponents, and its count and error up to each of the `times`."""

    sites: list[Site]
    totals: NDArray[np.float64]
    exponents: NDArray[Any]
    progress: NDArray[np.float64]
    times: list[float]  # As shares of the run.

    def merged(self, other: "Account") -> "Account":
        """With the account of another rank, which has run the same sites."""
        totals, largest = self.totals + other.totals, Measure.LARGEST_LOCAL
        totals[:, largest] = np.maximum(self.totals[:, largest], other.totals[:, largest])
        return self._replace(
            totals=totals,
            exponents=self.exponents + other.exponents,
            progress=self.progress + other.progress,
        )

    def numbered_sites(self) -> list[tuple[Site, int]]:
        """Each site, and how many equal ones come before it: a line may add twice."""
        return [(site, self.sites[:number].count(site)) for number, site in enumerate(self.sites)]

    def aligned(self, sites: list[tuple[Site, int]], times: list[float]) -> "Account":
        """The same account over more `numbered_sites`, and at other times."""
        numbers = {site: number for number, site in enumerate(sites)}
        rows = [numbers[site] for site in self.numbered_sites()]

        def spread(table: NDArray[Any]) -> NDArray[Any]:
            whole = np.zeros((len(sites), *table.shape[1:]), table.dtype)
            whole[rows] = table
            return whole

        progress = self.progress[
            :, np.searchsorted(self.times, times).clip(max=len(self.times) - 1)
        ]
        tables = map(spread, (self.totals, self.exponents, progress))
        return Account([site for site, _ in sites], *tables, times)  # type: ignore[arg-type, call-arg]


class Ledger:
    def __init__(self) -> None:
        self._sites: list[Site] = []
        self._rows: dict[Hashable, NDArray[np.float64]] = {}
        self._sums: list[NDArray[np.float64]] = []
        self._snapshots: list[tuple[int, NDArray[np.float64]]] = []
        self._ticks, self._interval = 0, 1

    def rows(self, key: Hashable, sites: Sequence[Site]) -> NDArray[np.float64]:
        """The same memory for the same key."""
        if key not in self._rows:
            self._rows[key] = tallies.new_rows(len(sites))
            self._sites += sites
            self._sums.append(tallies.sums(self._rows[key]))
        return self._rows[key]

    def tick(self) -> None:
        """An operation or a kernel has run. Snapshots are thinned out as the run gets longer."""
        self._ticks += 1
        if self._ticks % self._interval == 0:
            self._snapshots.append((self._ticks, self._so_far()))
            if len(self._snapshots) == _MOST_SNAPSHOTS:
                self._snapshots, self._interval = self._snapshots[1::2], 2 * self._interval

    def account(self) -> Account:
        snapshots = [each for each in self._snapshots if each[0] < self._ticks]
        snapshots.append((self._ticks, self._so_far()))
        progress = np.zeros((len(self._sites), len(snapshots), 2))
        for number, (_, values) in enumerate(snapshots):
            progress[: len(values), number] = values
        rows = np.concatenate([tallies.new_rows(0), *self._rows.values()])
        times = [ticks / max(1, self._ticks) for ticks, _ in snapshots]
        return Account(
            list(self._sites), tallies.totals(rows), tallies.histograms(rows), progress, times
        )

    def _so_far(self) -> NDArray[np.float64]:
        rows = np.concatenate([tallies.sums(tallies.new_rows(0)), *self._sums])
        return tallies.totals(rows)[:, [Measure.COUNT, Measure.ERROR]]
