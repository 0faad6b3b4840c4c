"""Compiled strided operations on many problems at once: each element is a vector, a lane each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.graph import Operation, Triple
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import LONG, POINTER, Emitter

LANES = 16


class Strided(NamedTuple):
    offset: int
    strides: Triple


class LaneStep(NamedTuple):
    """`views` are the target and then the operands. Without an `operation`, it is a move."""

    operation: Operation | None
    shape: Triple
    views: Sequence[Strided]


class LaneProgram:
    """Steps on `memory`, which has LANES columns.

    For stochastic rounding, step s is node s, and its n-th element is at `positions + n * pitch`.
    """

    def __init__(self, steps: Sequence[LaneStep], memory: NDArray[Any], key: int, pitch: int):
        self.memory, self.positions = memory, np.zeros(LANES, np.int64)
        self._calls = []
        for node, (operation, shape, views) in enumerate(steps):
            words = [memory.ctypes.data, self.positions.ctypes.data, key, node, pitch, *shape]
            words += [LANES * word for offset, strides in views for word in (offset, *strides)]
            table = np.array([word % 2**64 for word in words], np.uint64)
            function = _compile(operation, len(views), memory.dtype)
            self._calls.append((function, table.ctypes.data, table))

    def run(self) -> None:
        for function, address, _ in self._calls:
            function.call(address)


@lru_cache(maxsize=64)
def _compile(operation: Operation | None, count: int, dtype: np.dtype[Any]) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, memory = emitter.builder, words.next(POINTER)
        positions = emitter.load(words.next(POINTER), np.dtype(np.int64))
        key = random.derive(emitter.splat(words.next()), emitter.splat(words.next()))
        pitch, shape = words.next(), [words.next() for _ in range(3)]
        views = [[words.next() for _ in range(4)] for _ in range(count)]
        with (
            emitter.loop(LONG(0), shape[0]) as z,
            emitter.loop(LONG(0), shape[1]) as y,
            emitter.loop(LONG(0), shape[2]) as x,
        ):

            def place(offset: ir.Value, *strides: ir.Value) -> ir.Value:
                for index, stride in zip((z, y, x), strides, strict=True):
                    offset = builder.add(offset, builder.mul(index, stride))
                return offset

            target, *sources = (emitter.advance(memory, place(*view), dtype) for view in views)
            result, *others = (emitter.load(each, dtype) for each in sources)
            if operation is not None:
                number = place(LONG(0), builder.mul(shape[1], shape[2]), shape[2], LONG(1))
                position = positions + emitter.splat(builder.mul(number, pitch))
                bits = random.derive(key, position) if operation.draws else None
                result = emit_operation(operation, [result, *others], operation.format, bits)
            emitter.store(result, target)
        builder.ret(LONG(0))

    return Function(emit, LANES, host_target())
