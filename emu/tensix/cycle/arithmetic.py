"""The values of a step, on all the workers that have come to it together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emu.elements import LANES, element_function
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Loop, Step, View
from emu.tensix.cycle.workers import Codes, Integers, Workers
from precision import exact
from precision.counter_random import seed_key
from precision.encoding import decode, encode
from precision.formats import INT32, FloatFormat, Format
from precision.kernel.evaluate import Points
from precision.kernel.graph import HERE, Op, Operation, Triple
from precision.kernel.tile_products import add_products

# Told of a step with non-finite results: its workers, and whether each had only finite operands.
Watcher = Callable[[Step, Integers, NDArray[np.bool_]], None]


@dataclass(frozen=True)
class Frame:
    """What one call of a routine is given. `origins` is by axis and worker."""

    address_of: Callable[[Buffer], int]
    numbers: Sequence[float]
    seed: int
    launch: int
    grid: Triple
    origins: Integers
    periodic: Sequence[bool]
    watcher: Watcher | None


class Batch:
    """Values have one more axis in front, for the workers."""

    def __init__(self, workers: Workers, numbers: Integers, frame: Frame) -> None:
        self._workers, self._numbers, self._frame = workers, numbers, frame
        self._starts = workers.starts[numbers]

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
        """The view as it would lie from any cell on, and the cell for each worker."""
        (low, high), memory = view.ends, self._workers.memory
        lows = low + (view.pitch * self._integer(view.index) if view.index else np.zeros(1, int))
        assert lows.min() >= 0 and lows.max() + high - low < view.buffer.size, view
        strides = [memory.itemsize * each for each in (1, *view.strides)]
        shape, offset = (len(memory) - high + low, *view.shape), view.offset - low
        windows: Codes = np.ndarray(shape, np.uint32, memory, offset * memory.itemsize, strides)
        return windows, self._starts + self._frame.address_of(view.buffer) + lows

    def _integer(self, cell: View) -> Integers:
        first = self._frame.address_of(cell.buffer) + cell.offset
        return self._workers.memory[self._starts + first].view(np.int32).astype(np.int64)

    def _perform(self, step: Step) -> None:
        target, operation = step.target, step.operation
        assert isinstance(target, View)
        if operation and operation.engine and operation.op is Op.FMA:
            self._multiply(step, operation, target)
            return
        # A target that stands still along an axis accumulates, so those layers go in turn.
        turns = [1 if stride else n for n, stride in zip(target.shape, target.strides, strict=True)]
        formats = tuple(map(_format_of, step.operands))
        positions = self._points(step).positions(HERE) if operation and operation.draws else None
        for turn in np.ndindex(*turns):
            layers = zip((0, *turn), (1, *turns), strict=True)
            box = tuple(slice(at, at + 1) if n > 1 else slice(None) for at, n in layers)
            windows, firsts = self._windows(target)
            operands = [self._operand(each, box) for each in step.operands]
            shape = (len(firsts), *windows[box].shape[1:])
            if operation is None:
                result = operands[0]
            elif operation.op is Op.INDEX and step.place:
                axis = step.place.axis
                index = self._points(step).index(axis, HERE, self._frame.periodic[axis])
                result = index.astype(np.uint32)
            else:
                where = None if positions is None else positions[box]
                result = self._computed(step, formats, operands, shape, where)
            windows[box][firsts] = result
            self._watch(step, np.broadcast_to(result, shape), operands)

    def _operand(self, operand: object, box: tuple[slice, ...]) -> Codes:
        if isinstance(operand, View):
            windows, firsts = self._windows(operand)
            return np.asarray(windows[box][firsts])
        if isinstance(operand, Coordinate):
            tiles = self._workers.tiles[operand.axis, self._numbers]
            return np.asarray(tiles, np.uint32).reshape(-1, 1, 1, 1)
        assert isinstance(operand, Immediate)
        value = operand.value if operand.slot is None else self._frame.numbers[operand.slot]
        return _code(float(value).hex(), operand.format)

    def _computed(
        self,
        step: Step,
        formats: tuple[Format, ...],
        operands: list[Codes],
        shape: tuple[int, ...],
        positions: Integers | None,
    ) -> Codes:
        count, frame = int(np.prod(shape)), self._frame
        rows = np.zeros((1 + max(3, len(operands)), count + LANES), np.uint32)
        for row, operand in zip(rows, operands, strict=False):
            row[:count].reshape(shape)[...] = operand
        keys = np.zeros(0 if positions is None else count + LANES, np.int64)
        if positions is not None:
            keys[:count].reshape(shape)[...] = positions
        addresses = [rows.ctypes.data + n * rows.strides[0] for n in range(len(rows))]
        randomness = frame.launch, step.place.node if step.place else 0, seed_key(frame.seed)
        words = np.array([count, *map(int, randomness), *addresses, keys.ctypes.data], np.uint64)
        element_function(step.operation, formats).call(words.ctypes.data)
        return np.asarray(rows[-1, :count].reshape(shape))

    def _multiply(self, step: Step, operation: Operation, target: View) -> None:
        """On the matrix engine. z counts the terms."""
        left, right = (each for each in step.operands[:2] if isinstance(each, View))
        views = target.layers(0, 0, 1), left.layers(2, 0, 1), right.layers(1, 0, 1)
        sums, lefts, rights = (decode(self.read(each), each.buffer.format) for each in views)
        for total, a, b in zip(sums, lefts, rights, strict=True):
            add_products(operation, total[0], a[:, :, 0].T, b[:, 0])
        codes = encode(sums, operation.format).astype(np.uint32)
        self.write(views[0], codes)
        self._watch(step, codes, [])

    def _points(self, step: Step) -> Points:
        """Where in the grid the step's elements lie."""
        assert isinstance(step.target, View)
        place, shape = step.place, step.target.shape
        if place is None or place.corner is None:
            return Points([np.zeros((1, *shape), np.int64)] * 3, self._frame.grid)
        firsts = self._frame.origins[:, self._numbers] + np.reshape(place.corner, (3, 1))
        if place.slide is not None:
            firsts[place.slide[0]] += self._integer(place.slide[1])
        within = np.indices(place.counted or shape).reshape(3, *shape)
        indices = [a.reshape(-1, 1, 1, 1) + b for a, b in zip(firsts, within, strict=True)]
        return Points(indices, self._frame.grid)

    def _watch(self, step: Step, result: Codes, operands: list[Codes]) -> None:
        if self._frame.watcher is None:
            return
        is_bad = _is_non_finite(result, _format_of(step.target))
        if is_bad.any():
            is_new = is_bad.copy()
            for operand, codes in zip(step.operands, operands, strict=False):
                if isinstance(operand, View):
                    is_new &= ~_is_non_finite(codes, operand.buffer.format)
            chosen, fresh = (np.asarray(x.any(axis=(1, 2, 3))) for x in (is_bad, is_new))
            self._frame.watcher(step, self._numbers[chosen], fresh[chosen])


def _format_of(operand: object) -> Format:
    if isinstance(operand, View):
        return operand.buffer.format
    return operand.format if isinstance(operand, Immediate) else INT32


@lru_cache(maxsize=1024)
def _code(spelling: str, format: Format) -> Codes:
    """By its spelling, as the two zeros are equal numbers."""
    value = np.array(exact.literal(float.fromhex(spelling), format), format.carrier)
    return np.asarray(encode(value, format), np.uint32)


def _is_non_finite(codes: Codes, format: Format) -> NDArray[np.bool_]:
    if not isinstance(format, FloatFormat):
        return np.zeros((), np.bool_)
    magnitudes = codes & np.uint32((1 << format.bits - 1) - 1)
    return np.asarray(magnitudes > _code(float(format.largest).hex(), format))
