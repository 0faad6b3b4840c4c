"""The slow, untimed reference for core programs.

Each core has its own bytes, laid out by the plan's memory map. Values leave a core only as
wavelets, which find their way through the routers' tables. So equal bits with the fast engine
prove the programs, the routes and the memory map together.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Load
from emu.ir.variable import Variable
from emu.plan.steps import UNIT, Buffer, Coordinate, Immediate, View, Wait
from emu.plan.tasks import Call, LoopTask, Storage, Task, Transfer
from emu.targets.common.compiled import Compiled
from emu.targets.wafer.fabric import OPPOSITE, STEPS, Port
from emu.targets.wafer.family import WaferFamily
from emu.targets.wafer.instructions import (
    AnyInstruction,
    CountedLoop,
    FabricDsd,
    Instruction,
    Operand,
    element_bytes,
)
from emu.targets.wafer.lowering import CoreProgram
from emu.targets.wafer.routes import Routes
from precision import exact
from precision.counter_random import launch_key, random_bits
from precision.encoding import decode, encode
from precision.kernel.evaluate import Points, perform
from precision.kernel.graph import HERE, TRANSCENDENTAL, Op, Triple, triple
from precision.kernel.transcendentals import polynomial_of
from waferio.errors import DeadlockError, WaferbenchError

Values = NDArray[Any]


class _Network:
    """Routers with unbounded queues."""

    def __init__(self, routes: Routes) -> None:
        self.settings = {colour: first for colour, (first, *_) in routes.fabric().settings.items()}
        self.sending: dict[Any, Values] = {key: routes.sending(key) for key in routes.of}
        self.receiving: dict[Any, Values] = {key: routes.receiving(key) for key in routes.of}
        self.queues: dict[tuple[int, int, int], deque[int]] = defaultdict(deque)
        self.link_words = 0

    def send(self, row: int, column: int, colour: int, wavelets: list[int]) -> None:
        arrivals = [(row, column, Port.RAMP)]
        while arrivals:
            row, column, entry = arrivals.pop()
            if self.settings[colour].entries[row, column] != entry:
                raise WaferbenchError(
                    f"Colour {colour} is not routed from {entry.name} at core ({column}, {row})."
                )
            for port in Port(int(self.settings[colour].exits[row, column])):
                if port is Port.RAMP:
                    self.queues[row, column, colour].extend(wavelets)
                else:
                    down, right = STEPS[port]
                    arrivals.append((row + down, column + right, OPPOSITE[port]))
                    self.link_words += len(wavelets)


@dataclass(frozen=True)
class _Frame:
    """What one call of a routine is given, on one core."""

    address_of: Callable[[Buffer], int]
    numbers: Sequence[float]
    key: int
    origin: Triple
    grid: Triple
    periodic: Sequence[bool]


class _Core:
    def __init__(self, row: int, column: int, tile: Triple, size: int, network: _Network) -> None:
        self.row, self.column, self.tile, self.network = row, column, tile, network
        self.memory = np.zeros(size, np.uint8)
        self.written = np.zeros(size, np.bool_)

    def read(self, view: View, address: int) -> Values:
        places = _bytes_of(view, address)
        if not self.written[places].all():
            raise WaferbenchError(
                f"Core ({self.column}, {self.row}) reads '{view.buffer.name}' before writing it."
            )
        return decode(self.memory[places].view(_word(view))[..., 0], view.buffer.format)

    def write(self, view: View, address: int, values: Values) -> None:
        codes = encode(np.broadcast_to(values, view.shape), view.buffer.format).astype(_word(view))
        places = _bytes_of(view, address)
        self.memory[places] = np.ascontiguousarray(codes)[..., None].view(np.uint8)
        self.written[places] = True

    def run(self, code: Sequence[AnyInstruction], frame: _Frame) -> Iterator[bool]:
        """Run code, yielding whether it made progress. Background work runs as late as it may."""
        background: list[Instruction] = []
        for instruction in code:
            due = []
            if isinstance(instruction, CountedLoop):
                yield from self.run(instruction.body * instruction.count, frame)
            elif isinstance(instruction, Wait):
                due, background = background, []
            elif isinstance(instruction, Instruction):
                (background if instruction.background else due).append(instruction)
            while due:
                ready = [pending for pending in due if self._has_input(pending)]
                # It cannot be put off while the core itself waits.
                ready = ready or [pending for pending in background if self._has_input(pending)]
                for pending in ready:
                    self._execute(pending, frame)
                    (due if pending in due else background).remove(pending)
                yield bool(ready)

    def _queue(self, end: FabricDsd) -> deque[int]:
        colour = int(self.network.receiving[end.channel][self.row, self.column])
        return self.network.queues[self.row, self.column, colour]

    def _has_input(self, instruction: Instruction) -> bool:
        end = instruction.incoming
        return end is None or len(self._queue(end)) >= instruction.wavelets

    def _execute(self, instruction: Instruction, frame: _Frame) -> None:
        target, form = instruction.target, instruction.views[0]
        # A target that stands still along an axis accumulates, so those layers go in turn.
        repeats = [
            isinstance(target, View) and not target.strides[axis] and target.shape[axis] > 1
            for axis in range(3)
        ]
        shape = triple(1 if repeat else n for repeat, n in zip(repeats, form.shape, strict=True))
        for start in np.ndindex(*(whole // n for whole, n in zip(form.shape, shape, strict=True))):
            box = triple(start), shape
            operands = [self._fetch(item, instruction, box, frame) for item in instruction.operands]
            result = _compute(instruction, operands, self._points(instruction, box, frame), frame)
            if isinstance(target, View):
                self.write(self._part(target, box, frame), frame.address_of(target.buffer), result)
            else:
                codes = encode(result, form.buffer.format).astype(_word(form)).tobytes()
                wavelets = np.frombuffer(codes.ljust(4 * instruction.wavelets, b"\0"), "<u4")
                colour = int(self.network.sending[target.channel][self.row, self.column])
                self.network.send(self.row, self.column, colour, wavelets.tolist())

    def _points(
        self, instruction: Instruction, box: tuple[Triple, Triple], frame: _Frame
    ) -> Points:
        """Where in the grid a box of the instruction's elements lies."""
        place = instruction.place
        if place is None or place.corner is None:
            return Points(np.ogrid[:1, :1, :1], UNIT)
        first = np.add(frame.origin, place.corner)
        if place.slide is not None:
            axis, by = place.slide
            first[axis] += self.read(by, frame.address_of(by.buffer)).item()
        own = np.ix_(*(np.arange(low, low + n) for low, n in zip(*box, strict=True)))
        numbers = np.ravel_multi_index(own, instruction.shape)
        # NumPy 2.4 unravels a long column wrongly, so the numbers go in flat.
        flat = np.unravel_index(numbers.ravel(), place.counted or instruction.shape)
        local = [index.reshape(numbers.shape) for index in flat]
        return Points([low + index for low, index in zip(first, local, strict=True)], frame.grid)

    def _part(self, view: View, box: tuple[Triple, Triple], frame: _Frame) -> View:
        offset = view.offset + int(np.dot(box[0], view.strides))
        if view.index is not None:
            offset += view.pitch * self.read(view.index, frame.address_of(view.index.buffer)).item()
        return View(view.buffer, offset, box[1], view.strides)

    def _fetch(
        self,
        operand: Operand,
        instruction: Instruction,
        box: tuple[Triple, Triple],
        frame: _Frame,
    ) -> Values:
        if isinstance(operand, View):
            return self.read(self._part(operand, box, frame), frame.address_of(operand.buffer))
        if isinstance(operand, Coordinate):
            return np.full(box[1], self.tile[operand.axis], np.int32)
        if isinstance(operand, Immediate):
            value = operand.value if operand.slot is None else frame.numbers[operand.slot]
            return np.full(box[1], exact.literal(value, operand.format), operand.format.carrier)
        queue, form = self._queue(operand), instruction.views[0]
        wavelets = np.array([queue.popleft() for _ in range(instruction.wavelets)], "<u4")
        codes = wavelets.view(_word(form))[: form.size].reshape(form.shape)
        return decode(codes, form.buffer.format)


