"""Compiling each kernel on one rank for all, which saves time where ranks share processors."""

from collections import defaultdict
from collections.abc import Iterable

from emu.host.fingerprints import graph_digest
from emu.ranks.world import World
from precision.kernel.compiled import CompiledKernel
from precision.simd.jit import host_target


def compile_together(world: World, kernels: Iterable[CompiledKernel]) -> None:
    """Only like processors share code, and none that holds the addresses of a profiler's probes."""
    lacking = {
        (number, graph_digest(kernel.graph), host_target()): kernel
        for number, kernel in enumerate(dict.fromkeys(kernels))
        if kernel.function is None and not kernel.graph.has_probes
    }
    wanting = defaultdict(list)
    for rank, keys in enumerate(world.everyones(list(lacking))):
        for key in keys:
            wanting[key].append(rank)
    if not wanting:
        return
    own = [key for key, ranks in wanting.items() if ranks[key[0] % len(ranks)] == world.rank]
    codes = world.everywhere("compile", lambda: {key: lacking[key].compile().code for key in own})
    for part in world.everyones(codes):
        for key in part.keys() & lacking.keys():
            lacking[key].compile(part[key])
