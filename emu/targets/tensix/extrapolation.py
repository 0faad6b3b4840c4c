"""The fast engine's time: one simulation with long loops cut short, plus each loop's rate.

No simulation is interrupted. Cores that run ahead share the networks and DRAM with those that are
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
from emu.targets.tensix.kernels import KernelBuilder
from emu.targets.tensix.noc.simulator import Simulator
from emu.targets.tensix.streams import CAUSES

# By n: the most packets in n passes. A loop's rate comes from n and 2n passes, for the largest n.
_MOST_PACKETS = {32: 40_000, 16: 40_000, 8: 40_000, 4: 300_000}
_LEAST_PASSES = 2

Times = NDArray[np.float64]  # The waiting cycles by cause, and last the elapsed cycles.


def time_extrapolated(
    builder: KernelBuilder, routines: Sequence[SectionOrder], events: Sequence[Event]
) -> Timing:
    cutter, total = _LoopCutter(builder), np.zeros(len(CAUSES) + 1)
    for stretch, times in stretches(events).items():
        sequence, skipped = cutter.shortened(_order(stretch, routines))
        total += times * (cutter.simulate(sequence) + skipped)
    *waits, cycles = (max(0, round(time)) for time in total.tolist())
    return Timing(cycles, Counter(dict(zip(CAUSES, waits, strict=True))))


def _order(events: Sequence[Event], routines: Sequence[SectionOrder]) -> SectionOrder:
    order = []
    for event in events:
        if isinstance(event, Loop):
            order.append(Loop(event.count, _order(event.body, routines)))
        elif isinstance(event, int):
            order.append(Loop(1, routines[event]))
    return tuple(order)


class _LoopCutter:
    def __init__(self, builder: KernelBuilder) -> None:
        self._simulator, self._cores = Simulator(builder.program), len(builder.program.routes.cores)
        self._packets = [self._cores * (1 + count) for count in builder.packets]
        self.simulate = cache(self._simulate)

    def shortened(self, order: SectionOrder) -> tuple[tuple[int, ...], Times]:
        """The segments to simulate, and the time of the passes that they leave out."""
        sequence, skipped = list[int](), np.zeros(len(CAUSES) + 1)
        for part in order:
            if isinstance(part, int):
                sequence.append(part)
                continue
            count, (body, inner) = part.count, self.shortened(part.body)
            cost = sum(self._packets[segment] for segment in body)
            few = next((n for n, most in _MOST_PACKETS.items() if n * cost <= most), _LEAST_PASSES)
            is_cut = count > 3 * few
            sequence += body * (few if is_cut else count)
            skipped += count * inner
            if is_cut:
                rate = (self.simulate(body * 2 * few) - self.simulate(body * few)) / few
                skipped += (count - few) * rate
        return tuple(sequence), skipped

    def _simulate(self, sequence: tuple[int, ...]) -> Times:
        """Time segments. All cores start together, and idle until the last is done."""
        times = np.zeros(len(CAUSES) + 1)
        if sequence:
            ends = self._simulator.run(sequence, np.zeros(self._cores, np.int64)).max(axis=1)
            times[: len(self._simulator.waits)] = self._simulator.waits
            times[CAUSES.index(IDLE)] += (ends.max() - ends).sum()
            times[-1] = ends.max()
        return times