def _compute(
    instruction: Instruction, operands: list[Values], points: Points, frame: _Frame
) -> Values:
    operation, place = instruction.operation, instruction.place
    if operation is None:
        return operands[0]
    if place is None:
        return perform(operation, operands, None)
    if operation.op is Op.INDEX:
        return points.index(place.axis, HERE, frame.periodic[place.axis])
    bits = random_bits(frame.key, place.node, points.positions(HERE)) if operation.draws else None
    if operation.op not in TRANSCENDENTAL:
        return perform(operation, operands, bits)
    graph, values = polynomial_of(operation, (operation.format,) * len(operands)), {}
    for node in graph.nodes:
        if node.op in (Op.INPUT, Op.CONSTANT):
            constant = np.asarray(node.constant, node.format.carrier)
            values[node] = operands[node.slot] if node.op is Op.INPUT else constant
        else:
            own = bits if node.operation.draws else None
            values[node] = perform(node.operation, [values[x] for x in node.operands], own)
    return values[graph.outputs[0]]


def _word(view: View) -> str:
    return f"<u{element_bytes(view.buffer.format)}"


def _bytes_of(view: View, address: int) -> NDArray[np.int64]:
    """The addresses of a view, with one more axis for each element's bytes."""
    size = element_bytes(view.buffer.format)
    elements = view.offset + np.tensordot(view.strides, np.indices(view.shape), 1)
    return np.asarray(address + size * elements[..., None] + np.arange(size))


