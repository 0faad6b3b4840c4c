"""Compiled reduction along one axis, in a stated order.

The axis is cut into tiles. Each is folded from its first element to its last, and then joined to
others as a tree says. The open results can pass from one block of the axis to the next, so the
order does not depend on how the array is shared out.
"""

import math
from collections.abc import Sequence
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

# Stochastic rounding keys the steps within a tile as this node, at the element taken in, and a
# tile's n-th join as the n-th node after it, at the tile's last element.
WITHIN_TILE = 0

_COPY = -1
_LANES = 16
_COLUMNS = ("due", "target", "source", "node", "index")


class Order:
    """The steps of a reduction, on a few slots that each hold an open result.

    Tile k is `edges[k]:edges[k + 1]`. `joins` are (sender, receiver) pairs of tiles, in order.
    """

    def __init__(self, edges: NDArray[np.int64], joins: Sequence[tuple[int, int]]) -> None:
        tiles = len(edges) - 1
        whole_at, taken = list(range(tiles)), [0] * tiles
        due: list[list[tuple[int, int]]] = [[] for _ in range(tiles)]
        for sender, receiver in joins:
            whole_at[receiver] = max(whole_at[receiver], whole_at[sender])
            due[whole_at[receiver]].append((sender, receiver))
        slots: list[int] = []
        free: list[int] = []
        rows = []
        self.slots = 0
        for tile in range(tiles):
            slots.append(free.pop() if free else self.slots)
            self.slots = max(self.slots, slots[tile] + 1)
            for sender, receiver in due[tile]:
                taken[receiver] += 1
                node, last = WITHIN_TILE + taken[receiver], edges[receiver + 1] - 1
                rows.append((edges[tile + 1] - 1, slots[receiver], slots[sender], node, last))
                free.append(slots[sender])
        self.total = slots[joins[-1][1] if joins else 0]
        self._edges, self._slot_of = edges, np.array(slots)
        self._joins = np.array(rows, np.int64).reshape(-1, len(_COLUMNS))

    def steps(self, start: int, stop: int) -> NDArray[np.int64]:
        """Those that are due in a range of indices. A negative `source` is the array itself."""
        index = np.arange(start, stop)
        tile = np.searchsorted(self._edges, index, side="right") - 1
        node = np.where(index == self._edges[tile], _COPY, WITHIN_TILE)
        within = np.stack([index, self._slot_of[tile], np.full_like(index, -1), node, index], 1)
        joins = self._joins[(self._joins[:, 0] >= start) & (self._joins[:, 0] < stop)]
        return self._merged(within, joins)

    def joining_steps(self) -> NDArray[np.int64]:
        """For an array that has each tile's total already, at the tile's number."""
        tile = np.arange(len(self._slot_of))
        source, node = np.full_like(tile, -1), np.full_like(tile, _COPY)
        copies = np.stack([self._edges[:-1], self._slot_of, source, node, tile], 1)
        return self._merged(copies, self._joins)

    @staticmethod
    def _merged(within: NDArray[np.int64], joins: NDArray[np.int64]) -> NDArray[np.int64]:
        steps = np.concatenate([within, joins])
        return np.asarray(steps[np.argsort(steps[:, 0], kind="stable")])


def fold_block(
    operation: Operation,
    block: Block,
    region: Region,
    axis: int,
    steps: NDArray[np.int64],
    state: NDArray[Any],
    key: int,
) -> None:
    """Take the block's `steps`. `state` has the slots, each of the shape of one layer."""
    pitches = [math.prod(region.whole[each + 1 :]) for each in range(3)]
    others = [each for each in range(3) if each != axis]
    first = sum(region.origin[each] * pitches[each] for each in others)
    start = block.address - region.origin[axis] * block.strides[axis] * block.dtype.itemsize
    words = [key, first, start, steps.ctypes.data, state.ctypes.data]
    for each in (axis, *others):
        count = len(steps) if each == axis else region.shape[each]
        words += [count, block.strides[each], pitches[each]]
    table = np.array([word % 2**64 for word in words], np.uint64)
    lanes = _LANES if axis != 2 and region.shape[2] >= _LANES else 1
    _compile(operation, lanes).call(table.ctypes.data)


@lru_cache(maxsize=64)
def _compile(operation: Operation, lanes: int) -> Function:
    """Several lanes need layers that run along x."""
    return Function(
        lambda emitter, words: _Fold(emitter, words, operation).emit(), lanes, host_target()
    )


class _Fold:
    def __init__(self, emitter: Emitter, words: Words, operation: Operation) -> None:
        self.emitter, self.builder, self.operation = emitter, emitter.builder, operation
        self.dtype = operation.format.carrier
        self.key, self.first = emitter.splat(words.next()), words.next()
        self.source, self.steps, self.state = (words.next(POINTER) for _ in range(3))
        axes = [(words.next(), words.next(), words.next()) for _ in range(3)]
        self.counts, self.strides, self.pitches = zip(*axes, strict=True)

    def emit(self) -> None:
        builder = self.builder
        with self.emitter.loop(LONG(0), self.counts[0]) as number:
            first = builder.mul(number, LONG(len(_COLUMNS)))
            words = Words(builder, builder.gep(self.steps, [first], source_etype=LONG))
            step = {name: words.next() for name in _COLUMNS}
            with builder.if_else(builder.icmp_signed("<", step["source"], LONG(0))) as branches:
                for branch, within in zip(branches, (True, False), strict=True):
                    with branch:
                        self._emit_layer(step, within)
        builder.ret(LONG(0))

    def _emit_layer(self, step: dict[str, ir.Value], within: bool) -> None:
        emitter, builder = self.emitter, self.builder
        node_key = random.derive(self.key, emitter.splat(step["node"]))
        copies = emitter.splat(builder.icmp_signed("==", step["node"], LONG(_COPY)))
        slot_strides = (builder.mul(self.counts[1], self.counts[2]), self.counts[2], LONG(1))
        with (
            emitter.loop(LONG(0), self.counts[1]) as row,
            emitter.loop(LONG(0), self.counts[2], emitter.lanes) as column,
        ):
            point, mask = (step["index"], row, column), None
            if emitter.lanes > 1:
                mask = emitter.indices(column) < emitter.splat(self.counts[2])
            target, source = (
                emitter.advance(
                    self.state, self._dot((slot, row, column), slot_strides), self.dtype
                )
                for slot in (step["target"], step["source"])
            )
            if within:
                source = emitter.advance(self.source, self._dot(point, self.strides), self.dtype)
            position = emitter.indices(builder.add(self.first, self._dot(point, self.pitches)))
            bits = random.derive(node_key, position) if self.operation.draws else None
            running, taken = (emitter.load(x, self.dtype, mask=mask) for x in (target, source))
            operands = [running, taken] if within else [taken, running]
            folded = emit_operation(self.operation, operands, self.operation.format, bits)
            emitter.store(copies.select(taken, folded), target, mask)

    def _dot(self, indices: tuple[ir.Value, ...], weights: tuple[ir.Value, ...]) -> ir.Value:
        total = LONG(0)
        for index, weight in zip(indices, weights, strict=True):
            total = self.builder.add(total, self.builder.mul(index, weight))
        return total
