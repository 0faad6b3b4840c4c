"""The fast engine's time: one performance with long loops cut short, and the rate of each loop.

No performance is interrupted. Cores that run ahead share the networks and DRAM with those that are
still in the pass before, and a pause between passes would spare them that.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from emu.plan.loops import Loop, SectionOrder
from emu.plan.timeline import Event, stretches
from emu.targets.common.activity import IDLE, Timing
from emu.targets.tensix.kernels import Composer
from emu.targets.tensix.noc.timing import Performance
from emu.targets.tensix.streams import CAUSES

# A loop's rate comes from so many passes and twice as many: the most within their packets.
_MOST_PACKETS = {32: 40_000, 16: 40_000, 8: 40_000, 4: 300_000}
_LEAST_PASSES = 2

Tally = NDArray[np.float64]  # The waits by cause, and last the cycles.


def time_abridged(
    composer: Composer, routines: Sequence[SectionOrder], events: Sequence[Event]
) -> Timing:
    abridger, total = _Abridger(composer), np.zeros(len(CAUSES) + 1)
    for stretch, times in stretches(events).items():
        playlist, skipped = abridger.abridged(_order(stretch, routines))
        total += times * (abridger.play(playlist) + skipped)
    *waits, cycles = (max(0, round(each)) for each in total.tolist())
    return Timing(cycles, Counter(dict(zip(CAUSES, waits, strict=True))))


def _order(events: Sequence[Event], routines: Sequence[SectionOrder]) -> SectionOrder:
    return tuple(
        Loop(x.count, _order(x.body, routines)) if isinstance(x, Loop) else Loop(1, routines[x])
        for x in events
        if isinstance(x, Loop | int)
    )


class _Abridger:
    def __init__(self, composer: Composer) -> None:
        self._performance, self._cores = Performance(composer.score), len(composer.score.ways.cores)
        self._packets = [self._cores * (1 + each) for each in composer.packets]
        self.play = cache(self._play)

    def abridged(self, order: SectionOrder) -> tuple[tuple[int, ...], Tally]:
        """What is to be played, and what the passes take that it leaves out."""
        playlist, skipped = list[int](), np.zeros(len(CAUSES) + 1)
        for part in order:
            if isinstance(part, int):
                playlist.append(part)
                continue
            count, (body, inner) = part.count, self.abridged(part.body)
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
