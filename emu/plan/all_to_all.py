"""All-to-all along a line of P cores, which exchanges that axis with z.

A message of P/2 slots is shifted once round the ring. Slot d first carries a block for the core d
hops ahead, and from there one that goes the remaining P - d. So no block travels further than it
must on a one-way ring, and all shifts are alike, which lets the timer skip them. Cores that hold no
point, before or after, are left out of the ring.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from emu.ir.split import Split
from emu.plan.channels import Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import IS_LONGER, assign, int_op, int_var, last_offset, step_mod, tile_start
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Step, View, Wait, along, move
from precision.kernel.graph import HERE, Op, Operation


@dataclass(frozen=True)
class AllToAllRoutine(MovingRoutine):
    """An all-to-all of arrays of one shape and format, sent together. Their results follow them."""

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

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        is_short = axis == self.axis and self._members(placement) is not None
        return not is_short and super().is_uniform_along(placement, axis)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers, arrays = self.buffers(placement), len(self.results)
        axis, share = self.axis, core.roles[self.axis].variant
        assert isinstance(share, int)
        result = along(along(core.tile, 0, self.grid[axis]), axis, share)
        sources = [buffer.view(HERE, core.tile) for buffer in buffers[:arrays]]
        targets = [buffer.view(HERE, result).swapped(axis) for buffer in buffers[arrays:]]
        if placement.cores[axis] == 1:
            return list(map(move, targets, sources))
        ring = Ring(1, self._members(placement))
        count = ring.members or placement.cores[axis]
        levels, points = Split(self.grid[0], count), Split(self.grid[axis], count)
        return _RingAllToAll(Channel(axis, ring), sources, targets, levels, points).steps()

    def _members(self, placement: Placement) -> int | None:
        """How many cores take part in the ring, or None if the whole line does."""
        most = max(self.grid[0], self.grid[self.axis])
        return most if most < placement.cores[self.axis] else None


class _RingAllToAll:
    """One core's part. `levels` splits the sources along z; `points` the targets along the axis.

    Blocks have room for the largest share. Where shares differ, a block ends in the last layer of
    its share, which a smaller share duplicates; so every core copies every block by the same steps.
    """

    def __init__(
        self,
        channel: Channel,
        sources: list[View],
        targets: list[View],
        levels: Split,
        points: Split,
    ) -> None:
        self.channel, self.sources, self.targets = channel, sources, targets
        self.axis = axis = channel.axis
        self.levels, self.points = levels, points
        self.count, self.slots = levels.parts, levels.parts // 2
        shape = along(along(sources[0].shape, 0, levels.largest), axis, points.largest)
        if not (sources[0].size or targets[0].size):
            shape = along(shape, axis, 0)
        layers, format = len(sources) * shape[0], sources[0].buffer.format
        # Double buffering: the message is sent from one half, and received in the other.
        buffer = Buffer("belt", format, (2 * self.slots * layers, *shape[1:]))
        size = layers * math.prod(shape[1:])
        self.peer, self.slot, self.iteration = map(int_var, ("peer", "slot", "turn"))
        self.front, self.back = int_var("here"), int_var("there")  # The first slot of each half.
        self.first, self.last = int_var("first"), int_var("last")
        self.blocks = [
            buffer.view((level, 0, 0), shape).indexed(self.slot, size)
            for level in range(0, layers, shape[0])
        ]
        half = View(buffer, 0, (1, 1, self.slots * size), (0, 0, 1))
        self.halves = half.indexed(self.front, size), half.indexed(self.back, size)

    def steps(self) -> list[AnyStep]:
        reset_peer = assign(self.peer, Coordinate(self.axis))
        next_slot = [int_op(Op.ADD, self.slot, self.slot, 1), *step_mod(self.peer, 1, self.count)]
        steps = [reset_peer, assign(self.front, 0), assign(self.slot, 0), *self._zero_fill()]
        steps += [*self._pack(), *self._unpack(), assign(self.slot, -1)]
        steps.append(Loop(self.slots, (*next_slot, *self._pack())))

        steps += [reset_peer, assign(self.iteration, -1)]
        overlapped = [
            *step_mod(self.peer, -1, self.count),
            int_op(Op.ADD, self.iteration, self.iteration, 1),
            int_op(Op.ADD, self.slot, self.iteration, self.back),
        ]
        steps.append(Loop(self.slots, (*self._shift(overlapped), *self._unpack(), *self._pack())))
        if self.count > 2:
            steps.append(Loop(self.count - self.slots, tuple(self._shift([]))))
            steps += [reset_peer, int_op(Op.SUBTRACT, self.slot, self.front, 1)]
            steps.append(Loop(self.count - 1 - self.slots, (*next_slot, *self._unpack())))
        return steps

    def _zero_fill(self) -> list[AnyStep]:
        """Zero the buffers: a core without points sends zeros, which its receivers ignore."""
        views = [*self.targets] if self.points.smallest == 0 else []
        if not self.sources[0].size:
            views.append(self.halves[0].buffer.whole())
        return [move(view, Immediate(view.buffer.format)) for view in views]

    def _shift(self, overlapped: list[AnyStep]) -> list[AnyStep]:
        return [
            int_op(Op.SUBTRACT, self.back, self.slots, self.front),
            move(self.channel, self.halves[0], background=True),
            move(self.halves[1], self.channel, background=True),
            *overlapped,
            Wait(),
            assign(self.front, self.back),
        ]

    def _pack(self) -> list[AnyStep]:
        steps, width = self._share_bounds(self.levels), self.sources[0].shape[self.axis]
        for array, block in zip(self.sources, self.blocks, strict=True):
            pieces = self._pieces(array, block.layers(self.axis, 0, width), 0, self.levels)
            steps += [move(in_block, in_array) for in_array, in_block in pieces]
            if 0 < width < self.points.largest:
                spare, last = (block.layers(self.axis, n, 1) for n in (width, width - 1))
                steps.append(move(spare, last))
        return steps

    def _unpack(self) -> list[AnyStep]:
        steps = self._share_bounds(self.points)
        for array, block in zip(self.targets, self.blocks, strict=True):
            pieces = self._pieces(array, block.layers(0, 0, array.shape[0]), self.axis, self.points)
            steps += [self._store(in_array, in_block) for in_array, in_block in pieces]
        return steps

    def _store(self, target: View, block: View) -> Step:
        if self.points.smallest:
            return move(target, block)
        has_point = IS_LONGER.broadcast(target.shape)
        return Step(Operation(Op.WHERE, target.buffer.format), target, (has_point, block, target))

    def _share_bounds(self, split: Split) -> list[AnyStep]:
        """Compute the first and the last layer of the peer's share, where shares differ."""
        if split.smallest == split.largest:
            return []
        steps = tile_start(self.peer, split, self.first) + last_offset(self.peer, split, self.last)
        return [*steps, int_op(Op.ADD, self.last, self.last, self.first)]

    def _pieces(self, array: View, block: View, axis: int, split: Split) -> list[tuple[View, View]]:
        """The pieces of the peer's share, each as a view of `array` and a view of `block`."""
        stride, least = array.strides[axis], split.smallest
        body = array.layers(axis, 0, least)
        if least == split.largest:
            return [(body.indexed(self.peer, least * stride), block)]
        return [
            (body.indexed(self.first, stride), block.layers(axis, 0, least)),
            (array.layers(axis, 0, 1).indexed(self.last, stride), block.layers(axis, least, 1)),
        ]
