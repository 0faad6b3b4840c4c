"""A compiled product of compressed rows and a block. Each element is one chain of multiply-adds."""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.block import MAX_LANES, Block
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import Operation
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import INT, LONG, POINTER, Emitter, Vector, element_type

_LEAST_LANES = 8


class SparseChains:
    """Row i has the entries from `starts[i]` to `starts[i + 1]`.

    For stochastic rounding, an entry's term in column j is at its one of `positions`, plus j.
    """

    def __init__(
        self,
        operation: Operation,
        starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[Any],
        positions: NDArray[np.int64],
    ) -> None:
        self._operation = operation
        self._arrays = starts, columns, values.astype(operation.format.carrier), positions
        self._words = np.array([*(each.ctypes.data for each in self._arrays), *[0] * 7], np.uint64)
        self._address = self._words.ctypes.data

    def multiply(self, right: Block, result: Block, key: int) -> None:
        _, rows, width = result.shape
        lanes = min(MAX_LANES, max(_LEAST_LANES, 1 << (width - 1).bit_length()))
        blocks = right.address, right.strides[1], result.address, result.strides[1]
        self._words[len(self._arrays) :] = (*blocks, rows, width, key)
        _compile(self._operation, right.dtype, lanes).call(self._address)


@lru_cache(maxsize=64)
def _compile(operation: Operation, factors: np.dtype[Any], lanes: int) -> Function:
    dtype = operation.format.carrier
    element = element_type(dtype)

    def emit(emitter: Emitter, words: Words) -> None:
        builder = emitter.builder

        def item(table: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
            return builder.load(builder.gep(table, [index], source_etype=kind), typ=kind)

        starts, columns, values, positions = (words.next(POINTER) for _ in range(4))
        right, right_pitch = words.next(POINTER), words.next()
        result, result_pitch = words.next(POINTER), words.next()
        rows, width = words.next(), words.next()
        key = random.derive(emitter.splat(words.next()), WITHIN_TILE)
        zero = emitter.constant(element, 0.0).value
        with emitter.loop(LONG(0), width, lanes) as x, emitter.loop(LONG(0), rows) as row:
            start, stop = (item(starts, each, LONG) for each in (row, builder.add(row, LONG(1))))
            before = builder.block
            with emitter.loop(start, stop) as entry:
                so_far = _joined(builder, (zero, before))  # In a register: the chain waits for it.
                down = builder.mul(builder.sext(item(columns, entry, INT), LONG), right_pitch)
                terms = emitter.load(emitter.advance(right, builder.add(down, x), factors), factors)
                value, bits = emitter.splat(item(values, entry, element)), None
                if operation.draws:
                    first = builder.add(item(positions, entry, LONG), x)
                    bits = random.derive(key, emitter.indices(first))
                operands = value, terms.to(element), Vector(emitter, so_far)
                added = emit_operation(operation, operands, operation.format, bits).value
                last = builder.block
                so_far.add_incoming(added, last)
            total = Vector(emitter, _joined(builder, (zero, before), (added, last)))
            place = builder.add(builder.mul(row, result_pitch), x)
            emitter.store(total, emitter.advance(result, place, dtype))
        builder.ret(LONG(0))

    return Function(emit, lanes, host_target())


def _joined(builder: ir.IRBuilder, *arrivals: tuple[ir.Value, ir.Block]) -> ir.PhiInstr:
    phi = builder.phi(arrivals[0][0].type)
    for value, block in arrivals:
        phi.add_incoming(value, block)
    return phi
