"""Giving gathers and scatters the displacements that a run has measured."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from emu.ir.lookups import Displacements, Lookup
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.passes.rewriting import rewrite


def with_displacements(
    statements: Sequence[Statement], measured: Mapping[Variable, Displacements]
) -> tuple[Statement, ...]:
    """`measured` is by each lookup's result. Statements without any stay the objects they were."""

    def rule(statement: Statement) -> list[Statement]:
        if isinstance(statement, Lookup) and statement.writes[0] in measured:
            return [replace(statement, displacements=measured[statement.writes[0]])]
        return [statement]

    return tuple(
        rewrite(Program((statement,)), rule).statements[0]
        if any(inner.awaits_values for inner in walk([statement]))
        else statement
        for statement in statements
    )
