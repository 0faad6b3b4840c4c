"""Reservation tables: when a quad, a unit or a stream group is free, and when power is."""

from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray


class ReservationTable:
    """One resource's busy intervals, as the sorted cycles at which they start and end."""

    __slots__ = ("_edges",)

    def __init__(self) -> None:
        self._edges: list[int] = []

    def first_free(self, start: int, length: int) -> int:
        edges = self._edges
        if not edges or edges[-1] <= start:
            return start
        place, last = bisect_right(edges, start), len(edges)
        if place % 2:
            start, place = edges[place], place + 1
        while place < last and edges[place] < start + length:
            start, place = edges[place + 1], place + 2
        return start

    def last_free(self, start: int, length: int) -> int:
        """The last cycle up to `start` from which so many cycles are free. It may be negative."""
        edges = self._edges
        place = bisect_left(edges, start + length)
        place += place % 2
        while place and edges[place - 1] > start:
            start, place = edges[place - 2] - length, place - 2
        return start

    def reserve(self, start: int, length: int) -> None:
        edges, end = self._edges, start + length
        low = high = bisect_right(edges, start)
        new = [start, end]
        if high < len(edges) and edges[high] == end:
            high, new = high + 1, new[:-1]
        if low and edges[low - 1] == start:
            low, new = low - 1, new[1:]
        edges[low:high] = new


class PowerBudget:
    """The watts that are drawn in each cycle, under a limit of `watts`."""

    def __init__(self, watts: float) -> None:
        self.watts, self._drawn = watts, np.zeros(1)

    def first_free(self, start: int, draw: NDArray[np.float64]) -> int:
        """`start` if the draw fits there, or else a later cycle that is worth a try."""
        drawn = self._drawn[start : start + len(draw)]
        excesses = np.flatnonzero(drawn + draw[: len(drawn)] > self.watts)
        if not len(excesses):
            return start
        worst = excesses[draw[excesses].argmax()]
        return start + int((self._drawn[start + worst :] + draw[worst] <= self.watts).argmax())

    def reserve(self, start: int, draw: NDArray[np.float64]) -> None:
        end = start + len(draw)
        if end >= len(self._drawn):
            self._drawn = np.pad(self._drawn, (0, 2 * end - len(self._drawn)))
        self._drawn[start:end] += draw
