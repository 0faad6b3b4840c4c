"""A program's values, on a rank's share of the workers."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from emu.machines.system import System
from emu.plan.loops import unrolled
from emu.plan.memory import allocate, map_memory
from emu.plan.routines import Routine
from emu.plan.steps import Buffer
from emu.plan.tasks import Call, Storage
from emu.targets.common.compiled import CycleJob
from emu.targets.rounds.arithmetic import Frame
from emu.targets.rounds.program import CoreProgram
from emu.targets.rounds.workers import Codes, Integers, Team, Workers
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.cycle.batch import Batch
from emu.targets.tensix.fetches import Fetch, fetches_of
from emu.targets.tensix.lowering import WorkerPrograms


class WorkerValues:
    """The workers' memory: a cell for each element of any format, reused like the plan's bytes."""

    def __init__(self, chip: Chip, system: System, job: CycleJob) -> None:
        tiles = chip.tiles(system, job.placement.columns, job.placement.rows)
        self.workers = Workers(job.world, job.placement, [tile.chip for tile in tiles])
        self._lowered: Mapping[Routine, WorkerPrograms] = job.compiled.core_programs
        self._placement = job.placement
        self._scratch = cache(lambda program: allocate(program.scratch))
        cells = {
            routine: max(self._scratch(program).bytes for program in lowered.programs)
            for routine, lowered in self._lowered.items()
        }
        memory = map_memory(job.compiled.plan, job.placement, lambda buffer: buffer.size, cells)
        self._addresses = memory.addresses
        self._cells = np.zeros((len(self.workers.cores), memory.bytes), np.uint32)

    def put(self, storage: Storage, numbers: Integers, elements: Integers, codes: Codes) -> None:
        self._cells[numbers[:, None], self._addresses[storage] + elements] = codes

    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes:
        return np.asarray(self._cells[numbers[:, None], self._addresses[storage] + elements])

    def call(self, frame: Frame) -> None:
        workers, lowered = self.workers, self._lowered[frame.call.routine]
        kinds = lowered.assignment[workers.rows, workers.columns]
        groups = [(lowered.programs[n], np.flatnonzero(kinds == n)) for n in np.unique(kinds)]
        for section in unrolled(lowered.order):
            for number, program in enumerate(lowered.programs):  # All ranks serve every fetch.
                for round in program.sections[section]:
                    for fetch in fetches_of(round):
                        self._fetch(frame, program, np.flatnonzero(kinds == number), fetch)
            workers.run_section([self._team(frame, section, *group) for group in groups])

    def was_upset(self) -> bool:
        return False

    def _address(self, call: Call, program: CoreProgram, buffer: Buffer) -> int:
        if buffer.argument is None:
            return self._addresses[call] + int(self._scratch(program).addresses[buffer])
        return self._addresses[call.arguments[buffer.argument]]

    def _fetch(self, frame: Frame, program: CoreProgram, readers: Integers, fetch: Fetch) -> None:
        """Read each term of a panel from the memory of the core that has it, on any rank."""
        workers, placement, source = self.workers, self._placement, fetch.source
        address_of = partial(self._address, frame.call, program)
        batch = Batch(workers, readers, frame, self._cells, address_of)
        (_, count, width), edges = fetch.target.shape, fetch.split.edges()
        terms = batch.integer(fetch.first)[:, None] + np.arange(count)
        tiles = np.searchsorted(edges, terms, side="right") - 1
        positions = np.array(placement.positions(fetch.axis))[tiles]
        cores = workers.cores[readers, None] + positions * placement.columns ** (2 - fetch.axis)
        assert source.index is not None
        corners = source.offset + source.pitch * batch.integer(source.index)[:, None]
        starts = address_of(source.buffer) + corners + (terms - edges[tiles]) * source.strides[1]
        cells = starts.reshape(-1, 1) + source.strides[2] * np.arange(width)
        codes = workers.read(
            cores.reshape(-1), cells, lambda who, at: self._cells[who[:, None], at]
        )
        if len(readers):
            batch.write(fetch.target, codes.reshape(-1, *fetch.target.shape))

    def _team(self, frame: Frame, section: int, program: CoreProgram, members: Integers) -> Team:
        workers, rounds = self.workers, program.sections[section]
        address_of = partial(self._address, frame.call, program)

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

        return Team(rounds, members, opening, closing)
