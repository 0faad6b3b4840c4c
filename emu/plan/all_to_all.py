"""All-to-all along a line of P cores, which exchanges that axis with z.

A belt of P/2 blocks goes once round the ring. Slot d first carries a block for the core d places
on, and from there one that goes the remaining P - d. So no block travels further than it must on
a one-way ring, and every turn of the belt is alike, which lets the timer skip them. Cores that
hold no point, before or after, are left out of the ring.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from emu.ir.split import Split
from emu.plan.bookkeeping import IS_LONGER, cell, integer, last_of, start_of, step_round
from emu.plan.channels import Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.steps import (
    AnyStep,
    Buffer,
    Coordinate,
    Immediate,
    Step,
    View,
    Wait,
    along,
    move,
)
from precision.kernel.graph import HERE, Op, Operation


@dataclass(frozen=True)
class AllToAllRoutine(MovingRoutine):
    """The arguments are arrays of one shape and format, which travel together, and the results."""

    axis: int
    arguments: tuple[TileLayout, ...]

    @property
    def results(self) -> Sequence[int]:
        return range(len(self.arguments) // 2, len(self.arguments))

    def variant(self, placement: Placement, axis: int, tile: int) -> int:
        """The result's extent on this core."""
        return placement.role(self.arguments[-1].grid, axis, tile).extent if axis else 0

    def rings(self, placement: Placement) -> Sequence[int]:
        return (self.axis,)

    def is_even_along(self, placement: Placement, axis: int) -> bool:
        is_short = axis == self.axis and self._members(placement) is not None
        return not is_short and super().is_even_along(placement, axis)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers, count = self.buffers(placement), len(self.results)
        axis, share = self.axis, core.roles[self.axis].variant
        assert isinstance(share, int)
        result = along(along(core.tile, 0, self.grid[axis]), axis, share)
        leaving = [each.view(HERE, core.tile) for each in buffers[:count]]
        arriving = [each.view(HERE, result).swapped(axis) for each in buffers[count:]]
        if placement.cores[axis] == 1:
            return list(map(move, arriving, leaving))
        ring = Ring(1, self._members(placement))
        levels, points = (
            Split(self.grid[each], ring.members or placement.cores[axis]) for each in (0, axis)
        )
        return _Belt(Channel(axis, ring), leaving, arriving, levels, points).steps()

    def _members(self, placement: Placement) -> int | None:
        """None for the whole line."""
        most = max(self.grid[0], self.grid[self.axis])
        return most if most < placement.cores[self.axis] else None


