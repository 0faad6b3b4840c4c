"""The cycles, counters and timeline that an engine records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from waferio.errors import DeadlockError

IDLE = "idle"


@dataclass(frozen=True)
class Timing:
    """A duration. `waits` holds the cycles that cores stalled, summed over the cores, by cause."""

    cycles: int
    waits: Counter[str]


class Span(NamedTuple):
    """An interval of a core's timeline. `thread` is a name, or a number with 0 for the core."""

    core: tuple[int, int]  # x and y.
    thread: int | str
    name: str
    start: int
    end: int
    source: str


class StuckError(DeadlockError):
    """A deadlock that carries the timeline so far (on rank 0), since no report will follow."""

    spans: Sequence[Span] = ()


@dataclass(frozen=True)
class Activity:
    """A run's counters: `waits` by cause, over all cores; `per_link` by side, row and column."""

    cycles: int
    link_words: int
    waits: Mapping[str, int]
    per_core: dict[str, NDArray[Any]]
    per_link: dict[str, NDArray[Any]] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    listing: Sequence[str] = ()  # The lines of a static schedule.
