"""A product with a sparse matrix that is cut in two dimensions, as `emu.ir.sparse_blocks` says.

Each core lists the points of x that others need, and the lists pass along the columns. It then adds
up its entries' products. The sums that belong elsewhere pass along the rows, and grow on the way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from emu.ir.sparse_blocks import Blocks, Traffic
from emu.ir.trees import Stage, Tree
from emu.plan.belts import Belt, only_loops, repeated
from emu.plan.collectives import LineReduction, TreeNode, disjoint_join
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Step, View, move
from precision.formats import Format
from precision.kernel.graph import HERE, Op, Operation, Triple, triple

_SLOT, _NEXT = int_var("slot"), int_var("next slot")


class _Part(NamedTuple):
    """A core's part along one axis."""

    terms: int  # The extent of its tile of the right factor.
    is_member: bool
    node: TreeNode | None


@dataclass(frozen=True)
class BlockSparseRoutine(MovingRoutine):
    """The arguments are the tables of places and of values, the right factor, and the result."""

    operation: Operation
    blocks: Blocks
    arguments: tuple[TileLayout, ...]

    kind = "sparse products"

    @property
    def name(self) -> str:
        return "sparse product"

    @property
    def grid(self) -> Triple:
        return self.arguments[-1].grid

    def variant(self, placement: Placement, axis: int, tile: int) -> _Part:
        extent = placement.role(self.arguments[2].grid, axis, tile).extent
        if not axis or self.blocks.right[axis - 1] == 1:
            return _Part(extent, extent > 0, None)
        line = self._line(placement, axis)
        return _Part(
            extent,
            tile < self._traffic(placement, axis).hops.members,
            line.node(tile) if line else None,
        )

    def rings(self, placement: Placement) -> Sequence[int]:
        passing = (axis for axis in (1, 2) if self._traffic(placement, axis).hops.visits > 1)
        return [axis for axis in passing if not self._line(placement, axis)]

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        is_short = self._traffic(placement, axis).hops.members < placement.cores[axis]
        return not (is_short and axis in self.rings(placement)) and super().is_uniform_along(
            placement, axis
        )

    def stages(self, placement: Placement, axis: int) -> Sequence[Stage]:
        line = self._line(placement, axis)
        return line.listed_stages if line else ()

    def relays(self, placement: Placement) -> tuple[int, int]:
        lines = [line.relays for axis in (1, 2) if (line := self._line(placement, axis))]
        return sum(relays for relays, _ in lines), sum(hops for _, hops in lines)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        partition = self.blocks.on(placement.cores)
        places, values, right, result = self.buffers(placement)
        _, down, across = parts = [r.variant for r in core.roles if isinstance(r.variant, _Part)]
        width = core.tile[2] if self.blocks.right[1] == 1 else 1
        terms = _Vector("terms", right.format, partition.terms, width, places, 0)
        sums = _Vector(
            "sums", result.format, partition.sums, width, places, partition.terms.longest
        )

        own = right.view(HERE, triple(part.terms for part in parts))
        expand: list[AnyStep] = [
            move(terms.all, disjoint_join(right.format)[1]),
            move(terms.tile(own.shape), own),
        ]
        expand += self._expand(placement, terms, down)
        work: list[AnyStep] = [move(sums.all, Immediate(result.format))]
        work += self._multiply(placement, places, values, terms, sums)
        work += self._fold(placement, sums, across)
        # Adding zero gives a sum that was never sent the sign that any other has.
        ends = sums.tile(core.tile), Immediate(result.format)
        work.append(Step(self._addition, result.view(HERE, core.tile), ends))
        if down.is_member and across.is_member:
            return expand + work
        # A multicast also reaches the cores beyond those that take part.
        listening = [
            line.steps(None, self._addition, vector.lists, vector.lists)
            if other.is_member and (line := self._line(placement, axis))
            else []
            for axis, vector, other in ((1, terms, across), (2, sums, down))
        ]
        return [*only_loops(expand), *listening[0], *only_loops(work), *listening[1]]

    @property
    def _addition(self) -> Operation:
        return replace(self.operation, op=Op.ADD)

    def _traffic(self, placement: Placement, axis: int) -> Traffic:
        partition = self.blocks.on(placement.cores)
        return partition.terms if axis == 1 else partition.sums

    def _line(self, placement: Placement, axis: int) -> LineReduction | None:
        """The partial sums take a chain, whose order the host can follow."""
        traffic, tree = self._traffic(placement, axis), Tree("two-phase" if axis == 1 else "chain")
        return LineReduction(axis, tree, traffic.hops.members) if traffic.is_all_reduced else None

    def _expand(self, placement: Placement, terms: "_Vector", part: _Part) -> list[AnyStep]:
        hops, line = terms.traffic.hops, self._line(placement, 1)
        steps = terms.copy_list(Coordinate(1) if line else -hops.least, into_list=True)
        if line:
            join = disjoint_join(terms.all.buffer.format)[0]
            return steps + line.steps(part.node, join, terms.lists, terms.lists)
        for step, count in ((-1, hops.most), (1, -hops.least)):
            passed = Belt.of(placement, 1, hops).passed(
                step, terms.in_slot(_SLOT), terms.in_slot(_NEXT)
            )
            body = [int_op(Op.SUBTRACT, _NEXT, _SLOT, step), *passed, assign(_SLOT, _NEXT)]
            steps += [assign(_SLOT, -hops.least), *repeated(count, body)] if count else []
        return steps

    def _multiply(
        self,
        placement: Placement,
        places: Buffer,
        values: Buffer,
        terms: "_Vector",
        sums: "_Vector",
    ) -> list[AnyStep]:
        partition = self.blocks.on(placement.cores)
        count, first = partition.unrolled, partition.terms.longest + partition.sums.longest
        entry, pairs = int_var("entry"), int_var("places", 2 * count)
        body: list[AnyStep] = [
            move(pairs, places.whole().layers(2, first, 2 * count).indexed(entry, 2))
        ]
        for n in range(count):
            total, term = (v.at(pairs.layers(2, 2 * n + k, 1)) for k, v in enumerate((sums, terms)))
            value = values.whole().layers(2, n, 1).repeated(2, total.size).indexed(entry, 1)
            body.append(Step(self.operation, total, (value, term, total)))
        body.append(int_op(Op.ADD, entry, entry, count))
        return [assign(entry, 0), *repeated(partition.room // count, body)]

    def _fold(self, placement: Placement, sums: "_Vector", part: _Part) -> list[AnyStep]:
        hops, line = sums.traffic.hops, self._line(placement, 2)
        if line:
            steps = line.steps(part.node, self._addition, sums.lists, sums.lists)
            return steps + sums.copy_list(Coordinate(2), into_list=False)
        belt, own = Belt.of(placement, 2, hops), sums.in_slot(_SLOT)
        arrived = Buffer("arrived", own.buffer.format, own.shape).whole()
        grow = [
            *belt.passed(-1, own, arrived),
            int_op(Op.ADD, _SLOT, _SLOT, 1),
            Step(self._addition, own, (arrived, own)),
        ]
        steps = [assign(_SLOT, 0), *repeated(hops.visits - 1, grow)]
        steps += repeated(hops.most, belt.shift(1, [own]))
        return steps + sums.copy_list(hops.visits - 1, into_list=False)


class _Vector:
    """A core's tile of a vector, a spare point, and the lists. A point has `width` numbers."""

    def __init__(
        self, name: str, format: Format, traffic: Traffic, width: int, places: Buffer, first: int
    ) -> None:
        self.traffic, self._width = traffic, width
        self._listed = places.whole().layers(2, first, 1)
        self._start = math.prod(traffic.tile) + 1
        points = self._start + traffic.hops.visits * traffic.longest
        self.all = Buffer(name, format, (1, 1, points * width)).whole()
        self.lists = self.all.layers(2, self._start * width, (points - self._start) * width)

    def tile(self, shape: Triple) -> View:
        return View(self.all.buffer, 0, shape, (0, self.traffic.tile[1] * self._width, 1))

    def at(self, place: View) -> View:
        return self.all.layers(2, 0, self._width).indexed(place, self._width)

    def in_slot(self, slot: View) -> View:
        size = self.traffic.longest * self._width
        return self.lists.layers(2, 0, size).indexed(slot, size)

    def copy_list(self, slot: Coordinate | int, into_list: bool) -> list[AnyStep]:
        """Copy the core's listed points between its tile and the list in a slot."""
        if not self.traffic.longest:
            return []
        item, place, in_list = map(int_var, ("item", "place", "in list"))
        ends = self.at(in_list), self.at(place)
        body = [
            assign(place, self._listed.indexed(item, 1)),
            move(*ends) if into_list else move(*ends[::-1]),
            int_op(Op.ADD, item, item, 1),
            int_op(Op.ADD, in_list, in_list, 1),
        ]
        return [
            assign(item, 0),
            int_op(Op.MULTIPLY, in_list, slot, self.traffic.longest),
            int_op(Op.ADD, in_list, in_list, self._start),
            *repeated(self.traffic.longest, body),
        ]
