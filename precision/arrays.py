"""Rounding of whole NumPy arrays."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from precision.counter_random import CHANCE_BITS, launch_key
from precision.environment import keeping_subnormals
from precision.formats import Arithmetic, Rounding, float_format, rounding_mode
from precision.simd import random
from precision.simd.arithmetic import Unit
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import DOUBLE, LONG, POINTER, Emitter, Vector
from waferio.errors import WaferbenchError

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
    subnormal results into zeros. Stochastic rounding depends on `seed` and the flat index only.
    """
    arithmetic = Arithmetic(float_format(format), rounding_mode(rounding), flush, saturate)
    return round_array(real_array(x), arithmetic, launch_key(int(seed), 0))


def real_array(values: ArrayLike) -> NDArray[Any]:
    """`values` as a NumPy array of real numbers or booleans."""
    if np.ma.is_masked(values):
        raise WaferbenchError("Some of these values are masked. Say what they are, with filled().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise WaferbenchError(f"These values do not make an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise WaferbenchError(
            f"Values of type {array.dtype} are not real numbers. Give floats, integers or booleans."
        )
    return array


def round_array(values: NDArray[Any], arithmetic: Arithmetic, key: int = 0) -> NDArray[np.float64]:
    source = np.ascontiguousarray(values, np.float64).reshape(-1)
    result = np.empty_like(source)
    whole = source.size - source.size % _LANES
    _run(arithmetic, source[:whole], result[:whole], key, 0)
    tail = np.zeros(_LANES)
    tail[: source.size - whole] = source[whole:]
    _run(arithmetic, tail, tail, key, whole)
    result[whole:] = tail[: source.size - whole]
    return result.reshape(values.shape)


def _run(
    arithmetic: Arithmetic, source: NDArray[Any], result: NDArray[Any], key: int, first: int
) -> None:
    words = np.array([source.ctypes.data, result.ctypes.data, source.size, key, first], np.uint64)
    _compile(arithmetic).call(words.ctypes.data)


@lru_cache(maxsize=256)
def _compile(arithmetic: Arithmetic) -> Function:
    def emit(emitter: Emitter, words: Words) -> None:
        source, result, count = words.next(POINTER), words.next(POINTER), words.next()
        key, first = random.derive(emitter.splat(words.next()), 0), emitter.splat(words.next())
        lane = Vector(emitter, first.value.type([LONG(lane) for lane in range(_LANES)]))
        with emitter.loop(LONG(0), count, _LANES) as index:
            chance = None
            if arithmetic.rounding is Rounding.STOCHASTIC:
                bits = random.derive(key, first + lane + emitter.splat(index))
                chance = random.fractions(bits, CHANCE_BITS)
            values = emitter.load(emitter.advance(source, index, _FLOAT64), _FLOAT64)
            rounded = Unit(arithmetic, chance).convert(values).to(DOUBLE)
            emitter.store(rounded, emitter.advance(result, index, _FLOAT64))
        emitter.builder.ret(LONG(0))

    return Function(emit, _LANES, host_target())
