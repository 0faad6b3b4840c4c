"""Pass: remove each plain copy, and each statement that repeats an earlier one."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.rewriting import Target
from precision.kernel.graph import Op


def remove_common_work(program: Program, target: Target) -> Program:
    """A statement that writes one of the program's outputs stays."""
    names: dict[Variable, Variable] = {}

    def block(
        statements: Sequence[Statement], outer: dict[Hashable, Statement]
    ) -> Iterator[Statement]:
        seen = dict(outer)
        for statement in statements:
            if isinstance(statement, Repeat):
                statement = replace(statement, body=tuple(block(statement.body, seen)))
                yield statement.renamed(names)
                continue
            if not names.keys().isdisjoint(statement.reads):
                statement = statement.renamed(names)
            equal: Sequence[Variable] = statement.writes
            if not statement.is_pinned and program.outputs.isdisjoint(statement.writes):
                key = statement.identity, statement.reads
                equal = _copied(statement) or seen.setdefault(key, statement).writes
            if equal is statement.writes:
                yield statement
            else:
                names.update(zip(statement.writes, equal, strict=True))

    return replace(program, statements=tuple(block(program.statements, {})))


def _copied(statement: Statement) -> list[Variable]:
    """The operands that a kernel's results are, if it does nothing else."""
    if not isinstance(statement, Apply):
        return []
    if any(node.op is not Op.INPUT for node in statement.on_cores.outputs):
        return []
    sources = [statement.reads[node.slot] for node in statement.on_cores.outputs]
    pairs = zip(sources, statement.writes, strict=True)
    return sources if all(source.type == result.type for source, result in pairs) else []
