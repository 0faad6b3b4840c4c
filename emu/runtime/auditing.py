"""Checking a run of the cycle engine, by doing it again in the fast engine, which has its bits.

The cores see an infinity or a NaN that is stored. They cannot see one that a kernel hides, nor a
wrapped integer, unless they compute more than the machine would.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from emu.ir.operations import Load, Repeat, Store
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.plan.masks import profiles_of
from emu.plan.placement import Placement
from emu.targets.host.executor import Executor
from emu.targets.host.faults import has_infinite_halos, may_overflow_unseen


def needs_audit(statements: Sequence[Statement], check: bool) -> bool:
    """Whether they may hide a fault, or have values that decide a loop's end or any traffic."""
    return any(
        statement.stop is not None
        if isinstance(statement, Repeat)
        else statement.is_check
        or statement.awaits_values
        or (check and may_overflow_unseen(statement))
        for statement in walk(statements)
    )


def can_be_scouted(statements: Sequence[Statement]) -> bool:
    """Whether the fast engine should go first, to measure the traffic that the cores are to carry.

    It leaves out the stores, so it cannot if a load comes after one, and may depend on it.
    """
    has_stored = False
    for statement in statements:
        inside = list(walk([statement]))
        has_stored |= any(isinstance(inner, Store) for inner in inside)
        if has_stored and any(isinstance(x, Load) and not x.is_constant for x in inside):
            return False
    return any(statement.awaits_values or statement.is_check for statement in walk(statements))


def misleads_checks(
    recorded: Sequence[Statement], optimised: Sequence[Statement], placement: Placement
) -> bool:
    """Whether the cores could meet a fault that the program has not, or miss one that it has.

    A kernel may discard an infinite boundary, or what it computes outside a mask or a window. The
    optimiser may have removed the work that overflows.
    """
    before, after = ([(s.name, s.on_cores) for s in walk(side)] for side in (recorded, optimised))
    masks = (profiles_of(s.on_cores, s.writes[0].grid) for s in walk(optimised) if s.on_cores)
    is_changed = before != after or (placement.optimized and any(masks))
    return is_changed or any(map(has_infinite_halos, walk(recorded)))


class Auditor(Executor):
    """Repeats statements with no effect on the host: loads are given their values again."""

    keeps_loops = False

    def __init__(self, audited: Executor, inputs: Sequence[Variable]) -> None:
        """Made before the `audited` executor runs the statements, which read these `inputs`."""
        share = audited._share
        super().__init__(share.world, share.ranks, share.placement, audited._seed, audited._check)
        self.launches, self._audited = audited.launches, audited
        self.loops = replace(audited.loops, trips=defaultdict(list))  # The cores count those.
        self._loaded: deque[NDArray[Any]] = deque()
        self.memory.copy_from(audited.memory, inputs)

    def witness(self, load: Load) -> None:
        """Keep what the audited executor has just loaded."""
        self._loaded.extend(self._audited.memory.blocks[x].values.copy() for x in load.writes)

    def _transfer(self, statement: Load | Store) -> None:
        self._agree("transfer")
        for variable in statement.writes:
            self.memory.allocate(variable).values[...] = self._loaded.popleft()


class Scout(Auditor):
    """An auditor that goes first. It does the loads, and keeps their values for the other run."""

    def hand_over(self, load: Load) -> None:
        for variable in load.writes:
            self._audited.memory.allocate(variable).values[...] = self._loaded.popleft()

    def _transfer(self, statement: Load | Store) -> None:
        if isinstance(statement, Load):
            Executor._transfer(self, statement)
            self._loaded.extend(self.memory.blocks[x].values.copy() for x in statement.writes)
