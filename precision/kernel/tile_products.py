"""Compiled matrix products as the matrix engine adds them up."""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.fidelity import TILE_TERMS, MatrixEngine
from precision.formats import FloatFormat
from precision.kernel.graph import Operation
from precision.simd.jit import Function, Words, host_target
from precision.simd.matrix_steps import Pieces, add_tile, as_floats, split
from precision.simd.vector import DOUBLE, LONG, POINTER, Emitter
from precision.wide_sums import add_wide_products

Values = NDArray[Any]

_LANES = 8
_PIECES = len(Pieces._fields)
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def add_products(operation: Operation, sums: Values, left: Values, right: Values) -> None:
    """`sums += left @ right`, in the engine's steps from the first. All are 2-D, of any strides."""
    engine, format = operation.engine, operation.format
    if engine is None:
        add_wide_products(sums, left, right, operation.terms)
        return
    assert isinstance(format, FloatFormat)
    (rows, columns), terms = sums.shape, len(right)
    assert left.shape == (rows, terms) and right.shape == (terms, columns)
    if not (sums.size and terms):
        return
    depth, width = terms + -terms % TILE_TERMS, columns + -columns % _LANES
    totals = _padded(sums, rows, width)
    strips = _padded(right, depth, width).reshape(depth, -1, _LANES).swapaxes(0, 1)
    pieces = _pieces(engine, 0, _padded(left, rows, depth)), _pieces(engine, 1, strips)
    addresses = [each.ctypes.data for each in (totals, *pieces)]
    _call(_product(engine, format), *addresses, rows, width, depth)
    sums[...] = totals[:, :columns]


def _padded(values: Values, rows: int, columns: int) -> Values:
    padded = np.zeros((rows, columns), _FLOAT32)
    padded[: len(values), : values.shape[1]] = values
    return padded


def _pieces(engine: MatrixEngine, side: int, values: Values) -> Values:
    """For each vector of values, a vector of each piece."""
    values = np.ascontiguousarray(values)
    pieces = np.empty(_PIECES * values.size)
    _call(_splitter(engine, side), values.ctypes.data, pieces.ctypes.data, values.size)
    return pieces


def _call(function: Function, *words: int) -> None:
    table = np.array(words, np.uint64)
    function.call(table.ctypes.data)


@lru_cache(maxsize=64)
def _splitter(engine: MatrixEngine, side: int) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        source, target, count = words.next(POINTER), words.next(POINTER), words.next()
        with emitter.loop(LONG(0), count, _LANES) as first:
            values = emitter.load(emitter.advance(source, first, _FLOAT32), _FLOAT32)
            places = _places(emitter, _pieces_from(emitter, target, first), 0, 0)
            for piece, place in zip(split(values, engine, side), places, strict=True):
                emitter.store(piece, place)
        emitter.builder.ret(LONG(0))

    return Function(emit, _LANES, host_target())


@lru_cache(maxsize=64)
def _product(engine: MatrixEngine, format: FloatFormat) -> Function:
    """A strip of the right factor stays in the cache while all rows pass over it."""

    def emit(emitter: Emitter, words: Words) -> None:
        builder = emitter.builder
        sums, left, right = (words.next(POINTER) for _ in range(3))
        rows, width, depth = (words.next() for _ in range(3))
        with emitter.loop(LONG(0), width, _LANES) as column, emitter.loop(LONG(0), rows) as row:
            home = emitter.advance(sums, builder.add(builder.mul(row, width), column), _FLOAT32)
            with emitter.loop(LONG(0), depth, TILE_TERMS) as first:
                in_row = builder.add(builder.mul(row, depth), first)
                in_strip = builder.add(builder.mul(column, depth), builder.mul(first, LONG(_LANES)))
                starts = _pieces_from(emitter, left, in_row), _pieces_from(emitter, right, in_strip)
                terms = [_term(emitter, *starts, number) for number in range(TILE_TERMS)]
                total = emitter.load(home, _FLOAT32).to(DOUBLE)
                emitter.store(as_floats(add_tile(engine, format, total, terms)), home)
        builder.ret(LONG(0))

    return Function(emit, _LANES, host_target())


def _term(emitter: Emitter, left: ir.Value, right: ir.Value, number: int) -> tuple[Pieces, Pieces]:
    """One number of the left factor, and a vector of the right."""
    in_row, in_strip = (
        _places(emitter, left, *divmod(number, _LANES)),
        _places(emitter, right, number, 0),
    )
    return (
        Pieces(*(emitter.load(each, _FLOAT64, single=True) for each in in_row)),
        Pieces(*(emitter.load(each, _FLOAT64) for each in in_strip)),
    )


def _pieces_from(emitter: Emitter, pieces: ir.Value, value: ir.Value) -> ir.Value:
    """Where those of a value start, if it is the first of a vector."""
    return emitter.advance(pieces, emitter.builder.mul(value, LONG(_PIECES)), _FLOAT64)


def _places(emitter: Emitter, start: ir.Value, vector: int, lane: int) -> list[ir.Value]:
    offsets = ((vector * _PIECES + piece) * _LANES + lane for piece in range(_PIECES))
    return [emitter.advance(start, LONG(each), _FLOAT64) for each in offsets]
