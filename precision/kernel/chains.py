"""Compiled matrix products in which every element is one chain of rounded multiply-adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.block import MAX_LANES
from precision.kernel.double_single import operation_in_words
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import Graph, Op, Operation, Triple
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import INT, LONG, POINTER, Emitter, Vector, element_type

Values = NDArray[Any]

_INT32 = np.dtype(np.int32)
_ROWS_ABREAST = 4  # A chain waits for its own last term, so several go together.


@dataclass(frozen=True)
class Rotation:
    """Element (i, j) starts at term `rows[i] + columns[j]`, and goes round `period` terms."""

    rows: Values
    columns: Values
    period: int


def term_graph(operation: Operation) -> Graph:
    """From the words of two factors and of a sum, to those of the next sum."""
    return operation_in_words(operation, 3)


class Chains:
    """Sums of shape (words, rows, columns) that start at zero, and take in panels of terms.

    For stochastic rounding, the n-th term of (i, j) is at `first + pitches . (n, i, j)`.
    """

    def __init__(
        self,
        operation: Operation,
        shape: tuple[int, int],
        key: int,
        first: int,
        pitches: Triple,
        rotation: Rotation | None = None,
    ) -> None:
        outputs, (rows, columns) = term_graph(operation).outputs, shape
        self._dtype, self._width = outputs[0].format.carrier, -(-columns // MAX_LANES) * MAX_LANES
        self._padded = np.zeros((len(outputs), rows, self._width), self._dtype)
        self.sums = self._padded[..., :columns]
        self._positions = first + pitches[2] * np.arange(self._width, dtype=np.uint64)
        self._words = [key, self._positions.ctypes.data, *pitches[:2]]
        self._starts = []
        if rotation is not None:
            spare = (0, self._width - columns)
            padded = np.pad(rotation.columns, spare, "edge") if columns else rotation.columns
            self._starts = [each.astype(np.int32) for each in (rotation.rows, padded)]
            self._words += [*(each.ctypes.data for each in self._starts), rotation.period]
        abreast = min(max(1, rows), _ROWS_ABREAST // len(outputs))
        self._function = _compile(operation, rotation is not None, abreast)

    def add(
        self,
        left: Sequence[Values],
        right: Sequence[Values],
        first_term: int,
        second_lap: bool = False,
    ) -> None:
        """Each factor is given as its words.

        With a rotation, the terms before an element's start count only in the `second_lap`.
        """
        depth, columns = right[0].shape
        rows = [np.ascontiguousarray(word, self._dtype) for word in left]
        wide = np.zeros((len(right), depth, self._width), self._dtype)
        for padded, word in zip(wide, right, strict=True):
            padded[:, :columns] = word
        strips = np.ascontiguousarray(wide.reshape(len(right), depth, -1, MAX_LANES).swapaxes(1, 2))
        words = [each.ctypes.data for each in (*self._padded, *rows, *strips)]
        words += [*self._padded.shape[1:], depth, first_term, second_lap, *self._words]
        table = np.array([int(word) % 2**64 for word in words], np.uint64)
        self._function.call(table.ctypes.data)


@lru_cache(maxsize=64)
def _compile(operation: Operation, rotates: bool, abreast: int) -> Function:
    return Function(
        lambda emitter, words: _Loops(emitter, words, operation, rotates).emit(abreast),
        MAX_LANES,
        host_target(),
    )


class _Loops:
    """A strip of the right panel stays in the cache while all rows pass over it."""

    def __init__(self, emitter: Emitter, words: Words, operation: Operation, rotates: bool) -> None:
        self.emitter, self.builder, self.graph = emitter, emitter.builder, term_graph(operation)
        self.dtype, self.rotates = self.graph.outputs[0].format.carrier, rotates
        self.sums, self.left, self.strips = (
            [words.next(POINTER) for _ in self.graph.outputs] for _ in range(3)
        )
        self.rows, self.width, self.depth, self.first_term = (words.next() for _ in range(4))
        self.second_lap = self.builder.icmp_signed("!=", words.next(), LONG(0))
        self.key = random.derive(emitter.splat(words.next()), WITHIN_TILE)
        self.positions, self.term_pitch, self.row_pitch = (
            words.next(kind) for kind in (POINTER, LONG, LONG)
        )
        if rotates:
            self.row_starts, self.column_starts = words.next(POINTER), words.next(POINTER)
            self.period = emitter.splat(words.next()).to(INT)

    def emit(self, abreast: int) -> None:
        """Rows beyond the last repeat it."""
        emitter, builder = self.emitter, self.builder
        kind = ir.VectorType(element_type(self.dtype), MAX_LANES)
        running = [[builder.alloca(kind) for _ in self.sums] for _ in range(abreast)]
        last = builder.sub(self.rows, LONG(1))
        with (
            emitter.loop(LONG(0), self.width, MAX_LANES) as column,
            emitter.loop(LONG(0), self.rows, abreast) as first,
        ):
            rows = [builder.add(first, LONG(n)) for n in range(abreast)]
            rows = [builder.select(builder.icmp_signed("<", x, last), x, last) for x in rows]
            places = [builder.add(builder.mul(row, self.width), column) for row in rows]
            homes = [
                (self._at(word, place), total)
                for place, totals in zip(places, running, strict=True)
                for word, total in zip(self.sums, totals, strict=True)
            ]
            starts = [self._starts(row, column) if self.rotates else None for row in rows]
            for home, total in homes:
                emitter.store(self._load(home), total)
            with emitter.loop(*self._terms(list(filter(None, starts)))) as term:
                for row, start, totals in zip(rows, starts, running, strict=True):
                    self._emit_term(row, column, term, start, totals)
            for home, total in homes:
                emitter.store(self._load(total), home)
        builder.ret(LONG(0))

    def _emit_term(
        self,
        row: ir.Value,
        column: ir.Value,
        term: ir.Value,
        starts: Vector | None,
        running: list[ir.Value],
    ) -> None:
        emitter, builder = self.emitter, self.builder
        in_strip = builder.add(builder.mul(column, self.depth), builder.mul(term, LONG(MAX_LANES)))
        in_row = builder.add(builder.mul(row, self.depth), term)
        totals = list(map(self._load, running))
        inputs = [emitter.load(self._at(x, in_row), self.dtype, single=True) for x in self.left]
        inputs += [*(self._load(self._at(word, in_strip)) for word in self.strips), *totals]
        number = emitter.splat(builder.trunc(builder.add(self.first_term, term), INT))
        is_due = None
        if starts is not None:
            is_early = number < starts
            is_due = is_early.equals(emitter.splat(self.second_lap))
            number = is_early.select(number + self.period, number) - starts
        bits = None
        if self.graph.draws:
            dtype = np.dtype(np.int64)
            position = emitter.load(emitter.advance(self.positions, column, dtype), dtype)
            position += emitter.splat(builder.mul(row, self.row_pitch))
            position += number.to(LONG) * emitter.splat(self.term_pitch)
            bits = random.derive(self.key, position)
        values = {node: inputs[node.slot] for node in self.graph.nodes if node.op is Op.INPUT}
        for node in (each for each in self.graph.nodes if each.op is not Op.INPUT):
            operands = [values[each] for each in node.operands]
            values[node] = emit_operation(node.operation, operands, node.format, bits)
        for node, old, home in zip(self.graph.outputs, totals, running, strict=True):
            emitter.store(is_due.select(values[node], old) if is_due else values[node], home)

    def _starts(self, row: ir.Value, column: ir.Value) -> Vector:
        emitter = self.emitter
        down = emitter.load(emitter.advance(self.row_starts, row, _INT32), _INT32, single=True)
        starts = down + emitter.load(emitter.advance(self.column_starts, column, _INT32), _INT32)
        return (starts >= self.period).select(starts - self.period, starts)

    def _terms(self, starts: list[Vector]) -> tuple[ir.Value, ir.Value]:
        """Those of the panel that any lane needs."""
        if not starts:
            return LONG(0), self.depth

        def in_panel(start: Vector) -> Vector:
            local = start.to(LONG) - self.emitter.splat(self.first_term)
            return local.at_least(0).at_most(self.emitter.splat(self.depth))

        earliest, latest = (in_panel(reduce(f, starts)) for f in (Vector.at_most, Vector.at_least))
        return (
            self.builder.select(self.second_lap, LONG(0), earliest.across("smin")),
            self.builder.select(self.second_lap, latest.across("smax"), self.depth),
        )

    def _at(self, pointer: ir.Value, count: ir.Value) -> ir.Value:
        return self.emitter.advance(pointer, count, self.dtype)

    def _load(self, pointer: ir.Value) -> Vector:
        return self.emitter.load(pointer, self.dtype)
