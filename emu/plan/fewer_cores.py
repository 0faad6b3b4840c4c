"""Leaving cores idle where transforms, products, transposes or reductions are faster on fewer.

Their data passes all the cores in a line, so each further core adds messages. Their
time is also far from smooth: it is least where the cores divide the arrays' extents.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from emu.ir.operations import AnyFourier, AnyProduct, Reduce, Swap, Transpose
from emu.ir.statement import Statement
from emu.plan.cost_model import CostModel
from emu.plan.fitting import Fitter
from emu.plan.placement import Placement
from emu.plan.tasks import Plan
from waferio.errors import DoesNotFitError

Cores = tuple[int, int]  # Columns and rows.

_CROSSING = AnyProduct | AnyFourier | Transpose | Swap | Reduce
_WORTH_IDLING = 0.93  # Fewer cores must take less than this share of the rough cycles of all.
_SHORT_CYCLES, _FEW_CORES, _MOST_TIMED = 10_000, 256, 4
_SURELY_FASTER = 0.6  # A larger share of the rough cycles is checked by the timer.
_LEAST_SHARE = 0.1  # An extent counts if it has this share of the cycles of the busiest.
_LEAST_STEP = 1.1  # The ratio between one number of cores that is tried and the next.
_HOPELESS = 1.25  # A search goes on past a worse grid, unless that is so many times as slow.


def fastest_part(
    plan: Plan, costs: CostModel, given: Placement, time: Callable[[Placement], float]
) -> Placement:
    """The `given` placement, or a part of its cores that is faster and gives the same bits.

    Rough costs know little of latency. So `time` decides, unless the gain is large.
    """
    statements = [call.statement for call in plan.calls if call.statement]
    can_gain = any(isinstance(s, _CROSSING) and not s.depends_on_placement for s in statements)
    ordered = [statement for statement in statements if statement.depends_on_placement]
    if not can_gain or not _keep_their_order(ordered, given, costs):
        return given
    fitter = Fitter(costs, plan)
    if fitter.with_spilling(given).spills:
        return given
    columns, rows = (max((s.reads[0].grid[axis] for s in ordered), default=1) for axis in (2, 1))
    search = _Search(fitter, given, (columns, rows))
    is_short = fitter.rough_cycles(given) < _SHORT_CYCLES and math.prod(given.cores) <= _FEW_CORES
    parts = _fitting(fitter, given, search.grids_within(_HOPELESS if is_short else _WORTH_IDLING))
    close = list(islice(parts, _MOST_TIMED if is_short else 1))
    if not close:
        return given
    if not is_short and fitter.rough_cycles(close[0]) < _SURELY_FASTER * fitter.rough_cycles(given):
        return close[0]
    return min([given, *close], key=lambda x: time(x) * (_WORTH_IDLING if x == given else 1))


def _keep_their_order(sums: list[Statement], placement: Placement, costs: CostModel) -> bool:
    """Whether each is a reduction with a point on each core, which further cores do not change."""
    return all(
        isinstance(each, Reduce)
        and costs.system.chips == 1
        and placement.largest_tile(each.reads[0].grid)[1:] == (1, 1)
        for each in sums
    )


def _fitting(fitter: Fitter, given: Placement, grids: list[Cores]) -> Iterator[Placement]:
    too_few: list[Cores] = []
    for columns, rows in grids:
        if any(columns <= across and rows <= down for across, down in too_few):
            continue
        part = replace(given, columns=columns, rows=rows)
        with suppress(DoesNotFitError):
            fitter.check(part, cores_are_fixed=True)
            fitter.family.route(fitter.plan.routines, part)
            if not fitter.with_spilling(part).spills:
                yield part
                continue
        too_few.append((columns, rows))


class _Search:
    """A descent by rough cycles: along both axes at once, and then along each in turn."""

    def __init__(self, fitter: Fitter, given: Placement, least: Cores) -> None:
        self._fitter, self._given = fitter, given
        self._is_square = any(routine.needs_square for routine in fitter.plan.routines)
        self._least = (max(least),) * 2 if self._is_square else least
        self._ladders = self._ladder(2), self._ladder(1)
        self._cycles: dict[Cores, int] = {}

    def grids_within(self, share: float) -> list[Cores]:
        """The grids found to take less than a `share` of the given one's time, fastest first."""
        whole = best = self._given.columns, self._given.rows
        best = self._best_of(best, _halving(self._walk(best, (1, 1))))
        while not self._is_square:
            previous = best
            for direction in ((1, 0), (0, 1), (-1, 0), (0, -1)):
                best = self._best_of(best, self._walk(best, direction))
            if best == previous:
                break
        self._rough(self._least)  # One core sends nothing, so it may win where a few do not.
        limit = share * self._rough(whole)
        return sorted((grid for grid in self._cycles if self._rough(grid) < limit), key=self._rough)

    def _best_of(self, best: Cores, grids: Iterator[Cores]) -> Cores:
        for grid in grids:
            if self._rough(grid) > _HOPELESS * self._rough(best):
                break
            best = min(best, grid, key=self._rough)
        return best

    def _walk(self, start: Cores, direction: tuple[int, int]) -> Iterator[Cores]:
        """The grids down the ladders from `start`, or up them where `direction` is negative."""
        rungs = [ladder.index(count) for ladder, count in zip(self._ladders, start, strict=True)]
        while True:
            rungs = [rung + step for rung, step in zip(rungs, direction, strict=True)]
            columns, rows = (
                ladder[min(max(rung, 0), len(ladder) - 1)]
                for ladder, rung in zip(self._ladders, rungs, strict=True)
            )
            if (columns, rows) == start:
                return
            yield (start := (columns, rows))

    def _ladder(self, axis: int) -> list[int]:
        """The numbers of cores to try along an axis, from the given one down to the least.

        Each divides an extent with much work, or else gives tiles of about twice the last size.
        """
        given, extents = self._given.cores[axis], self._busy_extents(2 if self._is_square else axis)
        ladder, least = [given], self._least[2 - axis]
        while (last := ladder[-1]) > least:
            most = last - 1 if last == given else math.floor(last / _LEAST_STEP)
            counts = range(most, (last - 1) // 2, -1)
            divisors = (n for n in counts if any(extent % n == 0 for extent in extents))
            evened = math.ceil(extents[0] / math.ceil(extents[0] / math.ceil(last / 2)))
            ladder.append(max(least, next(divisors, evened)))
        return ladder

    def _busy_extents(self, axis: int) -> list[int]:
        """The extents along an axis whose routines take many cycles, the busiest first."""
        cycles, by_routine = Counter[int](), self._fitter.rough_cycles_by_routine(self._given)
        for routine, own in zip(self._fitter.plan.routines, by_routine, strict=True):
            for extent in {layout.grid[axis] for layout in routine.arguments} - {1}:
                cycles[extent] += own
        least = _LEAST_SHARE * max(cycles.values(), default=0)
        return [extent for extent, own in cycles.most_common() if own >= least] or [1]

    def _rough(self, grid: Cores) -> int:
        if grid not in self._cycles:
            placement = replace(self._given, columns=grid[0], rows=grid[1])
            self._cycles[grid] = sum(self._fitter.rough_cycles_by_routine(placement))
        return self._cycles[grid]


def _halving(grids: Iterator[Cores]) -> Iterator[Cores]:
    """The first grid, and each that has at most half the cores of the last one taken."""
    most = math.inf
    for grid in grids:
        if math.prod(grid) <= most:
            most = math.prod(grid) / 2
            yield grid
