"""A program's values, on a rank's share of the chips."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from emu.plan.loops import unrolled
from emu.plan.steps import AnyStep
from emu.plan.tasks import Call, Storage
from emu.targets.common.compiled import CycleJob
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Region
from emu.targets.lpu.compiler.programs import RoundCode, link_buffer
from emu.targets.lpu.cycle.processor import Bases, CallContext, Memory, Processor
from emu.targets.lpu.cycle.streams import Vectors
from emu.targets.lpu.memory import SCRATCH, argument_allocation, link_allocation
from emu.targets.rounds.arithmetic import Calculator, Frame
from emu.targets.rounds.program import Message
from emu.targets.rounds.workers import Codes, Integers, Team, Workers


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
        for (cells, where), row in zip(self._cells(storage, numbers, elements), codes, strict=True):
            cells[where] = row

    def get(self, storage: Storage, numbers: Integers, elements: Integers) -> Codes:
        found = [cells[where] for cells, where in self._cells(storage, numbers, elements)]
        return np.array(found, np.uint32).reshape(elements.shape)

    def call(self, frame: Frame) -> None:
        workers, call = self.workers, frame.call
        scheduled = self._job.compiled.core_programs[call.routine]
        bases = dict(enumerate(map(self._offset, call.arguments))) | {SCRATCH: self._offset(call)}
        chips = [
            _ChipCall(processor, workers, number, bases, frame)
            for number, processor in enumerate(self._processors)
        ]
        for section in unrolled(scheduled.lowered.order):
            rounds = (scheduled.sections[section].rounds[core] for core in workers.cores.tolist())
            workers.run_section(list(map(_ChipCall.team, chips, rounds)))
        if self._chip.parameters.checksum.value:
            failures = (processor.matrix_units.failure for processor in self._processors)
            workers.world.agree("checksums", next(filter(None, failures), None))

    def was_upset(self) -> bool:
        is_upset = any(processor.matrix_units.was_upset for processor in self._processors)
        return any(self.workers.world.everyones(is_upset))

    def _offset(self, holder: Storage | Call) -> int:
        return self._memory.addresses[holder] // self._chip.offset_bytes

    def _cells(
        self, storage: Storage, numbers: Integers, elements: Integers
    ) -> Iterator[tuple[Vectors, tuple[Integers, ...]]]:
        placement = self._job.placement
        buffer = storage.layout.buffer(0, placement)
        alloc = argument_allocation(self._chip, buffer, placement.optimized)
        for number, row in zip(numbers.tolist(), elements, strict=True):
            memory = self._processors[number].memory
            yield memory.cells(alloc.width), memory.elements(alloc, self._offset(storage), row)


class _ChipCall:
    """One chip in one call."""

    def __init__(
        self, processor: Processor, workers: Workers, number: int, bases: Bases, frame: Frame
    ) -> None:
        self._processor, self._workers, self._numbers = processor, workers, np.array([number])
        self._context = CallContext(bases, Calculator(workers, self._numbers, frame))
        self._tracker = frame.tracker

    def team(self, rounds: Sequence[RoundCode]) -> Team:
        return Team(
            [code.round for code in rounds],
            self._numbers,
            lambda number, _: self._send(rounds[number]),
            lambda number, _: self._receive(rounds[number]),
        )

    def _send(self, code: RoundCode) -> None:
        buffers = list(map(self._buffer, code.round.sends, range(len(code.round.sends))))
        self._run(code.before, code.round.opening)
        for message, (cells, where) in zip(code.round.sends, buffers, strict=True):
            self._workers.send(message.channel, self._numbers, cells[where][None])
        self._run(code.meanwhile, code.round.meanwhile)

    def _receive(self, code: RoundCode) -> None:
        for number, message in enumerate(code.round.receives, len(code.round.sends)):
            cells, where = self._buffer(message, number)
            cells[where] = self._workers.take(message.channel, self._numbers)[0]
        self._run(code.after, ())

    def _buffer(self, message: Message, number: int) -> tuple[Vectors, tuple[Integers, ...]]:
        chip = self._processor.chip
        alloc = link_allocation(chip, link_buffer(message, number).buffer, number)
        memory = self._processor.links[number] = Memory(chip, alloc.offsets(), 1)
        return memory.cells(alloc.width), memory.elements(alloc, 0, np.arange(message.view.size))

    def _run(self, code: Region, steps: Sequence[AnyStep]) -> None:
        """Run the code of some steps. Faults are noted in the steps' order, not the schedule's."""
        for block, _, self._context.iteration in code.unrolled():
            with self._tracker.in_order(steps) if self._tracker else nullcontext():
                self._processor.run(block, self._context)
