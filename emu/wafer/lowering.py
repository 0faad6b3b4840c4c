"""From a routine of the plan to a program on every core."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.placement import Placement, Site
from emu.plan.routines import Routine
from emu.plan.sites import assignment_of, sites_of, steps_at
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
        return assignment_of(self.row_kinds, self.column_kinds)

    @property
    def channels(self) -> list[Channel]:
        return list(dict.fromkeys(each for program in self.programs for each in program.channels))


def lower(routine: Routine, placement: Placement, parameters: WaferParameters) -> Lowered:
    sites, row_kinds, column_kinds = sites_of(routine, placement)
    programs = [lower_site(routine, placement, site, parameters) for site in sites]
    return Lowered(programs, row_kinds, column_kinds)


def lower_site(
    routine: Routine, placement: Placement, site: Site, parameters: WaferParameters
) -> CoreProgram:
    builder = ProgramBuilder(parameters)
    for step in steps_at(routine, placement, site):
        builder.add(step)
    return builder.finish()
