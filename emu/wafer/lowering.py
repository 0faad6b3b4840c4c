"""From a routine of the plan to a program on every core."""

from emu.family import Programs
from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.placement import Placement, Site
from emu.plan.routines import Routine
from emu.plan.sites import sites_of, steps_at
from emu.wafer.builder import CoreProgram, ProgramBuilder


class Lowered(Programs[CoreProgram]):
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
