"""The values of a step, on all the workers that have come to it together, and their faults."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import AnyStep, Coordinate, Immediate, Step, View, counted_steps
from emu.plan.tasks import Call
from emu.targets.common import faults
from emu.targets.common.elements import LANES, element_function
from emu.targets.rounds.workers import Codes, Integers, Workers
from precision import exact
from precision.counter_random import seed_key
from precision.encoding import encode
from precision.formats import INT32, FloatFormat, Format
from precision.kernel.evaluate import Points
from precision.kernel.graph import HERE, Op, Triple
from waferio.errors import NonFiniteError


class NonFiniteTracker:
    """Follows infinities and NaNs through a call, and names the first core whose result has one."""

    def __init__(self, workers: Workers, call: Call) -> None:
        self._workers, self._call = workers, call
        self._sources: dict[int, Step] = {}  # By worker: its latest step that made such a value.
        self._faults: dict[int, Step] = {}
        self._deferred: list[tuple[Step, Integers, NDArray[np.bool_]]] | None = None

    @contextmanager
    def in_order(self, steps: Iterable[AnyStep]) -> Iterator[None]:
        """Count what is noted meanwhile in the order of `steps`, however they were scheduled."""
        notes = self._deferred = []
        yield
        self._deferred = None
        if notes:
            ranks = {step: rank for rank, (step, _) in enumerate(counted_steps(steps))}
            for note in sorted(notes, key=lambda note: ranks.get(note[0], len(ranks))):
                self.note(*note)

    def note(self, step: Step, numbers: Integers, is_new: NDArray[np.bool_]) -> None:
        """Note non-finite results on some workers. `is_new` says which had finite operands."""
        if self._deferred is not None:
            self._deferred.append((step, numbers, is_new))
            return
        assert isinstance(step.target, View)
        self._sources |= dict.fromkeys(numbers[is_new].tolist(), step)
        if step.target.buffer.argument in self._call.routine.results:
            for number in numbers.tolist():
                self._faults.setdefault(number, self._sources.get(number, step))

    def check(self, step: int | None) -> None:
        """Raise any fault, the same on all ranks. `step` is the index of the enclosing loop."""
        first = min(self._faults, key=self._workers.cores.__getitem__, default=None)
        error = None if first is None else self._error(first, step)
        order = () if first is None else (int(self._workers.cores[first]),)
        self._workers.world.agree("finite values", error, order)

    def _error(self, number: int, step: int | None) -> NonFiniteError:
        call, workers, place = self._call, self._workers, self._faults[number].place
        core = f"core ({workers.columns[number]}, {workers.rows[number]})"
        node = place.node if place else None
        return faults.core_fault(call.statement, call.routine.name, node, core, step)


class Frame(NamedTuple):
    """What one call of a routine runs with. `origins` has the tiles' corners by axis and worker."""

    call: Call
    seed: int
    launch: int
    origins: Integers
    tracker: NonFiniteTracker | None


