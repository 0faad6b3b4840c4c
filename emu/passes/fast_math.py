"""Pass, with `--fast-math`: fuse the user's operators, and rewrite kernels, changing bits.

It comes before the passes that write kernels of their own, whose exact sums must stay as they are.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeGuard

from emu.ir.callers import is_ours
from emu.ir.operations import Apply
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.fusion import fused_block
from emu.passes.rewriting import Target, rewrite_blocks
from precision.formats import F32X2, F64
from precision.kernel import transcendentals
from precision.kernel.editing import GraphEditor
from precision.kernel.fast_math import with_fast_math
from precision.kernel.graph import Graph, Node, SourceLine


def relax_arithmetic(program: Program, target: Target) -> Program:
    emulated = {F32X2} if target.is_host else {F32X2, F64}

    def is_plain(statement: Statement) -> TypeGuard[Apply]:
        if not isinstance(statement, Apply) or statement.is_conversion:
            return False
        formats = (node.format for node in statement.graph.nodes)
        return not statement.graph.signature.minds_its_range and emulated.isdisjoint(formats)

    def rule(statements: Sequence[Statement], kept: Collection[Variable]) -> list[Statement]:
        written = [
            replace(s, graph=_as_written(s.graph, s.line)) if is_plain(s) else s for s in statements
        ]
        block = fused_block(written, kept, is_plain)
        return [replace(s, graph=_relaxed(s.graph)) if is_plain(s) else s for s in block]

    return rewrite_blocks(program, rule) if target.fast_math else program


@lru_cache(maxsize=1024)
def _as_written(graph: Graph, line: SourceLine | None) -> Graph:
    """With its functions whole. An operator's nodes get the user's line, for a fault's message."""
    written, editor, copies = graph.as_written[0], GraphEditor(), dict[Node, Node]()
    for node in written.nodes:
        own = replace(node, source=line) if line and is_ours(node.source.file) else node
        copies[node] = editor.copy(own, copies)
    return editor.finish(graph.name, graph.signature, [copies[node] for node in written.outputs])


@lru_cache(maxsize=1024)
def _relaxed(graph: Graph) -> Graph:
    return transcendentals.expand(with_fast_math(graph))
