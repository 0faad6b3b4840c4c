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

    def reordered(self, order: Sequence[int]) -> Box:
        return Box(*(triple(part[axis] for axis in order) for part in self))

    def __and__(self, other: Box) -> Box:
        low = triple(map(max, self.origin, other.origin))
        ends = map(min, moved(*self), moved(*other))
        return Box(low, triple(max(0, end - at) for at, end in zip(low, ends, strict=True)))


class Piece(NamedTuple):
    """The values of a box."""

    origin: Triple
    values: NDArray[Any]

    @property
    def box(self) -> Box:
        return Box(self.origin, triple(self.values.shape))

    def within(self, box: Box) -> Piece:
        """A view of the part that is in `box`."""
        low, shape = self.box & box
        starts = triple(map(operator.sub, low, self.origin))
        return Piece(low, self.values[tuple(map(slice, starts, moved(starts, shape)))])

    def reordered(self, order: Sequence[int]) -> Piece:
        return Piece(self.box.reordered(order).origin, self.values.transpose(order))


def fill(world: World, target: Piece, source: Piece) -> None:
    """Every rank's `target` gets what any rank's `source` has of it."""
    pieces = [source.within(box) for box in world.everyones(target.box)]
    if world.size > 1:
        own, pieces[world.rank] = pieces[world.rank], source.within(Box())
        pieces = [own, *world.exchange(pieces)]
    for piece in pieces:
        if piece.values.size:
            target.within(piece.box).values[...] = piece.values


def fetch(world: World, source: Piece, wanted: Box) -> NDArray[Any]:
    """Any box of the array, with zeros beyond its ends. On one rank, this may be a view."""
    if world.size == 1 and source.box & wanted == wanted:
        return source.within(wanted).values
    target = Piece(wanted.origin, np.zeros(wanted.shape, source.values.dtype))
    fill(world, target, source)
    return target.values
