"""Iterative refinement: solve for corrections in the narrow format, until the residual is small.

So every format is timed to the same accuracy, however often it must start again.
"""

from collections.abc import Callable
from typing import NamedTuple

import emu
from apps.solve.formats import dot, is_at_most, magnitude, product, ratio
from apps.solve.systems import DenseMatrix, Solution, SparseMatrix, System

# From a residual, the share of it that may be left, and the iterations so far: a correction, and
# the iterations then.
Solver = Callable[[emu.Array, emu.Array, emu.Array], tuple[emu.Array, emu.Array]]

_MARGIN = 0.5  # A solver's own residual drifts from the true one, so it aims a little lower.


class Outcome(NamedTuple):
    x: Solution
    residual: emu.Array  # In the narrow format, over its largest magnitude.
    scale: emu.Array  # That magnitude.
    error: emu.Array
    iterations: emu.Array
    refinements: emu.Array


@emu.kernel
def _normalised(residual: emu.Value, scale: emu.Value, sums: str, narrow: str) -> emu.Value:
    return emu.cast(product(residual, ratio(1.0, scale, sums), sums), narrow)


@emu.kernel
def _norm(scale: emu.Value, square: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return scale * emu.sqrt(square)


@emu.kernel
def _backward_error(
    residual: emu.Value, x: emu.Value, b: emu.Value, norm: float, format: str
) -> emu.Value:
    with emu.arithmetic(format):
        return ratio(residual, norm * x + b, format)  # type: ignore[no-any-return]


@emu.kernel
def _reduction(error: emu.Value, goal: float, least: float, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return emu.maximum(emu.minimum(ratio(goal, error, format), _MARGIN), least)


def refine(
    system: System,
    solver: Solver,
    tolerance: float,
    least: float,
    passes: int,
    budget: int,
    is_backward: bool,
) -> Outcome:
    """No call of `solver` is asked for less than `least` of its residual, or follows the `budget`.

    If it `is_backward`, the tolerance is for the backward error, and else for the residual's norm.
    """
    device, (narrow, sums) = system.device, (system.formats.narrow, system.formats.sums)

    def largest(values: emu.Array) -> emu.Array:
        return device.max(magnitude(values, sums))

    def measured(residual: emu.Array) -> tuple[emu.Array, emu.Array, emu.Array]:
        scale = largest(residual)
        scaled = _normalised(residual, scale, sums, narrow)
        own = product(scaled, system.weights, sums) if isinstance(system, SparseMatrix) else scaled
        square = (
            device.sum(product(own, own, sums))
            if own is not scaled
            else dot(device, own, own, system.formats)
        )
        return scaled, scale, _norm(scale, square, sums)

    b, b_scale, b_norm = measured(system.b)

    def one_pass(step: emu.Array, old: Outcome) -> Outcome:
        reduction = _reduction(old.error, _MARGIN * tolerance, least, sums)
        change, iterations = solver(old.residual, reduction, old.iterations)
        x = system.corrected(old.x, change, old.scale, step)
        residual, scale, norm = measured(system.residual(x))
        error = ratio(norm, b_norm, sums)
        if is_backward and isinstance(system, DenseMatrix):
            error = _backward_error(scale, largest(x[0].astype(sums)), b_scale, system.norm, sums)
        return Outcome(x, residual, scale, error, iterations, step)

    def is_over(state: Outcome) -> emu.Array:
        is_met: emu.Array = is_at_most(state.error, tolerance, sums)
        return is_met | (state.iterations >= budget)

    none = device.zeros((), format="int32")
    start = Outcome(system.zero(), b, b_scale, device.full((), 1.0, format=sums), none, none)
    return device.repeat(passes, one_pass, start, until=is_over)
