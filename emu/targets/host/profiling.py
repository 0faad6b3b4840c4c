"""Running a program with its shadows, and giving its profile."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from emu.ir.callers import Caller
from emu.ir.operations import Apply, Statement
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.passes.shadows import Measuring, Shadowing, is_float
from emu.plan.placement import Placement
from emu.targets.host.executor import Executor
from precision.kernel.compiled import CompiledKernel, compile_kernel
from precision.profiling.findings import MOST_MAPS, ErrorMap, Profile, coarse_errors
from precision.profiling.ledger import Account, Ledger


class ProfilingExecutor(Executor):
    """An extra statement is not checked, and is not counted for random numbers."""

    replays = False

    def __init__(
        self,
        world: World,
        ranks: Decomposition,
        placement: Placement | None,
        seed: int,
        check: bool,
        callers: Mapping[Statement, Caller],
    ) -> None:
        super().__init__(world, ranks, placement, seed, check)
        self._ledger = Ledger()
        self._shadowing = Shadowing(ranks, callers, self._ledger)
        self._maps: list[ErrorMap] = []
        self._is_extra = False

    def run(self, statements: Sequence[Statement], kept: Collection[Variable]) -> None:
        followed = self._shadowing.rewritten(statements)
        super().run(followed, self._with_shadows(kept))
        self._note_maps(kept)

    def keep_only(self, kept: Collection[Variable]) -> None:
        super().keep_only(self._with_shadows(kept))

    def profile(self) -> Profile:
        """Of all ranks, which must all ask."""
        accounts, maps = zip(
            *self.world.everyones((self._ledger.account(), self._maps)), strict=True
        )
        profile = Profile.of(reduce(Account.merged, accounts))
        for parts in zip(*maps, strict=True):
            profile.maps.append(replace(parts[0], errors=np.max([x.errors for x in parts], 0)))
        return profile

    def _with_shadows(self, kept: Collection[Variable]) -> set[Variable]:
        shadows = self._shadowing.shadows
        return {*kept, *(shadows[each] for each in kept if each in shadows)}

    def _note_maps(self, kept: Collection[Variable]) -> None:
        """Of the largest arrays that have been computed, and are still wanted."""
        found = [
            x
            for x in self._shadowing.names
            if x in kept and x in self.memory.blocks and is_float(x)
        ]
        largest = max((each.size for each in found), default=1)
        if largest > 1:
            self._maps = [self._map(x) for x in found if x.size == largest][-MOST_MAPS:]

    def _map(self, variable: Variable) -> ErrorMap:
        value, wide = (
            self.memory.blocks[x].values for x in (variable, self._shadowing.shadows[variable])
        )
        errors = coarse_errors(
            value, wide, self.ranks.region(variable.grid).origin[1:], variable.grid[1:]
        )
        return ErrorMap(
            self._shadowing.names[variable], variable.grid[variable.grid[0] == 1 :], errors
        )

    def _run(self, statements: Sequence[Statement], deaths: list[list[Variable]]) -> None:
        checks = self._check
        for statement, dying in zip(statements, deaths, strict=True):
            self._is_extra = statement in self._shadowing.extras
            self._check = checks and not self._is_extra
            try:
                super()._run([statement], [dying])
            finally:
                self._check = checks
            if isinstance(statement, Measuring) and statement.graph.has_probes:
                self._ledger.tick()

    def _kernel(self, statement: Apply) -> CompiledKernel:
        return compile_kernel(
            statement.graph, self._check and statement not in self._shadowing.extras
        )

    def _tallies(self, statement: Apply) -> int:
        return statement.rows.ctypes.data if isinstance(statement, Measuring) else 0

    def _count_launch(self, count: int = 1) -> None:
        if not self._is_extra:
            super()._count_launch(count)
