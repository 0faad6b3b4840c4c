"""What a graph or a loop computes, as numbers that are the same in every process."""

import zlib
from functools import lru_cache

import numpy as np

from emu.host.memory import Memory
from emu.program import Apply, Repeat, Variable, walk
from emu.ranks.world import World
from precision.kernel.graph import Graph


def fingerprint(world: World, loop: Repeat, memory: Memory) -> list[int]:
    """Before the loop runs."""
    inputs = (*loop.carried, *loop.captured)
    parts = world.everyones([_sum_of_bits(each, memory) for each in inputs])
    return [_of_program(loop), *(sum(each) % 2**64 for each in zip(*parts, strict=True))]


@lru_cache(maxsize=256)
def graph_digest(graph: Graph) -> int:
    nodes = [
        (x.operation, x.slot, x.constant, x.offset, [each.number for each in x.operands])
        for x in graph.nodes
    ]
    given, outputs = graph.signature, [each.number for each in graph.outputs]
    return zlib.crc32(repr((given.arrays, given.ndim, given.periodic, nodes, outputs)).encode())


def _of_program(loop: Repeat) -> int:
    described: list[object] = []
    for each in walk([loop]):
        described += [type(each).__name__, [(x.format.name, x.shape) for x in each.writes]]
        if isinstance(each, Repeat):
            described += [each.start, each.count]
        if isinstance(each, Apply):
            described += [list(map(float, each.numbers)), [x.boundaries for x in each.reads]]
            described.append(graph_digest(each.graph))
    return zlib.crc32(repr(described).encode())


def _sum_of_bits(variable: Variable, memory: Memory) -> int:
    """Each point is weighted by its place."""
    if not memory.ranks.holds_first_copy(variable.grid):
        return 0
    values, origin = memory.blocks[variable].values, memory.ranks.region(variable.grid).origin
    bits, total = values.view(f"u{values.itemsize}"), 0
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        weights = 2 * np.arange(origin[axis], origin[axis] + bits.shape[axis], dtype=np.uint64) + 1
        total += int(bits.sum(others, np.uint64) @ weights)
    return total
