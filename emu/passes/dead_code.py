"""Pass: remove the statements, and the results of kernels, that nothing needs."""

from collections.abc import Collection, Sequence

from emu.ir.operations import Apply
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.passes.kernel_edits import only_writing
from emu.passes.rewriting import Target, rewrite_blocks
from precision.kernel.graph import SourceLine


def remove_dead_code(program: Program, target: Target) -> Program:
    return rewrite_blocks(program, live_statements)


def live_statements(statements: Sequence[Statement], kept: Collection[Variable]) -> list[Statement]:
    """A loop always stays: whoever records one wants its time."""
    needed, live = set(kept), []
    for statement in reversed(statements):
        if not (statement.is_pinned or statement.nested):
            if needed.isdisjoint(statement.writes):
                continue
            if isinstance(statement, Apply):
                statement = only_writing(statement, needed)
        needed.update(statement.reads)
        live.append(statement)
    return live[::-1]


def dead_lines(program: Program) -> list[SourceLine]:
    """The user's lines of which no statement is needed."""
    before, after = (
        dict.fromkeys(statement.line for statement in walk(own.statements))
        for own in (program, remove_dead_code(program, Target()))
    )
    return [line for line in before if line and line not in after]


def results_of(statements: Sequence[Statement], held: Collection[Variable]) -> frozenset[Variable]:
    """The variables that a whole program is for, besides those that it stores.

    They are the ones that it does not read itself, and that the user `held` at its end. What comes
    after all that is held or stored can only be there to be timed, so its results count too.
    """
    read = {variable for statement in statements for variable in statement.reads}
    results, is_trailing = set[Variable](), True
    for statement in reversed(statements):
        unread = [variable for variable in statement.writes if variable not in read]
        own = [variable for variable in unread if variable in held]
        results.update(unread if is_trailing and len(unread) == len(statement.writes) else own)
        is_store = statement.is_transfer and not statement.writes
        is_trailing = is_trailing and not (is_store or (own and not statement.is_transfer))
    return frozenset(results)
