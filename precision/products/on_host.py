"""The backend for NumPy's arrays: compiled kernels on blocks, and the processor's products."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.formats import F32, F64, Arithmetic, Format, storage_format
from precision.kernel.block import MAX_LANES, Block
from precision.kernel.compiled import Region, compile_kernel
from precision.kernel.graph import HERE, ArrayType, Signature
from precision.kernel.trace import Call, KernelArray
from precision.products import wide
from precision.products.backend import EXACT_IN_A_WORD, words_for
from precision.products.units import MatrixUnit
from precision.products.wide import Wide
from precision.simd import dot_products
from precision.simd.jit import host_target

Values = NDArray[Any]

F64_WORDS = 4  # As `f64_words` gives them.

_LEAST_FOR_INTEGERS = 2 * MAX_LANES  # Along every axis, so no block is transposed.


class HostMatrix(KernelArray):
    """Kernels that read no neighbour run on it at once.

    A block's rows are whole vectors, so a narrow matrix lies in its block transposed.
    """

    def __init__(self, shape: tuple[int, ...], format: Format) -> None:
        self.shape, self._format = shape, format
        self._is_turned = shape[1] < min(shape[0], MAX_LANES)
        self._block = Block((1, *_lying(shape, self._is_turned)), format.carrier, cleared=False)

    @classmethod
    def of(cls, values: Values, format: Format) -> HostMatrix:
        matrix = cls(values.shape, format)
        matrix.values[...] = values
        return matrix

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def values(self) -> Values:
        values: Values = self._block.values[0]
        return values.T if self._is_turned else values

    def _launch(self, call: Call) -> Any:
        shape = max(x.shape[0] for x in call.arrays), max(x.shape[1] for x in call.arrays)
        is_turned = shape[1] < min(shape[0], MAX_LANES)
        grid = (1, *_lying(shape, is_turned))
        inputs = [each._lying(is_turned) for each in call.arrays]
        arrays = tuple(
            ArrayType(each._format, 2, (False, x.shape[1] == grid[1], x.shape[2] == grid[2]))
            for each, x in zip(call.arrays, inputs, strict=True)
        )
        traced = call.trace(Signature(arrays, 2, Arithmetic(F32)))
        results = [HostMatrix(shape, node.format) for node in traced.graph.outputs]
        outputs = [each._block for each in results]
        kernel = compile_kernel(traced.graph, False)
        kernel.bind(Region(HERE, grid, grid), inputs, outputs)(call.numbers, 0)
        return traced.package(results)

    def _lying(self, is_turned: bool) -> Block:
        if is_turned == self._is_turned:
            return self._block
        block = Block((1, *_lying(self.shape, is_turned)), self._block.dtype)
        block.values[0] = self._block.values[0].T
        return block


class HostBackend:
    """Sums of whole numbers that the unit would make exactly are left to the processor."""

    holds = F32.name

    def __init__(self, unit: MatrixUnit, seed: int = 0) -> None:
        self._unit, self._seeds = unit, itertools.count(seed << 8)

    def largest(self, matrix: HostMatrix, axis: int) -> HostMatrix:
        return HostMatrix.of(matrix.values.max(axis, keepdims=True), matrix._format)

    def total(self, matrix: HostMatrix, axis: int) -> HostMatrix:
        return HostMatrix.of(matrix.values.sum(axis, keepdims=True), matrix._format)

    def number(self, matrix: HostMatrix) -> float:
        return float(matrix.values.item())

    def product(self, left: HostMatrix, right: HostMatrix) -> HostMatrix:
        sums = self._unit.multiply(left.values, right.values, next(self._seeds))
        return HostMatrix.of(sums, storage_format(self._unit.accumulator))

    def rough_product(self, left: HostMatrix, right: HostMatrix, format: str) -> HostMatrix:
        result = HostMatrix((left.shape[0], right.shape[1]), storage_format(format))
        with np.errstate(invalid="ignore"):
            np.matmul(left.values, right.values, out=result.values)
        return result

    def exact_sum(
        self, pairs: Sequence[tuple[HostMatrix, HostMatrix]], largest: int
    ) -> tuple[HostMatrix, ...]:
        (rows, depth), columns = pairs[0][0].shape, pairs[0][1].shape[1]
        count, terms = words_for(len(pairs) * depth * largest**2), EXACT_IN_A_WORD // largest**2
        total, part = None, HostMatrix((rows, columns), F32)
        for left, right in pairs:
            for first in range(0, depth, terms):
                _multiply_whole(left, right, slice(first, first + terms), part)
                if len(pairs) == count == 1:
                    return (part,)
                if total is None:
                    total = part.values.astype((np.float32, np.float64, np.int64)[count - 1])
                else:
                    np.add(total, part.values, out=total, dtype=total.dtype, casting="unsafe")
        assert total is not None
        words = [HostMatrix.of(total, F32)]
        while len(words) < count:
            total = np.subtract(total, words[-1].values.astype(total.dtype))
            words.append(HostMatrix.of(total, F32))
        return tuple(words)


def _multiply_whole(left: HostMatrix, right: HostMatrix, terms: slice, result: HostMatrix) -> None:
    """BLAS is exact too, and is quicker to start."""
    factors, target = (left.values[:, terms], right.values[terms]), host_target()
    if min(*factors[0].shape, *result.shape) >= _LEAST_FOR_INTEGERS and target.has_dot_products:
        dot_products.multiply(*factors, result.values, target)
    else:
        np.matmul(*factors, out=result.values)


def f64_words(values: Values) -> list[Values]:
    """f64 values as the words of their significands, and then their exponents."""
    words, exponent = wide.unpacked(Wide((HostMatrix.of(values.reshape(1, -1), F64),)))
    return [each.values.reshape(values.shape) for each in (*words, exponent)]


def f64_of_words(slabs: Sequence[Values]) -> Values:
    """The inverse of `f64_words`, for any number of words."""
    *words, exponent = (HostMatrix.of(each.reshape(1, -1), F32) for each in slabs)
    result: HostMatrix = wide.rounded_product(Wide(tuple(words), exponent), F64.name)
    return result.values.reshape(slabs[0].shape)


def _lying(shape: tuple[int, ...], is_turned: bool) -> tuple[int, int]:
    return (shape[1], shape[0]) if is_turned else (shape[0], shape[1])
