"""Cutting a kernel where it reads a computed value at an offset.

Such a value is either computed again on a rim round each tile, or sent by the neighbour that has
it. On a small tile the rim is most of the work. Both give the same bits if the grid is periodic.
"""

from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from emu.ir.boundaries import Boundary, Edge
from precision.kernel.editing import is_periodic, position_axes, shifted_axes, subgraph, users_of
from precision.kernel.graph import Graph, Node, Op
from precision.kernel.reach import Halo, reaches


class Stage(NamedTuple):
    """A part of a kernel. It reads the kernel's inputs, and then all earlier stages' results.

    `ghosts` are those that later stages read of each result. The last stage has the kernel's own.
    """

    graph: Graph
    ghosts: tuple[Halo, ...]


def levels_of(graph: Graph) -> dict[Node, int]:
    """By node: how many times it has read a computed value at an offset, one after another.

    What depends on the position alone, or is the same at every point, does not count.
    """
    levels, anywhere = dict[Node, int](), position_axes(graph)
    for node in graph.nodes:
        levels[node] = max(map(levels.__getitem__, node.operands), default=0)
        if node.op is Op.SHIFT and node.operands[0].op is not Op.INPUT and node not in anywhere:
            levels[node] += 1
    return levels


def handed_on(graph: Graph, level: int) -> list[Node]:
    """The values of one level that later levels read."""
    levels, users, anywhere = levels_of(graph), users_of(graph), position_axes(graph)
    return [
        node
        for node in graph.nodes
        if levels[node] == level and node.varying and node not in anywhere
        if node.op not in (Op.INPUT, Op.SHIFT) and _is_read_later(node, level, levels, users)
    ]


def _is_read_later(
    node: Node, level: int, levels: dict[Node, int], users: dict[Node, list[Node | None]]
) -> bool:
    return any(user is None or levels[user] > level for user in users[node])


@lru_cache(maxsize=256)
def stages_of(graph: Graph, boundaries: tuple[tuple[Boundary, ...], ...]) -> tuple[Stage, ...]:
    """A kernel's stages. There are none if it has no rims, or must compute them."""
    last = max(levels_of(graph).values(), default=0)
    wrapping = [[own[axis].edge is Edge.PERIODIC for own in boundaries] for axis in range(3)]
    if not last or not all(is_periodic(graph, wrapping[n], n) for n in shifted_axes(graph.nodes)):
        return ()
    graphs, given = list[Graph](), list[Node]()
    for level in range(last):
        results = handed_on(graph, level)
        graphs.append(subgraph(graph, results, given))
        given += results
    graphs.append(subgraph(graph, graph.outputs, given))
    halos, own = [reaches(part)[1] for part in graphs], reaches(graph)[1]
    ghosts = [
        reduce(or_, (part[slot] for part in halos if slot < len(part)))
        for slot in range(len(halos[-1]))
    ]
    wider = (whole | part for whole, part in zip(own, ghosts, strict=False))
    if any((a.before, a.after) != (b.before, b.after) for a, b in zip(wider, own, strict=True)):
        return ()  # Offsets that cancel: the input has no room for that stage's halo.
    ends = [*map(len, halos), len(ghosts)]
    return tuple(Stage(part, tuple(ghosts[ends[n] : ends[n + 1]])) for n, part in enumerate(graphs))
