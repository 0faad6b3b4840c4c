"""From a routine of the plan to a program on every core."""

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine
from emu.targets.common.family import Programs
from emu.targets.wafer.builder import CoreProgram, ProgramBuilder


class Lowered(Programs[CoreProgram]):
    @property
    def channels(self) -> list[Channel]:
        channels = (channel for program in self.programs for channel in program.channels)
        return list(dict.fromkeys(channels))


def lower(routine: Routine, placement: Placement, parameters: WaferParameters) -> Lowered:
    cores, row_kinds, column_kinds = core_roles(routine, placement)
    programs = [lower_core(routine, placement, core, parameters) for core in cores]
    return Lowered(programs, row_kinds, column_kinds)


def lower_core(
    routine: Routine, placement: Placement, core: CoreRole, parameters: WaferParameters
) -> CoreProgram:
    builder = ProgramBuilder(parameters)
    for step in steps_at(routine, placement, core):
        builder.add(step)
    return builder.finish()
