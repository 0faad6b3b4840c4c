"""Pass: simplify each kernel's graph, and make constants of the positions that it is given.

A position, such as a source's, becomes a constant only if all calls of the kernel give the same.
The planner then knows in advance on which points the kernel's conditions hold.
"""

from collections import defaultdict

from emu.ir.operations import Apply
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.passes.kernel_edits import with_graph
from emu.passes.rewriting import Target, rewrite
from precision.kernel.graph import Graph
from precision.kernel.simplifying import position_parameters, simplified, with_constants


def simplify_kernels(program: Program, target: Target) -> Program:
    given = defaultdict[tuple[Graph, int], set[str]](set)
    for kernel in (
        statement for statement in walk(program.statements) if isinstance(statement, Apply)
    ):
        for slot in position_parameters(kernel.on_cores):
            given[kernel.on_cores, slot].add(float(kernel.numbers[slot]).hex())

    def rule(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Apply):
            return [statement]
        graph = statement.on_cores
        slots = sorted(slot for slot in position_parameters(graph) if len(given[graph, slot]) == 1)
        if slots:
            graph = with_constants(graph, tuple((slot, min(given[graph, slot])) for slot in slots))
        graph = simplified(graph)
        return [statement if graph is statement.on_cores else with_graph(statement, graph)]

    return rewrite(program, rule)
