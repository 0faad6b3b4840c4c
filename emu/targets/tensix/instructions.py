"""The steps and buffers that only a Tensix worker has."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from emu.plan.loops import Loop
from emu.plan.steps import (
    AnyStep,
    Branch,
    Buffer,
    Step,
    View,
    Wait,
    along,
    counted_steps,
    packed,
    target_of,
)
from emu.targets.rounds.program import element_bytes, views_among
from precision.kernel.graph import Triple, triple


class Register(Buffer):
    """One tile of the destination register. Its `shape` is that of all that passes through it."""

    @property
    def size(self) -> int:
        return 0


@dataclass(frozen=True)
class CircularBuffer(Buffer):
    """Scratch of which SRAM holds only the latest `layers` along `axis`."""

    axis: int = 0
    layers: int = 1

    @property
    def size(self) -> int:
        return math.prod(along(self.shape, self.axis, self.layers))

    def located(self, view: View) -> View:
        """Where a view that does not pass the buffer's end lies in memory."""
        corner, strides = corner_of(view), packed(along(self.shape, self.axis, self.layers))
        corner = along(corner, self.axis, corner[self.axis] % self.layers)
        offset = sum(at * stride for at, stride in zip(corner, strides, strict=True))
        kept = triple(new if old else 0 for new, old in zip(strides, view.strides, strict=True))
        return replace(view, offset=offset, strides=kept)


@dataclass(frozen=True)
class WideBuffer(Buffer):
    """Scratch that stands in for an `original` of 16-bit values, and has 32 bits for each."""

    original: Buffer | None = None


@dataclass(frozen=True)
class Chain(Loop[Step | Wait | Branch]):
    """Steps of one shape. A tile goes through all of them, in `Register`s, before the next does.

    Operands in memory are unpacked, and a move packs a register.
    """


@dataclass(frozen=True)
class Blocks(Loop[Step | Wait | Branch]):
    """Steps and chains that take turns, each for `layers` along `axis`, and so many `lags` late."""

    axis: int
    layers: int
    lags: tuple[int, ...]

    def turns(self) -> Iterator[tuple[int, int, int]]:
        """In order: the number of a step, its first layer, and its count of layers."""
        extents = [shape_of(step)[self.axis] for step in self.body]
        end = max(extent + lag for extent, lag in zip(extents, self.lags, strict=True))
        for front in range(0, end, self.layers):
            for number, (extent, lag) in enumerate(zip(extents, self.lags, strict=True)):
                start, stop = max(0, front - lag), min(extent, front - lag + self.layers)
                if start < stop:
                    yield number, start, stop - start


@dataclass(frozen=True)
class Compaction(Step):
    """A move of rows that are padded to a word. In the target, each row covers the last's pad."""


@dataclass(frozen=True)
class Merge(Step):
    """A move of rows that are padded to a word, on the vector engine.

    The first `lanes` of each row come from the first operand, and the rest from the second, which
    is the target.
    """

    lanes: int = 0


@dataclass(frozen=True)
class Repacking(Step):
    """A move of a whole array, with any cells that it does not use, to or from a `WideBuffer`."""


def cell_bytes(buffer: Buffer) -> float:
    return 4 if isinstance(buffer, WideBuffer) else element_bytes(buffer.format)


def shape_of(step: AnyStep) -> Triple:
    """The shape of a step, or of a chain's steps."""
    return target_of(next(counted_steps([step]))[0]).shape


def in_memory(operands: tuple[object, ...]) -> list[View]:
    return [view for view in views_among(operands) if not isinstance(view.buffer, Register)]


def corner_of(view: View) -> Triple:
    """The index of a view's first element, counted from its buffer's first."""
    extents = zip(packed(view.buffer.shape), view.buffer.shape, strict=True)
    return triple(view.offset // stride % extent for stride, extent in extents)


def sliced(step: AnyStep, axis: int, start: int, count: int) -> AnyStep:
    """The part of an elementwise step, or of a chain, that computes `count` layers."""
    if isinstance(step, Loop):
        return replace(step, body=tuple(sliced(part, axis, start, count) for part in step.body))
    assert isinstance(step, Step)
    place = step.place
    if place and place.corner is not None:
        place = replace(place, corner=along(place.corner, axis, place.corner[axis] + start))
    operands = tuple(
        operand.layers(axis, start, count) if isinstance(operand, View) else operand
        for operand in step.operands
    )
    target = target_of(step).layers(axis, start, count)
    return replace(step, target=target, operands=operands, place=place)
