"""How far from an output point each node is needed, and so the halo of each input.

An offset on a computed value means that value's expression at the offset point. Engines therefore
fetch the halos of the inputs once, and compute such values on a rim round their tile too.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved, triple


@dataclass(frozen=True)
class Reach:
    """A box of offsets, from `low` to `high` inclusive."""

    low: Triple = HERE
    high: Triple = HERE

    def __or__(self, other: Reach) -> Reach:
        return Reach(triple(map(min, self.low, other.low)), triple(map(max, self.high, other.high)))

    def moved(self, offset: Triple) -> Reach:
        return Reach(moved(self.low, offset), moved(self.high, offset))

    def seen_by(self, graph: Graph, source: Node) -> Reach:
        """This box, flattened along the axes on which `source` is broadcast."""
        return Reach(graph.offset_into(source, self.low), graph.offset_into(source, self.high))

    @property
    def radius(self) -> Triple:
        return triple(max(-low, high, 0) for low, high in zip(self.low, self.high, strict=True))


@dataclass(frozen=True)
class Halo:
    """The ghost points that a kernel reads before and after each axis of an input."""

    before: Triple = HERE
    after: Triple = HERE
    diagonals: bool = False

    def __bool__(self) -> bool:
        return self.before != HERE or self.after != HERE

    def __or__(self, other: Halo) -> Halo:
        return Halo(
            triple(map(max, self.before, other.before)),
            triple(map(max, self.after, other.after)),
            self.diagonals or other.diagonals,
        )

    def covering(self, reach: Reach) -> Halo:
        diagonals = sum(map(bool, reach.radius)) > 1
        return self | Halo(triple(-low for low in reach.low), reach.high, diagonals)


def resolve(node: Node) -> tuple[Node, Triple]:
    """The input or computed node that `node` reads, and at what offset."""
    return (node.operands[0], node.offset) if node.op is Op.SHIFT else (node, HERE)


@lru_cache(maxsize=256)
def reaches(graph: Graph) -> tuple[dict[Node, Reach], tuple[Halo, ...]]:
    """The box on which each varying node must be computed, and each input's halo."""
    boxes: dict[Node, Reach] = {}
    halos = [Halo()] * len(graph.signature.arrays)

    def need(operand: Node, box: Reach) -> None:
        source, offset = resolve(operand)
        box = box.moved(offset).seen_by(graph, source)
        if source.op is Op.INPUT:
            halos[source.slot] = halos[source.slot].covering(box)
        elif source.varying:
            boxes[source] = boxes.get(source, box) | box

    for output in graph.outputs:
        need(output, Reach())
    for node in reversed(graph.nodes):
        if node in boxes:
            for operand in node.operands:
                need(operand, boxes[node])
    return boxes, tuple(halos)
