"""A program's values, on a rank's share of the workers."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from emu.family import CycleJob
from emu.plan.memory import allocate, map_memory
from emu.plan.routines import Routine
from emu.plan.schedule import Call, Storage
from emu.plan.steps import Buffer
from emu.rounds.arithmetic import Frame
from emu.rounds.calls import Team, run_section
from emu.rounds.lowering import Lowered
from emu.rounds.post import Codes, Integers, Workers
from emu.rounds.program import CoreProgram
from emu.rounds.values import Computation
from emu.tensix.cycle.arithmetic import Batch
from emu.tensix.noc.commands import Tile
from emu.timer.model import in_turn


class WorkerValues(Computation):
    """Each element has a cell, whatever its format. Cells are reused as the plan reuses bytes."""

    def __init__(
        self, job: CycleJob, lowered: Mapping[Routine, Lowered], tiles: Sequence[Tile]
    ) -> None:
        super().__init__(job, Workers(job.world, job.placement, [each.chip for each in tiles]))
        self._lowered, self._scratch = lowered, cache(lambda program: allocate(program.scratch))
        cells = {
            routine: max(self._scratch(program).bytes for program in each.programs)
            for routine, each in lowered.items()
        }
        memory = map_memory(job.schedule, job.placement, lambda buffer: buffer.size, cells)
        self._addresses = memory.addresses
        self._cells = np.zeros((len(self.workers.cores), memory.bytes), np.uint32)

    def put(self, storage: Storage, numbers: Integers, elements: Integers, codes: Codes) -> None:
        self._cells[numbers[:, None], self._addresses[storage] + elements] = codes

    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes:
        return np.asarray(self._cells[numbers[:, None], self._addresses[storage] + elements])

    def call(self, call: Call, frame: Frame) -> None:
        workers, lowered = self.workers, self._lowered[call.routine]
        kinds = lowered.assignment[workers.rows, workers.columns]
        groups = [(lowered.programs[x], np.flatnonzero(kinds == x)) for x in np.unique(kinds)]
        for section in in_turn(lowered.order):
            run_section(workers, [self._team(call, frame, section, *each) for each in groups])

    def _team(
        self, call: Call, frame: Frame, section: int, program: CoreProgram, members: Integers
    ) -> Team:
        workers, rounds = self.workers, program.sections[section]

        def address_of(buffer: Buffer) -> int:
            if buffer.argument is None:
                return self._addresses[call] + int(self._scratch(program).addresses[buffer])
            return self._addresses[call.arguments[buffer.argument]]

        def opening(number: int, numbers: Integers) -> None:
            batch = Batch(workers, numbers, frame, self._cells, address_of)
            batch.run(rounds[number].opening)
            for channel, view in rounds[number].sends:
                workers.send(channel, numbers, batch.read(view))
            batch.run(rounds[number].meanwhile)

        def closing(number: int, numbers: Integers) -> None:
            batch = Batch(workers, numbers, frame, self._cells, address_of)
            for channel, view in rounds[number].receives:
                codes = workers.take(channel, numbers)
                batch.write(view, codes.reshape(len(numbers), *view.shape))

        return Team(workers, rounds, members, opening, closing)
