"""Recording products of stacks of matrices, which lie one above the other in the cores."""

import math
from collections.abc import Callable

import numpy as np

from emu.api.recording import indexing, kernels, loops, updates
from emu.api.recording.products import Parts
from emu.api.recording.recorder import Recorder
from emu.api.recording.reshaping import aligned, broadcast_to, reshaped
from emu.ir.builder import Builder
from emu.ir.variable import Variable
from precision.kernel.functions import fma
from precision.kernel.trace import LibraryKernel
from waferio.errors import WaferbenchError

_FMA = LibraryKernel(fma)


def multiply(
    recorder: Recorder,
    left: Parts,
    right: Parts,
    product: Callable[[Parts, Parts], Parts],
    is_plain: bool,
) -> Parts:
    """`product` records that of two matrices. If it `is_plain`, so many multiply-adds would do."""
    a, b = left[0].extents, right[0].extents
    matrices = (a if len(a) > 1 else (1, *a)), (b if len(b) > 1 else (*b, 1))
    stack = _common_stack(a, b, matrices)

    def stacked(builder: Builder, factor: Variable, shape: tuple[int, ...]) -> Variable:
        factor = aligned(builder, reshaped(builder, factor, shape), (*stack, *shape[-2:]))
        return reshaped(builder, factor, factor.grid)

    with recorder.call() as builder:
        left, right = (
            [stacked(builder, part, shape) for part in parts]
            for parts, shape in zip((left, right), matrices, strict=True)
        )
    count, depth = math.prod(stack), matrices[0][-1]
    if is_plain and len(left) == len(right) == 1 and count > depth:
        results = _by_terms(recorder, left[0], right[0], count)
    else:
        results = _one_by_one(recorder, left, right, product, count)
    with recorder.call() as builder:
        return [reshaped(builder, own, (*stack, *a[-2:-1], *b[1:][-1:])) for own in results]


def _common_stack(
    a: tuple[int, ...], b: tuple[int, ...], matrices: tuple[tuple[int, ...], ...]
) -> tuple[int, ...]:
    try:
        if a and b and matrices[0][-1] == matrices[1][-2]:
            return tuple(np.broadcast_shapes(a[:-2], b[:-2]))
    except ValueError:
        pass
    raise WaferbenchError(
        f"Shapes {a} and {b} cannot be multiplied. The last two axes must suit a product, and "
        "those before them must broadcast."
    )


def _by_terms(recorder: Recorder, left: Variable, right: Variable, count: int) -> Parts:
    """For many small matrices: each pass adds one term to every sum of them all."""

    def add_term(step: Variable, state: loops.State) -> loops.State:
        with recorder.call((left, right)) as builder:
            column = indexing.take(builder, left, step, 2, keepdims=True)
            reads = column, indexing.take(builder, right, step, 1, keepdims=True), *state
            call = _FMA.bind(*map(builder.operand, reads))
            return kernels.apply(builder, call, reads, boundaries=left.boundaries)[0]

    with recorder.call((left, right)) as builder:
        call = kernels.full.bind(0.0, builder.arithmetic.format.name)
        zeros, _ = kernels.apply(
            builder, call, (), (count, left.grid[1], right.grid[2]), left.boundaries
        )
    return loops.repeat(recorder, left.grid[2], 0, zeros, add_term, lambda: None)


def _one_by_one(
    recorder: Recorder,
    left: Parts,
    right: Parts,
    product: Callable[[Parts, Parts], Parts],
    count: int,
) -> Parts:
    def product_at(level: Variable | int) -> Parts:
        with recorder.call() as builder:
            factors = [
                [indexing.index(builder, part, level if part.grid[0] > 1 else 0) for part in parts]
                for parts in (left, right)
            ]
        return product(*factors)

    def put(step: Variable, state: loops.State) -> loops.State:
        results = zip(state, product_at(step), strict=True)
        with recorder.call() as builder:
            return tuple(updates.update(builder, held, step, new, None) for held, new in results)

    first = product_at(0)
    with recorder.call() as builder:
        initial = tuple(broadcast_to(builder, own, (count, *own.shape)) for own in first)
    return (
        loops.repeat(recorder, count - 1, 1, initial, put, lambda: None) if count > 1 else initial
    )
