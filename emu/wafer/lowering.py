"""From a routine of the plan to a program on every core."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.placement import Placement, Role, Site
from emu.plan.routines import Routine
from emu.wafer.builder import CoreProgram, ProgramBuilder


@dataclass(frozen=True, eq=False)
class Lowered:
    """A few programs, and which of them runs in each physical row and column."""

    programs: list[CoreProgram]
    row_kinds: NDArray[np.int16]
    column_kinds: NDArray[np.int16]

    @property
    def assignment(self) -> NDArray[np.int16]:
        """Each core's index into `programs`, by row and column."""
        across = int(self.column_kinds.max()) + 1
        return self.row_kinds[:, None] * across + self.column_kinds

    @property
    def channels(self) -> list[Channel]:
        return list(dict.fromkeys(each for program in self.programs for each in program.channels))


def lower(routine: Routine, placement: Placement, parameters: WaferParameters) -> Lowered:
    rows, row_kinds = _roles(routine, placement, 1)
    columns, column_kinds = _roles(routine, placement, 2)
    level = routine.role(placement, 0, 0)
    sites = [Site((level, row, column)) for row in rows for column in columns]
    programs = [lower_site(routine, placement, site, parameters) for site in sites]
    return Lowered(programs, row_kinds, column_kinds)


def lower_site(
    routine: Routine, placement: Placement, site: Site, parameters: WaferParameters
) -> CoreProgram:
    builder = ProgramBuilder(parameters)
    has_work = all(site.tile) or routine.involves_empty_cores
    for step in routine.steps(placement, site) if has_work else ():
        builder.add(step)
    return builder.finish()


def _roles(
    routine: Routine, placement: Placement, axis: int
) -> tuple[list[Role], NDArray[np.int16]]:
    """The distinct roles along an axis, and the one at each physical position."""
    roles: dict[Role, int] = {}
    kinds = np.zeros(placement.cores[axis], np.int16)
    for tile, position in enumerate(placement.positions(axis)):
        kinds[position] = roles.setdefault(routine.role(placement, axis, tile), len(roles))
    return list(roles), kinds
