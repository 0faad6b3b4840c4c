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
    A buffer that `is_near` stays in the core's own memory, even where the placement spills.
    One that lies `by_columns` has z as its contiguous axis.
    """

    name: str
    format: Format
    shape: Triple
    start: Triple = HERE
    argument: int | None = None
    is_near: bool = False
    by_columns: bool = False
    address: int = 0  # In bytes, in a program by hand. A plan aligns every buffer to all banks.

    def __hash__(self) -> int:
        return hash((self.name, self.shape))  # A format is slow to hash.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def view(self, start: Triple, shape: Triple, spans: tuple[bool, ...] = (True,) * 3) -> View:
        """View a box by tile-local indices, broadcast along the axes that it does not span."""
        depth, _, width = self.shape
        whole = (1, depth * width, depth) if self.by_columns else packed(self.shape)
        strides = triple(n if spans[axis] else 0 for axis, n in enumerate(whole))
        offset = sum((at - low) * n for at, low, n in zip(start, self.start, strides, strict=True))
        return View(self, offset, shape, strides)

    def whole(self) -> View:
        return self.view(self.start, self.shape)


@dataclass(frozen=True)
class View:
    """Elements `offset + z * strides[0] + y * strides[1] + x * strides[2]` of a buffer.

    An `index` is one integer in memory, and adds `index * pitch` to the offset at run time. It must
    lie in `range(index_count)` if that is given, and otherwise keep the view inside the buffer.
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
        """Whether the view's elements are contiguous."""
        axes = zip(self.shape, self.strides, packed(self.shape), strict=True)
        return all(n == 1 or stride == contiguous for n, stride, contiguous in axes)

    @property
    def stands_still(self) -> bool:
        """Whether it meets an element again along some axis. Such a target accumulates."""
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def ends(self) -> tuple[int, int]:
        """The offsets of the lowest and the highest element, before any index is added."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)
        return self.offset + low, self.offset + high

    def repeated(self, axis: int, count: int) -> View:
        """Broadcast the first layer along `axis` to `count` layers."""
        shape, strides = along(self.shape, axis, count), along(self.strides, axis, 0)
        return replace(self, shape=shape, strides=strides)

    def broadcast(self, shape: Triple) -> View:
        """Broadcast the first element to `shape`."""
        return replace(self, shape=shape, strides=HERE)

    def layers(self, axis: int, start: int, count: int) -> View:
        offset = self.offset + start * self.strides[axis]
        return replace(self, offset=offset, shape=along(self.shape, axis, count))

    def strided(self, axis: int, step: int, count: int) -> View:
        """Select `count` layers along `axis`, `step` apart."""
        strides = along(self.strides, axis, step * self.strides[axis])
        return replace(self, shape=along(self.shape, axis, count), strides=strides)

    def cropped(self, shape: Triple) -> View:
        return replace(self, shape=shape)

    def indexed(self, index: View, pitch: int) -> View:
        return replace(self, index=index, pitch=pitch)

    def swapped(self, axis: int) -> View:
        """Exchange `axis` with z."""
        return replace(self, shape=swap(self.shape, axis), strides=swap(self.strides, axis))

    def transposed(self) -> View:
        """Exchange y with x."""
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
    """A step's position in its kernel (`node`) and its tile, for indices and random numbers.

    `corner` is the tile-local index of the first element, or None for a value common to all points.
    `slide` is an axis, and an integer in memory that is added to the corner along it. Elements are
    numbered within a box of shape `counted`, by default the step's. `axis` is for `Op.INDEX`.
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
        """Whether a view has no elements on this core, so that the step is left out."""
        ends = (self.target, *self.operands)
        return any(isinstance(end, View) and 0 in end.shape for end in ends)


@dataclass(frozen=True)
class Wait:
    """Wait for all background steps. A target's builder sets `joins` to their number."""

    joins: int = 0


@dataclass(frozen=True)
class Branch:
    """The jump back to the start of a loop."""


AnyStep = Step | Wait | Branch | Loop[Step | Wait | Branch]


def target_of(step: AnyStep) -> View:
    """The target of a step that is known to write memory."""
    assert isinstance(step, Step) and isinstance(step.target, View)
    return step.target


def counted_steps(steps: Iterable[AnyStep]) -> Iterator[tuple[Step, int]]:
    """Each vector operation, with how often it runs."""
    return ((step, times) for step, times in with_counts(steps) if isinstance(step, Step))


def exchanges(loop: AnyStep) -> bool:
    """Whether a loop sends or receives. If so, every core has that loop."""
    ends = (end for step, _ in counted_steps([loop]) for end in (step.target, *step.operands))
    return any(isinstance(end, Channel) for end in ends)


def move(
    target: View | Channel, source: View | Immediate | Channel, background: bool = False
) -> Step:
    return Step(None, target, (source,), background=background)


def packed(shape: Triple) -> Triple:
    """The strides of a contiguous, row-major box."""
    return (shape[1] * shape[2], shape[2], 1)


def along(values: Triple, axis: int, value: int) -> Triple:
    """Replace the component of `values` for `axis`."""
    z, y, x = values
    return ((value, y, x), (z, value, x), (z, y, value))[axis]


def swap(values: Triple, axis: int) -> Triple:
    """Exchange the components of `values` for z and for `axis`."""
    return along(along(values, 0, values[axis]), axis, values[0])
