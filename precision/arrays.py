"""Rounding of whole NumPy arrays."""

from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from precision.counter_random import CHANCE_BITS, launch_key
from precision.environment import keeping_subnormals
from precision.formats import (
    BOOL,
    F32X2,
    F64,
    Arithmetic,
    BlockFormat,
    FloatFormat,
    IntegerFormat,
    Rounding,
    any_format,
    rounding_mode,
)
from precision.simd import random
from precision.simd.arithmetic import Unit
from precision.simd.blocks import round_block, round_to_integer
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import DOUBLE, FLOAT, LONG, POINTER, Emitter, Vector
from waferio.errors import WaferbenchError
from waferio.readers.packing import unpacked_object

_LANES = 8
_FLOAT64 = np.dtype(np.float64)


@keeping_subnormals()
def round(
    x: ArrayLike,
    format: str,
    rounding: str = "nearest-even",
    saturate: bool = False,
    seed: int = 0,
    *,
    flush: bool = False,
) -> NDArray[np.float64]:
    """Round each value once to `format`, and return them as float64.

    `saturate` turns overflows and infinities into the largest finite number, and `flush` turns
    subnormal results into zeros. Stochastic rounding depends on `seed` and the place only. The
    blocks of a block format run along the last axis.
    """
    target, mode, values = any_format(format), rounding_mode(rounding), real_array(x)
    key = launch_key(checked_seed(seed), 0)
    if target == BOOL or (
        target == F32X2 and (mode is not Rounding.NEAREST_EVEN or saturate or flush)
    ):
        raise WaferbenchError(
            f"Values cannot be rounded to {target.name} in that way. f32x2 takes nearest-even "
            "alone, and bool is a comparison: x != 0."
        )
    if isinstance(target, FloatFormat):
        return round_array(values, Arithmetic(target, mode, flush, saturate), key)
    rule = Arithmetic(F64, mode, saturate=saturate and isinstance(target, BlockFormat))
    if isinstance(target, IntegerFormat):
        return _in_vectors(values, _compile(rule, target), _LANES, key)
    rows = np.atleast_1d(values)
    length = rows.shape[-1]
    if spare := -length % target.size:
        rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, spare)])
    rounded = _in_vectors(rows, _compile(rule, target), target.size, key)
    return np.ascontiguousarray(rounded[..., :length]).reshape(values.shape)


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral):
        raise WaferbenchError(f"{seed!r} is no seed. Give a whole number.")
    return int(seed)


def number_array(values: ArrayLike, kinds: str = "fiubc") -> NDArray[Any]:
    """`values` as a NumPy array of numbers or booleans."""
    values = unpacked_object(values)
    if np.ma.is_masked(values):
        raise WaferbenchError(
            "Some of these values are masked, or marked as missing. Say what they are, with "
            "filled() or fillna()."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise WaferbenchError(f"These values do not make an array: {error}") from None
    if array.dtype.kind not in kinds:
        raise WaferbenchError(
            f"Values of type {array.dtype} are not {'real ' * ('c' not in kinds)}numbers. Give "
            "floats, integers or booleans."
        )
    return array


def real_array(values: ArrayLike) -> NDArray[Any]:
    return number_array(values, "fiub")


def round_array(values: NDArray[Any], arithmetic: Arithmetic, key: int = 0) -> NDArray[np.float64]:
    return _in_vectors(values, _compile(arithmetic), _LANES, key)


def _in_vectors(
    values: NDArray[Any], function: Function, lanes: int, key: int
) -> NDArray[np.float64]:
    def run(source: NDArray[Any], result: NDArray[Any], first: int) -> None:
        words = np.array(
            [source.ctypes.data, result.ctypes.data, source.size, key, first], np.uint64
        )
        function.call(words.ctypes.data)

    source = np.ascontiguousarray(values, np.float64).reshape(-1)
    result = np.empty_like(source)
    whole = source.size - source.size % lanes
    run(source[:whole], result[:whole], 0)
    tail = np.zeros(lanes)
    tail[: source.size - whole] = source[whole:]
    run(tail, tail, whole)
    result[whole:] = tail[: source.size - whole]
    return result.reshape(values.shape)


@lru_cache(maxsize=256)
def _compile(arithmetic: Arithmetic, steps: IntegerFormat | BlockFormat | None = None) -> Function:
    """With `steps`, values are rounded to that format, in the mode of `arithmetic`."""
    lanes = steps.size if isinstance(steps, BlockFormat) else _LANES

    def rounded(values: Vector, chance: Vector | None) -> Vector:
        if isinstance(steps, BlockFormat):
            return round_block(values, steps, arithmetic, chance)
        if arithmetic.format == F32X2:
            high = values.to(FLOAT).to(DOUBLE)
            low = (values - high).to(FLOAT).to(DOUBLE)
            return (high.is_finite() & low.differs(0.0)).select(high + low, high)
        unit = Unit(arithmetic, chance)
        return round_to_integer(values, steps, unit) if steps else unit.convert(values).to(DOUBLE)

    def emit(emitter: Emitter, words: Words) -> None:
        source, result, count = words.next(POINTER), words.next(POINTER), words.next()
        key, first = random.derive(emitter.splat(words.next()), 0), emitter.indices(words.next())
        with emitter.loop(LONG(0), count, lanes) as index:
            chance = None
            if arithmetic.rounding is Rounding.STOCHASTIC:
                bits = random.derive(key, first + emitter.splat(index))
                chance = random.fractions(bits, CHANCE_BITS)
            values = emitter.load(emitter.advance(source, index, _FLOAT64), _FLOAT64)
            emitter.store(rounded(values, chance), emitter.advance(result, index, _FLOAT64))
        emitter.builder.ret(LONG(0))

    return Function(emit, lanes, host_target())
