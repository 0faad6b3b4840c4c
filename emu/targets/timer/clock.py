"""The time of a whole run: routines one after another, and loops skipped once they repeat."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.loops import Loop, with_counts
from emu.plan.timeline import Event, HostCopy, stretches
from emu.targets.common.activity import IDLE, Timing
from emu.targets.timer.model import Network, TimedRoutine
from emu.targets.timer.simulator import PacketSimulator

_LONGEST_PERIOD = 4
# Work is counted in passes of one core. A pass of all cores counts as at least this much.
_PASS_OVERHEAD = 1000
# A loop this cheap is skipped only if every core repeats exactly.
_CHEAP_WORK = 100_000
# After this much work on one loop, its rate need only repeat to within _RATE_TOLERANCE.
_WORK_LIMIT = 4_000_000
_RATE_TOLERANCE = 0.005
_FIRST_BATCH = 4
_CONGESTED_WORK_LIMIT = 250_000
_PACKETS_IN_A_PASS = 8  # A congested pass with more packets counts as several passes.
_CACHED_CALLS = 4


@dataclass(frozen=True)
class _Snapshot:
    latest: int
    lags: NDArray[Any]  # Each clock's distance from the latest, in the narrowest type that fits.
    counts: Counter[str]

    def advances(self, since: "_Snapshot") -> NDArray[Any]:
        gain = self.latest - since.latest
        most = gain + int(since.lags.max()) + int(self.lags.max())
        advances = np.subtract(since.lags, self.lags, dtype=np.min_scalar_type(-1 - most))
        advances += gain
        return np.asarray(advances)


def time_run(events: Sequence[Event], routines: Sequence[TimedRoutine], network: Network) -> Timing:
    clock = _Clock(PacketSimulator(routines, network))
    clock.run_stretches(events)
    return Timing(int(clock.clocks[0]), clock.counts)


class _Clock:
    """Collects pending segments, and simulates them only when the clocks are read."""

    def __init__(self, simulator: PacketSimulator) -> None:
        self._simulator = simulator
        self._pending: list[int] = []
        self.counts: Counter[str] = Counter()  # Waits by cause.
        self._calls: dict[int, deque[tuple[_Snapshot, _Snapshot]]] = {}

    @property
    def clocks(self) -> NDArray[np.int64]:
        if self._pending:
            self.counts.update(self._simulator.run(self._pending))
            self._pending.clear()
        return self._simulator.clocks

    def run_stretches(self, events: Sequence[Event]) -> None:
        """All cores start together after a host copy, so equal stretches are timed once."""
        for stretch, times in stretches(events).items():
            before = self._snapshot()
            self._run(stretch)
            self._barrier()
            self._skip(before, times - 1)

    def _run(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Loop):
                self._repeat(
                    event.count, partial(self._run, event.body), self._segments(event.body)
                )
            elif isinstance(event, HostCopy):
                raise AssertionError("A stretch has no host copies.")
            elif event in self._calls:
                self._call_cached(event)
            else:
                self._call(event)
                if max(self._simulator.segments[event].values()) > 2:
                    self._calls[event] = deque(maxlen=_CACHED_CALLS)

    def _call(self, routine: int) -> None:
        for segment, passes in self._simulator.segments[routine].items():
            self._repeat(passes, partial(self._pending.append, segment), [segment])

    def _call_cached(self, routine: int) -> None:
        """Call a routine that loops. If the cores start as in a cached call, reuse its timing."""
        now = self._snapshot()
        for before, after in self._calls[routine]:
            if np.array_equal(before.lags, now.lags):
                self.clocks[:] += after.advances(before)
                self.counts += after.counts - before.counts
                return
        self._call(routine)
        self._calls[routine].append((now, self._snapshot()))

    def _segments(self, events: Sequence[Event]) -> Iterator[int]:
        for event, _ in with_counts(events):
            if isinstance(event, int):
                yield from self._simulator.segments[event]

    def _barrier(self) -> None:
        latest = self.clocks.max()
        self.counts[IDLE] += int((latest - self.clocks).sum())
        self.clocks[:] = latest

    def _repeat(self, count: int, body: Callable[[], None], segments: Iterable[int]) -> None:
        done = 0
        if count > 2 and (congested := [n for n in segments if self._simulator.congested[n]]):
            packets = max(self._simulator.packets[segment] for segment in congested)
            done = self._skip_by_batches(count, body, max(1, packets // _PACKETS_IN_A_PASS))
        elif count > 2:
            done = self._skip_by_passes(count, body)
        for _ in range(count - done):
            body()

    def _skip_by_passes(self, count: int, body: Callable[[], None]) -> int:
        """Run passes until the timing repeats, then skip. Returns the passes run or skipped."""
        history = deque([self._snapshot()], maxlen=2 * _LONGEST_PERIOD + 1)
        for done in range(1, count + 1):
            body()
            history.append(self._snapshot())
            for period in range(1, len(history) // 2 + len(history) % 2):
                times = (count - done) // period
                samples = [history[-1 - n * period] for n in (2, 1, 0)]
                if times and self._repeats(samples, done, times * period):
                    self._skip(samples[1], times)
                    return done + times * period
        return count

    def _skip_by_batches(self, count: int, body: Callable[[], None], weight: int) -> int:
        """Skip a congested loop, whose timing may drift for long because its passes overlap.

        Batches double until all cores advance alike, or until the work limit is reached and the
        last batch's mean rate is used. Returns the passes run or skipped.
        """
        cost = max(len(self._simulator.clocks) * weight, _PASS_OVERHEAD)
        done, size = 0, _FIRST_BATCH
        while count - done >= 2 * size:
            before = self._snapshot()
            for _ in range(size):
                body()
            done += size
            advances = self._snapshot().advances(before)
            is_over_limit = done > size and done * cost >= _CONGESTED_WORK_LIMIT
            if advances.min() == advances.max() or is_over_limit:
                self._skip(before, (count - done) // size)
                return count - (count - done) % size
            size = done
        return done

    def _repeats(self, samples: list[_Snapshot], done: int, remaining: int) -> bool:
        """Whether the latest core will go on at the rate that it has now.

        Clocks only ever wait for one another, so the largest advance per period never grows. If
        the cores that make it are not getting fewer, they hold each other to it for ever, while
        the delay merely spreads to the rest. So the timing repeats, shifted in time and in place.
        """
        earlier, later = (samples[n + 1].advances(samples[n]) for n in (0, 1))
        rate = int(later.max())
        if later.min() == rate:
            return True
        work = max(len(later), _PASS_OVERHEAD)
        if remaining * work <= _CHEAP_WORK:
            return False
        floor = rate * (1 - _RATE_TOLERANCE) if done * work >= _WORK_LIMIT else rate
        return bool(
            int(earlier.max()) - rate <= rate - floor
            and (later[earlier >= floor] >= floor).all()
            and samples[2].latest - samples[1].latest >= floor
        )

    def _skip(self, before: _Snapshot, times: int) -> None:
        rate = int(self.clocks.max()) - before.latest
        gained = self.counts - before.counts
        # The cores that still run ahead will be held back too, by what holds back the others.
        cause = max(sorted(gained), key=gained.__getitem__, default=IDLE)
        gained[cause] += rate * len(self.clocks) - int(self._snapshot().advances(before).sum())
        self.counts.update({name: count * times for name, count in gained.items()})
        self.clocks[:] += rate * times

    def _snapshot(self) -> _Snapshot:
        latest = int(self.clocks.max())
        lags = latest - self.clocks
        narrowest = np.min_scalar_type(-1 - int(lags.max()))
        return _Snapshot(latest, lags.astype(narrowest), self.counts.copy())
