"""The order in which routines ran, with the repetition made explicit for the timer.

However a run was cut into loops and calls, equal work gives an equal timeline.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

from emu.ir.operations import Load, Repeat, Trips
from emu.ir.statement import walk
from emu.plan.loops import Loop, with_counts
from emu.plan.tasks import Call, LoopTask, Plan, Task, Transfer
from precision.formats import Format

_LONGEST_PERIOD = 64


@dataclass(frozen=True)
class HostCopy:
    """All cores stop while arrays, each a format and a number of points, cross the host link."""

    inward: bool
    arrays: tuple[tuple[Format, int], ...]


Event = int | HostCopy | Loop[int | HostCopy]  # An int is an index into `Plan.routines`.
Stretch = tuple[Event, ...]


def timeline(plan: Plan, trips: Trips) -> tuple[Event, ...]:
    """A plan's events. A loop that is not in `trips`, as in an estimate, makes all its passes."""
    numbers = {routine: number for number, routine in enumerate(plan.routines)}
    remaining: dict[Repeat, Iterator[int]] = {}

    def events(block: Sequence[Task]) -> tuple[Event, ...]:
        found: list[Event] = []
        for task in block:
            if isinstance(task, Call):
                found.append(numbers[task.routine])
            elif isinstance(task, Transfer):
                arrays = (*task.statement.reads, *task.statement.writes)
                window = None if isinstance(task.statement, Load) else task.statement.window
                sizes = tuple(
                    (x.format, math.prod(window[1]) if window else x.size) for x in arrays
                )
                found.append(HostCopy(isinstance(task.statement, Load), sizes))
            else:
                found += passes(task)
        return _fold(found)

    def passes(task: LoopTask) -> list[Event]:
        loop = task.statement
        count = next(remaining.setdefault(loop, iter(trips.get(loop.step) or repeat(loop.count))))
        if any(isinstance(inner, Repeat) and trips.get(inner.step) for inner in walk(loop.body)):
            return [Loop(1, events(task.body)) for _ in range(count)]
        return [Loop(count, events(task.body))] if count else []

    return events(plan.tasks)


def tally(events: Sequence[Event]) -> Counter[int | HostCopy]:
    """How often each routine and each copy happens."""
    counts: Counter[int | HostCopy] = Counter()
    for event, times in with_counts(events):
        counts[event] += times
    return counts


def stretches(events: Sequence[Event]) -> Counter[Stretch]:
    """Cut the events at every host copy, and count how often each piece occurs."""
    first, between, last = _cut(events)
    between.update([first] if last is None else [first, last])
    return between


def _cut(events: Sequence[Event]) -> tuple[Stretch, Counter[Stretch], Stretch | None]:
    """What comes before the first host copy, between the copies, and after the last, if any."""
    first: Stretch | None = None
    between, present = Counter[Stretch](), list[Event]()
    for event in events:
        count, body = (event.count, event.body) if isinstance(event, Loop) else (1, ())
        head, inner, tail = _cut(body) if body else ((), Counter[Stretch](), ())
        if tail is None or isinstance(event, int):
            present.append(event)
            continue
        if first is None:
            first = (*present, *head)
        else:
            between[*present, *head] += 1
        between += Counter({stretch: times * count for stretch, times in inner.items()})
        between += Counter({tail + head: count - 1})
        present = list(tail)
    return (tuple(present), between, None) if first is None else (first, between, tuple(present))


def _fold(events: list[Event]) -> tuple[Event, ...]:
    """Join neighbouring loops of one body, and find the loops that Python loops unrolled."""
    joined: list[Event] = []
    for event in events:
        last = joined[-1] if joined else None
        if isinstance(event, Loop) and isinstance(last, Loop) and last.body == event.body:
            joined[-1] = Loop(last.count + event.count, event.body)
        else:
            joined.append(event)

    names: dict[Event, int] = {}
    codes = [names.setdefault(event, len(names)) for event in joined]
    folded: list[Event] = []
    start = 0
    while start < len(codes):
        period, count = _repetition(codes, start)
        body = tuple(joined[start : start + period])
        folded += [Loop(count, _fold(list(body)))] if count > 1 else body
        start += period * count
    return tuple(folded)


def _repetition(codes: list[int], start: int) -> tuple[int, int]:
    """The period and count of the repetition from `start` that covers most."""
    best = (1, 1)
    for period in range(1, min(_LONGEST_PERIOD, (len(codes) - start) // 2) + 1):
        end = start + period
        while end < len(codes) and codes[end] == codes[end - period]:
            end += 1
        count = (end - start) // period
        if count > 1 and period * count > best[0] * best[1]:
            best = (period, count)
        if end == len(codes):
            break
    return best
