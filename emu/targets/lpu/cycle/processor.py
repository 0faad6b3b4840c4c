"""One chip at work. A value gets from one slice to another on a stream, and in no other way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import View, target_of
from emu.targets.common.probes import Upset
from emu.targets.lpu.chip import QUAD, SUPERLANE, Chip
from emu.targets.lpu.code import Block
from emu.targets.lpu.cycle import checker
from emu.targets.lpu.cycle.checker import Access
from emu.targets.lpu.cycle.matrix import MatrixUnits
from emu.targets.lpu.cycle.streams import CODES, StreamRegisters, Vectors
from emu.targets.lpu.instructions import (
    Calculation,
    Instruction,
    Lanewise,
    Rearrangement,
    RowAccess,
    Unit,
    WordAccess,
)
from emu.targets.lpu.memory import (
    LINK,
    Allocation,
    Integers,
    Window,
    places_in_rows,
    places_within,
    rows_of,
)
from emu.targets.rounds.arithmetic import Calculator
from emu.targets.rounds.program import element_bytes
from waferio.errors import ConflictError

Bases = Mapping[int, int]  # The offset of each argument, by its number, and of SCRATCH.


class Memory:
    """The SRAM of a chip or of a link's buffer: the first so many offsets of every slice."""

    def __init__(self, chip: Chip, offsets: int, quads: int = 0) -> None:
        self._chip = chip
        self.bytes = np.zeros((offsets, quads or chip.quads, chip.lanes, QUAD), np.uint8)

    def cells(self, width: int) -> Vectors:
        """The memory as values of `width` bytes, by offset, quad, lane and part of the quad."""
        return self.bytes.view(CODES[width])

    def elements(self, alloc: Allocation, base: int, elements: Integers) -> tuple[Integers, ...]:
        """The index into `cells` of some elements of a buffer."""
        rows, lanes = np.divmod(elements, self._chip.lanes)
        offsets, quads, parts = alloc.locate(self._chip, rows)
        if alloc.base == LINK:
            return offsets, 0 * quads, lanes, parts
        return base + alloc.offset + offsets, quads, lanes, parts


@dataclass
class CallContext:
    """What a block is executed with: addresses, the VXM's arithmetic and the loop's iteration."""

    bases: Bases = field(default_factory=dict)
    calculator: Calculator | None = None
    iteration: int = 0


