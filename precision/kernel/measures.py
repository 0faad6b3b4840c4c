"""What the profiler measures of one operation, as nodes of a graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from precision.formats import F64, FloatFormat
from precision.kernel.builder import GraphBuilder
from precision.kernel.functions import arithmetic, cast, maximum, where
from precision.kernel.graph import Graph, Op
from precision.kernel.value import Value
from precision.simd.tallies import Measure

Measured = dict[Measure, Value]


class Followed(NamedTuple):
    """A value as it is computed, and as f64 gives it from the start of the program.

    `own` is what its line would have made of exact inputs: that is, of the other lines' shadows.
    """

    value: Value
    shadow: Value
    own: Value


def tallying(builder: GraphBuilder, outputs: Sequence[Value], measured: Measured) -> Graph:
    """The graph that stores `outputs`, and adds the measures to its tallies."""
    graph = builder.finish([each.node for each in (*outputs, *measured.values())])
    return replace(graph, tallies=tuple(measured))


def counted(guard: Value | None) -> Measured:
    """An operation happens where `guard` holds. Without one, whoever runs it knows the count."""
    return {} if guard is None else {Measure.COUNT: guard}


def of_comparison(result: Followed, guard: Value | None) -> Measured:
    flipped = (result.value & ~result.shadow) | (~result.value & result.shadow)
    return counted(guard) | {Measure.FLIPS: flipped if guard is None else flipped & guard}


def of_operation(
    op: Op | None,
    format: FloatFormat,
    operands: Sequence[Value],
    result: Followed,
    guard: Value | None,
) -> Measured:
    """Errors are relative to the shadow, or to the least normal number, and are at most 1."""
    with arithmetic(F64.name, "nearest-even", flush=False, saturate=False):
        value, shadow, own = (cast(each, F64.name) for each in result)
        size = abs(shadow)
        is_finite = size < math.inf
        counts = is_finite if guard is None else is_finite & guard
        is_sound = reduce(Value.__and__, (abs(each) < math.inf for each in operands), counts)
        scale = 1.0 / maximum(size, format.smallest_normal)

        def relative(difference: Value, condition: Value) -> Value:
            error = abs(difference) * scale
            return where(condition, where(error < 1.0, error, 1.0), 0.0)

        local, overflows = relative(own - shadow, is_sound), is_sound & ~(abs(value) < math.inf)
        measured = counted(guard) | {
            Measure.LOCAL: local,
            Measure.LARGEST_LOCAL: local,
            Measure.INHERITED: relative(value - own, counts & ~overflows),
            Measure.ERROR: relative(value - shadow, counts),
            Measure.OVERFLOWS: overflows,
            Measure.UNDERFLOWS: counts
            & (size < format.smallest_normal)
            & (value != shadow)
            & (size > 0.0),
            Measure.EXPONENTS: where(counts, size, 0.0),
        }
        if op in (Op.ADD, Op.SUBTRACT, Op.FMA):
            terms = (operands[0] * operands[1], operands[2]) if op is Op.FMA else operands
            first, second = (abs(cast(each, F64.name)) for each in terms)
            is_larger = first > second
            larger, smaller = where(is_larger, first, second), where(is_larger, second, first)
            loses_half = size < larger * 2.0 ** -(format.precision // 2)
            is_inexact = is_sound & (own != shadow)
            measured[Measure.CANCELLATIONS] = is_inexact & loses_half
            is_lost = (abs(value) == larger) & (smaller > 0.0) & (smaller + smaller < larger)
            measured[Measure.ABSORPTIONS] = is_sound & is_lost
    return measured
