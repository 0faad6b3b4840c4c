"""The time of a whole run: routines one after another, and loops skipped once they repeat."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.timeline import Cycle, Event, HostCopy, tally
from emu.timer import engine
from emu.timer.model import NONE, Kind, Network, Programs, Segment
from emu.timer.state import new_state
from waferio.errors import DeadlockError

IDLE = "idle"

_LONGEST_PERIOD = 4
# Work is counted in passes of one core, and a pass costs at least this many.
_PASS_OVERHEAD = 1000
# A loop this cheap is skipped only if every core repeats exactly.
_CHEAP = 100_000
# After this much work on one loop, its rate need only repeat to within _RATE_TOLERANCE.
_PATIENCE = 4_000_000
_RATE_TOLERANCE = 0.005
_SHORT_CYCLES = 1 << 29  # Calls shorter than this are timed in 32 bits, to save memory.


@dataclass(frozen=True)
class TimedRoutine:
    segments: list[Segment]
    waits_for: str


@dataclass(frozen=True)
class Timing:
    """`waits` holds the cycles that cores did not work, summed over the cores, by cause."""

    cycles: int
    waits: Counter[str]
    link_words: int


@dataclass(frozen=True)
class _Snapshot:
    latest: int
    behind: NDArray[Any]  # Each clock's distance from the latest, in the narrowest type that fits.
    waits: Counter[str]

    def advances(self, since: "_Snapshot") -> NDArray[np.int64]:
        advances = np.subtract(since.behind, self.behind, dtype=np.int64)
        advances += self.latest - since.latest
        return np.asarray(advances)


def time_run(events: Sequence[Event], routines: Sequence[TimedRoutine], network: Network) -> Timing:
    if not routines:
        return Timing(0, Counter(), 0)
    clock = _Clock(routines, network)
    clock.run_stretches(events)
    counts = tally(events)
    link_words = sum(words * counts[number] for (number, _), words in clock.link_words.items())
    return Timing(int(clock.clocks[0]), clock.waits, link_words)


def _longest(programs: Programs, network: Network) -> float:
    """A generous bound: each message waits for a chain through every stop of the longest path."""
    code, longest_path = programs.code, int(np.diff(network.starts).max(initial=0))
    crossing = int(network.stops["latency"].max(initial=0)) + code["relay"] + code["cycles"]
    messages = (code["words"] * network.cycles_per_word + crossing) * (code["kind"] != Kind.BUSY)
    return float(code["cycles"].sum() + messages.sum() * (8 + longest_path))


class _Clock:
    def __init__(self, routines: Sequence[TimedRoutine], network: Network) -> None:
        self.routines, self.network = routines, network
        programs = [segment.programs for each in routines for segment in each.segments]
        self.clocks = np.zeros(len(programs[0].assignment), np.int64)
        self.waits: Counter[str] = Counter()
        self.link_words: dict[tuple[int, int], int] = {}  # By routine and segment.
        self._longest = max(_longest(each, network) for each in programs)
        self._new_state = partial(
            new_state, ports=network.ports, channels=max(len(each.paths) for each in programs)
        )
        self.state = self._new_state(self.clocks, time=np.int32)

    def run_stretches(self, events: Sequence[Event]) -> None:
        """All cores start together after a host copy, so equal stretches are timed once."""
        known: dict[tuple[Event, ...], tuple[int, Counter[str]]] = {}
        copies = [n for n, event in enumerate(events) if isinstance(event, HostCopy)]
        for before, after in zip([-1, *copies], [*copies, len(events)], strict=True):
            stretch = tuple(events[before + 1 : after])
            if stretch in known:
                self.clocks += known[stretch][0]
                self.waits += known[stretch][1]
            else:
                start, waits = int(self.clocks[0]), self.waits.copy()
                self._run(stretch)
                self._join()
                known[stretch] = int(self.clocks[0]) - start, self.waits - waits

    def _run(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Cycle):
                self._repeat(event.count, partial(self._run, event.body))
            elif isinstance(event, HostCopy):
                self._join()
            else:
                for place, segment in enumerate(self.routines[event].segments):
                    self._repeat(segment.passes, partial(self._call, event, place))

    def _call(self, number: int, place: int) -> None:
        routine = self.routines[number]
        segment, base = routine.segments[place], int(self.clocks.min())
        is_long = self.clocks.max() - base + self._longest > _SHORT_CYCLES
        if is_long and self.state.ready.dtype == np.int32:
            self.state = self._new_state(self.clocks, time=np.int64)
        self.clocks -= base
        before = int(self.clocks.sum())
        stuck = engine.run(segment.programs, self.network, self.state)
        if stuck != NONE:
            raise DeadlockError(f"Core {stuck} waits for a message that no core sends.")
        self.link_words[number, place] = segment.passes * int(self.state.totals["link_words"][0])
        self.waits[routine.waits_for] += int(self.clocks.sum()) - before - segment.busy_cycles
        self.clocks += base

    def _join(self) -> None:
        latest = self.clocks.max()
        self.waits[IDLE] += int((latest - self.clocks).sum())
        self.clocks[:] = latest

    def _repeat(self, count: int, body: Callable[[], None]) -> None:
        if count == 1:
            body()
            return
        history = deque([self._snapshot()], maxlen=2 * _LONGEST_PERIOD + 1)
        done = 0
        while done < count:
            body()
            done += 1
            history.append(self._snapshot())
            for period in range(1, len(history) // 2 + len(history) % 2):
                times = (count - done) // period
                samples = [history[-1 - n * period] for n in (2, 1, 0)]
                if times and self._repeats(samples, done, times * period):
                    self._skip(samples[1], times)
                    done += times * period
                    history = deque([self._snapshot()], maxlen=history.maxlen)
                    break

    def _repeats(self, samples: list[_Snapshot], done: int, remaining: int) -> bool:
        """Whether the latest core will go on at the rate that it has now.

        Clocks only ever wait for one another, so the largest advance per period never grows. If
        the cores that make it are not getting fewer, they hold each other to it for ever, while
        the delay merely spreads to the rest. So the timing repeats, shifted in time and in place.
        """
        earlier, later = (samples[n + 1].advances(samples[n]) for n in (0, 1))
        rate = later.max()
        if later.min() == rate:
            return True
        work = max(len(later), _PASS_OVERHEAD)
        if remaining * work <= _CHEAP:
            return False
        floor = rate * (1 - _RATE_TOLERANCE) if done * work >= _PATIENCE else rate
        return bool(
            earlier.max() - rate <= rate - floor
            and (later[earlier >= floor] >= floor).all()
            and samples[2].latest - samples[1].latest >= floor
        )

    def _skip(self, before: _Snapshot, times: int) -> None:
        rate = int(self.clocks.max()) - before.latest
        gained = self.waits - before.waits
        # The cores that still run ahead will be held back too, by what holds back the others.
        cause = max(gained, key=gained.__getitem__, default=IDLE)
        gained[cause] += int((rate - self._snapshot().advances(before)).sum())
        self.waits.update({each: cycles * times for each, cycles in gained.items()})
        self.clocks += rate * times

    def _snapshot(self) -> _Snapshot:
        latest = int(self.clocks.max())
        behind = latest - self.clocks
        narrowest = np.min_scalar_type(-1 - int(behind.max()))
        return _Snapshot(latest, behind.astype(narrowest), self.waits.copy())
