"""Pass, for the host: have a stencil's loop take several steps in one sweep over memory.

It pays where a step would wait: for memory, or for the other ranks, which then exchange a deeper
halo less often. No bit depends on it.
"""

import math
from dataclasses import fields

from emu.ir.boundaries import Edge
from emu.ir.host_operations import FusedSteps, TimeTiledRepeat
from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.mpi.decomposition import Decomposition
from emu.passes.rewriting import rewrite
from precision import exact
from precision.formats import F32, F64, Arithmetic
from precision.kernel.codegen import marching_axis
from precision.kernel.graph import Graph, Triple
from precision.kernel.screening import screened
from precision.kernel.stages import cut_stages, input_radius
from precision.kernel.unroll import Unrolling, Wall, keeps_non_finite, unrolled

_STEPS = (8, 4, 2)
_LIGHT_FLOPS = 32  # A point and step. Such a kernel always waits, and compiles at once.
_MOST_FLOPS = 400  # A point, in all the steps of a pass. Compiling more would take a second.
_CACHE_BYTES = 32 << 20
_MOST_RING_BYTES = 4 << 20
_POINTS_PER_GHOST = 32  # Each step computes on the rim that the later ones need.
# Between ranks a thicker rim pays, in a loop that is long enough to repay compiling.
_POINTS_PER_SHARED_GHOST = 4
_LONG_LOOP = 1000
_NATIVE = {None, Arithmetic(F32), Arithmetic(F64)}


def tile_loops_in_time(program: Program, ranks: Decomposition) -> Program:
    def rule(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Repeat) or not (fused := _fused_steps(loop, ranks)):
            return [loop]
        own = {field.name: getattr(loop, field.name) for field in fields(loop) if field.init}
        return [TimeTiledRepeat(**own, fused=fused)]

    return rewrite(program, rule)


def _fused_steps(loop: Repeat, ranks: Decomposition) -> FusedSteps | None:
    """Several of a loop's steps as one, or None if they are best taken singly. Ranks agree."""
    if loop.stop is not None or len(loop.body) != 1 or not isinstance(body := loop.body[0], Apply):
        return None
    slots = state_slots(loop, body)
    if slots is None or not _is_plain(body.graph) or not keeps_non_finite(body.graph, slots):
        return None
    radius = input_radius(body.graph, cut_stages(body.graph))
    walls = walls_of(body, body.graph, slots, radius)
    if walls is None or not any(radius) or (count := _best_count(loop, body, radius, ranks)) == 1:
        return None
    unrolling = Unrolling(slots, walls, count)
    graph = unrolled(body.graph, unrolling)
    return FusedSteps(
        body.reads, body.writes, graph, body.numbers, single=body, unrolling=unrolling
    )


def _best_count(loop: Repeat, body: Apply, radius: Triple, ranks: Decomposition) -> int:
    graph, march = body.graph, marching_axis(body.graph)
    block = [ranks.split(body.writes[0].grid, axis).smallest for axis in range(3)]
    state_bytes = math.prod(block) * sum(v.format.carrier.itemsize for v in body.writes)
    ring_bytes = (2 * radius[march] + 2) * state_bytes // max(1, block[march])
    is_shared = math.prod(ranks.ranks) > 1 and loop.count >= _LONG_LOOP
    is_light = graph.flops_per_point <= _LIGHT_FLOPS
    if not (is_light or is_shared or 2 * state_bytes > _CACHE_BYTES):
        return 1
    thickness = _POINTS_PER_SHARED_GHOST if is_shared else _POINTS_PER_GHOST
    most = min(
        loop.count,
        _MOST_FLOPS // max(1, graph.flops_per_point),
        1 + _MOST_RING_BYTES // max(1, ring_bytes),
        *(n // (thickness * r) for n, r in zip(block, radius, strict=True) if thickness * r),
    )
    return next((steps for steps in _STEPS if steps <= most), 1)


def state_slots(loop: Repeat, body: Apply) -> tuple[int, ...] | None:
    """The input that each output becomes, if they pair off."""
    becomes = dict(zip(loop.returned, loop.carried, strict=True))
    if len(becomes) < len(loop.carried) or becomes.keys() != set(body.writes):
        return None
    if loop.step in body.reads or any(body.reads.count(v) != 1 for v in loop.carried):
        return None
    return tuple(body.reads.index(becomes[v]) for v in body.writes)


def _is_plain(graph: Graph) -> bool:
    return (
        all(node.operation.arithmetic in _NATIVE for node in graph.nodes)
        and all(node.varying for node in graph.outputs)
        and not graph.draws
        and not screened(graph).alarms
        and all(array.beyond is None for array in graph.signature.arrays)
    )


def walls_of(
    body: Apply, graph: Graph, slots: tuple[int, ...], radius: Triple
) -> tuple[Wall, ...] | None:
    """The fixed boundaries. None unless each axis is periodic, or fixed for all of the state."""
    state, walls = [body.reads[slot] for slot in slots], []
    for axis in (axis for axis in range(3) if radius[axis]):
        wraps = graph.signature.periodic[axis]
        edges = {v.boundaries[axis].edge for v in body.reads if v.grid[axis] > 1}
        if not wraps and all(v.boundaries[axis].edge is Edge.FIXED for v in state):
            values = (exact.literal(v.boundaries[axis].value, v.format) for v in state)
            walls.append(Wall(axis, state[0].grid[axis], tuple(values)))
        elif edges != {Edge.PERIODIC} or (axis in graph.index_axes and not wraps):
            return None
    return tuple(walls)
