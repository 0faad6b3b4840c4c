"""The fast engine's time: one performance with long loops cut short, and the rate of each loop.

No performance is interrupted. Cores that run ahead share the networks and DRAM with those that are
still in the pass before, and a pause between passes would spare them that.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from emu.plan.timeline import Cycle, Event, stretches
from emu.tensix.kernels import Composer
from emu.tensix.noc.timing import Performance
from emu.tensix.streams import CAUSES
from emu.timer.clock import IDLE, Timing
from emu.timer.model import Order

# A loop's rate comes from so many passes and twice as many: the most within their packets.
_MOST_PACKETS = {32: 40_000, 16: 40_000, 8: 40_000, 4: 300_000}
_LEAST_PASSES = 2

Tally = NDArray[np.float64]  # The waits by cause, and last the cycles.


def time_abridged(composer: Composer, routines: Sequence[Order], events: Sequence[Event]) -> Timing:
    abridger, total = _Abridger(composer), np.zeros(len(CAUSES) + 1)
    for stretch, times in stretches(events).items():
        playlist, skipped = abridger.abridged(_order(stretch, routines))
        total += times * (abridger.play(playlist) + skipped)
    *waits, cycles = (max(0, round(each)) for each in total.tolist())
    return Timing(cycles, Counter(dict(zip(CAUSES, waits, strict=True))))


def _order(events: Sequence[Event], routines: Sequence[Order]) -> Order:
    return [
        (_order(x.body, routines), x.count) if isinstance(x, Cycle) else (routines[x], 1)
        for x in events
        if isinstance(x, Cycle | int)
    ]


class _Abridger:
    def __init__(self, composer: Composer) -> None:
        self._performance, self._cores = Performance(composer.score), len(composer.score.ways.cores)
        self._packets = [self._cores * (1 + each) for each in composer.packets]
        self.play = cache(self._play)

    def abridged(self, order: Order) -> tuple[tuple[int, ...], Tally]:
        """What is to be played, and what the passes take that it leaves out."""
        playlist, skipped = list[int](), np.zeros(len(CAUSES) + 1)
        for part, count in order:
            body, inner = ((part,), 0 * skipped) if isinstance(part, int) else self.abridged(part)
            cost = sum(self._packets[each] for each in body)
            few = next((n for n, most in _MOST_PACKETS.items() if n * cost <= most), _LEAST_PASSES)
            is_cut = count > 3 * few
            playlist += body * (few if is_cut else count)
            skipped += count * inner
            if is_cut:
                rate = (self.play(body * 2 * few) - self.play(body * few)) / few
                skipped += (count - few) * rate
        return tuple(playlist), skipped

    def _play(self, playlist: tuple[int, ...]) -> Tally:
        """All cores start together, and idle until the last is done."""
        tally = np.zeros(len(CAUSES) + 1)
        if playlist:
            ends = self._performance.play(playlist, np.zeros(self._cores, np.int64)).max(axis=1)
            tally[: len(self._performance.waits)] = self._performance.waits
            tally[CAUSES.index(IDLE)] += (ends.max() - ends).sum()
            tally[-1] = ends.max()
        return tally
