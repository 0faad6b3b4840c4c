"""A program's values, on a rank's share of the chips."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from emu.plan.loops import unrolled
from emu.plan.tasks import Call, Storage
from emu.targets.common.compiled import CycleJob
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Run
from emu.targets.lpu.compiler.programs import Leg, in_link
from emu.targets.lpu.cycle.processor import Context, Memory, Processor
from emu.targets.lpu.cycle.streams import Vectors
from emu.targets.lpu.cycle.vector import calculate
from emu.targets.lpu.memory import SCRATCH, home_of, link_home
from emu.targets.rounds.arithmetic import Calculator, Frame
from emu.targets.rounds.calls import Team, run_section
from emu.targets.rounds.post import Codes, Integers, Workers
from emu.targets.rounds.program import Message


class ChipValues:
    def __init__(self, chip: Chip, job: CycleJob) -> None:
        self.workers = Workers(job.world, job.placement, range(math.prod(job.placement.cores)))
        self._chip, self._job, self._memory = chip, job, job.compiled.footprint.data
        offsets, checked = self._memory.bytes // chip.offset_bytes, set[object]()
        self._processors = [
            Processor(chip, offsets, job.probes.upset if number == 0 else None, checked)
            for number in self.workers.cores.tolist()
        ]

    def put(self, storage: Storage, numbers: Integers, elements: Integers, codes: Codes) -> None:
        for (cells, where), own in zip(self._cells(storage, numbers, elements), codes, strict=True):
            cells[where] = own

    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes:
        found = [cells[where] for cells, where in self._cells(storage, numbers, elements)]
        return np.array(found, np.uint32).reshape(elements.shape)

    def call(self, call: Call, frame: Frame) -> None:
        workers, compiled = self.workers, self._job.compiled.core_programs[call.routine]
        bases = dict(enumerate(map(self._offset, call.arguments))) | {SCRATCH: self._offset(call)}
        chips = [
            _Chip(processor, workers, number, bases, frame)
            for number, processor in enumerate(self._processors)
        ]
        for section in unrolled(compiled.lowered.order):
            legs = (compiled.sections[section].legs[core] for core in workers.cores.tolist())
            run_section(workers, list(map(_Chip.team, chips, legs)))
        if self._chip.parameters.checksum.value:
            failures = (each.matrix_units.failure for each in self._processors)
            workers.world.agree("checksums", next(filter(None, failures), None))

    def was_upset(self) -> bool:
        own = any(each.matrix_units.was_upset for each in self._processors)
        return any(self.workers.world.everyones(own))

    def _offset(self, holder: Storage | Call) -> int:
        return self._memory.addresses[holder] // self._chip.offset_bytes

    def _cells(
        self, storage: Storage, numbers: Integers, elements: Integers
    ) -> Iterator[tuple[Vectors, tuple[Integers, ...]]]:
        home = home_of(self._chip, storage.layout.buffer(0, self._job.placement))
        for number, own in zip(numbers.tolist(), elements, strict=True):
            memory = self._processors[number].memory
            yield memory.cells(home.width), memory.elements(home, self._offset(storage), own)


class _Chip:
    """One chip in one call."""

    def __init__(
        self,
        processor: Processor,
        workers: Workers,
        number: int,
        bases: dict[int, int],
        frame: Frame,
    ) -> None:
        self._processor, self._workers, self._numbers = processor, workers, np.array([number])
        self._calculator = Calculator(workers, self._numbers, frame)
        self._context = Context(bases, partial(calculate, self._calculator))

    def team(self, legs: Sequence[Leg]) -> Team:
        rounds = [each.of for each in legs]
        opening, closing = (lambda n, _: self._open(legs[n])), (lambda n, _: self._close(legs[n]))
        return Team(self._workers, rounds, self._numbers, opening, closing)

    def _open(self, leg: Leg) -> None:
        buffers = list(map(self._buffer, leg.of.sends, range(len(leg.of.sends))))
        self._run(leg.before)
        for message, (cells, where) in zip(leg.of.sends, buffers, strict=True):
            self._workers.send(message.channel, self._numbers, cells[where][None])
        self._run(leg.meanwhile)

    def _close(self, leg: Leg) -> None:
        for number, message in enumerate(leg.of.receives, len(leg.of.sends)):
            cells, where = self._buffer(message, number)
            cells[where] = self._workers.take(message.channel, self._numbers)[0]
        self._run(leg.after)

    def _buffer(self, message: Message, number: int) -> tuple[Vectors, tuple[Integers, ...]]:
        chip = self._processor.chip
        home = link_home(chip, in_link(message, number).buffer, number)
        memory = self._processor.links[number] = Memory(chip, home.offsets(), 1)
        return memory.cells(home.width), memory.elements(home, 0, np.arange(message.view.size))

    def _run(self, code: Run) -> None:
        for block, _, self._context.turn in code.passes():
            self._processor.run(block, self._context)