class Calculator:
    """Computes steps on some workers. Every array has one more axis in front, for the workers."""

    def __init__(self, workers: Workers, numbers: Integers, frame: Frame) -> None:
        self._workers, self._numbers, self._frame = workers, numbers, frame

    def constant(self, operand: object) -> Codes:
        if isinstance(operand, Coordinate):
            tiles = self._workers.tiles[operand.axis, self._numbers]
            return np.asarray(tiles, np.uint32).reshape(-1, 1, 1, 1)
        assert isinstance(operand, Immediate)
        value = operand.value if operand.slot is None else self._frame.call.numbers[operand.slot]
        return _code(float(value).hex(), operand.format)

    def points(
        self, step: Step, integer: Callable[[View], Integers | int], start: Triple, shape: Triple
    ) -> Integers | None:
        """The grid coordinates, by axis, of a box of the step's elements, if it needs them.

        `integer` reads an integer from the workers' memory.
        """
        if not (step.operation and (step.operation.draws or step.operation.op is Op.INDEX)):
            return None
        assert isinstance(step.target, View)
        place, whole = step.place, step.target.shape
        if place is None or place.corner is None:
            return np.zeros((3, 1, *shape), np.int64)
        firsts = self._frame.origins[:, self._numbers] + np.reshape(place.corner, (3, 1))
        if place.slide is not None:
            firsts[place.slide[0]] += integer(place.slide[1])
        own = np.indices(shape).reshape(3, -1) + np.reshape(start, (3, 1))
        within = np.unravel_index(np.ravel_multi_index(tuple(own), whole), place.counted or whole)
        return np.asarray(firsts.reshape(3, -1, 1, 1, 1) + np.reshape(within, (3, 1, *shape)))

    def perform(
        self, step: Step, operands: list[Codes], shape: tuple[int, ...], points: Integers | None
    ) -> Codes:
        """A step's result. The operands and the `points` broadcast to its `shape`."""
        operation, frame = step.operation, self._frame
        where = None if points is None else Points(list(points), frame.call.routine.grid)
        if operation is None:
            result = operands[0]
        elif operation.op is Op.INDEX and step.place and where:
            axis = step.place.axis
            result = where.index(axis, HERE, frame.call.periodic[axis]).astype(np.uint32)
        else:
            result = self._computed(step, operands, shape, where.positions(HERE) if where else None)
        result = np.broadcast_to(result, shape)
        self.watch(step, result, operands)
        return result

    def watch(self, step: Step, result: Codes, operands: list[Codes]) -> None:
        if self._frame.tracker is None:
            return
        is_bad = _is_non_finite(result, _format_of(step.target))
        if is_bad.any():
            is_new = is_bad.copy()
            for operand, codes in zip(step.operands, operands, strict=False):
                if isinstance(operand, View):
                    is_new &= ~_is_non_finite(codes, operand.buffer.format)
            chosen, fresh = (np.asarray(mask.any(axis=(1, 2, 3))) for mask in (is_bad, is_new))
            self._frame.tracker.note(step, self._numbers[chosen], fresh[chosen])

    def _computed(
        self, step: Step, operands: list[Codes], shape: tuple[int, ...], positions: Integers | None
    ) -> Codes:
        count, frame = math.prod(shape), self._frame
        rows = np.zeros((1 + max(3, len(operands)), count + LANES), np.uint32)
        for row, operand in zip(rows, operands, strict=False):
            row[:count].reshape(shape)[...] = operand
        keys = np.zeros(0 if positions is None else count + LANES, np.int64)
        if positions is not None:
            keys[:count].reshape(shape)[...] = positions
        first = rows.ctypes.data
        addresses = range(first, first + rows.nbytes, rows.strides[0])
        randomness = frame.launch, step.place.node if step.place else 0, seed_key(frame.seed)
        words = np.array([count, *map(int, randomness), *addresses, keys.ctypes.data], np.uint64)
        formats = tuple(map(_format_of, step.operands))
        element_function(step.operation, formats).call(words.ctypes.data)
        return np.asarray(rows[-1, :count].reshape(shape))


def _format_of(operand: object) -> Format:
    if isinstance(operand, View):
        return operand.buffer.format
    return operand.format if isinstance(operand, Immediate) else INT32


@lru_cache(maxsize=1024)
def _code(spelling: str, format: Format) -> Codes:
    """The bits of a constant. The cache's key is its hex spelling, because 0.0 == -0.0."""
    value = np.array(exact.literal(float.fromhex(spelling), format), format.carrier)
    return np.asarray(encode(value, format), np.uint32)


def _is_non_finite(codes: Codes, format: Format) -> NDArray[np.bool_]:
    if not isinstance(format, FloatFormat):
        return np.zeros((), np.bool_)
    magnitudes = codes & np.uint32((1 << format.bits - 1) - 1)
    return np.asarray(magnitudes > _code(float(format.largest).hex(), format))
