"""Gathers and scatters. Indices and values travel only as far as the displacements say.

Along the first axis on which requests and points lie on different cores, the array's tiles pass
each core, and a window holds a panel of them at a time. Along a second one, the requests tour the
cores, and each is served where its point is. So no pattern needs more memory than another, however
many requests name one point.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from emu.ir.displacements import Hops
from emu.ir.lookups import Displacements
from emu.ir.trees import AnyTree, Stage, Tree
from emu.plan.belts import Belt, only_loops, repeated
from emu.plan.collectives import LineReduction, TreeNode, disjoint_join, identity_of
from emu.plan.placement import CoreRole, Placement
from emu.plan.requests import Requests, Serve, Slots, Span
from emu.plan.routines import LookupSizes, MovingRoutine, TileLayout
from emu.plan.scalars import assign, bool_var, int_op, int_var, last_offset, step_mod, tile_start
from emu.plan.steps import (
    UNIT,
    AnyStep,
    Buffer,
    Coordinate,
    Immediate,
    Step,
    View,
    along,
    move,
    packed,
)
from precision.kernel.graph import HERE, Op, Operation, Triple, triple

_PEER, _OFFSET = int_var("peer"), int_var("offset")


class _Part(NamedTuple):
    """A core's part along one axis."""

    requests: int
    is_member: bool  # Of the ring, if there is one.
    node: TreeNode | None  # In the line's reduction, if there is one and it has a share in it.


@dataclass(frozen=True, kw_only=True)
class _LookupRoutine(MovingRoutine):
    """The arguments are the array, any values, the indices along `axes`, and the result."""

    axes: tuple[int, ...]
    displacements: Displacements | None
    arguments: tuple[TileLayout, ...]
    sizes: LookupSizes

    @cached_property
    def requests(self) -> Triple:
        indices = self.arguments[-1 - len(self.axes) : -1]
        return triple(max(index.grid[axis] for index in indices) for axis in range(3))

    def hops(self, placement: Placement) -> dict[int, Hops]:
        """For each axis along which a request's point may be on another core."""
        found = {}
        for axis in filter(None, self.axes):
            held, wanting = (placement.split(axis, g[axis]) for g in (self.grid, self.requests))
            if held.parts > 1 and wanting.parts > 1:
                known = self.displacements and self.displacements[axis - 1]
                found[axis] = Hops.between(held, wanting, known)
        return found

    @abstractmethod
    def reductions(self, placement: Placement) -> dict[int, LineReduction]:
        """The lines of cores whose results must be joined, in order."""

    def variant(self, placement: Placement, axis: int, tile: int) -> _Part:
        by_axis, lines = _traffic(self, placement)
        hops, line = by_axis.get(axis), lines.get(axis)
        requests = placement.role(self.requests, axis, tile).extent
        return _Part(requests, not hops or tile < hops.members, line.node(tile) if line else None)

    def rings(self, placement: Placement) -> Sequence[int]:
        return [axis for axis, hops in self.hops(placement).items() if hops.visits > 1]

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        hops = self.hops(placement).get(axis)
        is_short = hops is not None and hops.visits > 1 and hops.members < placement.cores[axis]
        return not is_short and super().is_uniform_along(placement, axis)

    def stages(self, placement: Placement, axis: int) -> Sequence[Stage]:
        line = self.reductions(placement).get(axis)
        return line.listed_stages if line else ()

    def relays(self, placement: Placement) -> tuple[int, int]:
        lines = [line.relays for line in self.reductions(placement).values()]
        return sum(relays for relays, _ in lines), sum(hops for _, hops in lines)


@lru_cache(maxsize=64)
def _traffic(
    routine: _LookupRoutine, placement: Placement
) -> tuple[dict[int, Hops], dict[int, LineReduction]]:
    return routine.hops(placement), routine.reductions(placement)


