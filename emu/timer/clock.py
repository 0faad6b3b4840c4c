"""The time of a whole run: routines one after another, and loops skipped once they repeat."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emu.plan.timeline import Cycle, Event, HostCopy, tally
from emu.timer import engine
from emu.timer.model import NONE, Network, Programs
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


@dataclass(frozen=True)
class TimedRoutine:
    programs: Programs
    busy_cycles: int  # Summed over the cores.
    waits_for: str


@dataclass(frozen=True)
class Timing:
    """`waits` holds the cycles that cores did not work, summed over the cores, by cause."""

    cycles: int
    waits: Counter[str]
    link_words: int
    wall_seconds: float


@dataclass(frozen=True)
class _Snapshot:
    clocks: NDArray[np.int64]
    waits: Counter[str]


def time_run(events: Sequence[Event], routines: Sequence[TimedRoutine], network: Network) -> Timing:
    if not routines:
        return Timing(0, Counter(), 0, 0.0)
    _load_engine(routines[0].programs, network)
    started = time.perf_counter()
    clock = _Clock(routines, network)
    clock.run_stretches(events)
    counts = tally(events)
    link_words = sum(words * counts[number] for number, words in clock.link_words.items())
    return Timing(int(clock.clocks[0]), clock.waits, link_words, time.perf_counter() - started)


def _load_engine(programs: Programs, network: Network) -> None:
    """Have Numba compile or load the engine, by running it on no cores."""
    engine.run(programs, network, engine.new_state(0, 0, 0))


class _Clock:
    def __init__(self, routines: Sequence[TimedRoutine], network: Network) -> None:
        self.routines, self.network = routines, network
        channels = max(len(each.programs.routes_in) for each in routines)
        self.state = engine.new_state(network.exits.shape[1], len(network.neighbours), channels)
        self.clocks = self.state.clocks
        self.waits: Counter[str] = Counter()
        self.link_words: dict[int, int] = {}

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
                self._cycle(event)
            elif isinstance(event, HostCopy):
                self._join()
            else:
                self._call(event)

    def _call(self, number: int) -> None:
        routine, before = self.routines[number], self.clocks.copy()
        self.link_words[number], stuck = engine.run(routine.programs, self.network, self.state)
        if stuck != NONE:
            raise DeadlockError(f"Core {stuck} waits for a message that no core sends.")
        self.waits[routine.waits_for] += int((self.clocks - before).sum()) - routine.busy_cycles

    def _join(self) -> None:
        latest = self.clocks.max()
        self.waits[IDLE] += int((latest - self.clocks).sum())
        self.clocks[:] = latest

    def _cycle(self, cycle: Cycle) -> None:
        history = deque([self._snapshot()], maxlen=2 * _LONGEST_PERIOD + 1)
        done = 0
        while done < cycle.count:
            self._run(cycle.body)
            done += 1
            history.append(self._snapshot())
            for period in range(1, len(history) // 2 + len(history) % 2):
                times = (cycle.count - done) // period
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
        earlier, later = (samples[n + 1].clocks - samples[n].clocks for n in (0, 1))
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
            and samples[2].clocks.max() - samples[1].clocks.max() >= floor
        )

    def _skip(self, before: _Snapshot, times: int) -> None:
        rate = int(self.clocks.max() - before.clocks.max())
        gained = self.waits - before.waits
        # The cores that still run ahead will be held back too, by what holds back the others.
        cause = max(gained, key=gained.__getitem__, default=IDLE)
        gained[cause] += int((before.clocks + rate - self.clocks).sum())
        self.waits.update({each: cycles * times for each, cycles in gained.items()})
        self.clocks += rate * times

    def _snapshot(self) -> _Snapshot:
        return _Snapshot(self.clocks.copy(), self.waits.copy())
