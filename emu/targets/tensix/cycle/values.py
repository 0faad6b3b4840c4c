"""A program's values, on a rank's share of the workers."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

import numpy as np

from emu.machines.system import System
from emu.plan.loops import Loop, unrolled
from emu.plan.memory import allocate, map_memory
from emu.plan.routines import Routine
from emu.plan.steps import AnyStep, Buffer, Step, View
from emu.plan.tasks import Call, Storage
from emu.targets.common.compiled import CycleJob
from emu.targets.rounds.arithmetic import Calculator, Frame
from emu.targets.rounds.program import CoreProgram, views_among
from emu.targets.rounds.workers import Codes, Integers, Team, Workers
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.fetches import Fetch, fetches_of
from emu.targets.tensix.lowering import WorkerPrograms
from precision.encoding import decode, encode
from precision.kernel.graph import HERE, Op, Operation
from precision.kernel.tile_products import add_products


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
        batch = _Batch(workers, readers, frame, self._cells, address_of)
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
            batch = _Batch(workers, numbers, frame, self._cells, address_of)
            batch.run(rounds[number].opening)
            for channel, view in rounds[number].sends:
                workers.send(channel, numbers, batch.read(view))
            batch.run(rounds[number].meanwhile)

        def closing(number: int, numbers: Integers) -> None:
            batch = _Batch(workers, numbers, frame, self._cells, address_of)
            for channel, view in rounds[number].receives:
                codes = workers.take(channel, numbers)
                batch.write(view, codes.reshape(len(numbers), *view.shape))

        return Team(rounds, members, opening, closing)


class _Batch:
    """Executes steps on the workers that have reached them together.

    `cells` has a row for each worker, and `address_of` gives a buffer's first cell.
    """

    def __init__(
        self,
        workers: Workers,
        numbers: Integers,
        frame: Frame,
        cells: Codes,
        address_of: Callable[[Buffer], int],
    ) -> None:
        self._calculator, self._address_of = Calculator(workers, numbers, frame), address_of
        self._memory, self._starts = cells.reshape(-1), cells.shape[1] * numbers

    def run(self, steps: Iterable[AnyStep]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                for _ in range(step.count):
                    self.run(step.body)
            elif isinstance(step, Step):
                self._perform(step)

    def read(self, view: View) -> Codes:
        windows, firsts = self._windows(view)
        return np.asarray(windows[firsts])

    def write(self, view: View, codes: Codes) -> None:
        windows, firsts = self._windows(view)
        windows[firsts] = codes

    def _windows(self, view: View) -> tuple[Codes, Integers]:
        """Sliding windows of the view's shape over all memory, and each worker's window."""
        (low, high), memory = view.ends, self._memory
        lows = low + (view.pitch * self.integer(view.index) if view.index else np.zeros(1, int))
        assert lows.min() >= 0 and lows.max() + high - low < view.buffer.size, view
        strides = [memory.itemsize * stride for stride in (1, *view.strides)]
        shape, offset = (len(memory) - high + low, *view.shape), view.offset - low
        windows: Codes = np.ndarray(shape, np.uint32, memory, offset * memory.itemsize, strides)
        return windows, self._starts + self._address_of(view.buffer) + lows

    def integer(self, cell: View) -> Integers:
        first = self._address_of(cell.buffer) + cell.offset
        return np.asarray(self._memory[self._starts + first].view(np.int32), np.int64)

    def _perform(self, step: Step) -> None:
        target, operation = step.target, step.operation
        assert isinstance(target, View)
        if operation and operation.engine and operation.op is Op.FMA:
            self._multiply(step, operation, target)
            return
        # A target that stands still along an axis accumulates, so those layers go in turn.
        turns = [1 if stride else n for n, stride in zip(target.shape, target.strides, strict=True)]
        points = self._calculator.points(step, self.integer, HERE, target.shape)
        for turn in np.ndindex(*turns):
            layers = zip((0, *turn), (1, *turns), strict=True)
            box = tuple(slice(at, at + 1) if n > 1 else slice(None) for at, n in layers)
            windows, firsts = self._windows(target)
            operands = [self._operand(operand, box) for operand in step.operands]
            shape = (len(firsts), *windows[box].shape[1:])
            where = None if points is None else points[:, *box]
            windows[box][firsts] = self._calculator.perform(step, operands, shape, where)

    def _operand(self, operand: object, box: tuple[slice, ...]) -> Codes:
        if isinstance(operand, View):
            windows, firsts = self._windows(operand)
            return np.asarray(windows[box][firsts])
        return self._calculator.constant(operand)

    def _multiply(self, step: Step, operation: Operation, target: View) -> None:
        """A product on the matrix engine. The views' first axis runs over the terms of the sums."""
        left, right = views_among(step.operands[:2])
        views = target.layers(0, 0, 1), left.layers(2, 0, 1), right.layers(1, 0, 1)
        sums, lefts, rights = (decode(self.read(view), view.buffer.format) for view in views)
        for total, a, b in zip(sums, lefts, rights, strict=True):
            add_products(operation, total[0], a[:, :, 0].T, b[:, 0])
        codes = encode(sums, operation.format).astype(np.uint32)
        self.write(views[0], codes)
        self._calculator.watch(step, codes, [])