class _Belt:
    """`leaving` is cut along z by `levels`, and `arriving` along the axis by `points`.

    Blocks have room for the largest share. Where shares differ, a block ends in the last layer of
    its share, which in a smaller one is there twice; so any core can copy any block alike.
    """

    def __init__(
        self,
        channel: Channel,
        leaving: list[View],
        arriving: list[View],
        levels: Split,
        points: Split,
    ) -> None:
        self.channel, self.leaving, self.arriving = channel, leaving, arriving
        self.axis = axis = channel.axis
        self.levels, self.points = levels, points
        self.count, self.slots = levels.parts, levels.parts // 2
        shape = along(along(leaving[0].shape, 0, levels.largest), axis, points.largest)
        if not (leaving[0].size or arriving[0].size):
            shape = along(shape, axis, 0)
        layers, format = len(leaving) * shape[0], leaving[0].buffer.format
        # The belt is sent from one half of its buffer, and received in the other.
        buffer = Buffer("belt", format, (2 * self.slots * layers, *shape[1:]))
        size = layers * math.prod(shape[1:])
        names = ("peer", "slot", "turn", "here", "there", "first", "last")
        self.peer, self.slot, self.turn, self.here, self.there, self.first, self.last = map(
            cell, names
        )
        self.blocks = [
            buffer.view((level, 0, 0), shape).indexed(self.slot, size)
            for level in range(0, layers, shape[0])
        ]
        half = View(buffer, 0, (1, 1, self.slots * size), (0, 0, 1))
        self.halves = half.indexed(self.here, size), half.indexed(self.there, size)

    def steps(self) -> list[AnyStep]:
        following = [
            integer(Op.ADD, self.slot, self.slot, 1),
            *step_round(self.peer, 1, self.count),
        ]
        steps = [*self._at_own_block(), integer(None, self.here, 0), integer(None, self.slot, 0)]
        steps += self._clearing()
        steps += [*self._pack(), *self._unpack(), integer(None, self.slot, -1)]
        steps.append(Loop(self.slots, (*following, *self._pack())))

        steps += [*self._at_own_block(), integer(None, self.turn, -1)]
        meanwhile = [
            *step_round(self.peer, -1, self.count),
            integer(Op.ADD, self.turn, self.turn, 1),
            integer(Op.ADD, self.slot, self.turn, self.there),
        ]
        steps.append(Loop(self.slots, (*self._shift(meanwhile), *self._unpack(), *self._pack())))
        if self.count > 2:
            steps.append(Loop(self.count - self.slots, tuple(self._shift([]))))
            steps += [*self._at_own_block(), integer(Op.SUBTRACT, self.slot, self.here, 1)]
            steps.append(Loop(self.count - 1 - self.slots, (*following, *self._unpack())))
        return steps

    def _clearing(self) -> list[AnyStep]:
        """A core without points sends zeros, which the others pass over."""
        views = [*self.arriving] if self.points.smallest == 0 else []
        views += [] if self.leaving[0].size else [self.halves[0].buffer.whole()]
        return [move(each, Immediate(each.buffer.format)) for each in views]

    def _shift(self, meanwhile: list[AnyStep]) -> list[AnyStep]:
        return [
            integer(Op.SUBTRACT, self.there, self.slots, self.here),
            move(self.channel, self.halves[0], background=True),
            move(self.halves[1], self.channel, background=True),
            *meanwhile,
            Wait(),
            integer(None, self.here, self.there),
        ]

    def _at_own_block(self) -> list[AnyStep]:
        return [Step(None, self.peer, (Coordinate(self.axis),))]

    def _pack(self) -> list[AnyStep]:
        steps, width = self._finding(self.levels), self.leaving[0].shape[self.axis]
        for array, block in zip(self.leaving, self.blocks, strict=True):
            pieces = self._pieces(array, block.layers(self.axis, 0, width), 0, self.levels)
            steps += [move(in_block, in_array) for in_array, in_block in pieces]
            if 0 < width < self.points.largest:
                spare, last = (block.layers(self.axis, n, 1) for n in (width, width - 1))
                steps.append(move(spare, last))
        return steps

    def _unpack(self) -> list[AnyStep]:
        steps = self._finding(self.points)
        for array, block in zip(self.arriving, self.blocks, strict=True):
            pieces = self._pieces(array, block.layers(0, 0, array.shape[0]), self.axis, self.points)
            steps += [self._keep(in_array, in_block) for in_array, in_block in pieces]
        return steps

    def _keep(self, target: View, block: View) -> Step:
        if self.points.smallest:
            return move(target, block)
        has_point = replace(IS_LONGER, shape=target.shape, strides=HERE)
        return Step(Operation(Op.WHERE, target.buffer.format), target, (has_point, block, target))

    def _finding(self, split: Split) -> list[AnyStep]:
        """The first and the last layer of the peer's share, where shares differ."""
        if split.smallest == split.largest:
            return []
        steps = [*start_of(self.peer, split, self.first), *last_of(self.peer, split, self.last)]
        return [*steps, integer(Op.ADD, self.last, self.last, self.first)]

    def _pieces(self, array: View, block: View, axis: int, split: Split) -> list[tuple[View, View]]:
        """The peer's share of `array`, each piece beside its place in the block."""
        stride, least = array.strides[axis], split.smallest
        body = array.layers(axis, 0, least)
        if least == split.largest:
            return [(body.indexed(self.peer, least * stride), block)]
        return [
            (body.indexed(self.first, stride), block.layers(axis, 0, least)),
            (array.layers(axis, 0, 1).indexed(self.last, stride), block.layers(axis, least, 1)),
        ]
