"""From a routine of the plan to a program on every core, and the memory that those need."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from emu.plan.channels import Channel
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.cost_model import MemoryNeeds
from emu.plan.loops import SectionOrder
from emu.plan.memory import MemoryMap, allocate
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Buffer
from emu.targets.common.family import Programs
from emu.targets.rounds.program import CoreProgram, core_program


class Lowered(Programs[CoreProgram]):
    @property
    def order(self) -> SectionOrder:
        return self.programs[0].order

    @cached_property
    def channels(self) -> list[Channel]:
        rounds = (round for program in self.programs for round, _ in program.rounds())
        return list(
            dict.fromkeys(message.channel for round in rounds for message in round.messages)
        )


def lower(
    routine: Routine,
    placement: Placement,
    rewrite: Callable[[list[AnyStep]], Iterable[AnyStep]] = iter,
) -> Lowered:
    cores, row_kinds, column_kinds = core_roles(routine, placement)
    programs = [core_program(rewrite(steps_at(routine, placement, core))) for core in cores]
    longest = max(programs, key=lambda program: len(program.sections))
    padded = []
    for program in programs:  # Idle cores have none of the loops.
        missing = len(longest.sections) - len(program.sections)
        padded.append(CoreProgram(program.sections + [[]] * missing, longest.order))
    return Lowered(padded, row_kinds, column_kinds)


def scratch_map(program: CoreProgram, buffer_bytes: Callable[[Buffer], int]) -> MemoryMap[Buffer]:
    lives = program.scratch.items()
    return allocate({buffer: life._replace(bytes=buffer_bytes(buffer)) for buffer, life in lives})


def needs_of(
    programs: Sequence[CoreProgram], buffer_bytes: Callable[[Buffer], int], instruction_bytes: int
) -> MemoryNeeds:
    scratch = max(scratch_map(program, buffer_bytes).bytes for program in programs)
    return MemoryNeeds(scratch, max(program.length for program in programs) * instruction_bytes)
