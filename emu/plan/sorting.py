"""A sort along an axis: each core merge-sorts its tile, and neighbours then merge and split.

That is odd-even transposition with tiles for elements. Its traffic does not depend on the keys.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emu.plan.belts import only_loops, repeated
from emu.plan.channels import Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Immediate, Step, View, Wait, along, move
from precision.formats import BOOL, INT32, Arithmetic, FloatFormat, Format
from precision.kernel.graph import HERE, Op, Operation, Triple

_LEFT, _LEFT_END, _RIGHT, _RIGHT_END = map(int_var, ("left", "left end", "right", "right end"))
_OUT, _LINE = int_var("out"), int_var("line")


class _Neighbours(NamedTuple):
    """The extents of the tiles before and after a core's own. One that is not there has 0."""

    before: int
    after: int
    is_even: bool


@dataclass(frozen=True)
class SortRoutine(MovingRoutine):
    """The arguments are the keys and the tags, and then both in order."""

    axis: int
    arguments: tuple[TileLayout, ...]

    @property
    def results(self) -> Sequence[int]:
        return (2, 3)

    def variant(self, placement: Placement, axis: int, tile: int) -> _Neighbours | None:
        split = placement.split(axis, self.grid[axis])
        if axis != self.axis or split.parts == 1:
            return None
        before, after = (split.size(n) if 0 <= n < split.parts else 0 for n in (tile - 1, tile + 1))
        return _Neighbours(before, after, tile % 2 == 0)

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        return axis != self.axis

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        axis, split = self.axis, placement.split(self.axis, self.grid[self.axis])
        tiles = [buffer.view(HERE, core.tile) for buffer in self.buffers(placement)]
        lines = _Lines(core.tile, axis, split.largest, tiles[0].buffer.format)
        steps = [*lines.load(tiles[:2]), *lines.sort()]
        if isinstance(beside := core.roles[axis].variant, _Neighbours):
            # A phase moves a smallest tile's worth across each cut, so uneven tiles need more.
            phases = math.ceil(split.extent / max(1, split.smallest))
            sides = [(1, beside.after), (-1, beside.before)][:: 1 if beside.is_even else -1]
            body = [step for side, extent in sides for step in lines.merge_split(side, extent)]
            steps.append(Loop(math.ceil(phases / 2), tuple(body)))
        steps += map(move, tiles[2:], lines.own)
        return steps if all(core.tile) else only_loops(steps)


