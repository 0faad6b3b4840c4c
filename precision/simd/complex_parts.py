"""Between complex arrays and their parts, in one pass. Each has three axes, and whole rows."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import INT, LONG, POINTER, Emitter, Vector

_LANES = 16
_BYTE = np.dtype(np.uint8)

Values = NDArray[Any]


def join(real: Values, imaginary: Values, whole: Values) -> None:
    _call(True, real, imaginary, whole)


def part(whole: Values, real: Values, imaginary: Values) -> bool:
    """Whether all the values are finite."""
    return not _call(False, real, imaginary, whole)


def _call(joins: bool, *arrays: Values) -> int:
    words = list(arrays[0].shape)
    for each in arrays:
        assert each.shape == arrays[0].shape and (each.strides[2] == each.itemsize or words[2] < 2)
        words += [each.ctypes.data, *each.strides[:2]]
    table = np.array(words, np.int64)
    return _compiled(joins, arrays[0].dtype).call(table.ctypes.data)


@cache
def _compiled(joins: bool, dtype: np.dtype[Any]) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        builder, shape = emitter.builder, [words.next() for _ in range(3)]
        arrays = [(words.next(POINTER), words.next(), words.next()) for _ in range(3)]
        faults = builder.alloca(ir.IntType(_LANES))
        builder.store(ir.IntType(_LANES)(0), faults)
        body = builder.and_(shape[2], LONG(-_LANES))
        with emitter.loop(LONG(0), shape[0]) as z, emitter.loop(LONG(0), shape[1]) as y:
            rows = [
                emitter.advance(at, builder.add(builder.mul(z, a), builder.mul(y, b)), _BYTE)
                for at, a, b in arrays
            ]
            single = Emitter(builder, 1, emitter.has_f16)
            for each, start, stop in ((emitter, LONG(0), body), (single, body, shape[2])):
                with each.loop(start, stop, each.lanes) as x:
                    if bad := _emit_move(each, joins, rows, x, dtype):
                        bits = builder.zext(bad.mask_bits(), ir.IntType(_LANES))
                        builder.store(builder.or_(builder.load(faults), bits), faults)
        builder.ret(builder.zext(builder.load(faults), LONG))

    return Function(emit, _LANES, host_target())


def _emit_move(
    emitter: Emitter, joins: bool, rows: list[ir.Value], x: ir.Value, dtype: np.dtype[Any]
) -> Vector | None:
    """In parting, it returns the lanes that are not finite."""
    builder, lanes = emitter.builder, emitter.lanes
    parts = [emitter.advance(row, x, dtype) for row in rows[:2]]
    halves = [emitter.advance(rows[2], builder.add(x, x), dtype)]
    halves.append(emitter.advance(halves[0], LONG(lanes), dtype))
    sources, targets = (parts, halves) if joins else (halves, parts)
    first, second = (emitter.load(each, dtype) for each in sources)
    order = np.arange(2 * lanes).reshape((2, lanes) if joins else (lanes, 2)).T.reshape(2, lanes)
    for target, chosen in zip(targets, order.tolist(), strict=True):
        picks = ir.Constant(ir.VectorType(INT, lanes), chosen)
        emitter.store(
            Vector(emitter, builder.shuffle_vector(first.value, second.value, picks)), target
        )
    return None if joins else ~(first.is_finite() & second.is_finite())
