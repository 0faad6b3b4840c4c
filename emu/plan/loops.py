"""The counted loop of the plan: of a core's steps, of a routine's sections, or of a run's calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Loop(Generic[T]):
    count: int
    body: tuple[T | Loop[T], ...]


def with_counts(items: Iterable[object], times: int = 1) -> Iterator[tuple[Any, int]]:
    """Every item inside or outside the loops, with how often it runs."""
    for item in items:
        if isinstance(item, Loop):
            yield from with_counts(item.body, times * item.count)
        else:
            yield item, times


def unrolled(items: Iterable[object]) -> Iterator[Any]:
    """The items in the order in which they run."""
    for item in items:
        if isinstance(item, Loop):
            for _ in range(item.count):
                yield from unrolled(item.body)
        else:
            yield item


# The order in which a routine's numbered sections run. Its loops are those that communicate.
SectionOrder = tuple[int | Loop[int], ...]
