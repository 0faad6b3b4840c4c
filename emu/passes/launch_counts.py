"""Giving an optimised program the random bits of the one that it came from.

They are keyed on the count of launches so far. Statements that draw are neither removed nor
reordered, so it is enough to correct that count before each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from emu.ir.operations import Repeat, Skip
from emu.ir.statement import Statement


def with_counts_of(
    original: Sequence[Statement], optimised: Sequence[Statement]
) -> tuple[Statement, ...]:
    if not any(statement.draws for statement in original):
        return tuple(optimised)
    return tuple(_corrected(original, optimised))


def _corrected(
    original: Sequence[Statement], optimised: Sequence[Statement]
) -> Iterator[Statement]:
    """The statements, with skips. A whole block counts as many launches as the original's."""
    twins, owed = iter(original), 0
    for statement in optimised:
        if not statement.is_counted:
            owed -= statement.launches
            yield statement
            continue
        while not (twin := next(twins)).is_counted:
            owed += twin.launches
        if owed:
            yield Skip((), (), owed)
        if isinstance(statement, Repeat):
            statement = replace(statement, body=tuple(_corrected(twin.nested, statement.body)))
        owed = 0
        yield statement
    if owed := owed + sum(twin.launches for twin in twins):
        yield Skip((), (), owed)
