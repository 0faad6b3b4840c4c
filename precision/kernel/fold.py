"""Compiled reduction along one axis, in a stated order.

The axis is cut into tiles. Each tile is folded from its first element to its last, and the tiles'
results are folded likewise. The running state can pass from one block of the axis to the next,
so the order does not depend on how the array is shared out.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.block import Block
from precision.kernel.compiled import Region
from precision.kernel.graph import Operation
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import LONG, POINTER, Emitter

# Stochastic rounding keys these two as nodes, each at the position of the last element taken in.
WITHIN_TILE, ACROSS_TILES = 0, 1

_STARTS_TILE, _ENDS_TILE, _IN_FIRST_TILE = 1, 2, 4


def fold_block(
    operation: Operation,
    block: Block,
    region: Region,
    axis: int,
    edges: NDArray[np.int64],
    state: NDArray[Any],
    key: int,
) -> None:
    """Fold a block into `state`, which holds the open tile's result and then the total.

    `state` has shape (2, ...) over the two other axes. Tile k is `edges[k]:edges[k + 1]`.
    """
    index = region.origin[axis] + np.arange(region.shape[axis])
    tile = np.searchsorted(edges, index, side="right") - 1
    flags = (
        _STARTS_TILE * (index == edges[tile])
        + _ENDS_TILE * (index + 1 == edges[tile + 1])
        + _IN_FIRST_TILE * (tile == 0)
    ).astype(np.int64)
    pitches = [math.prod(region.whole[each + 1 :]) for each in range(3)]
    first = sum(low * pitch for low, pitch in zip(region.origin, pitches, strict=True))
    words = [key, first, block.address, flags.ctypes.data, *(half.ctypes.data for half in state)]
    for each in (axis, *(other for other in range(3) if other != axis)):
        words += [region.shape[each], block.strides[each], pitches[each]]
    table = np.array(words, np.uint64)
    _compile(operation).call(table.ctypes.data)


@lru_cache(maxsize=64)
def _compile(operation: Operation) -> Function:
    return Function(
        lambda emitter, words: _Fold(emitter, words, operation).emit(), 1, host_target()
    )


class _Fold:
    def __init__(self, emitter: Emitter, words: Words, operation: Operation) -> None:
        self.emitter, self.builder, self.operation = emitter, emitter.builder, operation
        self.dtype = operation.format.carrier
        self.key, self.first = emitter.splat(words.next()), words.next()
        self.source, self.flags, self.partial, self.total = (words.next(POINTER) for _ in range(4))
        axes = [(words.next(), words.next(), words.next()) for _ in range(3)]
        self.counts, self.strides, self.pitches = zip(*axes, strict=True)

    def emit(self) -> None:
        builder = self.builder
        with self.emitter.loop(LONG(0), self.counts[0]) as step:
            flags = builder.load(builder.gep(self.flags, [step], source_etype=LONG), typ=LONG)
            starts, ends, in_first = (
                builder.icmp_signed("!=", builder.and_(flags, LONG(flag)), LONG(0))
                for flag in (_STARTS_TILE, _ENDS_TILE, _IN_FIRST_TILE)
            )
            self._emit_plane(step, WITHIN_TILE, starts)
            with builder.if_then(ends):
                self._emit_plane(step, ACROSS_TILES, in_first)
        builder.ret(LONG(0))

    def _emit_plane(self, step: ir.Value, level: int, restarts: ir.Value) -> None:
        emitter, builder = self.emitter, self.builder
        node_key = random.derive(self.key, level)
        with (
            emitter.loop(LONG(0), self.counts[1]) as row,
            emitter.loop(LONG(0), self.counts[2]) as column,
        ):
            point = (step, row, column)
            place = builder.add(builder.mul(row, self.counts[2]), column)
            source = emitter.advance(self.source, self._dot(point, self.strides), self.dtype)
            target = emitter.advance(self.partial, place, self.dtype)
            if level == ACROSS_TILES:
                source, target = target, emitter.advance(self.total, place, self.dtype)
            position = emitter.splat(builder.add(self.first, self._dot(point, self.pitches)))
            bits = random.derive(node_key, position) if self.operation.draws else None
            running, taken = emitter.load(target, self.dtype), emitter.load(source, self.dtype)
            folded = emit_operation(self.operation, [running, taken], self.operation.format, bits)
            emitter.store(emitter.splat(restarts).select(taken, folded), target)

    def _dot(self, indices: tuple[ir.Value, ...], weights: tuple[ir.Value, ...]) -> ir.Value:
        total = LONG(0)
        for index, weight in zip(indices, weights, strict=True):
            total = self.builder.add(total, self.builder.mul(index, weight))
        return total