class Processor:
    """One chip's state. All chips share `checked`, the blocks and addresses found legal."""

    def __init__(self, chip: Chip, offsets: int, upset: Upset | None, checked: set[object]) -> None:
        self.chip, self.memory = chip, Memory(chip, offsets)
        self.links: dict[int, Memory] = {}  # The buffers of a round's messages.
        self.matrix_units, self._checked = MatrixUnits(chip, upset), checked

    def run(self, block: Block, context: CallContext) -> None:
        execution = self.start(block, context)
        for number in range(len(block.instructions)):
            execution.execute(number)
        self.finish(execution)

    def start(self, block: Block, context: CallContext) -> "Execution":
        if block not in self._checked:
            checker.check_units(block)
            checker.check_streams(block)
            checker.check_chains(block)
            if cap := self.chip.parameters.power_cap_watts.value:
                checker.check_power(block, cap)
            self._checked.add(block)
        return Execution(self, block, context)

    def check_shuffle(
        self, block: Block, op: Instruction, sources: Integers, targets: Integers
    ) -> None:
        """Check a shuffle whose output starts before its input has all come."""
        key, last = (block, op.cycle, op.units), op.inputs[-1]
        collected = last.delay + last.count + self.chip.parameters.sxm_cycles.value
        if op.outputs[0].delay < collected and key not in self._checked:
            lanes = self.chip.lanes
            checker.check_shuffle(self.chip, op, sources // lanes, targets // lanes)
            self._checked.add(key)

    def finish(self, execution: "Execution") -> None:
        key = execution.block, tuple(execution.context.bases.values()), tuple(execution.shifts)
        if key not in self._checked:
            checker.check_memory(execution.block, [access() for access in execution.accesses])
            self._checked.add(key)


class Execution:
    """One pass through a block."""

    def __init__(self, processor: Processor, block: Block, context: CallContext) -> None:
        self._processor, self.block, self.context = processor, block, context
        self._lanes, self.streams = block.chip.lanes, StreamRegisters()
        self.accesses: list[Callable[[], Access]] = []
        self.shifts: list[int] = []  # How far each moving window has advanced.
        self._results: dict[tuple[Unit, int], Vectors] = {}  # By ALU, and the cycle they leave it.
        self._overwritten: list[tuple[tuple[Any, ...], Vectors]] = []

    def execute(self, number: int) -> None:
        op = self.block.instructions[number]
        taken = [self.streams.take(op, flow) for flow in op.inputs]
        match detail := op.detail:
            case RowAccess():
                results = self._rows(number, op, detail, taken)
            case WordAccess():
                results = self._word(number, op, detail, taken)
            case Rearrangement():
                results = [self._rearranged(op, detail, np.concatenate(taken))]
            case Calculation():
                taken += [self._results.pop((feeder, op.cycle)) for feeder in op.feeders]
                results = self._handed_on(op, detail, self._calculated(detail, taken))
            case Lanewise(function):
                results = list(function(*taken))
            case _:
                results = self._processor.matrix_units.execute(op, taken)
        for flow, vectors in zip(op.outputs, results, strict=True):
            self.streams.give(op, flow, vectors)

    def undo(self) -> None:
        """Take back the writes of hand-written instructions."""
        for where, vector in reversed(self._overwritten):
            self._processor.memory.bytes[where] = vector

    def _integer(self, cell: View) -> int:
        alloc, memory = self.block.allocs[cell.buffer], self._processor.memory
        place = memory.elements(alloc, self.context.bases[alloc.base], np.array(cell.offset))
        return int(memory.bytes.view(np.int32)[place])

    def _places(self, window: Window, axis: int = 0, pitch: int = 0) -> Integers:
        """Where a window's elements are among the lanes of its vectors, as in a `Rearrangement`."""
        places = places_in_rows(window.view, self._lanes, self._shift(window))
        if not pitch:
            return places
        layers = np.arange(places.shape[axis]).reshape(-1, *[1] * (2 - axis))
        return places + pitch * self._lanes * layers

    def _shift(self, window: Window) -> int:
        view = window.view
        indexed = view.pitch * self._integer(view.index) if view.index else 0
        return window.shift(self.context.iteration) + indexed

    def _rows(
        self, number: int, op: Instruction, detail: RowAccess, taken: list[Vectors]
    ) -> list[Vectors]:
        window = detail.window
        chip, view, shift = self.block.chip, window.view, self._shift(window)
        alloc, flow = self.block.allocs[view.buffer], (*op.inputs, *op.outputs)[0]
        assert -view.ends[0] <= shift < view.buffer.size - view.ends[1], view
        first, all_rows = rows_of(view, self._lanes, shift)
        piece = slice(detail.first, detail.first + flow.count)
        rows = all_rows[piece]
        offsets, quads, parts = alloc.locate(chip, first + rows)
        if alloc.base == LINK:
            memory = self._processor.links[alloc.offset]
            where = (offsets, 0 * quads, slice(None), parts)
        else:
            offsets = offsets + self.context.bases[alloc.base] + alloc.offset
            memory, where = self._processor.memory, (offsets, quads, slice(None), parts)

        def mask() -> NDArray[np.bool_]:
            lanes = np.zeros((len(all_rows), self._lanes), np.bool_)
            lanes.reshape(-1)[places_in_rows(view, self._lanes, shift)] = True
            return lanes[piece]

        def access() -> Access:
            distances = flow.direction * (np.array(chip.positions)[quads] - op.position)
            cycles = op.cycle + np.arange(len(rows)) + distances
            bytes = parts * alloc.width
            return Access(number, cycles, quads, bytes, offsets, alloc.width, lambda n: mask()[n])

        self.accesses.append(access)
        if window.moves:
            self.shifts.append(shift)
        cells = memory.cells(alloc.width)
        if taken:
            cells[where] = np.where(mask(), taken[0][: len(rows)], cells[where])
            return []
        vectors = np.zeros((flow.count, self._lanes), cells.dtype)
        vectors[: len(rows)] = cells[where]
        return [vectors]

    def _word(
        self, number: int, op: Instruction, word: WordAccess, taken: list[Vectors]
    ) -> list[Vectors]:
        memory = self._processor.memory.bytes
        offsets = np.full(self._lanes, word.offset or 0)
        if word.offset is None:
            offsets = np.repeat(taken[-1][0, ::SUPERLANE], SUPERLANE).astype(np.int64)
        if offsets.max() >= len(memory):
            raise ConflictError(
                f"The map of `{op.cycle}: {op.name}` has offset {offsets.max()}, "
                f"and a slice has {len(memory)}. Give each superlane one below that."
            )
        used = np.unique(offsets)
        cycles, quads, bytes = (np.full_like(used, n) for n in (op.cycle, word.quad, word.byte))
        access = Access(number, cycles, quads, bytes, used, 1, lambda n: offsets == used[n])
        self.accesses.append(lambda: access)
        where = offsets, word.quad, np.arange(self._lanes), word.byte
        if op.outputs:
            return [memory[where][None]]
        self._overwritten.append((where, memory[where]))
        memory[where] = taken[0][0]
        return []

    def _rearranged(self, op: Instruction, shuffle: Rearrangement, taken: Vectors) -> Vectors:
        vectors = np.zeros((op.outputs[0].count, self._lanes), taken.dtype)
        places = self._places(shuffle.target, shuffle.axis, shuffle.pitch)
        if shuffle.within is None:
            sources = self._places(shuffle.source)
        else:
            sources = places_within(shuffle.source.view, shuffle.within, self._lanes)
        self._processor.check_shuffle(self.block, op, sources, places)
        vectors.reshape(-1)[places] = taken.reshape(-1)[sources]
        return vectors

    def _handed_on(self, op: Instruction, calc: Calculation, vectors: Vectors) -> list[Vectors]:
        """An ALU's result, cut up for its output flows. Without any, the next ALU takes it."""
        if op.outputs:
            return np.split(vectors, np.cumsum([flow.count for flow in op.outputs])[:-1])
        width = int(element_bytes(target_of(calc.step).buffer.format))
        due = op.cycle + len(op.units) * self.block.chip.vxm_cycles
        self._results[op.units[-1], due] = vectors.astype(CODES[width])
        return []

    def _calculated(self, calc: Calculation, taken: list[Vectors]) -> Vectors:
        """The vectors that the VXM computes from those that reach it."""
        step, axis, shape = calc.step, calc.axis, calc.target.view.shape
        lanes, calculator = self._lanes, self.context.calculator
        assert calculator is not None
        places, spread = (self._places(calc.target, axis, pitch)[None] for pitch in (0, calc.pitch))
        start = calc.corner(self.context.iteration)
        points = calculator.points(step, self._integer, start, shape)
        inputs = {
            source: np.concatenate([taken[number] for number in source]).reshape(-1)
            for source in filter(None, calc.sources)
        }
        accumulates = step.target in step.operands
        total = calc.sources[step.operands.index(step.target)] if accumulates else None
        results = np.zeros(calc.target.count(lanes) * lanes, np.uint32)
        for term in range(shape[axis] if calc.pitch else 1):
            layer = slice(term, term + 1) if calc.pitch else slice(None)
            box = (*[slice(None)] * (1 + axis), layer)
            operands = [
                inputs[source][(places if source == total else spread)[box]]
                if source
                else calculator.constant(operand)
                for operand, source in zip(step.operands, calc.sources, strict=True)
            ]
            where = None if points is None else points[:, *box]
            results[places[box]] = calculator.perform(step, operands, places[box].shape, where)
            if total is not None:  # The running total is fed back within the ALU.
                inputs[total] = results
        return results.reshape(-1, lanes)
