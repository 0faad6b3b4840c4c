"""One chip at work. A value gets from one slice to another on a stream, and in no other way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import View
from emu.targets.common.probes import Upset
from emu.targets.lpu.chip import QUAD, SUPERLANE, Chip
from emu.targets.lpu.code import Block
from emu.targets.lpu.cycle.checker import (
    Access,
    check_memory,
    check_power,
    check_streams,
    check_units,
)
from emu.targets.lpu.cycle.matrix import MatrixUnits
from emu.targets.lpu.cycle.streams import CODES, StreamRegisters, Vectors
from emu.targets.lpu.instructions import (
    Calculation,
    Instruction,
    Lanewise,
    Rearrangement,
    Rows,
    Word,
)
from emu.targets.lpu.memory import LINK, Home, Integers, Window, places_in_rows, rows_of
from waferio.errors import ConflictError


class Memory:
    """The first so many offsets of every slice."""

    def __init__(self, chip: Chip, offsets: int, quads: int = 0) -> None:
        self._chip = chip
        self.bytes = np.zeros((offsets, quads or chip.quads, chip.lanes, QUAD), np.uint8)

    def cells(self, width: int) -> Vectors:
        """By offset, quad, lane and part of the quad."""
        return self.bytes.view(CODES[width])

    def elements(self, home: Home, base: int, elements: Integers) -> tuple[Integers, ...]:
        """Where those of a buffer are among the `cells`."""
        rows, lanes = np.divmod(elements, self._chip.lanes)
        offsets, quads, parts = home.places(self._chip, rows)
        if home.base == LINK:
            return offsets, 0 * quads, lanes, parts
        return base + home.offset + offsets, quads, lanes, parts


@dataclass
class Context:
    """What a block is executed with. `bases` has the offsets of the arguments and the scratch."""

    bases: Mapping[int, int] = field(default_factory=dict)
    calculate: Callable[["Execution", Calculation, list[Vectors]], Vectors] | None = None
    turn: int = 0


class Processor:
    """`checked` remembers the blocks and addresses that have passed, for all chips."""

    def __init__(self, chip: Chip, offsets: int, upset: Upset | None, checked: set[object]) -> None:
        self.chip, self.memory = chip, Memory(chip, offsets)
        self.links: dict[int, Memory] = {}  # The buffers of a round's messages.
        self.matrix_units, self._checked = MatrixUnits(chip, upset), checked

    def run(self, block: Block, context: Context) -> None:
        execution = self.start(block, context)
        for number in range(len(block.instructions)):
            execution.execute(number)
        self.finish(execution)

    def start(self, block: Block, context: Context) -> "Execution":
        if block not in self._checked:
            check_units(block)
            check_streams(block)
            if cap := self.chip.parameters.power_cap_watts.value:
                check_power(block, cap)
            self._checked.add(block)
        return Execution(self, block, context)

    def finish(self, execution: "Execution") -> None:
        key = execution.block, tuple(execution.context.bases.values()), tuple(execution.shifts)
        if key not in self._checked:
            check_memory(execution.block, [each() for each in execution.accesses])
            self._checked.add(key)


class Execution:
    """One pass through a block."""

    def __init__(self, processor: Processor, block: Block, context: Context) -> None:
        self._processor, self.block, self.context = processor, block, context
        self._lanes, self.streams = block.chip.lanes, StreamRegisters()
        self.accesses: list[Callable[[], Access]] = []
        self.shifts: list[int] = []  # Of the windows that move.
        self._overwritten: list[tuple[tuple[Any, ...], Vectors]] = []

    def execute(self, number: int) -> None:
        instruction = self.block.instructions[number]
        taken = [self.streams.take(instruction, flow) for flow in instruction.takes]
        match detail := instruction.detail:
            case Rows(window):
                given = self._rows(number, instruction, window, taken)
            case Word():
                given = self._word(number, instruction, detail, taken)
            case Rearrangement():
                given = [self._rearranged(instruction, detail, taken[0])]
            case Calculation():
                assert self.context.calculate is not None
                given = [self.context.calculate(self, detail, taken)]
            case Lanewise(function):
                given = list(function(*taken))
            case _:
                given = self._processor.matrix_units.execute(instruction, taken)
        for flow, vectors in zip(instruction.gives, given, strict=True):
            self.streams.give(instruction, flow, vectors)

    def undo(self) -> None:
        """Take back the writes of hand-written instructions."""
        for where, vector in reversed(self._overwritten):
            self._processor.memory.bytes[where] = vector

    def integer(self, cell: View) -> int:
        home, memory = self.block.homes[cell.buffer], self._processor.memory
        place = memory.elements(home, self.context.bases[home.base], np.array(cell.offset))
        return int(memory.bytes.view(np.int32)[place])

    def places(self, window: Window, axis: int = 0, pitch: int = 0) -> Integers:
        """Where its elements are among the lanes of its vectors, as in a `Rearrangement`."""
        places = places_in_rows(window.view, self._lanes, self._shift(window))
        if not pitch:
            return places
        layers = np.arange(places.shape[axis]).reshape(-1, *[1] * (2 - axis))
        return places + pitch * self._lanes * layers

    def _shift(self, window: Window) -> int:
        view = window.view
        indexed = view.pitch * self.integer(view.index) if view.index else 0
        return window.slide * self.context.turn + indexed

    def _rows(
        self, number: int, instruction: Instruction, window: Window, taken: list[Vectors]
    ) -> list[Vectors]:
        chip, view, shift = self.block.chip, window.view, self._shift(window)
        home, flow = self.block.homes[view.buffer], (*instruction.takes, *instruction.gives)[0]
        assert -view.ends[0] <= shift < view.buffer.size - view.ends[1], view
        first, rows = rows_of(view, self._lanes, shift)
        offsets, quads, parts = home.places(chip, first + rows)
        if home.base == LINK:
            memory = self._processor.links[home.offset]
            where = (offsets, 0 * quads, slice(None), parts)
        else:
            offsets = offsets + self.context.bases[home.base] + home.offset
            memory, where = self._processor.memory, (offsets, quads, slice(None), parts)

        def mask() -> NDArray[np.bool_]:
            lanes = np.zeros((len(rows), self._lanes), np.bool_)
            lanes.reshape(-1)[places_in_rows(view, self._lanes, shift)] = True
            return lanes

        def access() -> Access:
            ways = flow.heading * (np.array(chip.positions)[quads] - instruction.position)
            cycles = instruction.cycle + np.arange(len(rows)) + ways
            lanes = partial(_row_of, mask)
            return Access(number, cycles, quads, parts * home.width, offsets, home.width, lanes)

        self.accesses.append(access)
        self.shifts += [shift] * window.moves
        cells = memory.cells(home.width)
        if taken:
            cells[where] = np.where(mask(), taken[0][: len(rows)], cells[where])
            return []
        vectors = np.zeros((flow.count, self._lanes), cells.dtype)
        vectors[: len(rows)] = cells[where]
        return [vectors]

    def _word(
        self, number: int, instruction: Instruction, word: Word, taken: list[Vectors]
    ) -> list[Vectors]:
        memory = self._processor.memory.bytes
        offsets = np.full(self._lanes, word.offset or 0)
        if word.offset is None:
            offsets = np.repeat(taken[-1][0, ::SUPERLANE], SUPERLANE).astype(np.int64)
        if offsets.max() >= len(memory):
            raise ConflictError(
                f"The map of `{instruction.cycle}: {instruction.name}` has offset {offsets.max()}, "
                f"and a slice has {len(memory)}. Give each superlane one below that."
            )
        used = np.unique(offsets)
        cycles, quads, bytes = (0 * used + x for x in (instruction.cycle, word.quad, word.byte))
        access = Access(number, cycles, quads, bytes, used, 1, lambda n: offsets == used[n])
        self.accesses.append(lambda: access)
        where = offsets, word.quad, np.arange(self._lanes), word.byte
        if instruction.gives:
            return [memory[where][None]]
        self._overwritten.append((where, memory[where]))
        memory[where] = taken[0][0]
        return []

    def _rearranged(self, instruction: Instruction, how: Rearrangement, taken: Vectors) -> Vectors:
        vectors = np.zeros((instruction.gives[0].count, self._lanes), taken.dtype)
        places = self.places(how.target, how.axis, how.pitch)
        vectors.reshape(-1)[places] = taken.reshape(-1)[self.places(how.source)]
        return vectors


def _row_of(mask: Callable[[], NDArray[np.bool_]], number: int) -> NDArray[np.bool_]:
    return np.asarray(mask()[number])
