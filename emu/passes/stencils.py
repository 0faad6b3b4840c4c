"""Pass: put linear stencils on the matrix engine, if the machine is set to do so."""

from dataclasses import replace

from emu.ir.operations import Apply
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.rewriting import Target, rewrite
from precision.kernel.graph import Graph
from precision.kernel.linear import on_matrix_engine


def map_stencils(program: Program, target: Target) -> Program:
    def rule(statement: Statement) -> list[Statement]:
        if isinstance(statement, Apply):
            return [replace(statement, graph=mapped(statement.graph, target))]
        return [statement]

    return program if target.stencil_phases is None else rewrite(program, rule)


def mapped(graph: Graph, target: Target) -> Graph:
    """The graph for the matrix engine, or the same one if it stays off that."""
    phases = target.stencil_phases
    return graph if phases is None else on_matrix_engine(graph, phases)
