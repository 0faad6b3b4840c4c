"""What a plan asks of one core: operations on strided views of buffers, and messages."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from emu.plan.channels import Channel
from emu.plan.loops import Loop, with_counts
from precision.formats import Format
from precision.kernel.graph import HERE, Operation, SourceLine, Triple, triple

UNIT: Triple = (1, 1, 1)


@dataclass(frozen=True)
class Buffer:
    """A box of a core's memory, whose first element has the tile-local index `start`.

    A buffer with an `argument` number is an array that the caller provides; others are scratch.
    One that `is_near` stays in the core's own memory, even where the placement spills.
    """

    name: str
    format: Format
    shape: Triple
    start: Triple = HERE
    argument: int | None = None
    is_near: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def view(self, start: Triple, shape: Triple, spans: tuple[bool, ...] = (True,) * 3) -> View:
        """A box by tile-local indices. It is broadcast along the axes that it does not span."""
        strides = (self.shape[1] * self.shape[2] * spans[0], self.shape[2] * spans[1], +spans[2])
        offset = sum((at - low) * n for at, low, n in zip(start, self.start, strides, strict=True))
        return View(self, offset, shape, strides)

    def whole(self) -> View:
        return self.view(self.start, self.shape)


@dataclass(frozen=True)
class View:
    """Elements `offset + z * strides[0] + y * strides[1] + x * strides[2]` of a buffer.

    With an `index`, which is one integer in memory, they lie that many times `pitch` further on.
    It must be from 0 to below `index_count`, if there is one, and else keep them in the buffer.
    """

    buffer: Buffer
    offset: int
    shape: Triple
    strides: Triple
    index: View | None = None
    pitch: int = 0
    index_count: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        """Whether its elements follow one another without a gap."""
        packed = (self.shape[1] * self.shape[2], self.shape[2], 1)
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, packed, strict=True)
        )

    @property
    def ends(self) -> tuple[int, int]:
        """The lowest and the highest element, before any index."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)
        return self.offset + low, self.offset + high

    def repeated(self, axis: int, count: int) -> View:
        """The first layer along `axis`, `count` times over."""
        shape, strides = along(self.shape, axis, count), along(self.strides, axis, 0)
        return replace(self, shape=shape, strides=strides)

    def layers(self, axis: int, start: int, count: int) -> View:
        offset = self.offset + start * self.strides[axis]
        return replace(self, offset=offset, shape=along(self.shape, axis, count))

    def every(self, axis: int, step: int, count: int) -> View:
        """`count` layers that are `step` apart."""
        strides = along(self.strides, axis, step * self.strides[axis])
        return replace(self, shape=along(self.shape, axis, count), strides=strides)

    def cropped(self, shape: Triple) -> View:
        return replace(self, shape=shape)

    def indexed(self, index: View, pitch: int) -> View:
        return replace(self, index=index, pitch=pitch)

    def swapped(self, axis: int) -> View:
        """With `axis` and the first one exchanged."""
        return replace(self, shape=swap(self.shape, axis), strides=swap(self.strides, axis))

    def transposed(self) -> View:
        """With y and x exchanged."""
        return self.swapped(1).swapped(2).swapped(1)

    def reversed(self, axis: int) -> View:
        offset = self.offset + (self.shape[axis] - 1) * self.strides[axis]
        return replace(self, offset=offset, strides=along(self.strides, axis, -self.strides[axis]))


@dataclass(frozen=True)
class Immediate:
    """A constant, or else the scalar argument in `slot` of the launch."""

    format: Format
    value: float = 0.0
    slot: int | None = None


@dataclass(frozen=True)
class Coordinate:
    """An int32 operand: the number of the core's tile along an axis."""

    axis: int


@dataclass(frozen=True)
class Place:
    """Where a step is in its kernel and its tile, for indices and random numbers.

    `corner` is the tile-local index of the first element, or None for a value common to all. It
    may `slide` along an axis, by an integer in memory. The elements fill a box of the step's own
    shape, or else are `counted` into another.
    """

    node: int
    corner: Triple | None
    axis: int = 0
    slide: tuple[int, View] | None = None
    counted: Triple | None = None


@dataclass(frozen=True)
class Step:
    """One vector operation, element by element in order; without an `operation`, a move.

    A `background` step runs beside those that follow, until the next `Wait`. A step `by_rows`
    has an operand that is one number a row, which a core holds in a register.
    """

    operation: Operation | None
    target: View | Channel
    operands: tuple[View | Immediate | Coordinate | Channel, ...]
    place: Place | None = None
    background: bool = False
    by_rows: bool = False
    source: SourceLine | None = field(default=None, compare=False)

    @property
    def is_empty(self) -> bool:
        """Such a step is left out: its core has no point of an array."""
        return any(isinstance(x, View) and 0 in x.shape for x in (self.target, *self.operands))


@dataclass(frozen=True)
class Wait:
    """Wait until all background steps have finished. The builder says how many it `joins`."""

    joins: int = 0


@dataclass(frozen=True)
class Branch:
    """The jump back to the start of a loop."""


AnyStep = Step | Wait | Branch | Loop[Step | Wait | Branch]


def counted_steps(steps: Iterable[AnyStep]) -> Iterator[tuple[Step, int]]:
    """Each vector operation, with how often it runs."""
    return ((step, times) for step, times in with_counts(steps) if isinstance(step, Step))


def exchanges(loop: AnyStep) -> bool:
    """Whether a loop sends or receives. If so, every core has that loop.

    Such loops nest only in a placement that spills.
    """
    ends = (end for step, _ in counted_steps([loop]) for end in (step.target, *step.operands))
    return any(isinstance(end, Channel) for end in ends)


def move(
    target: View | Channel, source: View | Immediate | Channel, background: bool = False
) -> Step:
    return Step(None, target, (source,), background=background)


def along(values: Triple, axis: int, value: int) -> Triple:
    """`values`, with the one for `axis` replaced."""
    return triple(value if each == axis else values[each] for each in range(3))


def swap(values: Triple, axis: int) -> Triple:
    """`values`, with the first and the one for `axis` exchanged."""
    return along(along(values, 0, values[axis]), axis, values[0])