class _Lines:
    """A tile's lines along the axis. Each has room for a neighbour's after it, and a margin."""

    def __init__(self, tile: Triple, axis: int, largest: int, format: Format) -> None:
        self._tile, self._axis, self._extent = tile, axis, tile[axis]
        self._count, self._pitch = math.prod(along(tile, axis, 1)), 2 * largest + 2
        self._held, self._merged = (
            [
                Buffer(f"{state} {name}", own, (1, 1, self._count * self._pitch))
                for name, own in (("keys", format), ("tags", INT32))
            ]
            for state in ("held", "merged")
        )
        self.own = self._views(self._held, 0, self._extent)

    def load(self, tiles: Sequence[View]) -> list[AnyStep]:
        blanks = [move(buffer.whole(), Immediate(buffer.format)) for buffer in self._held]
        return [*blanks, *map(move, self.own, tiles)]

    def sort(self) -> list[AnyStep]:
        """Merge runs of doubling width. A new pair of runs starts where the last one ends."""
        width, end, limit = int_var("width"), int_var("run end"), int_var("line end")
        is_new = bool_var("is new")
        restart = [
            int_op(Op.EQUAL, is_new, _OUT, _RIGHT_END),
            int_op(Op.WHERE, _LEFT, is_new, _OUT, _LEFT),
            int_op(Op.ADD, end, _OUT, width),
            int_op(Op.MIN, end, end, limit),
            int_op(Op.WHERE, _LEFT_END, is_new, end, _LEFT_END),
            int_op(Op.WHERE, _RIGHT, is_new, end, _RIGHT),
            int_op(Op.ADD, end, end, width),
            int_op(Op.MIN, end, end, limit),
            int_op(Op.WHERE, _RIGHT_END, is_new, end, _RIGHT_END),
        ]
        start = [
            assign(variable, _LINE) for variable in (_OUT, _LEFT, _LEFT_END, _RIGHT, _RIGHT_END)
        ]
        start.append(int_op(Op.ADD, limit, _LINE, self._extent))
        one_pass = [
            *self._on_lines(start, restart + self._take(1)),
            int_op(Op.ADD, width, width, width),
        ]
        return [assign(width, 1), *repeated((self._extent - 1).bit_length(), one_pass)]

    def merge_split(self, side: int, other: int) -> list[AnyStep]:
        """Exchange tiles with the neighbour on a `side`, and keep the least or the greatest."""
        own, steps = self._extent, list[AnyStep]()
        outward, inward = (Channel(self._axis, Ring(step)) for step in (side, -side))
        for sent, received in zip(self.own, self._views(self._held, own, other), strict=True):
            sent = sent if other else sent.cropped(HERE)
            steps += [move(outward, sent, True), move(received, inward, True), Wait()]
        if not other:
            return [step for step in steps if not isinstance(step, Wait)]
        ends = (0, own, own, own + other) if side > 0 else (own - 1, -1, own + other - 1, own - 1)
        variables = zip((_LEFT, _LEFT_END, _RIGHT, _RIGHT_END, _OUT), (*ends, ends[0]), strict=True)
        start = [int_op(Op.ADD, variable, _LINE, at) for variable, at in variables]
        return steps + self._on_lines(start, self._take(side))

    def _on_lines(self, start: list[AnyStep], take: list[AnyStep]) -> list[AnyStep]:
        line = [*start, *repeated(self._extent, take), int_op(Op.ADD, _LINE, _LINE, self._pitch)]
        merged = self._views(self._merged, 0, self._extent)
        return [assign(_LINE, 1), *repeated(self._count, line), *map(move, self.own, merged)]

    def _take(self, step: int) -> list[AnyStep]:
        """Put out the head of the left or the right run: the lesser, or going down the greater."""
        is_left, is_so, taken = bool_var("is left"), bool_var("is so"), int_var("taken")
        first, second = (_LEFT, _RIGHT)[::step]
        keys, tags = ((_at(held, first), _at(held, second)) for held in self._held)
        format = self._held[0].format
        exactly = Arithmetic(format) if isinstance(format, FloatFormat) else None
        return [
            Step(Operation(Op.EQUAL, BOOL, exactly), is_so, keys),
            int_op(Op.LESS, is_left, *tags),
            int_op(Op.AND, is_left, is_left, is_so),
            Step(Operation(Op.LESS, BOOL, exactly), is_so, keys),
            int_op(Op.OR, is_left, is_left, is_so),
            int_op(Op.EQUAL, is_so, _RIGHT, _RIGHT_END),
            int_op(Op.OR, is_left, is_left, is_so),
            int_op(Op.LESS, is_so, *(_LEFT, _LEFT_END)[::step]),
            int_op(Op.AND, is_left, is_left, is_so),
            int_op(Op.WHERE, taken, is_left, _LEFT, _RIGHT),
            *(
                move(_at(to, _OUT), _at(held, taken))
                for to, held in zip(self._merged, self._held, strict=True)
            ),
            int_op(Op.ADD, taken, taken, step),
            int_op(Op.WHERE, _LEFT, is_left, taken, _LEFT),
            int_op(Op.WHERE, _RIGHT, is_left, _RIGHT, taken),
            int_op(Op.ADD, _OUT, _OUT, step),
        ]

    def _views(self, buffers: Sequence[Buffer], start: int, count: int) -> list[View]:
        """`count` layers from `start` on, in the tile's own order of axes."""
        outer, inner = (axis for axis in range(3) if axis != self._axis)
        strides = along(
            along((1, 1, 1), inner, self._pitch), outer, self._pitch * self._tile[inner]
        )
        shape = along(self._tile, self._axis, count)
        return [View(buffer, 1 + start, shape, strides) for buffer in buffers]


def _at(buffer: Buffer, index: View) -> View:
    return buffer.view(HERE, (1, 1, 1)).indexed(index, 1)