class Interpreter:
    """Runs a planned program. `inputs` gives the values of each load, in order."""

    def __init__(self, family: WaferFamily, compiled: Compiled, seed: int) -> None:
        self.family, self.plan, self.seed = family, compiled.plan, seed
        self.placement = placement = compiled.placement
        self.network = _Network(self.family.route(self.plan.routines, placement))
        data = compiled.footprint.data
        self.addresses = data.addresses
        self.cores = [
            _Core(row, column, (0, y, x), data.bytes, self.network)
            for y, row in enumerate(placement.positions(1))
            for x, column in enumerate(placement.positions(2))
        ]
        self.launches = 0

    def run(self, inputs: Sequence[Values]) -> list[Values]:
        """The values of everything that the program stores, in order."""
        self._inputs, self._outputs = deque(inputs), list[Values]()
        self._run(self.plan.tasks)
        return self._outputs

    def _run(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if isinstance(task, Call):
                self._call(task)
            elif isinstance(task, LoopTask):
                self._loop(task)
            else:
                self._transfer(task)

    def _loop(self, loop: LoopTask) -> None:
        self._scatter(loop.step, np.array(loop.statement.start))
        for _ in range(loop.statement.count):
            self._run(loop.body)
            stop = loop.statement.stop
            if stop and loop.stop and self._collect(stop, loop.stop).item():
                return

    def _transfer(self, transfer: Transfer) -> None:
        if isinstance(transfer.statement, Load):
            for storage in transfer.storages:
                self._scatter(storage, self._inputs.popleft())
            return
        for variable, storage in zip(transfer.statement.reads, transfer.storages, strict=True):
            values = self._collect(variable, storage)
            if window := transfer.statement.window:
                values = values[tuple(slice(at, at + n) for at, n in zip(*window, strict=True))]
            in_order = np.moveaxis(values, variable.axes, range(len(variable.axes)))
            self._outputs.append(in_order.reshape([values.shape[n] for n in variable.axes]))

    def _call(self, call: Call) -> None:
        lowered = self.family.lower(call.routine, self.placement)
        running = []
        for core in self.cores:
            program = lowered.programs[lowered.assignment[core.row, core.column]]
            running.append(core.run(program.instructions, self._frame(call, core, program)))
        while running:
            progress = [next(run, None) for run in running]
            if all(step is False for step in progress):
                raise DeadlockError("Every core that has work left waits for wavelets.")
            running = [run for run, step in zip(running, progress, strict=True) if step is not None]
        if any(self.network.queues.values()):
            raise WaferbenchError("Wavelets were sent that no core received.")
        self.launches += call.counted

    def _frame(self, call: Call, core: _Core, program: CoreProgram) -> _Frame:
        def address_of(buffer: Buffer) -> int:
            if buffer.argument is None:
                return self.addresses[call] + program.scratch.addresses[buffer]
            return self.addresses[call.arguments[buffer.argument]]

        grid = call.routine.grid
        origin = triple(part.start for part in self._share(core, grid))
        key = launch_key(self.seed, self.launches)
        return _Frame(address_of, call.numbers, key, origin, grid, call.periodic)

    def _share(self, core: _Core, grid: Triple) -> tuple[slice, ...]:
        splits = [self.placement.split(axis, grid[axis]) for axis in range(3)]
        parts = [part % split.parts for part, split in zip(core.tile, splits, strict=True)]
        return tuple(slice(s.start(p), s.start(p + 1)) for s, p in zip(splits, parts, strict=True))

    def _tiles(self, storage: Storage) -> Iterator[tuple[_Core, tuple[slice, ...], View]]:
        buffer = storage.layout.buffer(0, self.placement)
        for core in self.cores:
            share = self._share(core, storage.grid)
            yield core, share, buffer.view(HERE, triple(part.stop - part.start for part in share))

    def _scatter(self, storage: Storage, values: Values) -> None:
        if storage.table is not None:
            lines = storage.table.by_tile(self.placement.cores)
            view = storage.layout.buffer(0, self.placement).whole()
            for core in self.cores:
                core.write(view, self.addresses[storage], lines[core.tile[1:]])
            return
        for core, share, view in self._tiles(storage):
            core.write(view, self.addresses[storage], values.reshape(storage.grid)[share])

    def _collect(self, variable: Variable, storage: Storage) -> Values:
        values = np.empty(storage.grid, storage.format.carrier)
        for core, share, view in self._tiles(storage):
            trees = (tree and tree.on(self.placement.cores) for tree in variable.roots)
            holders = zip(trees, core.tile, self.placement.cores, strict=True)
            if all(tree is None or tree.root(count) == tile for tree, tile, count in holders):
                values[share] = core.read(view, self.addresses[storage])
        return values
