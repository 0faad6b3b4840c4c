"""Conditions on a point's position, such as "at the source" or "on the wall", known in advance.

Such a mask is constant on a few boxes of a tile. So no core tests it while it runs, and each side
of a `where` is computed only on the boxes that take it.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from precision.formats import BOOL, FloatFormat
from precision.kernel.builder import COMPARISONS
from precision.kernel.editing import position_axes
from precision.kernel.evaluate import perform
from precision.kernel.graph import (
    TRANSCENDENTAL,
    Graph,
    Node,
    Op,
    Triple,
    moved,
    needed_for,
    triple,
)

Box = tuple[Triple, Triple]  # Start and shape.

_MOST_CHANGES = 4  # A comparison that changes more often along its axis is tested at run time.
_MOST_POINTS, _MOST_POINTS_IN_FLOATS = 1 << 22, 1 << 14  # On a longer axis, so is any.
_LOGIC = (Op.AND, Op.OR, Op.NOT, Op.SHIFT)


class Profile(NamedTuple):
    """A comparison along its axis: its value before the first point at which it `changes`."""

    axis: int
    first: bool
    changes: tuple[int, ...]

    def at(self, index: int) -> bool:
        return self.first != bisect_right(self.changes, index) % 2

    def within(self, origin: int, low: int, high: int) -> "Profile":
        """The part from `origin + low` to before `origin + high`, counted from `origin`."""
        changes = tuple(at - origin for at in self.changes if low < at - origin < high)
        return Profile(self.axis, self.at(origin + low), changes)


Profiles = tuple[tuple[int, Profile], ...]  # By the number of the comparison's node.


@lru_cache(maxsize=1024)
def profiles_of(graph: Graph, grid: Triple) -> Profiles:
    """The comparisons of a kernel that depend on one index alone, and seldom change."""
    found = []
    for node, axes in position_axes(graph).items():
        if node.op in COMPARISONS and len(axes) == 1:
            (axis,) = axes
            if profile := _profile(graph, node, axis, grid[axis]):
                found.append((node.number, profile))
    return tuple(found)


def profiles_in_tile(graph: Graph, grid: Triple, axis: int, origin: int, size: int) -> Profiles:
    """A kernel's profiles along an axis, as a tile sees them. Equal tiles share a program."""
    return tuple(
        (number, profile.within(origin, -_margin(graph), size + _margin(graph)))
        for number, profile in profiles_of(graph, grid)
        if profile.axis == axis
    )


@lru_cache(maxsize=1024)
def _margin(graph: Graph) -> int:
    """A bound on how far from a tile any node is needed."""
    distance: dict[Node, int] = {}
    for node in graph.nodes:
        before = max(map(distance.__getitem__, node.operands), default=0)
        distance[node] = before + max(map(abs, node.offset))
    return max(distance.values())


def _profile(graph: Graph, comparison: Node, axis: int, extent: int) -> Profile | None:
    nodes, margin = needed_for([comparison], graph.nodes), _margin(graph)
    has_floats = any(isinstance(node.format, FloatFormat) for node in nodes)
    is_long = extent > (_MOST_POINTS_IN_FLOATS if has_floats else _MOST_POINTS)
    if is_long or any(node.op in TRANSCENDENTAL for node in nodes):
        return None

    @cache
    def values(node: Node, offset: int) -> NDArray[Any]:
        if node.op is Op.INDEX:
            indices = np.arange(-margin, extent + margin, dtype=np.int32) + offset
            return indices % extent if graph.signature.periodic[axis] else indices
        if node.op is Op.CONSTANT:
            return np.asarray(node.constant, node.format.carrier)
        operands = [values(operand, offset + node.offset[axis]) for operand in node.operands]
        return operands[0] if node.op is Op.SHIFT else perform(node.operation, operands, None)

    truths = values(comparison, 0)
    changes = np.flatnonzero(np.diff(truths)) + 1 - margin
    is_simple = len(changes) <= _MOST_CHANGES + 2  # A periodic axis shows some again.
    return Profile(axis, bool(truths[0]), tuple(changes.tolist())) if is_simple else None


@dataclass(frozen=True)
class TileMasks:
    """The masks of a kernel on one tile, from the `profiles` that it sees along all axes."""

    profiles: Profiles = ()

    @classmethod
    def of(cls, by_axis: Sequence[Hashable]) -> "TileMasks":
        return cls(tuple(entry for own in by_axis if isinstance(own, tuple) for entry in own))

    def known(self, graph: Graph) -> set[Node]:
        """The conditions whose values are known."""
        numbers, known = dict(self.profiles), set[Node]()
        for node in graph.nodes if numbers else ():
            is_logic = node.op in _LOGIC and known.issuperset(node.operands)
            is_constant = node.op is Op.CONSTANT and node.format == BOOL
            if is_logic or is_constant or (node.op in COMPARISONS and node.number in numbers):
                known.add(node)
        return known

    def cells(self, mask: Node, box: Box) -> tuple[list[Box], list[Box]]:
        """The parts of a box on which a known condition is true, and those on which it is false."""
        profiles = dict(self.profiles)

        def comparisons(node: Node, offset: Triple) -> Iterator[tuple[Profile, int]]:
            if node.op in COMPARISONS:
                yield (own := profiles[node.number]), offset[own.axis]
            for operand in node.operands if node.op in _LOGIC else ():
                yield from comparisons(operand, moved(offset, node.offset))

        def holds(node: Node, point: Triple) -> bool:
            if node.op in COMPARISONS:
                return profiles[node.number].at(point[profiles[node.number].axis])
            if node.op is Op.CONSTANT:
                return bool(node.constant)
            truths = (holds(operand, moved(point, node.offset)) for operand in node.operands)
            return not any(truths) if node.op is Op.NOT else (all, any)[node.op is Op.OR](truths)

        cuts = [{low, low + size} for low, size in zip(*box, strict=True)]
        for profile, offset in set(comparisons(mask, (0, 0, 0))):
            own, low, high = cuts[profile.axis], min(cuts[profile.axis]), max(cuts[profile.axis])
            own.update(at - offset for at in profile.changes if low < at - offset < high)
        sides: tuple[list[Box], list[Box]] = [], []
        for spans in product(*(pairwise(sorted(own)) for own in cuts)):
            start, shape = triple(a for a, _ in spans), triple(b - a for a, b in spans)
            sides[not holds(mask, start)].append((start, shape))
        return _merged(sides[0]), _merged(sides[1])


def _merged(cells: list[Box]) -> list[Box]:
    """Join boxes that touch along x, then along y, then along z."""
    for axis in (2, 1, 0):
        by_end: dict[tuple[Triple, Triple], Box] = {}
        for start, shape in sorted(cells):
            face = triple(1 if n == axis else size for n, size in enumerate(shape))
            end = triple(at + shape[n] * (n == axis) for n, at in enumerate(start))
            earlier = by_end.pop((start, face), None)
            by_end[end, face] = hull([earlier, (start, shape)]) if earlier else (start, shape)
        cells = list(by_end.values())
    return cells


def hull(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds these."""
    low = triple(min(start[axis] for start, _ in boxes) for axis in range(3))
    high = (max(start[axis] + shape[axis] for start, shape in boxes) for axis in range(3))
    return low, triple(end - start for start, end in zip(low, high, strict=True))


def volume(boxes: Sequence[Box]) -> int:
    return sum(math.prod(shape) for _, shape in boxes)
