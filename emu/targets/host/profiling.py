"""Running a program that has shadows, and giving its profile."""

import weakref
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.host_operations import Measure
from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.targets.host.executor import Executor
from precision.formats import FloatFormat
from precision.profiling.findings import MOST_MAPS, ErrorMap, Profile, coarse_errors
from precision.profiling.ledger import Account, Ledger
from precision.simd.tallies import new_rows


class ProfilingExecutor(Executor):
    """Adds up what each `Measure` finds, and maps the errors of the largest results."""

    uses_tapes = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._ledger = Ledger()
        self._rows: dict[Statement, NDArray[np.float64]] = {}
        self._names = weakref.WeakKeyDictionary[Variable, str]()  # What made each array.
        self._maps: list[ErrorMap] = []

    def run(self, program: Program) -> None:
        self._rows = {
            s: self._rows_for(s) for s in walk(program.statements) if isinstance(s, Measure)
        }
        for statement in program.statements:
            self._name_results(statement)
        super().run(program)
        self._map_errors(program)

    def profile(self) -> Profile:
        """The profile of all ranks, which must all ask."""
        accounts, maps = zip(
            *self.world.everyones((self._ledger.account(), self._maps)), strict=True
        )
        profile = Profile.of(reduce(Account.merged, accounts))
        for parts in zip(*maps, strict=True):
            profile.maps.append(replace(parts[0], errors=np.max([x.errors for x in parts], 0)))
        return profile

    def _rows_for(self, measure: Measure) -> NDArray[np.float64]:
        """The counters of a measure's sites. Of ranks that hold copies, only the first counts."""
        rows = self._ledger.rows((measure.graph, *measure.sites), measure.sites)
        counts = self.ranks.holds_first_copy(measure.writes[0].grid)
        return rows if counts else new_rows(len(measure.sites))

    def _name_results(self, statement: Statement) -> None:
        if isinstance(statement, Repeat):
            for inner in statement.body:
                self._name_results(inner)
            for returned, result in zip(statement.returned, statement.writes, strict=True):
                self._names[result] = self._names.get(returned, "state")
        elif not (statement.is_transfer or statement.is_shadow):
            name = statement.kernel.name if statement.kernel else statement.noun
            for number, result in enumerate(statement.writes):
                self._names[result] = f"{name}[{number}]" if len(statement.writes) > 1 else name

    def _map_errors(self, program: Program) -> None:
        """Map the errors of the largest arrays that have been computed, and are still wanted."""
        held = [v for v in self._names if v in program.shadows and v in self.memory.blocks]
        floats = [variable for variable in held if isinstance(variable.format, FloatFormat)]
        largest = max((variable.size for variable in floats), default=1)
        if largest > 1:
            mapped = [variable for variable in floats if variable.size == largest][-MOST_MAPS:]
            self._maps = [self._map(variable, program.shadows[variable]) for variable in mapped]

    def _map(self, variable: Variable, shadow: Variable) -> ErrorMap:
        value, wide = (self.memory.blocks[v].values for v in (variable, shadow))
        grid = variable.grid
        errors = coarse_errors(value, wide, self.ranks.region(grid).origin[1:], grid[1:])
        return ErrorMap(self._names[variable], grid[1:] if grid[0] == 1 else grid, errors)

    def _apply(self, statement: Apply, dying: list[Variable]) -> None:
        super()._apply(statement, dying)
        if statement in self._rows and statement.graph.has_probes:
            self._ledger.tick()

    def _tallies(self, statement: Apply) -> int:
        return self._rows[statement].ctypes.data if statement in self._rows else 0
