"""Exact products of matrices of small whole numbers, by x86's integer dot products.

The IR names no instruction. LLVM turns each pair of 16-bit products into one `vpmaddwd`, and with
the addition into one `vpdpwssd` where there is VNNI. The 8-bit `vpmaddubsw` is no use, because it
saturates on two products of residues.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.simd.jit import Function, Target, Words
from precision.simd.vector import FLOAT, INT, LONG, POINTER, Emitter, Vector

Values = NDArray[Any]

_SHORT = ir.IntType(16)
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_VECTORS = 2  # Across a strip of the right matrix.
_LINE_BYTES = 64


def multiply(left: Values, right: Values, result: Values, target: Target) -> None:
    """The entries must fit int16, and the sums f32. All three matrices are f32.

    The rows of the last two must be contiguous, with room for a multiple of 32 columns.
    """
    (rows, depth), columns = left.shape, _VECTORS * target.vector_bytes // 4
    pairs = -(-depth // 2)
    narrow = np.empty((rows, 2 * pairs + _LINE_BYTES // 2), np.int16)  # Padded against aliasing.
    narrow[:, :depth], narrow[:, depth:] = left, 0
    strip = np.empty(pairs * columns + _LINE_BYTES // 4, np.int32)
    words = [narrow.ctypes.data, right.ctypes.data, result.ctypes.data]
    words += [-(-strip.ctypes.data // _LINE_BYTES) * _LINE_BYTES]
    words += [each.strides[0] // 4 for each in (narrow, right, result)]
    table = np.array([*words, rows, depth, pairs, right.shape[1]], np.uint64)
    _compile(target).call(table.ctypes.data)


@cache
def _compile(target: Target) -> Function:
    abreast = 8 if target.vector_bytes == _LINE_BYTES else 6  # As the registers allow.
    return Function(
        lambda emitter, words: _Loops(emitter, words).emit(abreast),
        target.vector_bytes // 4,
        target,
    )


class _Loops:
    """A strip of the right matrix is packed, two terms to a lane, and all rows pass over it."""

    def __init__(self, emitter: Emitter, words: Words) -> None:
        self.emitter, self.builder, self.width = emitter, emitter.builder, _VECTORS * emitter.lanes
        self.left, self.right, self.result, self.strip = (words.next(POINTER) for _ in range(4))
        self.left_pitch, self.right_pitch, self.result_pitch = (words.next() for _ in range(3))
        self.rows, self.depth, self.pairs, self.columns = (words.next() for _ in range(4))

    def emit(self, abreast: int) -> None:
        emitter, builder = self.emitter, self.builder
        with emitter.loop(LONG(0), self.columns, self.width) as column:
            self._emit_packing(self._at(self.right, column))
            with emitter.loop(LONG(0), self.rows, abreast) as first:
                rows = [self._below(builder.add(first, LONG(n)), self.rows) for n in range(abreast)]
                for row, sums in zip(rows, self._emit_sums(rows), strict=True):
                    start = self._at(self.result, builder.mul(row, self.result_pitch))
                    for place, total in zip(
                        self._across(self._at(start, column)), sums, strict=True
                    ):
                        emitter.store(total.to(FLOAT), place)
        builder.ret(LONG(0))

    def _emit_packing(self, right: ir.Value) -> None:
        """A last term without a partner is repeated, and meets a zero on the left."""
        emitter, builder = self.emitter, self.builder
        with emitter.loop(LONG(0), self.pairs) as pair:
            first = builder.add(pair, pair)
            terms = first, self._below(builder.add(first, LONG(1)), self.depth)
            rows = (self._across(self._at(right, builder.mul(x, self.right_pitch))) for x in terms)
            for place, *sources in zip(self._in_strip(pair), *rows, strict=True):
                low, high = (emitter.load(each, _FLOAT32).to(INT) for each in sources)
                emitter.store((low & 0xFFFF) | (high << 16), place)

    def _emit_sums(self, rows: list[ir.Value]) -> list[list[Vector]]:
        """The loop runs at least once, and carries the sums in registers."""
        emitter, builder = self.emitter, self.builder
        starts = [self._at(self.left, builder.mul(row, self.left_pitch)) for row in rows]
        zero, before = emitter.constant(INT, 0).value, builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        pair = builder.phi(LONG)
        carried = [[builder.phi(zero.type) for _ in range(_VECTORS)] for _ in rows]
        columns = [emitter.load(each, _INT32) for each in self._in_strip(pair)]
        sums = []
        for start, phis in zip(starts, carried, strict=True):
            factor = emitter.load(self._at(start, pair), _INT32, single=True)
            products = (_pair_products(factor, column) for column in columns)
            sums.append([Vector(emitter, x) + y for x, y in zip(phis, products, strict=True)])
            for phi, total in zip(phis, sums[-1], strict=True):
                phi.add_incoming(zero, before)
                phi.add_incoming(total.value, body)
        following = builder.add(pair, LONG(1))
        pair.add_incoming(LONG(0), before)
        pair.add_incoming(following, body)
        builder.cbranch(builder.icmp_signed("<", following, self.pairs), body, after)
        builder.position_at_end(after)
        return sums

    def _in_strip(self, pair: ir.Value) -> list[ir.Value]:
        return self._across(self._at(self.strip, self.builder.mul(pair, LONG(self.width))))

    def _across(self, start: ir.Value) -> list[ir.Value]:
        return [self._at(start, LONG(n)) for n in range(0, self.width, self.emitter.lanes)]

    def _at(self, pointer: ir.Value, count: ir.Value) -> ir.Value:
        return self.emitter.advance(pointer, count, _INT32)

    def _below(self, index: ir.Value, count: ir.Value) -> ir.Value:
        builder = self.builder
        return builder.select(
            builder.icmp_signed("<", index, count), index, builder.sub(count, LONG(1))
        )


def _pair_products(a: Vector, b: Vector) -> Vector:
    """Each lane holds two 16-bit numbers, and gets the sum of their products."""
    builder, count = a.emitter.builder, 2 * a.emitter.lanes
    shorts, ints = ir.VectorType(_SHORT, count), ir.VectorType(INT, count)
    products = builder.mul(*(builder.sext(builder.bitcast(x.value, shorts), ints) for x in (a, b)))
    masks = (a.value.type([INT(n) for n in range(first, count, 2)]) for first in range(2))
    even, odd = (builder.shuffle_vector(products, products, mask) for mask in masks)
    return Vector(a.emitter, builder.add(even, odd))
