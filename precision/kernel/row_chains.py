"""Compiled products of a sparse or a tiled matrix with a block, a row of the result at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.block import MAX_LANES, Block
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import Op, Operation
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import INT, LONG, POINTER, Emitter, Vector, element_type

Integers = NDArray[np.int64]

_LEAST_LANES = 8
_MOST_CALLS = 16
_INT64 = np.dtype(np.int64)


class SparseChains:
    """Row i is one chain, over the entries from `starts[i]` to `starts[i + 1]`.

    For stochastic rounding, an entry's term in column j is at its one of `positions`, plus j.
    """

    def __init__(
        self,
        operation: Operation,
        starts: Integers,
        columns: NDArray[np.int32],
        values: NDArray[Any],
        positions: Integers,
    ) -> None:
        self._operation = operation
        self._arrays = starts, columns, values.astype(operation.format.carrier), positions
        self._calls: dict[tuple[int, int], _Call] = {}  # By the blocks' serial numbers.

    def multiply(self, right: Block, result: Block, key: int) -> bool:
        """True only if the result is finite."""
        blocks = right.serial, result.serial
        if blocks not in self._calls:
            if len(self._calls) >= _MOST_CALLS:
                self._calls.clear()
            words = [each.ctypes.data for each in self._arrays]
            self._calls[blocks] = _Call(_SparseRows, self._operation, right, result, words)
        return self._calls[blocks](key)


def multiply_tiles(
    operation: Operation,
    factors: tuple[NDArray[Any], Block],
    result: Block,
    edges: Integers,
    key: int,
    positions: tuple[Integers, int, int],
) -> None:
    """A chain over each tile of the terms, and one over those sums.

    `positions` are those of each column's first term, and the pitches of a row and of a term.
    """
    left = np.ascontiguousarray(factors[0], operation.format.carrier)
    firsts = np.pad(positions[0], (0, MAX_LANES))
    words = [left.ctypes.data, left.shape[1], edges.ctypes.data, len(edges) - 1]
    words += [firsts.ctypes.data, *positions[1:]]
    _Call(_TiledRows, operation, factors[1], result, words)(key)


class _Rows:
    """A subclass reads its own words, and emits the sums of one row and one strip of columns."""

    def __init__(
        self, emitter: Emitter, words: Words, operation: Operation, factors: np.dtype[Any]
    ) -> None:
        self.emitter, self.builder, self.words = emitter, emitter.builder, words
        self.operation, self.factors = operation, factors
        self.element = element_type(operation.format.carrier)
        self.zero = emitter.constant(self.element, 0.0)
        self.key = emitter.splat(words.next())
        self.right, self.right_pitch = words.next(POINTER), words.next()

    def emit(self) -> None:
        emitter, builder, words = self.emitter, self.builder, self.words
        result, pitch, rows, width = words.next(POINTER), words.next(), words.next(), words.next()
        sums = self.sums()
        dtype, probe = self.operation.format.carrier, builder.alloca(self.zero.value.type)
        emitter.store(self.zero, probe)
        with emitter.loop(LONG(0), width, emitter.lanes) as x, emitter.loop(LONG(0), rows) as row:
            total, place = sums(row, x), builder.add(builder.mul(row, pitch), x)
            emitter.store(total, emitter.advance(result, place, dtype))
            # x * 0 is NaN just when x is not finite.
            emitter.store(total.call("fmuladd", self.zero, emitter.load(probe, dtype)), probe)
        builder.ret(builder.zext(emitter.load(probe, dtype).is_nan().mask_bits(), LONG))

    def sums(self) -> Callable[[ir.Value, ir.Value], Vector]:
        raise NotImplementedError

    def item(self, table: ir.Value, index: ir.Value, kind: ir.Type = LONG) -> ir.Value:
        return self.builder.load(self.builder.gep(table, [index], source_etype=kind), typ=kind)

    def span(self, table: ir.Value, index: ir.Value) -> tuple[ir.Value, ir.Value]:
        return self.item(table, index), self.item(table, self.builder.add(index, LONG(1)))

    def term(
        self, value: ir.Value, at: tuple[ir.Value, ir.Value], total: Vector, position: Vector | None
    ) -> Vector:
        """`total`, plus `value` times the right factor `at` a row and a column."""
        emitter, place = self.emitter, self.builder.mul(at[0], self.right_pitch)
        address = emitter.advance(self.right, self.builder.add(place, at[1]), self.factors)
        terms = emitter.load(address, self.factors).to(self.element)
        return self.rounded(Op.FMA, (emitter.splat(value), terms, total), WITHIN_TILE, position)

    def rounded(
        self, op: Op, operands: tuple[Vector, ...], node: int, position: Vector | None
    ) -> Vector:
        bits = position and random.derive(random.derive(self.key, node), position)
        operation = replace(self.operation, op=op)
        return emit_operation(operation, operands, operation.format, bits)


class _SparseRows(_Rows):
    def sums(self) -> Callable[[ir.Value, ir.Value], Vector]:
        emitter, builder = self.emitter, self.builder
        starts, columns, values, positions = (self.words.next(POINTER) for _ in range(4))

        def of_row(row: ir.Value, x: ir.Value) -> Vector:
            def add(entry: ir.Value, total: Vector) -> Vector:
                at, position = (builder.sext(self.item(columns, entry, INT), LONG), x), None
                if self.operation.draws:
                    position = emitter.indices(builder.add(self.item(positions, entry), x))
                return self.term(self.item(values, entry, self.element), at, total, position)

            return emitter.fold(*self.span(starts, row), self.zero, add)

        return of_row


class _TiledRows(_Rows):
    def sums(self) -> Callable[[ir.Value, ir.Value], Vector]:
        emitter, builder, words = self.emitter, self.builder, self.words
        left, depth, edges, tiles = (words.next(kind) for kind in (POINTER, LONG) * 2)
        firsts, row_pitch, term_pitch = words.next(POINTER), words.next(), words.next()

        def of_row(row: ir.Value, x: ir.Value) -> Vector:
            def position(start: ir.Value, term: ir.Value) -> Vector | None:
                if not self.operation.draws:
                    return None
                corner = builder.add(builder.mul(row, row_pitch), builder.srem(start, depth))
                within = builder.mul(builder.sub(term, start), term_pitch)
                first = emitter.load(emitter.advance(firsts, x, _INT64), _INT64)
                return first + emitter.splat(builder.add(corner, within))

            def of_tile(tile: ir.Value) -> Vector:
                start, stop = self.span(edges, tile)

                def add(term: ir.Value, total: Vector) -> Vector:
                    value = self.item(
                        left, builder.add(builder.mul(row, depth), term), self.element
                    )
                    return self.term(value, (term, x), total, position(start, term))

                return emitter.fold(start, stop, self.zero, add)

            def join(tile: ir.Value, total: Vector) -> Vector:
                start = self.item(edges, tile)
                operands = total, of_tile(tile)
                return self.rounded(Op.ADD, operands, WITHIN_TILE + 1, position(start, start))

            return emitter.fold(LONG(1), tiles, of_tile(LONG(0)), join)

        return of_row


class _Call:
    def __init__(
        self,
        kind: Callable[..., _Rows],
        operation: Operation,
        right: Block,
        result: Block,
        own: list[int],
    ) -> None:
        _, rows, width = result.shape
        lanes = min(MAX_LANES, max(_LEAST_LANES, 1 << (width - 1).bit_length()))
        words = [0, right.address, right.strides[1], result.address, result.strides[1], rows, width]
        self._table = np.array(words + own, np.uint64)
        self._address = self._table.ctypes.data
        self._function = _compile(kind, operation, right.dtype, lanes)

    def __call__(self, key: int) -> bool:
        self._table[0] = key
        return not self._function.call(self._address)


@lru_cache(maxsize=64)
def _compile(
    kind: Callable[..., _Rows], operation: Operation, factors: np.dtype[Any], lanes: int
) -> Function:
    return Function(
        lambda emitter, words: kind(emitter, words, operation, factors).emit(), lanes, host_target()
    )
