"""Pass: join a loop to the one before it, if it only goes on where that stopped.

So a run takes the same cycles wherever it paused, as it does to save itself.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from emu.ir.operations import Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.rewriting import Target, rewrite_blocks


def join_loops(program: Program, target: Target) -> Program:
    return rewrite_blocks(program, _joined)


def _joined(statements: Sequence[Statement], kept: Collection[Variable]) -> list[Statement]:
    readers = Counter(variable for statement in statements for variable in statement.reads)
    readers.update(kept)
    block: list[Statement] = []
    for loop in statements:
        last = block[-1] if block else None
        if (
            isinstance(last, Repeat)
            and isinstance(loop, Repeat)
            and _continues(last, loop, readers)
        ):
            block[-1] = replace(last, count=last.count + loop.count, writes=loop.writes)
        else:
            block.append(loop)
    return block


def _continues(first: Repeat, second: Repeat, readers: Counter[Variable]) -> bool:
    if second.initial != first.writes or second.start != first.start + first.count:
        return False
    if any(readers[variable] > 1 for variable in first.writes):
        return False
    is_plain = not any(
        loop.stop or any(s.nested or s.is_transfer for s in loop.body) for loop in (first, second)
    )
    return is_plain and _form(first) == _form(second)


def _form(loop: Repeat) -> Hashable:
    """A value that is equal for loops whose passes do the same."""
    inside = [loop.step, *loop.carried, *(v for inner in loop.body for v in inner.writes)]
    numbers: dict[Variable, Hashable] = {variable: n for n, variable in enumerate(inside)}

    def named(variables: Sequence[Variable]) -> Hashable:
        return tuple(numbers.get(variable, variable) for variable in variables)

    return named(loop.returned), *((inner.identity, named(inner.reads)) for inner in loop.body)