class _CoreWork:
    """What a core does in both kinds of routine: it brings requests and points together."""

    def __init__(self, routine: _LookupRoutine, placement: Placement, core: CoreRole) -> None:
        self.routine, self.placement, self.tile = routine, placement, core.tile
        self.parts = [role.variant for role in core.roles if isinstance(role.variant, _Part)]
        self.buffers, self.hops = routine.buffers(placement), routine.hops(placement)
        self.array = self.buffers[0].view(HERE, core.tile)
        self.format = self.array.buffer.format
        first, second = (*self.hops, None, None)[:2]
        self.swept = first if first and self.hops[first].visits > 1 else None
        self.toured = second if second and self.hops[second].visits > 1 else None

        own, grid, axes = triple(part.requests for part in self.parts), routine.grid, routine.axes
        indices = {
            axis: self.broadcast(number, own)
            for number, axis in enumerate(axes, len(self.buffers) - 1 - len(axes))
        }
        is_payload = [axis not in axes and routine.requests[axis] == 1 for axis in range(3)]
        payload = triple(n if is_so else 1 for n, is_so in zip(core.tile, is_payload, strict=True))
        shape = own
        if self.toured:  # All cores on the tour send as many.
            shape = along(own, self.toured, placement.largest_tile(routine.requests)[self.toured])
        self.requests = Requests(grid, indices, shape, payload, routine.sizes.lanes)
        self.served = triple(map(math.prod, zip(own, payload, strict=True)))

    def broadcast(self, argument: int, shape: Triple) -> View:
        spans = tuple(extent > 1 for extent in self.routine.arguments[argument].grid)
        return self.buffers[argument].view(HERE, shape, spans)

    def if_member(self, steps: list[AnyStep]) -> list[AnyStep]:
        return steps if all(part.is_member for part in self.parts) else only_loops(steps)

    def belt(self, axis: int) -> Belt:
        return Belt.of(self.placement, axis, self.hops[axis])

    def scratch(self, name: str, tiles: int = 1) -> View:
        """Room for tiles of the array along the swept axis. A toured axis varies slowest in it."""
        shape = self.tile
        if self.swept:
            largest = self.placement.largest_tile(self.routine.grid)[self.swept]
            shape = along(shape, self.swept, tiles * largest)
        strides = (shape[1], 1, shape[0] * shape[1]) if self.toured else packed(shape)
        return View(Buffer(name, self.format, (1, 1, math.prod(shape))), 0, shape, strides)

    def panels(self) -> list[tuple[int, int]]:
        """How many panels there are of each number of tiles. The first have the most."""
        assert self.swept
        visits = self.hops[self.swept].visits
        size = math.prod(self.placement.largest_tile(self.routine.grid))
        tiles = math.ceil(
            visits / math.ceil(visits / max(1, self.routine.sizes.window_points // size))
        )
        whole, rest = divmod(visits, tiles)
        return [(whole, tiles), (1, rest)] if rest else [(whole, tiles)]

    def start_at(self, least: int) -> list[AnyStep]:
        """Make `_PEER` the tile that is `least` ahead of the core's own."""
        assert self.swept
        members = self.hops[self.swept].members
        steps = [int_op(Op.ADD, _PEER, Coordinate(self.swept), least % members)]
        return steps + _reduced(_PEER, members)

    def panel_span(self, tiles: int) -> tuple[list[AnyStep], Span]:
        """The points of so many tiles from `_PEER` on."""
        assert self.swept
        held = self.placement.split(self.swept, self.routine.grid[self.swept])
        first, count, end = map(int_var, ("first in panel", "points in panel", "end of panel"))
        return [
            *tile_start(_PEER, held, first),
            int_op(Op.ADD, end, _PEER, tiles),
            *_reduced(end, self.hops[self.swept].members),
            *tile_start(end, held, count),
            int_op(Op.WHERE, end, _IS_BELOW, 0, held.extent),
            int_op(Op.ADD, count, count, end),
            int_op(Op.SUBTRACT, count, count, first),
        ], Span(first, count)

    def sweep(
        self, tiles: int, block: View, window: View, visit: Operation | None
    ) -> list[AnyStep]:
        """Pass a panel's blocks. Each is copied to the window, or takes from it by a `visit`."""
        assert self.swept
        axis = self.swept
        held, last = self.placement.split(axis, self.routine.grid[axis]), int_var("last")
        place = window.cropped(block.shape).indexed(_OFFSET, window.strides[axis])
        body = [
            Step(visit, block, (block, place)) if visit else move(place, block),
            *last_offset(_PEER, held, last),
            int_op(Op.ADD, _OFFSET, _OFFSET, last),
            int_op(Op.ADD, _OFFSET, _OFFSET, 1),
            *step_mod(_PEER, 1, self.hops[axis].members),
            *self.belt(axis).shift(-1, [_flat(block)]),
        ]
        return [assign(_OFFSET, 0), *repeated(tiles, body)]

    def serve(
        self, points: View, panel: Span | None, serve: Serve, slots: Slots, returns: bool
    ) -> list[AnyStep]:
        """Serve the requests that name `points`. On a tour their `slots` go too, and may return."""
        steps, spans = self.own_spans()
        spans |= {self.swept: panel} if self.swept and panel else {}
        requests = self.requests
        if not self.toured:
            return steps + requests.serve(points, spans, serve)

        axis, hops, belt = self.toured, self.hops[self.toured], self.belt(self.toured)
        addresses, first = requests.addresses, int_var("first address")
        if math.prod(along(points.shape, axis, 1)):
            steps += requests.note_addresses(points, spans, axis)
        else:  # No core on this tour has a point.
            addresses = addresses.cropped(HERE)
        held = self.placement.split(axis, self.routine.grid[axis])
        steps += tile_start(Coordinate(axis), held, first)
        steps.append(int_op(Op.MULTIPLY, first, first, points.strides[axis]))
        visit = requests.serve_noted(points, first, serve)
        ahead = 0 if returns and hops.is_whole_ring else hops.most
        steps += repeated(ahead, belt.shift(1, [addresses, slots.used]))
        steps += repeated(hops.visits, [*visit, *belt.shift(-1, [addresses, slots.used])])
        home = (hops.visits - ahead) % hops.members if returns else 0
        return steps + repeated(home, belt.shift(1, [slots.used]))

    def joined(self, operation: Operation, total: View) -> list[AnyStep]:
        """The all-reduces. A line in which no core has a share in a later one is left out."""
        steps, lines = list[AnyStep](), list(self.routine.reductions(self.placement).values())
        for number, line in enumerate(lines):
            if all(self.parts[later.axis].node for later in lines[number + 1 :]):
                steps += line.steps(self.parts[line.axis].node, operation, total, total)
        return steps

    def own_spans(self) -> tuple[list[AnyStep], dict[int, Span]]:
        """For the axes along which requests stay, and each core answers for its own points."""
        steps, spans = list[AnyStep](), {}
        for axis in self.routine.axes:
            held = self.placement.split(axis, self.routine.grid[axis])
            if held.parts > 1 and axis not in (self.swept, self.toured):
                spans[axis] = Span(int_var(f"first along {axis}"), self.tile[axis])
                steps += tile_start(Coordinate(axis), held, spans[axis].first)
        return steps, spans


@dataclass(frozen=True, kw_only=True)
class GatherRoutine(_LookupRoutine):
    """One that `keeps_order` is a reshape, for which a single core needs no indices."""

    tree: AnyTree
    keeps_order: bool

    def reductions(self, placement: Placement) -> dict[int, LineReduction]:
        splits = {axis: placement.split(axis, self.grid[axis]) for axis in self.axes[::-1]}
        return {
            axis: LineReduction(axis, self.tree.on(placement.cores), held.occupied)
            for axis, held in splits.items()
            if held.parts > 1 and self.requests[axis] == 1
        }

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        if self.keeps_order and placement.cores == UNIT:
            return self._in_order(placement)
        work = _CoreWork(self, placement, core)
        requests, (join, blank) = work.requests, disjoint_join(work.format)
        found = requests.slots("found", work.format)

        def serve(named: View, slot: View) -> list[AnyStep]:
            return [move(found.at(slot), named)]

        steps = [*requests.setup(), move(found.used, blank)]
        if work.swept:
            steps += self._by_panels(work, serve, found)
        elif work.toured:
            points = work.scratch("points")
            steps += [move(points, work.array), *work.serve(points, None, serve, found, True)]
        else:
            steps += work.serve(work.array, None, serve, found, True)
        result = work.buffers[-1].view(HERE, work.served)
        steps += [*work.joined(join, found.used), move(result, found.as_tile(work.served))]
        return work.if_member(steps)

    def _in_order(self, placement: Placement) -> list[AnyStep]:
        source, *_, result = self.buffers(placement)
        grids = self.grid, self.arguments[-1].grid
        line = Buffer("line", source.format, (1, 1, max(map(math.prod, grids))))
        before, after = (View(line, 0, grid, packed(grid)) for grid in grids)
        steps = [
            move(before, source.view(HERE, grids[0])),
            move(result.view(HERE, grids[1]), after),
        ]
        padding = [move(line.whole(), Immediate(line.format))] if after.size > before.size else []
        return [*padding, *steps]

    def _by_panels(self, work: _CoreWork, serve: Serve, found: Slots) -> list[AnyStep]:
        assert work.swept
        hops, panels = work.hops[work.swept], work.panels()
        block, window = work.scratch("block"), work.scratch("window", panels[0][1])
        behind = 0 if hops.is_whole_ring else -hops.least
        steps: list[AnyStep] = [move(_flat(x), Immediate(work.format)) for x in (block, window)]
        steps += [move(block.cropped(work.tile), work.array), *work.start_at(-behind)]
        steps += repeated(behind, work.belt(work.swept).shift(1, [_flat(block)]))
        for count, tiles in panels:
            body, span = work.panel_span(tiles)
            body += work.sweep(tiles, block, window, None)
            steps += repeated(count, body + work.serve(window, span, serve, found, True))
        return steps


@dataclass(frozen=True, kw_only=True)
class ScatterRoutine(_LookupRoutine):
    """Without an `operation`, the values overwrite. `host/scatters.py` has a sum's order."""

    operation: Operation | None
    is_in_place: bool

    def reductions(self, placement: Placement) -> dict[int, LineReduction]:
        operation = self.operation
        is_ordered = operation and operation.op is Op.ADD and operation.arithmetic
        tree = Tree("chain" if is_ordered else "two-phase")
        splits = {axis: placement.split(axis, self.requests[axis]) for axis in (2, 1)}
        return {
            axis: LineReduction(axis, tree, wanting.occupied)
            for axis, wanting in splits.items()
            if wanting.parts > 1 and self.grid[axis] == 1
        }

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        work, operation = _CoreWork(self, placement, core), self.operation
        terms = work.requests.slots("terms", work.format)
        result = work.buffers[-1].view(HERE, core.tile)
        load = [move(terms.as_tile(work.served), work.broadcast(1, work.served))]
        if work.toured:
            load.insert(0, move(terms.used, Immediate(work.format)))

        def serve(named: View, slot: View) -> list[AnyStep]:
            term = terms.at(slot)
            return [Step(operation, named, (named, term) if operation else (term,))]

        steps = work.requests.setup()
        blank = identity_of(operation) if operation else Immediate(work.format)
        steps.append(move(terms.spare, blank))
        if not (work.hops or self.reductions(placement)):
            steps += load if self.is_in_place else [*load, move(result, work.array)]
            may_miss = work.requests.has_padding or bool(work.own_spans()[1])
            careful = partial(self._unless_spare, terms)
            return steps + work.serve(result, None, careful if may_miss else serve, terms, False)

        assert operation is not None
        block = work.scratch("block")
        steps.append(move(_flat(block), blank))
        if work.swept:
            hops, panels = work.hops[work.swept], work.panels()
            window = work.scratch("window", panels[0][1])
            steps += work.start_at(hops.least)
            for count, tiles in panels:
                body, span = work.panel_span(tiles)
                body += [*load, move(_flat(window), blank)]
                body += work.serve(window, span, serve, terms, False)
                steps += repeated(count, body + work.sweep(tiles, block, window, operation))
            home = (hops.most + 1) % hops.members
            steps += repeated(home, work.belt(work.swept).shift(1, [_flat(block)]))
        else:
            steps += load + work.serve(block, None, serve, terms, False)
        steps += work.joined(operation, _flat(block))
        return work.if_member(
            [*steps, Step(operation, result, (work.array, block.cropped(core.tile)))]
        )

    def _unless_spare(self, terms: Slots, named: View, slot: View) -> list[AnyStep]:
        """Update the array itself. For the spare slot, its points are written back as they were."""
        format, shape, term = named.buffer.format, named.shape, terms.at(slot)
        both = Buffer("old and new", format, along(shape, 0, 2 * shape[0]))
        old, new = (both.view((level, 0, 0), shape) for level in (0, shape[0]))
        is_used, choice = bool_var("is used"), int_var("choice")
        return [
            move(old, named),
            Step(self.operation, new, (old, term) if self.operation else (term,)),
            int_op(Op.LESS, is_used, slot, terms.requests.count),
            int_op(Op.WHERE, choice, is_used, 1, 0),
            move(named, old.indexed(choice, old.size)),
        ]


_IS_BELOW = bool_var("is below")


def _reduced(tile: View, members: int) -> list[AnyStep]:
    """Take a number below twice `members` modulo that. `_IS_BELOW` says whether it stays."""
    less = int_var("a lap less")
    return [
        int_op(Op.LESS, _IS_BELOW, tile, members),
        int_op(Op.SUBTRACT, less, tile, members),
        int_op(Op.WHERE, tile, _IS_BELOW, tile, less),
    ]


def _flat(scratch: View) -> View:
    return scratch.buffer.whole()
