"""All-to-all along a line of P cores, which exchanges that axis with z.

A belt of P/2 blocks goes once round the ring. Slot d first carries a block for the core d places
on, and from there one that goes the remaining P - d. So no block travels further than it must on
a one-way ring, and every turn of the belt is alike, which lets the timer skip them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.bookkeeping import cell, integer, last_of, start_of, step_round
from emu.plan.channels import FORWARD, Channel
from emu.plan.placement import Placement, Site
from emu.plan.routines import Layout, Routine
from emu.plan.steps import (
    AnyStep,
    Buffer,
    Coordinate,
    Loop,
    Step,
    View,
    Wait,
    along,
    move,
)
from emu.split import Split
from precision.kernel.graph import HERE, Op


@dataclass(frozen=True)
class AllToAllRoutine(Routine):
    axis: int
    arguments: tuple[Layout, ...]

    waits_for = "collective_wait"

    def duty(self, placement: Placement, axis: int, tile: int) -> int:
        """The result's extent on this core."""
        return placement.role(self.arguments[1].grid, axis, tile).extent if axis else 0

    def rings(self, placement: Placement) -> Sequence[int]:
        return (self.axis,)

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        source, target = self.buffers(placement)
        axis, share = self.axis, site.roles[self.axis].duty
        assert isinstance(share, int)
        if placement.cores[axis] == 1:
            tile = source.view(HERE, site.tile).swapped(axis)
            return [move(target.view(HERE, tile.shape), tile)]
        leaving = source.view(HERE, site.tile)
        result = along(along(site.tile, 0, self.grid[axis]), axis, share)
        arriving = target.view(HERE, result).swapped(axis)
        levels, points = (placement.split(axis, each.grid[axis]) for each in self.arguments[::-1])
        return _Belt(axis, leaving, arriving, levels, points).steps()


class _Belt:
    """`leaving` is cut along z by `levels`, and `arriving` along the axis by `points`.

    Blocks have room for the largest share. Where shares differ, a block ends in the last layer of
    its share, which in a smaller one is there twice; so any core can copy any block alike.
    """

    def __init__(
        self, axis: int, leaving: View, arriving: View, levels: Split, points: Split
    ) -> None:
        self.axis, self.leaving, self.arriving = axis, leaving, arriving
        self.levels, self.points = levels, points
        self.count, self.slots = levels.parts, levels.parts // 2
        shape = along(along(leaving.shape, 0, levels.largest), axis, points.largest)
        size, format = math.prod(shape), leaving.buffer.format
        # The belt is sent from one half of its buffer, and received in the other.
        buffer = Buffer("belt", format, (2 * self.slots * shape[0], *shape[1:]))
        names = ("peer", "slot", "turn", "here", "there", "first", "last")
        self.peer, self.slot, self.turn, self.here, self.there, self.first, self.last = map(
            cell, names
        )
        self.block = buffer.view(HERE, shape).indexed(self.slot, size)
        half = View(buffer, 0, (1, 1, self.slots * size), (0, 0, 1))
        self.halves = half.indexed(self.here, size), half.indexed(self.there, size)

    def steps(self) -> list[AnyStep]:
        following = [
            integer(Op.ADD, self.slot, self.slot, 1),
            *step_round(self.peer, 1, self.count),
        ]
        steps = [*self._at_own_block(), integer(None, self.here, 0), integer(None, self.slot, 0)]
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

    def _shift(self, meanwhile: list[AnyStep]) -> list[AnyStep]:
        channel = Channel(self.axis, FORWARD)
        return [
            integer(Op.SUBTRACT, self.there, self.slots, self.here),
            move(channel, self.halves[0], background=True),
            move(self.halves[1], channel, background=True),
            *meanwhile,
            Wait(),
            integer(None, self.here, self.there),
        ]

    def _at_own_block(self) -> list[AnyStep]:
        return [Step(None, self.peer, (Coordinate(self.axis),))]

    def _pack(self) -> list[AnyStep]:
        width = self.leaving.shape[self.axis]
        block = self.block.layers(self.axis, 0, width)
        steps, pieces = self._share(self.leaving, block, 0, self.levels)
        steps += [move(in_block, in_array) for in_array, in_block in pieces]
        if width < self.points.largest:
            spare, last = (self.block.layers(self.axis, n, 1) for n in (width, width - 1))
            steps.append(move(spare, last))
        return steps

    def _unpack(self) -> list[AnyStep]:
        block = self.block.layers(0, 0, self.arriving.shape[0])
        steps, pieces = self._share(self.arriving, block, self.axis, self.points)
        return [*steps, *(move(in_array, in_block) for in_array, in_block in pieces)]

    def _share(
        self, array: View, block: View, axis: int, split: Split
    ) -> tuple[list[AnyStep], list[tuple[View, View]]]:
        """The steps that find the peer's share of `array`, and its pieces beside the block's."""
        stride, least, longer = array.strides[axis], split.smallest, split.extent % split.parts
        body = array.layers(axis, 0, least)
        if not longer:
            return [], [(body.indexed(self.peer, least * stride), block)]
        steps = [*start_of(self.peer, split, self.first), *last_of(self.peer, split, self.last)]
        steps.append(integer(Op.ADD, self.last, self.last, self.first))
        return steps, [
            (body.indexed(self.first, stride), block.layers(axis, 0, least)),
            (array.layers(axis, 0, 1).indexed(self.last, stride), block.layers(axis, least, 1)),
        ]
