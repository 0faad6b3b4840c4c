"""Sorting the lines of a tile within a core, and merging them with a neighbour's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from emu.plan.belts import repeated
from emu.plan.collectives import identity_of
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Step, View, along, move
from precision.formats import BOOL, INT32, Arithmetic, FloatFormat, Format
from precision.kernel.graph import HERE, Op, Operation, Triple

_LEFT, _LEFT_END, _RIGHT, _RIGHT_END = map(int_var, ("left", "left end", "right", "right end"))
_OUT, _LINE = int_var("out"), int_var("line")


class Lines(ABC):
    """The keys and the tags of a tile's lines along an axis. Each has room for `pitch` points."""

    def __init__(self, tile: Triple, axis: int, format: Format, pitch: int, margin: int) -> None:
        self._tile, self._axis, self._extent = tile, axis, tile[axis]
        self._count, self._pitch, self._margin = math.prod(along(tile, axis, 1)), pitch, margin
        self._held, self._merged = (
            [
                Buffer(f"{state} {name}", own, (1, 1, self._count * pitch))
                for name, own in (("keys", format), ("tags", INT32))
            ]
            for state in ("held", "merged")
        )
        self.own = self._views(self._held, 0, self._extent)

    def load(self, tiles: Sequence[View]) -> list[AnyStep]:
        """The rest of each line sorts after any key."""
        return [*(_greatest(buffer.whole()) for buffer in self._held), *map(move, self.own, tiles)]

    @abstractmethod
    def neighbours(self, count: int) -> list[View]:
        """Where a neighbour's keys and tags go."""

    @abstractmethod
    def sort(self) -> list[AnyStep]: ...

    @abstractmethod
    def merge_split(self, side: int, other: int) -> list[AnyStep]:
        """Keep the least points if the neighbour's `other` come after, and else the greatest."""

    def _views(self, buffers: Sequence[Buffer], start: int, count: int) -> list[View]:
        """`count` layers from `start` on, in the tile's own order of axes."""
        outer, inner = (axis for axis in range(3) if axis != self._axis)
        line, point = self._strides
        strides = along(along((point,) * 3, inner, line), outer, line * self._tile[inner])
        shape, offset = along(self._tile, self._axis, count), (self._margin + start) * point
        return [View(buffer, offset, shape, strides) for buffer in buffers]

    @property
    @abstractmethod
    def _strides(self) -> tuple[int, int]:
        """From line to line, and from point to point."""


class Network(Lines):
    """Batcher's bitonic network, on lines that are padded to a power of two."""

    def __init__(self, tile: Triple, axis: int, largest: int, format: Format) -> None:
        self._half = 1 << (largest - 1).bit_length()
        super().__init__(tile, axis, format, 2 * self._half, 0)

    @property
    def _strides(self) -> tuple[int, int]:
        return 1, self._count  # The lines side by side make long vectors at any distance.

    def neighbours(self, count: int) -> list[View]:
        return self._views(self._held, self._half, count)

    def sort(self) -> list[AnyStep]:
        widths = (1 << bit for bit in range((self._half - 1).bit_length()))
        return [step for width in widths for step in self._merge(width, self._half)]

    def merge_split(self, side: int, other: int) -> list[AnyStep]:
        kept = self._views(self._held, 0 if side > 0 else other, self._extent)
        aside = self._views(self._merged, 0, self._extent)
        return [*self._merge(self._half, self._pitch), *map(move, aside, kept), *self.load(aside)]

    def _merge(self, width: int, length: int) -> list[AnyStep]:
        """Merge each pair of sorted runs of a `width`, in each line's first `length` points."""
        steps = list[AnyStep]()
        for distance in (width >> bit for bit in range(width.bit_length())):
            shape = length // (2 * distance), distance, self._count
            strides = 2 * distance * self._count, self._count, 1
            low = [View(buffer, 0, shape, strides) for buffer in self._held]
            high = [replace(view, offset=distance * self._count) for view in low]
            high = [view.reversed(1) for view in high] if distance == width else high
            is_ordered, is_so = (
                Buffer(name, BOOL, shape).whole() for name in ("is ordered", "is so")
            )
            steps += _precedes(is_ordered, is_so, low, high)
            for first, second in zip(low, high, strict=True):
                choice = Operation(Op.WHERE, first.buffer.format)
                lesser = Buffer(f"lesser {first.buffer.name}", first.buffer.format, shape).whole()
                steps.append(Step(choice, lesser, (is_ordered, first, second)))
                steps += [Step(choice, second, (is_ordered, second, first)), move(first, lesser)]
        return steps


class Merges(Lines):
    """A merge sort without branches. A line has room for a neighbour's, and two margins."""

    def __init__(self, tile: Triple, axis: int, largest: int, format: Format) -> None:
        super().__init__(tile, axis, format, 2 * largest + 2, 1)

    @property
    def _strides(self) -> tuple[int, int]:
        return self._pitch, 1

    def neighbours(self, count: int) -> list[View]:
        return self._views(self._held, self._extent, count)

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
        own = self._extent
        ends = (0, own, own, own + other) if side > 0 else (own - 1, -1, own + other - 1, own - 1)
        variables = zip((_LEFT, _LEFT_END, _RIGHT, _RIGHT_END, _OUT), (*ends, ends[0]), strict=True)
        start = [int_op(Op.ADD, variable, _LINE, at) for variable, at in variables]
        return self._on_lines(start, self._take(side))

    def _on_lines(self, start: list[AnyStep], take: list[AnyStep]) -> list[AnyStep]:
        line = [*start, *repeated(self._extent, take), int_op(Op.ADD, _LINE, _LINE, self._pitch)]
        merged = self._views(self._merged, 0, self._extent)
        return [assign(_LINE, 1), *repeated(self._count, line), *map(move, self.own, merged)]

    def _take(self, step: int) -> list[AnyStep]:
        """Put out the head of the left or the right run: the lesser, or going down the greater."""
        is_left, is_so, taken = bool_var("is left"), bool_var("is so"), int_var("taken")
        first, second = (_LEFT, _RIGHT)[::step]
        heads = ([_at(held, place) for held in self._held] for place in (first, second))
        return [
            *_precedes(is_left, is_so, *heads),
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


def _at(buffer: Buffer, index: View) -> View:
    return buffer.view(HERE, (1, 1, 1)).indexed(index, 1)


def _precedes(
    result: View, spare: View, first: Sequence[View], second: Sequence[View]
) -> list[AnyStep]:
    """Whether one key and its tag come before another."""
    keys, tags = zip(first, second, strict=True)
    format = keys[0].buffer.format
    exactly = Arithmetic(format) if isinstance(format, FloatFormat) else None
    return [
        Step(Operation(Op.EQUAL, BOOL, exactly), spare, keys),
        int_op(Op.LESS, result, *tags),
        int_op(Op.AND, result, result, spare),
        Step(Operation(Op.LESS, BOOL, exactly), spare, keys),
        int_op(Op.OR, result, result, spare),
    ]


def _greatest(view: View) -> Step:
    return move(view, identity_of(Operation(Op.MIN, view.buffer.format)))
