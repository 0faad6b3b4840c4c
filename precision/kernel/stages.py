"""Cutting a graph into stages, at the computed values that are read at an offset."""

from dataclasses import dataclass

from precision.kernel.graph import HERE, Graph, Node, Op, Triple
from precision.kernel.reach import Reach, resolve


@dataclass(frozen=True)
class Stage:
    """One loop: it reads `loads`, computes `nodes` in registers and stores `results`."""

    results: tuple[Node, ...]
    nodes: tuple[Node, ...]
    loads: frozenset[tuple[Node, Triple]]
    reach: Reach


def slices_kept(stages: list[Stage], node: Node, axis: int) -> int:
    """How many of a stored node's slices are still wanted, when stages march along `axis`."""
    newest = next(stage.reach.high[axis] for stage in stages if node in stage.results)
    oldest = min(
        stage.reach.high[axis] + offset[axis]
        for stage in stages
        for source, offset in stage.loads
        if source is node
    )
    return newest - oldest + 1


def cut_stages(graph: Graph) -> list[Stage]:
    """The stages in the order that they run. The last one's results are the outputs."""
    depth: dict[Node, int] = {}
    stored: dict[Node, int] = {}
    for node in graph.nodes:
        depth[node] = max((depth[each] for each in node.operands), default=0)
        if node.op is Op.SHIFT and node.operands[0].op is not Op.INPUT:
            stored[node.operands[0]] = depth[node]
            depth[node] += 1

    stages: list[Stage] = []
    needed: dict[int, Reach] = {}
    last = max(stored.values(), default=-1) + 1
    for level in reversed(range(last + 1)):
        results = [node for node in stored if stored[node] == level]
        earlier = {node for node in stored if stored[node] < level}
        reach = Reach() if level == last else needed[level]
        stage = _stage(graph, graph.outputs if level == last else tuple(results), earlier, reach)
        for source, offset in stage.loads:
            if source in earlier:
                box = reach.moved(offset)
                needed[stored[source]] = needed.get(stored[source], box) | box
        stages.insert(0, stage)
    return stages


def input_radius(graph: Graph, stages: list[Stage]) -> Triple:
    """How far the stages read beyond a block. Stages share loops, so this may exceed the halo."""
    total = Reach()
    for stage in stages:
        total |= stage.reach
        for source, offset in stage.loads:
            total |= stage.reach.moved(offset).seen_by(graph, source)
    return total.radius


def overwritable_inputs(graph: Graph, stages: list[Stage]) -> frozenset[int]:
    """The inputs that are read only at the point being written, so an output may replace them."""
    read_elsewhere = {
        source.slot
        for stage in stages
        for source, offset in stage.loads
        if source.op is Op.INPUT and (offset != HERE or stage is not stages[-1])
    }
    return frozenset(range(len(graph.signature.arrays))) - read_elsewhere


def _stage(graph: Graph, results: tuple[Node, ...], earlier: set[Node], reach: Reach) -> Stage:
    wanted, nodes, loads = set(results), [], set()
    for node in reversed(graph.nodes):
        if node not in wanted or not node.varying:
            continue
        if node.op in (Op.INPUT, Op.SHIFT) or node in earlier:
            loads.add(resolve(node))
        else:
            nodes.append(node)
            wanted.update(node.operands)
    return Stage(results, tuple(reversed(nodes)), frozenset(loads), reach)
