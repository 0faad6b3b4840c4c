"""The time of a whole run: routines one after another, and loops skipped once they repeat."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.loops import Loop, SectionOrder, with_counts
from emu.plan.timeline import Event, HostCopy, stretches
from emu.targets.common.activity import IDLE, Timing
from emu.targets.timer.model import Player

_LONGEST_PERIOD = 4
# Work is counted in passes of one core, and a pass costs at least this many.
_PASS_OVERHEAD = 1000
# A loop this cheap is skipped only if every core repeats exactly.
_CHEAP = 100_000
# After this much work on one loop, its rate need only repeat to within _RATE_TOLERANCE.
_PATIENCE = 4_000_000
_RATE_TOLERANCE = 0.005
_FIRST_BATCH = 4
_CROWDED_PATIENCE = 250_000
_PACKETS_IN_A_PASS = 8  # A crowded pass of more counts as several.
_REMEMBERED_CALLS = 4


@dataclass(frozen=True)
class _Snapshot:
    latest: int
    behind: NDArray[Any]  # Each clock's distance from the latest, in the narrowest type that fits.
    counts: Counter[str]

    def advances(self, since: "_Snapshot") -> NDArray[Any]:
        gain = self.latest - since.latest
        most = gain + int(since.behind.max()) + int(self.behind.max())
        advances = np.subtract(since.behind, self.behind, dtype=np.min_scalar_type(-1 - most))
        advances += gain
        return np.asarray(advances)


def time_run(events: Sequence[Event], player: Player) -> Timing:
    clock = _Clock(player)
    clock.run_stretches(events)
    return Timing(int(clock.clocks[0]), clock.counts)


class _Clock:
    """Segments collect in a playlist, which is played only when the clocks are looked at."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._playlist: list[int] = []
        self.counts: Counter[str] = Counter()  # Waits by cause.
        self._calls: dict[int, deque[tuple[_Snapshot, _Snapshot]]] = {}

    @property
    def clocks(self) -> NDArray[np.int64]:
        if self._playlist:
            self.counts.update(self._player.play(self._playlist))
            self._playlist = []
        return self._player.clocks

    def run_stretches(self, events: Sequence[Event]) -> None:
        """All cores start together after a host copy, so equal stretches are timed once."""
        for stretch, times in stretches(events).items():
            before = self._snapshot()
            self._run(stretch)
            self._join()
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
                self._call_again(event)
            else:
                self._call(self._player.segments[event])
                if any(times > 2 for _, times in with_counts(self._player.segments[event])):
                    self._calls[event] = deque(maxlen=_REMEMBERED_CALLS)

    def _call(self, order: SectionOrder) -> None:
        for part in order:
            if isinstance(part, Loop):
                segments = (number for number, _ in with_counts(part.body))
                self._repeat(part.count, partial(self._call, part.body), segments)
            else:
                self._playlist.append(part)

    def _call_again(self, routine: int) -> None:
        """One with a loop is slow to time, and goes as before if the cores start as before."""
        now = self._snapshot()
        for before, after in self._calls[routine]:
            if np.array_equal(before.behind, now.behind):
                self.clocks[:] += after.advances(before)
                self.counts += after.counts - before.counts
                return
        self._call(self._player.segments[routine])
        self._calls[routine].append((now, self._snapshot()))

    def _segments(self, events: Sequence[Event]) -> Iterator[int]:
        for event, _ in with_counts(events):
            if isinstance(event, int):
                yield from (number for number, _ in with_counts(self._player.segments[event]))

    def _join(self) -> None:
        latest = self.clocks.max()
        self.counts[IDLE] += int((latest - self.clocks).sum())
        self.clocks[:] = latest

    def _repeat(self, count: int, body: Callable[[], None], segments: Iterator[int]) -> None:
        done = 0
        if count > 2 and (crowded := list(filter(self._player.is_crowded, segments))):
            packets = max(self._player.packets[each] for each in crowded)
            done = self._skip_by_batches(count, body, max(1, packets // _PACKETS_IN_A_PASS))
        elif count > 2:
            done = self._skip_by_passes(count, body)
        for _ in range(count - done):
            body()

    def _skip_by_passes(self, count: int, body: Callable[[], None]) -> int:
        """Returns how many passes are done or skipped."""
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
        """Where one pass's words get in the way of the last one's, timing may drift for long.

        Batches double until all cores advance alike, or until the last one's mean rate must do.
        """
        cost = max(len(self._player.clocks) * weight, _PASS_OVERHEAD)
        done, size = 0, _FIRST_BATCH
        while count - done >= 2 * size:
            before = self._snapshot()
            for _ in range(size):
                body()
            done += size
            advances = self._snapshot().advances(before)
            is_tired = done > size and done * cost >= _CROWDED_PATIENCE
            if advances.min() == advances.max() or is_tired:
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
        if remaining * work <= _CHEAP:
            return False
        floor = rate * (1 - _RATE_TOLERANCE) if done * work >= _PATIENCE else rate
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
        self.counts.update({each: count * times for each, count in gained.items()})
        self.clocks[:] += rate * times

    def _snapshot(self) -> _Snapshot:
        latest = int(self.clocks.max())
        behind = latest - self.clocks
        narrowest = np.min_scalar_type(-1 - int(behind.max()))
        return _Snapshot(latest, behind.astype(narrowest), self.counts.copy())
