"""Does a program fit, where does it run fastest, and what is the largest that would fit?"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from operator import truediv

from emu.plan.cost_model import CostModel, MemoryNeeds, RoughCost
from emu.plan.kernels import KernelRoutine
from emu.plan.memory import MemoryMap, map_memory
from emu.plan.memory_users import largest_users
from emu.plan.placement import Placement, Wrap
from emu.plan.residency import with_residents
from emu.plan.routines import Routine
from emu.plan.summa import SummaRoutine
from emu.plan.tasks import Call, Plan, Storage
from emu.plan.tile_orders import SIMD_BITS
from emu.plan.timeline import HostCopy, tally, timeline
from waferio.errors import DoesNotFitError, WaferbenchError

# Placements whose rough cycles are within this factor of the best are timed, if they are small.
_CANDIDATE_MARGIN = 1.1
_MAX_CANDIDATE_CORES = 128 * 128
_MAX_CANDIDATE_CORES_ON_RINGS = 48 * 48  # Tiles that circulate take far longer to time.
_MAX_CANDIDATE_POINTS_ON_SQUARES = 1 << 16  # A transpose is timed word by word.
_STRIPS = 4  # Of a tile that does not fit whole.
_LEAST_COLUMN, _COLUMN_LEVELS = 32, 512
_MOST_DESCENTS = 2
_MANY_ROUTINES = 64  # A longer program takes seconds to lower, so fewer placements are tried.
_PATIENCE = 3  # A search along an axis stops after this many worse tiles in a row.


@dataclass(frozen=True)
class Constraints:
    """The parts of the placement that the user has fixed."""

    cores: tuple[int, int] | None = None
    wrap: Wrap | None = None
    overlap: bool | None = None
    block: int | None = None
    in_dram: bool = False
    optimized: bool = False
    strips: int = 1


@dataclass(frozen=True)
class Footprint:
    """The memory that the fullest core needs."""

    data: MemoryMap[Storage | Call]
    code_bytes: int
    reserved_bytes: int

    @property
    def bytes(self) -> int:
        return self.data.bytes + self.code_bytes + self.reserved_bytes


class Fitter:
    """Chooses and checks the placements of one plan on one machine."""

    def __init__(self, family: CostModel, plan: Plan) -> None:
        self.family, self.plan = family, plan
        grids = {storage.grid for storage in plan.storages} or {(1, 1, 1)}
        self.grid = plan.largest_grid
        self.extents = [max(grid[axis] for grid in grids) for axis in (2, 1)]  # Along x and y.
        self._least = [min((g[axis] for g in grids if g[axis] > 1), default=1) for axis in (2, 1)]
        self._square = next((routine for routine in plan.routines if routine.needs_square), None)
        self._keeps_tiles = all(routine.keeps_tiles for routine in plan.routines)
        self._is_long = len(plan.routines) > _MANY_ROUTINES
        self._streams = any(routine.can_stream for routine in plan.routines)

    def footprint(self, placement: Placement) -> Footprint:
        routines = self.plan.routines
        return self._footprint(placement, {r: self.family.needs(r, placement) for r in routines})

    def check(self, placement: Placement, cores_are_fixed: bool, is_partial: bool = False) -> None:
        """A plan that `is_partial` may yet get the larger arrays that its cores are for."""
        self._check_cores(placement.columns, placement.rows, is_partial)
        if not self._fits(placement) and not self._fits_by_spilling(placement):
            raise self._refusal(placement, cores_are_fixed)

    def with_spilling(self, placement: Placement) -> Placement:
        """The placement, set to spill to DRAM if the plan is too large for the cores' memory."""
        if placement.spills or not self.family.spill_bytes(placement) or self._fits(placement):
            return placement
        spilled, chips = self._spilled(placement), self.family.system.chips
        # Products that shift their panels need all of the room for their blocks.
        products = (routine for routine in self.plan.routines if isinstance(routine, SummaRoutine))
        if placement.optimized and all(each.fetches_panels(placement, chips) for each in products):
            return with_residents(self.plan, spilled, self.family.buffer_bytes)
        return spilled

    def _spilled(self, placement: Placement) -> Placement:
        free = self.family.capacity_bytes - self.family.reserved_bytes
        return replace(placement, room=max(1, free - self.footprint(placement).code_bytes))

    def choose(self, constraints: Constraints, time: Callable[[Placement], int]) -> Placement:
        """The fastest placement that fits. `time` gives the cycles of close candidates."""
        if constraints.cores is not None:
            self._check_cores(*constraints.cores)
            sizes = [constraints.cores]
        else:
            sizes = list(dict.fromkeys(self._core_counts()))
        block = min(constraints.block or 0, self.grid[0]) if self._streams else 0
        plain = Placement(*sizes[-1], block=block, optimized=constraints.optimized)
        plain = replace(plain, strips=constraints.strips)
        if constraints.optimized:
            plain = replace(plain, stream_words=self.family.stream_words)
        series = [
            [replace(variant, columns=columns, rows=rows) for columns, rows in sizes]
            for variant in self._variants(constraints, plain)
        ]
        if constraints.block is None and self._has_columns(plain):
            depth = self.grid[0]
            levels = math.ceil(depth / math.ceil(depth / _COLUMN_LEVELS))
            series.append([replace(series[0][-1], block=levels)])
        if constraints.in_dram:
            self.check(spilled := self._spilled(series[0][-1]), constraints.cores is not None)
            return spilled
        scores = self._scores(series, descends=constraints.cores is None)
        candidates = self._candidates(scores)
        if not candidates:
            return self._when_none_fits(series[0], constraints, time)
        if routed := list(filter(self._has_routes, candidates)):
            return routed[0] if len(routed) == 1 else min(routed, key=time)
        if constraints.wrap is None:  # A long wrap needs the fewest colours.
            return replace(self.choose(replace(constraints, wrap="long"), time), lacks_colours=True)
        return self._with_few_colours(candidates[0], scores, time)

    def _with_few_colours(
        self, best: Placement, scores: dict[Placement, float], time: Callable[[Placement], int]
    ) -> Placement:
        """The faster of two: the best whose routes all stay in place, and one that reroutes."""
        ranked = [own for own in sorted(scores, key=scores.__getitem__) if scores[own] < math.inf]
        if self._is_long:  # The fewest cores need the fewest colours.
            ranked[2:] = sorted(ranked, key=lambda own: math.prod(own.cores))[:2]
        rerouting = (replace(own, reroutes=True, lacks_colours=True) for own in ranked)
        fitting = (filter(self._fits, kind) for kind in (ranked, rerouting))
        found = [own for kind in fitting for own in islice(filter(self._has_routes, kind), 1)]
        if not found:
            self.family.route(self.plan.routines, best)  # Raises the error that explains.
        return found[0] if len(found) == 1 else min(found, key=time)

    def rough_cycles(self, placement: Placement) -> float:
        """A guess to rank placements by. It is infinite if the plan does not fit the cores."""
        costs = {r: self.family.rough_cost(r, placement) for r in self.plan.routines}
        needs = {routine: cost.needs for routine, cost in costs.items()}
        if self._footprint(placement, needs).bytes > self.family.capacity_bytes:
            return math.inf
        return sum(self._for_all_calls(costs.values()))

    def rough_cycles_by_routine(self, placement: Placement) -> list[int]:
        """The rough cycles of all the calls of each routine, whether or not the plan fits."""
        return self._for_all_calls(self.family.rough_cost(r, placement) for r in self.plan.routines)

    def _for_all_calls(self, costs: Iterable[RoughCost]) -> list[int]:
        return [self._calls[number] * cost.cycles for number, cost in enumerate(costs)]

    @cached_property
    def _calls(self) -> Counter[int | HostCopy]:
        return tally(timeline(self.plan, {}))

    def _scores(self, series: list[list[Placement]], descends: bool) -> dict[Placement, float]:
        """The rough cycles of each placement that the search tries; infinite if it does not fit."""
        scores: dict[Placement, float] = {}

        def score(placement: Placement) -> float:
            if placement not in scores:
                scores[placement] = self.rough_cycles(placement)
            return scores[placement]

        starts = [min(sizes, key=score) for sizes in series]
        if starts[0].optimized:  # It has many variants, and each takes longer to lower.
            starts = sorted(starts, key=score)[: 1 if self._is_long else _MOST_DESCENTS]
        if self._least != self.extents:  # A small array must not hide what suits the largest.
            starts.append(
                replace(starts[0], columns=series[0][-1].columns, rows=series[0][-1].rows)
            )
        for start in starts:
            if descends and score(start) < math.inf:
                self._descend(start, score)
        return scores

    def _when_none_fits(
        self, sizes: list[Placement], constraints: Constraints, time: Callable[[Placement], int]
    ) -> Placement:
        """Spill to DRAM, or take tiles in strips or levels in blocks, or refuse."""
        cores_are_fixed = constraints.cores is not None
        if self.family.spill_bytes(sizes[-1]):
            # The most cores: DRAM is shared, so fewer would have more each, but no more in all.
            self.check(sizes[-1], cores_are_fixed)
            return sizes[-1]
        may_cut = constraints.optimized and constraints.strips == 1 and not sizes[-1].block
        if may_cut and any(self._fits(replace(size, strips=_STRIPS)) for size in sizes):
            return self.choose(replace(constraints, strips=_STRIPS), time)
        if self._streams and constraints.block is None:
            sizes = [replace(size, block=1) for size in sizes]
            if levels := self._longest_block(sizes[-1]):
                return self.choose(replace(constraints, block=levels), time)
        roomiest = min(sizes, key=lambda size: self.footprint(size).bytes)
        raise self._refusal(roomiest, cores_are_fixed)

    def _fits_by_spilling(self, placement: Placement) -> bool:
        """Whether the arrays fit in DRAM, and the code in half of a core's free memory."""
        family, code_bytes = self.family, self.footprint(placement).code_bytes
        if 2 * code_bytes > family.capacity_bytes - family.reserved_bytes:
            return False
        data_bytes = self.footprint(self.with_spilling(placement)).data.bytes
        return 0 < data_bytes <= family.spill_bytes(placement)

    def _variants(self, constraints: Constraints, plain: Placement) -> Iterator[Placement]:
        """The kinds of wrap and of exchange to try. Only halos can hide a long wrap's delay."""
        routines = self.plan.routines
        halos = [r for r in routines if isinstance(r, KernelRoutine) and r.halos]
        wrapping = [routine for routine in routines if routine.wraps(plain)]
        kinds: list[Wrap] = ["folded"] if wrapping else []
        if all(routine in halos for routine in wrapping):
            kinds.append("long")
        overlaps = [False, True] if halos and plain.strips == 1 else [False]
        has_rims = plain.optimized and not plain.block and plain.strips == 1
        has_rims = has_rims and any(routine.rim_stages for routine in halos)
        for wrap in [constraints.wrap] if constraints.wrap else kinds:
            for overlap in overlaps if constraints.overlap is None else [constraints.overlap]:
                yield replace(plain, wrap=wrap, overlap=overlap)
                if overlap and plain.optimized and any(r.starts_without_ghosts for r in halos):
                    yield replace(plain, wrap=wrap, overlap=True, overlaps_operations=True)
            if has_rims and not constraints.overlap:
                yield replace(plain, wrap=wrap, exchanges_rims=True)

    def _has_columns(self, placement: Placement) -> bool:
        """Whether a tile is one deep column, whose vectors are contiguous only when streamed."""
        depth, *plane = placement.largest_tile(self.grid)
        is_plain = self._streams and placement.stream_words > 0 and placement.strips == 1
        gains = any(storage.format.bits == SIMD_BITS for storage in self.plan.storages)
        return is_plain and gains and plane == [1, 1] and depth >= _LEAST_COLUMN

    def _longest_block(self, placement: Placement) -> int:
        """The levels in a block: as few blocks as fit, of nearly equal size. 0 if none fits."""
        depth = self.grid[0]
        most = _last_true(lambda n: n <= depth and self._fits(replace(placement, block=n)), 0)
        return math.ceil(depth / math.ceil(depth / most)) if most else 0

    def _descend(self, best: Placement, score: Callable[[Placement], float]) -> None:
        """Try larger tiles along each axis in turn, for as long as that helps."""
        while True:
            previous = best
            for along_y, extent in enumerate(self.extents):
                misses = 0
                for cores in _fewer_cores(extent, best.rows if along_y else best.columns):
                    if misses >= _PATIENCE and cores > 1:  # An axis that is not cut has no halo.
                        continue
                    rows = cores if along_y or self._square else best.rows
                    columns = cores if self._square or not along_y else best.columns
                    candidate = replace(best, columns=columns, rows=rows)
                    if score(candidate) < score(best):
                        best, misses = candidate, 0
                    else:
                        misses += 1
            if best == previous:
                return

    def _candidates(self, scores: dict[Placement, float]) -> list[Placement]:
        """The best placement that fits, and those close enough to it to be worth timing."""
        candidates: list[Placement] = []
        most = _MAX_CANDIDATE_CORES if self._keeps_tiles else _MAX_CANDIDATE_CORES_ON_RINGS
        if self._is_long or (
            self._square and math.prod(self.grid) > _MAX_CANDIDATE_POINTS_ON_SQUARES
        ):
            most = 0
        for placement in sorted(scores, key=scores.__getitem__):
            if scores[placement] == math.inf:
                break
            if candidates and (
                len(candidates) == self.family.most_candidates
                or scores[placement] > _CANDIDATE_MARGIN * scores[candidates[0]]
                or math.prod(candidates[0].cores) > most
            ):
                break
            is_new = all(scores[placement] != scores[known] for known in candidates)
            if is_new and self._fits(placement):
                candidates.append(placement)
        return candidates

    def _limit(self, axis: int, is_for_search: bool = False, least: int = 1) -> tuple[int, str]:
        """The most cores along an axis, and a phrase that names the array which limits them."""
        # A spread vector may be given as many cores as a plain one could use.
        lengths = (storage.length for storage in self.plan.storages if not is_for_search)
        limits = [(max(self.extents[2 - axis], *lengths, least), "any array has")]
        for routine in self.plan.routines:
            if axis in routine.full_axes() and routine.grid[axis] > 1:
                limits.append((routine.grid[axis], f"the array of {routine.name} has"))
        return min(limits)

    def _core_counts(self) -> Iterator[tuple[int, int]]:
        """Grids of cores to try: what the smallest array fills, doubled up to the limit."""
        across, down = (self._limit(axis, is_for_search=True)[0] for axis in (2, 1))
        most = min(across, self.family.columns), min(down, self.family.rows)
        if math.prod(most) > self.family.most_cores:
            yield from self._shapes(most, self.family.most_cores)
            return
        for doublings in range(math.ceil(math.log2(max(1, *map(truediv, most, self._least)))) + 1):
            yield self._evened(list(map(min, most, (n << doublings for n in self._least))))

    def _shapes(self, most: tuple[int, int], count: int) -> list[tuple[int, int]]:
        """One core, and the largest grids of at most `count` cores, in order of size."""
        widths = {min(most[0], count // rows) for rows in range(1, min(most[1], count) + 1)}
        shapes = [self._evened([n, min(most[1], count // n)]) for n in sorted(widths)]
        return sorted([(1, 1), *shapes], key=lambda shape: (math.prod(shape), min(shape)))

    def _evened(self, allowed: list[int]) -> tuple[int, int]:
        """The fewest cores that give tiles as small as the `allowed` ones do."""
        columns, rows = (
            math.ceil(extent / math.ceil(extent / (min(allowed) if self._square else cores)))
            for extent, cores in zip(self.extents, allowed, strict=True)
        )
        return (max(columns, rows),) * 2 if self._square else (columns, rows)

    def _footprint(self, placement: Placement, needs: dict[Routine, MemoryNeeds]) -> Footprint:
        scratch = {routine: need.scratch_bytes for routine, need in needs.items()}
        data = map_memory(self.plan, placement, self.family.buffer_bytes, scratch)
        code = sum(need.code_bytes for need in needs.values())
        return Footprint(data, code, self.family.reserved_bytes)

    def _fits(self, placement: Placement) -> bool:
        return self.footprint(placement).bytes <= self.family.capacity_bytes

    def _has_routes(self, placement: Placement) -> bool:
        try:
            self.family.route(self.plan.routines, placement)
        except DoesNotFitError:
            return False
        return True

    def _check_cores(self, columns: int, rows: int, is_partial: bool = False) -> None:
        require_cores(self.family, columns, rows)
        if self._square and columns != rows:
            raise DoesNotFitError(
                f"{self._square.name.capitalize()} needs a square of cores, not {columns}x{rows}. "
                "Give --cores as many rows as columns, or multiply by summa."
            )
        least = (rows, columns) if is_partial else (1, 1)
        (down, y_limiter), (across, x_limiter) = (
            self._limit(n, least=least[n - 1]) for n in (1, 2)
        )
        if columns > across or rows > down:
            raise DoesNotFitError(
                f"{columns}x{rows} cores are more than "
                f"{x_limiter if columns > across else y_limiter} points: the last axis goes across "
                f"the cores and the one before it down. Use at most {across}x{down}, or leave out "
                "--cores."
            )

    def _refusal(self, placement: Placement, cores_are_fixed: bool) -> WaferbenchError:
        footprint = self.footprint(self.with_spilling(placement))
        users = largest_users(self.plan, footprint.data)
        if footprint.code_bytes > max(footprint.data.bytes, self.family.capacity_bytes // 2):
            count = len(self.plan.routines)
            users = f" Most bytes go to the code of {count} routines ({footprint.code_bytes:,})."
        return DoesNotFitError(f"{self._shortfall(placement, cores_are_fixed)}{users}")

    def _shortfall(self, placement: Placement, cores_are_fixed: bool) -> WaferbenchError:
        family, (depth, height, width) = self.family, placement.largest_tile(self.grid)
        footprint = self.footprint(self.with_spilling(placement))
        share = family.spill_bytes(placement)
        if 0 < share < footprint.data.bytes:
            return DoesNotFitError(
                f"On {placement.columns}x{placement.rows} cores, the fullest needs "
                f"{footprint.data.bytes:,} bytes; its share of {family.name}'s DRAM is {share:,}. "
                "Use more --chips, smaller arrays, or a narrower format."
            )
        tile = f"{width}x{height}" + (f"x{depth}" if depth > 1 else "")
        need = (
            f"A {tile} tile needs {footprint.bytes:,} bytes; a {family.name} core "
            f"has {family.capacity_bytes:,}."
        )
        remedy = "more cores (--cores), " if cores_are_fixed else ""
        if family.most_cores == family.system.chips:
            remedy += "more --chips, "
        if self._least != self.extents or not self._keeps_tiles:
            return DoesNotFitError(
                f"On {placement.columns}x{placement.rows} cores, the fullest needs "
                f"{footprint.bytes:,} bytes; a {family.name} core has "
                f"{family.capacity_bytes:,}. Use {remedy}smaller arrays, or a narrower format."
            )
        if not cores_are_fixed and family.most_cores == family.columns * family.rows:
            columns, rows = (
                cores if extent > 1 else 1
                for cores, extent in zip((family.columns, family.rows), self.extents, strict=True)
            )
            placement = replace(placement, columns=columns, rows=rows)
        largest = self._largest(placement)
        if largest is None:
            return DoesNotFitError(
                f"{need} Not even one point a core would fit. Use fewer levels or arrays, or a "
                "narrower format."
            )
        size = f"nx = {largest[0]}" + (f", ny = {largest[1]}" if self.extents[1] > 1 else "")
        return DoesNotFitError(
            f"{need} The largest grid that fits {placement.columns}x{placement.rows} cores is "
            f"{size}. Use {remedy}a smaller grid, or a narrower format."
        )

    def _largest(self, placement: Placement) -> tuple[int, int] | None:
        """The largest (nx, ny) that fits: the largest square tile, grown along x and then y."""

        def extents(width: int, height: int) -> tuple[int, int]:
            return width * placement.columns, height * placement.rows

        def fits(width: int, height: int) -> bool:
            x, y = map(Fraction, extents(width, height), self.extents)
            ways = (1, _STRIPS) if placement.optimized and not placement.block else (1,)
            return any(self._fits(replace(placement, stretch=(y, x), strips=n)) for n in ways)

        side = _last_true(lambda n: fits(n, n), 0)
        if side == 0:
            return None
        width = _last_true(lambda n: fits(n, side), side) if self.extents[0] > 1 else 1
        height = _last_true(lambda n: fits(width, n), side) if self.extents[1] > 1 else 1
        return extents(width, height)


def require_cores(family: CostModel, columns: int, rows: int) -> None:
    if columns * rows > family.most_cores == family.system.chips:
        raise DoesNotFitError(
            f"{columns}x{rows} cores were asked for; {family.name} has {family.most_cores}, one "
            "on each chip. Ask for fewer, or for more --chips."
        )
    spare_columns, spare_rows = family.reserved_lines
    if columns > family.columns + spare_columns or rows > family.rows + spare_rows:
        system = family.system
        chips = f" on {system.across}x{system.down} chips" if system.chips > 1 else ""
        raise DoesNotFitError(
            f"{columns}x{rows} cores were asked for; {family.name} offers "
            f"{family.columns}x{family.rows}{chips}. Keep within that, or change --chips."
        )


def _fewer_cores(extent: int, cores: int) -> Iterator[int]:
    """Core counts for ever larger tiles, each about a quarter larger than the last."""
    while cores > 1:
        tile = math.ceil(math.ceil(extent / cores) * 1.25)
        cores = min(cores - 1, math.ceil(extent / tile))
        yield cores


def _last_true(holds: Callable[[int], bool], known: int) -> int:
    """The largest n for which `holds`, given that it does at `known` and fails in the end."""
    stride = 1
    while holds(known + stride):
        known, stride = known + stride, stride * 2
    while stride := stride // 2:
        if holds(known + stride):
            known += stride
    return known
