"""Compiled loops whose addresses come from tables: gathers, segmented sums and sparse rows."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.graph import Operation
from precision.kernel.instructions import emit_operation
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import BIT, BYTE, INT, LONG, POINTER, Emitter, Vector, element_type

Values = NDArray[Any]

_ROWS = 8
_AHEAD = 256  # The entries by which prefetching leads.
# A gather of whole rows prefetches the first bytes of a later one.
_ROWS_AHEAD, _ROW_BYTES, _CACHE_LINE = 4, 1024, 64
# Rows that would take more room than this are sorted by their lengths, so many at a time.
_MOST_PADDED, _WINDOW = 1.1, 512
_INT32 = np.dtype(np.int32)


def gather(result: Values, source: Values, indices: Mapping[int, Values]) -> None:
    """Fill `result` from `source`, by int32 `indices` along some axes and in step along the others.

    All have three axes, and broadcast. A negative index counts from the end, and one that is still
    out of range names the nearest point. The rows of all must be those of blocks.
    """
    steps = [
        0 if n == 1 else stride for n, stride in zip(source.shape, source.strides, strict=True)
    ]
    words = [*result.shape, result.ctypes.data, *result.strides[:2], source.ctypes.data, *steps]
    for axis, index in indices.items():
        words += [
            source.shape[axis],
            index.ctypes.data,
            *np.broadcast_to(index, result.shape).strides[:2],
        ]
    varying = tuple(axis for axis, index in indices.items() if index.shape[2] > 1)
    by_rows = 2 not in indices and source.shape[2] > 1 and not varying
    table = np.array(words, np.uint64)
    _gathering(tuple(indices), varying, result.itemsize, by_rows).call(table.ctypes.data)


def chains(
    operation: Operation,
    starts: NDArray[np.int64],
    places: NDArray[np.int32],
    terms: Values,
    totals: Values,
    from_zero: bool,
) -> bool:
    """Join to total i, in order, the `terms` at the `places` from `starts[i]` to `starts[i + 1]`.

    All arrays are contiguous. The result is true only if the totals are finite.
    """
    table = np.array(
        [len(totals), *(x.ctypes.data for x in (starts, places, terms, totals))], np.uint64
    )
    return not _chaining(operation, from_zero).call(table.ctypes.data)


class SlicedRows:
    """The rows of a sparse matrix, a few side by side, so that one instruction serves them all.

    That is the sliced ELLPACK format. Each row is still one chain of multiply-adds, in order.
    """

    def __init__(
        self, operation: Operation, starts: Values, places: Values, factors: Values
    ) -> None:
        lengths, self._operation, self.count = np.diff(starts), operation, len(starts) - 1
        rows = np.repeat(np.arange(self.count), lengths)
        within, self._ranks = np.arange(len(rows)) - starts[rows], None
        if _ROWS * _longest(lengths).sum() > _MOST_PADDED * len(rows) + _WINDOW:
            order = np.lexsort((lengths, np.arange(self.count) // _WINDOW))
            self._sums = np.empty(self.count, operation.format.carrier)
            self._ranks = np.argsort(order)
            lengths, rows = lengths[order], self._ranks[rows]
        self._lengths = np.pad(lengths, (0, -self.count % _ROWS)).astype(np.int32)
        self._starts = np.append(0, np.cumsum(_longest(lengths)))
        slots = (self._starts[rows // _ROWS] + within) * _ROWS + rows % _ROWS
        self._places = np.zeros(_ROWS * self._starts[-1], np.int32)
        self._factors = np.zeros(len(self._places), operation.format.carrier)
        self._places[slots], self._factors[slots] = places, factors

    def multiply(self, terms: Values, totals: Values) -> bool:
        """Both are contiguous. The result is true only if the totals are finite."""
        sums = totals if self._ranks is None else self._sums
        arrays = self._starts, self._lengths, self._places, self._factors, terms, sums
        table = np.array([self.count, *(array.ctypes.data for array in arrays)], np.uint64)
        is_finite = not _multiplying(self._operation, terms.dtype).call(table.ctypes.data)
        if self._ranks is not None:
            np.take(sums, self._ranks, out=totals, mode="clip")
        return is_finite


def _longest(lengths: Values) -> Values:
    return np.asarray(np.pad(lengths, (0, -len(lengths) % _ROWS)).reshape(-1, _ROWS).max(axis=1))


@lru_cache(maxsize=64)
def _gathering(
    axes: tuple[int, ...], varying: tuple[int, ...], size: int, by_rows: bool
) -> Function:
    """The indices of the `varying` axes differ along a row."""

    def emit(emitter: Emitter, words: Words) -> None:
        builder, element = emitter.builder, ir.IntType(8 * size)

        def advanced(pointer: ir.Value, count: ir.Value, stride: ir.Value) -> ir.Value:
            return builder.gep(pointer, [builder.mul(count, stride)], source_etype=BYTE)

        def at_most(count: ir.Value, most: int) -> ir.Value:
            return builder.select(builder.icmp_signed("<", count, LONG(most)), count, LONG(most))

        shape, result = [words.next() for _ in range(3)], words.next(POINTER)
        pitches, source = [words.next(), words.next(), LONG(size)], words.next(POINTER)
        steps, extents, indices, strides = [words.next() for _ in range(3)], {}, {}, {}
        for axis in axes:
            extents[axis], indices[axis] = words.next(), words.next(POINTER)
            strides[axis] = [words.next(), words.next(), LONG(4 * (axis in varying))]
        steps[2] = LONG(size) if 2 in axes else steps[2]

        def named(origin: ir.Value, pointers: Mapping[int, ir.Value], count: int) -> list[ir.Value]:
            """The addresses of the points that the next `count` indices name."""
            offsets = emitter.indices(LONG(0)) * (0 if 2 in axes else emitter.splat(steps[2]))
            for axis in axes:
                index = emitter.load(pointers[axis], _INT32, single=axis not in varying)
                extent = emitter.splat(builder.trunc(extents[axis], INT))
                index = (index < 0).select(index + extent, index).at_least(0).at_most(extent - 1)
                offsets += index.to(LONG) * emitter.splat(steps[axis])
            each = (builder.extract_element(offsets.value, INT(n)) for n in range(count))
            return [advanced(origin, offset, LONG(1)) for offset in each]

        with ExitStack() as loops:
            for level in range(2 if by_rows else 3):
                lanes = emitter.lanes if level == 2 else 1
                at = loops.enter_context(emitter.loop(LONG(0), shape[level], lanes))
                result = advanced(result, at, pitches[level])
                source = source if level in axes else advanced(source, at, steps[level])
                indices = {n: advanced(indices[n], at, strides[n][level]) for n in axes}
            if by_rows:
                ahead = at_most(builder.sub(builder.sub(shape[1], at), LONG(1)), _ROWS_AHEAD)
                later = {n: advanced(indices[n], ahead, strides[n][1]) for n in axes}
                length, later_row = builder.mul(shape[2], LONG(size)), named(source, later, 1)[0]
                with emitter.loop(LONG(0), at_most(length, _ROW_BYTES), _CACHE_LINE) as byte:
                    _prefetch(builder, advanced(later_row, byte, LONG(1)), locality=3)
                copy = builder.module.declare_intrinsic("llvm.memcpy", [POINTER, POINTER, LONG])
                builder.call(copy, [result, named(source, indices, 1)[0], length, BIT(0)])
            else:
                found = [builder.load(x, typ=element) for x in named(source, indices, _ROWS)]
                builder.store(_joined(emitter, found).value, result, align=1)
        builder.ret(LONG(0))

    return Function(emit, 1 if by_rows else _ROWS, host_target())


def _joined(emitter: Emitter, lanes: list[ir.Value]) -> Vector:
    """Single loads are as quick as a gather instruction, and on some processors quicker."""
    vector = ir.Constant(ir.VectorType(lanes[0].type, len(lanes)), ir.Undefined)
    for number, lane in enumerate(lanes):
        vector = emitter.builder.insert_element(vector, lane, INT(number))
    return Vector(emitter, vector)


def _prefetch(builder: ir.IRBuilder, address: ir.Value, locality: int = 0) -> None:
    """For reading: once by default, or with a `locality` of 3 into every cache."""
    signature = ir.FunctionType(ir.VoidType(), [POINTER, INT, INT, INT])
    function = builder.module.declare_intrinsic("llvm.prefetch", [POINTER], signature)
    builder.call(function, [address, INT(0), INT(locality), INT(1)])


def _item(builder: ir.IRBuilder, table: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.gep(table, [index], source_etype=kind), typ=kind)


def _span(builder: ir.IRBuilder, starts: ir.Value, index: ir.Value) -> tuple[ir.Value, ir.Value]:
    return _item(builder, starts, index, LONG), _item(
        builder, starts, builder.add(index, LONG(1)), LONG
    )


@lru_cache(maxsize=64)
def _chaining(operation: Operation, from_zero: bool) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, kind, count = emitter.builder, operation.format.carrier, words.next()
        starts, places, terms, totals = (words.next(POINTER) for _ in range(4))

        def join(entry: ir.Value, total: Vector) -> Vector:
            place = builder.sext(_item(builder, places, entry, INT), LONG)
            term = emitter.load(emitter.advance(terms, place, kind), kind)
            return emit_operation(operation, (total, term), operation.format, None)

        def one_total(row: ir.Value, faults: Vector) -> Vector:
            initial = emitter.load(address := emitter.advance(totals, row, kind), kind)
            total = emitter.fold(
                *_span(builder, starts, row), initial.like(0) if from_zero else initial, join
            )
            emitter.store(total, address)
            return faults | ~total.is_finite() if total.is_float else faults

        faults = emitter.fold(LONG(0), count, emitter.constant(BIT, 0), one_total)
        builder.ret(builder.zext(faults.mask_bits(), LONG))

    return Function(emit, 1, host_target())


@lru_cache(maxsize=64)
def _multiplying(operation: Operation, kind: np.dtype[Any]) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, wide, count = emitter.builder, operation.format.carrier, words.next()
        starts, lengths, places, factors, terms, totals = (words.next(POINTER) for _ in range(6))
        zero = emitter.constant(element_type(wide), 0)

        def terms_from(slot: ir.Value) -> Vector:
            own = (_item(builder, places, builder.add(slot, LONG(n)), INT) for n in range(_ROWS))
            found = (_item(builder, terms, builder.sext(n, LONG), element_type(kind)) for n in own)
            return _joined(emitter, list(found)).to(zero.element)

        def one_slice(number: ir.Value, probe: Vector) -> Vector:
            row, (first, end) = builder.mul(number, LONG(_ROWS)), _span(builder, starts, number)
            length = emitter.load(emitter.advance(lengths, row, _INT32), _INT32)

            def add(entry: ir.Value, total: Vector) -> Vector:
                slot = builder.mul(entry, LONG(_ROWS))
                done = builder.trunc(builder.sub(entry, first), INT)
                operands = (
                    emitter.load(emitter.advance(factors, slot, wide), wide),
                    terms_from(slot),
                    total,
                )
                for table, of in ((factors, wide), (places, _INT32)):
                    _prefetch(builder, emitter.advance(table, builder.add(slot, LONG(_AHEAD)), of))
                added = emit_operation(operation, operands, operation.format, None)
                return (emitter.splat(done) < length).select(added, total)

            total, left = emitter.fold(first, end, zero, add), builder.sub(count, row)
            with builder.if_else(builder.icmp_signed("<", left, LONG(_ROWS))) as (
                if_last,
                otherwise,
            ):
                with if_last:
                    emitter.store(
                        total,
                        emitter.advance(totals, row, wide),
                        emitter.indices(LONG(0)) < emitter.splat(left),
                    )
                with otherwise:
                    emitter.store(total, emitter.advance(totals, row, wide))
            return total.call("fmuladd", zero, probe)  # x * 0 is NaN just when x is not finite.

        slices = builder.sdiv(builder.add(count, LONG(_ROWS - 1)), LONG(_ROWS))
        probe = emitter.fold(LONG(0), slices, zero, one_slice)
        builder.ret(builder.zext(probe.is_nan().mask_bits(), LONG))

    return Function(emit, _ROWS, host_target())
