"""Compiling each kernel on one rank for all, which saves time where ranks share processors."""

from collections import defaultdict
from collections.abc import Iterable

from emu.ir.fingerprints import graph_digest
from emu.mpi.world import RankError, World
from precision.kernel.compiled import CompiledKernel


def compile_together(world: World, kernels: Iterable[CompiledKernel]) -> None:
    """Only like processors share code, and none that holds the addresses of a profiler's probes."""
    plain = [each for each in kernels if not each.graph.has_probes]
    digests = [graph_digest(each.graph) for each in plain]
    lacking = {
        (number, graph_digest(kernel.graph), kernel.check, kernel.target): kernel
        for number, kernel in enumerate(dict.fromkeys(plain))
        if kernel.function is None
    }
    wanting = defaultdict(list)
    for rank, (theirs, keys) in enumerate(world.everyones((digests, list(lacking)))):
        if theirs != digests:
            raise RankError(
                "The ranks recorded different kernels. Every rank must make the same device calls, "
                "with the same constants; emu.index tells a kernel where it is."
            )
        for key in keys:
            wanting[key].append(rank)
    if not wanting:
        return
    own = [key for key, ranks in wanting.items() if ranks[key[0] % len(ranks)] == world.rank]
    codes = world.everywhere("compile", lambda: {key: lacking[key].compile().code for key in own})
    for part in world.everyones(codes):
        for key in part.keys() & lacking.keys():
            lacking[key].compile(part[key])
