"""Compiled loops whose addresses come from tables, and which therefore take a number at a time."""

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
from precision.simd.vector import BYTE, INT, LONG, POINTER, Emitter, Vector

Values = NDArray[Any]


def gather(result: Values, source: Values, indices: Mapping[int, Values]) -> None:
    """Fill `result` from `source`, by int32 `indices` along some axes and in step along the others.

    All have three axes, and broadcast. A negative index counts from the end, and one that is still
    out of range names the nearest point. The rows of `result` and `source` must be contiguous.
    """
    steps = [
        0 if n == 1 else stride for n, stride in zip(source.shape, source.strides, strict=True)
    ]
    words = [*result.shape, result.ctypes.data, *result.strides[:2], source.ctypes.data, *steps]
    for axis, index in indices.items():
        words += [
            source.shape[axis],
            index.ctypes.data,
            *np.broadcast_to(index, result.shape).strides,
        ]
    by_rows = (
        2 not in indices and source.shape[2] > 1 and all(x.shape[2] == 1 for x in indices.values())
    )
    table = np.array(words, np.uint64)
    _gathering(tuple(indices), result.itemsize, by_rows).call(table.ctypes.data)


def chains(
    operation: Operation,
    starts: NDArray[np.int64],
    places: NDArray[np.int32],
    factors: Values | None,
    terms: Values,
    totals: Values,
    from_zero: bool,
) -> bool:
    """Join to total i, in order, the `terms` at the `places` from `starts[i]` to `starts[i + 1]`.

    With `factors`, one for each place, the operation is a multiply-add. All arrays are contiguous.
    The result is true only if the totals are finite.
    """
    arrays = starts, places, terms, totals, terms if factors is None else factors
    table = np.array([len(totals), *(array.ctypes.data for array in arrays)], np.uint64)
    function = _chaining(operation, terms.dtype, factors is not None, from_zero)
    return not function.call(table.ctypes.data)


@lru_cache(maxsize=64)
def _gathering(axes: tuple[int, ...], size: int, by_rows: bool) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, element = emitter.builder, ir.IntType(8 * size)

        def advanced(pointer: ir.Value, count: ir.Value, stride: ir.Value) -> ir.Value:
            return builder.gep(pointer, [builder.mul(count, stride)], source_etype=BYTE)

        shape, result = [words.next() for _ in range(3)], words.next(POINTER)
        pitches, source = [words.next(), words.next(), LONG(size)], words.next(POINTER)
        steps, extents, indices, strides = [words.next() for _ in range(3)], {}, {}, {}
        for axis in axes:
            extents[axis], indices[axis] = words.next(), words.next(POINTER)
            strides[axis] = [words.next() for _ in range(3)]
        with ExitStack() as loops:
            for level in range(2 if by_rows else 3):
                at = loops.enter_context(emitter.loop(LONG(0), shape[level]))
                result = advanced(result, at, pitches[level])
                source = source if level in axes else advanced(source, at, steps[level])
                indices = {n: advanced(indices[n], at, strides[n][level]) for n in axes}
            for axis in axes:
                index = builder.sext(builder.load(indices[axis], typ=INT), LONG)
                source = advanced(source, _within(builder, index, extents[axis]), steps[axis])
            if by_rows:
                copy = builder.module.declare_intrinsic("llvm.memcpy", [POINTER, POINTER, LONG])
                length = builder.mul(shape[2], LONG(size))
                builder.call(copy, [result, source, length, ir.IntType(1)(0)])
            else:
                builder.store(builder.load(source, typ=element), result)
        builder.ret(LONG(0))

    return Function(emit, 1, host_target())


def _within(builder: ir.IRBuilder, index: ir.Value, extent: ir.Value) -> ir.Value:
    """An index from 0 to before `extent`. One that is so already costs a single test."""
    before = builder.block
    with builder.if_then(builder.icmp_unsigned(">=", index, extent), likely=False):
        wrapped = builder.add(index, extent)
        wrapped = builder.select(builder.icmp_signed("<", wrapped, LONG(0)), LONG(0), wrapped)
        last = builder.sub(extent, LONG(1))
        mended = builder.select(builder.icmp_signed("<", index, LONG(0)), wrapped, last)
        mending = builder.block
    joined = builder.phi(LONG)
    joined.add_incoming(index, before)
    joined.add_incoming(mended, mending)
    return joined


@lru_cache(maxsize=64)
def _chaining(
    operation: Operation, kind: np.dtype[Any], has_factors: bool, from_zero: bool
) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, wide, count = emitter.builder, operation.format.carrier, words.next()
        starts, places, terms, totals, factors = (words.next(POINTER) for _ in range(5))

        def integer(table: ir.Value, index: ir.Value, of: ir.Type = LONG) -> ir.Value:
            return builder.load(builder.gep(table, [index], source_etype=of), typ=of)

        def number(table: ir.Value, index: ir.Value, of: np.dtype[Any] = wide) -> Vector:
            return emitter.load(emitter.advance(table, index, of), of)

        def join(entry: ir.Value, total: Vector) -> Vector:
            place = builder.sext(integer(places, entry, INT), LONG)
            term = number(terms, place, kind).to(total.element)
            operands = (number(factors, entry), term, total) if has_factors else (total, term)
            return emit_operation(operation, operands, operation.format, None)

        def one_total(row: ir.Value, faults: Vector) -> Vector:
            initial = number(totals, row)
            span = integer(starts, row), integer(starts, builder.add(row, LONG(1)))
            total = emitter.fold(*span, initial.like(0) if from_zero else initial, join)
            emitter.store(total, emitter.advance(totals, row, wide))
            return faults | (~total.is_finite()).to(LONG) if total.is_float else faults

        faults = emitter.fold(LONG(0), count, emitter.constant(LONG, 0), one_total)
        builder.ret(builder.extract_element(faults.value, INT(0)))

    return Function(emit, 1, host_target())
