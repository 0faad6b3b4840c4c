"""Executes steps on the memory of all the workers that have reached them together."""

from collections.abc import Callable, Iterable

import numpy as np

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View
from emu.targets.rounds.arithmetic import Calculator, Frame
from emu.targets.rounds.program import views_among
from emu.targets.rounds.workers import Codes, Integers, Workers
from precision.encoding import decode, encode
from precision.kernel.graph import HERE, Op, Operation
from precision.kernel.tile_products import add_products


class Batch:
    """Workers in lockstep. `cells` has a row a worker; `address_of` gives a buffer's first cell."""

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
        """The view as it would lie from any cell on, and the cell at which each worker's starts."""
        (low, high), memory = view.ends, self._memory
        lows = low + (view.pitch * self._integer(view.index) if view.index else np.zeros(1, int))
        assert lows.min() >= 0 and lows.max() + high - low < view.buffer.size, view
        strides = [memory.itemsize * stride for stride in (1, *view.strides)]
        shape, offset = (len(memory) - high + low, *view.shape), view.offset - low
        windows: Codes = np.ndarray(shape, np.uint32, memory, offset * memory.itemsize, strides)
        return windows, self._starts + self._address_of(view.buffer) + lows

    def _integer(self, cell: View) -> Integers:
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
        points = self._calculator.points(step, self._integer, HERE, target.shape)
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
