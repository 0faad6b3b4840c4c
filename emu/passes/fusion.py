"""Pass: fuse each kernel into the first that reads its results, if that is at the same points.

Operators thus become one kernel, whose intermediate values need no arrays. A kernel whose results
are read at an offset stays apart, since it would be computed on a rim too; a schedule may fuse it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TypeGuard

from emu.ir.operations import Apply
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.kernel_edits import fused
from emu.passes.rewriting import Target, rewrite_blocks
from precision.kernel.reach import reaches

_MOST_NODES = 128  # Calls of one kernel share its code, and a long fused one would be new code.


def fuse_kernels(program: Program, target: Target) -> Program:
    return rewrite_blocks(program, fused_block)


def obstacle(first: Apply, second: Apply) -> str | None:
    """Why two kernels cannot be one, wherever they stand and whatever they read."""
    if first.draws or second.draws:
        return "random bits are keyed on the kernel that draws them"
    if first.writes[0].grid != second.writes[0].grid:
        return "they have different grids"
    if any(any(variable.roots) for variable in (*first.writes, *second.writes)):
        return "a result is on some cores only"
    graphs = first.on_cores, second.on_cores
    if graphs[0].signature.periodic != graphs[1].signature.periodic and all(
        graph.index_axes for graph in graphs
    ):
        return "their indices wrap round different edges"
    return None


def _is_kernel(statement: Statement) -> TypeGuard[Apply]:
    return isinstance(statement, Apply)


def fused_block(
    statements: Sequence[Statement],
    kept: Collection[Variable],
    may_fuse: Callable[[Statement], TypeGuard[Apply]] = _is_kernel,
) -> list[Statement]:
    readers = Counter(variable for statement in statements for variable in set(statement.reads))
    readers.update(kept)
    block = dict[int, Statement]()
    unread: dict[Variable, int] = {}  # The results of kernels that nothing has read yet.
    for place, statement in enumerate(statements):
        reads = set(statement.reads)
        for earlier in sorted({unread[v] for v in reads if v in unread}, reverse=True):
            producer = block[earlier]
            for variable in producer.writes:
                del unread[variable]
            if may_fuse(producer) and may_fuse(statement) and _pays(producer, statement):
                wanted = {v for v in producer.writes if readers[v] > (v in reads)}
                statement = fused(producer, statement, wanted)
                del block[earlier]
        readers.subtract(reads)
        block[place] = statement
        unread.update(dict.fromkeys(statement.writes if _is_kernel(statement) else (), place))
    return list(block.values())


def _pays(producer: Apply, consumer: Apply) -> bool:
    if len(producer.on_cores.nodes) + len(consumer.on_cores.nodes) > _MOST_NODES:
        return False
    halos = zip(consumer.reads, reaches(consumer.on_cores)[1], strict=True)
    at_offsets = any(halo and variable in producer.writes for variable, halo in halos)
    return not at_offsets and obstacle(producer, consumer) is None
