"""Copying between boxes of one global array that are spread over the ranks."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.mpi.world import World
from precision.kernel.graph import HERE, Triple, moved, triple


class Box(NamedTuple):
    origin: Triple = HERE
    shape: Triple = HERE

    def along(self, axis: int, start: int, count: int) -> Box:
        origin, shape = list(self.origin), list(self.shape)
        origin[axis], shape[axis] = start, count
        return Box(triple(origin), triple(shape))

    def transposed(self, order: Sequence[int]) -> Box:
        return Box(*(triple(part[axis] for axis in order) for part in self))

    def __and__(self, other: Box) -> Box:
        low = triple(map(max, self.origin, other.origin))
        ends = map(min, moved(*self), moved(*other))
        return Box(low, triple(max(0, end - at) for at, end in zip(low, ends, strict=True)))


class Subarray(NamedTuple):
    """The values of one box of a global array."""

    origin: Triple
    values: NDArray[Any]

    @property
    def box(self) -> Box:
        return Box(self.origin, triple(self.values.shape))

    def within(self, box: Box) -> Subarray:
        """A view of the part that is in `box`."""
        low, shape = self.box & box
        starts = triple(map(operator.sub, low, self.origin))
        return Subarray(low, self.values[tuple(map(slice, starts, moved(starts, shape)))])

    def transposed(self, order: Sequence[int]) -> Subarray:
        return Subarray(self.box.transposed(order).origin, self.values.transpose(order))


def redistribute(world: World, target: Subarray, source: Subarray) -> None:
    """Copy into each rank's `target` whatever part of it any rank's `source` holds."""
    overlaps = [source.within(box) for box in world.everyones(target.box)]
    if world.size > 1:
        own, overlaps[world.rank] = overlaps[world.rank], source.within(Box())
        overlaps = [own, *world.exchange(overlaps)]
    for overlap in overlaps:
        if overlap.values.size:
            target.within(overlap.box).values[...] = overlap.values


def fetch(world: World, source: Subarray, wanted: Box) -> NDArray[Any]:
    """Collect any box of the array, with zeros beyond its ends. On one rank it may be a view."""
    if world.size == 1 and source.box & wanted == wanted:
        return source.within(wanted).values
    target = Subarray(wanted.origin, np.zeros(wanted.shape, source.values.dtype))
    redistribute(world, target, source)
    return target.values
