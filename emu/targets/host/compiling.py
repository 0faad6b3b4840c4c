"""Compiling each kernel on one rank for all, which saves time where ranks share processors."""

from collections import defaultdict
from collections.abc import Iterable

from emu.ir.fingerprints import graph_digest
from emu.mpi.world import RankError, World
from precision.kernel.compiled import CompiledKernel


def compile_together(world: World, kernels: Iterable[CompiledKernel]) -> None:
    """Only like processors share code, and none that holds the addresses of a profiler's probes."""
    plain = [kernel for kernel in kernels if not kernel.graph.has_probes]
    digests = [graph_digest(kernel.graph) for kernel in plain]
    uncompiled = {
        (number, graph_digest(kernel.graph), kernel.check, kernel.target): kernel
        for number, kernel in enumerate(dict.fromkeys(plain))
        if kernel.function is None
    }
    needed_by = defaultdict(list)
    for rank, (theirs, keys) in enumerate(world.everyones((digests, list(uncompiled)))):
        if theirs != digests:
            raise RankError(
                "The ranks recorded different kernels. Every rank must make the same device calls, "
                "with the same constants; emu.index tells a kernel where it is."
            )
        for key in keys:
            needed_by[key].append(rank)
    if not needed_by:
        return
    own = [key for key, ranks in needed_by.items() if ranks[key[0] % len(ranks)] == world.rank]
    codes = world.everywhere(
        "compile", lambda: {key: uncompiled[key].compile().code for key in own}
    )
    for part in world.everyones(codes):
        for key in part.keys() & uncompiled.keys():
            uncompiled[key].compile(part[key])
