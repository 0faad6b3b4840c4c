"""The values of steps, on workers that run one program."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps, target_of
from emu.targets.rounds.arithmetic import Calculator, Frame
from emu.targets.rounds.program import views_among
from emu.targets.rounds.workers import Codes, Integers, Workers
from emu.targets.tensix.costs import TILE_VALUES
from emu.targets.tensix.instructions import (
    Blocks,
    Chain,
    CircularBuffer,
    Compaction,
    Merge,
    Register,
    Repacking,
    WideBuffer,
    corner_of,
    in_memory,
    shape_of,
    sliced,
)
from precision.encoding import decode, encode
from precision.kernel.graph import HERE, Op, Operation
from precision.kernel.tile_products import add_products


class Batch:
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
        self._registers: dict[str, Codes] = {}

    def run(self, steps: Iterable[AnyStep]) -> None:
        for step in steps:
            if isinstance(step, Blocks):
                self._run_blocks(step)
            elif isinstance(step, Chain):
                self._run_chain(step)
            elif isinstance(step, Compaction | Merge):
                self._move_padded(step)
            elif isinstance(step, Repacking):
                self.write(target_of(step), self._operand(step.operands[0], ()))
            elif isinstance(step, Loop):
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

    def _run_blocks(self, blocks: Blocks) -> None:
        """A turn goes in parts where it passes the end of a circular buffer."""
        for number, start, count in blocks.turns():
            step, cuts = blocks.body[number], {start, start + count}
            for part, _ in counted_steps([step]):
                for view in in_memory((part.target, *part.operands)):
                    if isinstance(view.buffer, CircularBuffer):
                        ahead = -(corner_of(view)[blocks.axis] + start) % view.buffer.layers
                        cuts.add(start + min(count, ahead))
            parts = pairwise(sorted(cuts))
            self.run(sliced(step, blocks.axis, first, last - first) for first, last in parts)

    def _run_chain(self, chain: Chain) -> None:
        """Take the whole layers that make up a tile through all steps, and then the next ones."""
        shape = shape_of(chain)
        axis = next((axis for axis in range(2) if shape[axis] > 1), 2)
        layers = math.ceil(TILE_VALUES / math.prod(shape[axis + 1 :]))
        if layers >= shape[axis]:
            self.run(chain.body)
            return
        for start in range(0, shape[axis], layers):
            count = min(layers, shape[axis] - start)
            self.run(sliced(step, axis, start, count) for step in chain.body)

    def _move_padded(self, step: Compaction | Merge) -> None:
        target, *sources = (self._operand(end, ()) for end in (step.target, *step.operands))
        if isinstance(step, Merge):
            is_moved = np.arange(target.shape[-1]) < step.lanes
            self.write(target_of(step), np.where(is_moved, *sources))
            return
        # Rows overlap, and later ones prevail. So does the order of the lanes, taken backwards.
        for lane in reversed(range(target.shape[-1])):
            self.write(target_of(step).layers(2, lane, 1), sources[0][..., lane : lane + 1])

    def _windows(self, view: View) -> tuple[Codes, Integers]:
        """Sliding windows of the view's shape over all memory, and each worker's window."""
        if isinstance(view.buffer, CircularBuffer):
            view = view.buffer.located(view)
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
        points = self._calculator.points(step, self.integer, HERE, target.shape)
        if isinstance(target.buffer, Register):
            operands = [self._operand(operand, ()) for operand in step.operands]
            result = self._calculator.perform(
                step, operands, (len(self._starts), *target.shape), points
            )
            self._registers[target.buffer.name] = result
            return
        named = step  # A fault is in the array that a wide buffer stands in for.
        if isinstance(target.buffer, WideBuffer) and target.buffer.original:
            named = replace(step, target=replace(target, buffer=target.buffer.original))
        # A target that stands still along an axis accumulates, so those layers go in turn.
        turns = [1 if stride else n for n, stride in zip(target.shape, target.strides, strict=True)]
        for turn in np.ndindex(*turns):
            layers = zip((0, *turn), (1, *turns), strict=True)
            box = tuple(slice(at, at + 1) if n > 1 else slice(None) for at, n in layers)
            windows, firsts = self._windows(target)
            operands = [self._operand(operand, box) for operand in step.operands]
            shape = (len(firsts), *windows[box].shape[1:])
            where = None if points is None else points[:, *box]
            windows[box][firsts] = self._calculator.perform(named, operands, shape, where)

    def _operand(self, operand: object, box: tuple[slice, ...]) -> Codes:
        if isinstance(operand, View):
            if isinstance(operand.buffer, Register):
                return self._registers[operand.buffer.name]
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
