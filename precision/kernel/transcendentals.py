"""The pass that turns exp, log, sin, cos, tanh and powers into polynomials.

Every engine then gives the same bits, whatever the maths library. The work is done in f32 (in f64
for wider formats, or in f32x2) with nearest-even, and the result is rounded once to the node's own
arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache

from precision import exact
from precision.formats import F32, F32X2, F64, Arithmetic, FloatFormat, Format
from precision.kernel.builder import GraphBuilder
from precision.kernel.functions import floor, fma, maximum, minimum, where
from precision.kernel.graph import Graph, Node, Op, Operation
from precision.kernel.value import Value, operate

_LN_2 = Fraction(Decimal(2).ln(Context(prec=60)))
_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494") / 2


def expand(graph: Graph) -> Graph:
    if not any(node.op in _RULES for node in graph.nodes):
        return graph
    builder = GraphBuilder(graph.name, graph.signature)
    rewritten: dict[Node, Node] = {}
    with builder.active():
        for node in graph.nodes:
            builder.source, builder.scope = node.source, node.scope
            operands = [rewritten[each] for each in node.operands]
            if node.op in _RULES:
                rewritten[node] = applied(builder, node.operation, operands)
            else:
                attributes = {"slot": node.slot, "constant": node.constant, "offset": node.offset}
                rewritten[node] = builder.add(
                    node.operation, operands, literal=node.literal, **attributes
                )
    expanded = builder.finish([rewritten[node] for node in graph.outputs])
    return replace(expanded, written=(graph, rewritten))


def applied(builder: GraphBuilder, operation: Operation, operands: Sequence[Node]) -> Node:
    """Any operation, in a pass: as one node, or as its polynomial."""
    if operation.op not in _RULES:
        return builder.add(operation, operands)
    arithmetic = operation.arithmetic
    assert arithmetic is not None
    working = next(each for each in (F32, F32X2, F64) if _can_work(each, arithmetic.format))
    builder.arithmetic = Arithmetic(working)
    arguments = [Value(builder, builder.convert(each, working), 0) for each in operands]
    result = _RULES[operation.op](working, *arguments).operand
    builder.arithmetic = arithmetic
    return builder.convert(result, arithmetic.format)


@cache
def polynomial_of(operation: Operation, formats: tuple[Format, ...]) -> Graph:
    """A function on operands of these formats, as the graph that `expand` gives it."""
    assert operation.arithmetic is not None
    builder = GraphBuilder.on_points(operation.op.name, formats, operation.arithmetic, __file__)
    with builder.active():
        return builder.finish([applied(builder, operation, builder.inputs())])


def _can_work(working: FloatFormat, format: FloatFormat) -> bool:
    return format == working if working == F32X2 else working.contains(format)


def _exp(format: FloatFormat, x: Value) -> Value:
    lowest = (format.min_exponent - format.precision - 1) * math.log(2)
    highest = (format.max_exponent + 2) * math.log(2)
    doublings, excess = _split_exponential(format, minimum(maximum(x, lowest), highest))
    half = floor(doublings * 0.5)  # 2^doublings itself may be out of range.
    return (excess + 1.0) * _power_of_two(half) * _power_of_two(doublings - half)


def _tanh(format: FloatFormat, x: Value) -> Value:
    doublings, excess = _split_exponential(format, minimum(abs(x), 20.0) * 2.0)
    scale = _power_of_two(doublings)
    growth = fma(scale, excess, scale - 1.0)  # exp(2|x|) - 1, without cancellation.
    magnitude = growth / (growth + 2.0)
    return where(x < 0.0, -magnitude, magnitude)


def _log(format: FloatFormat, x: Value) -> Value:
    subnormal = x < format.smallest_normal
    normal = where(subnormal, x * 2.0**format.precision, x)
    exponent = operate(Op.EXPONENT, normal)
    doubled = normal * _power_of_two(1.0 - exponent)  # In [2, 4).
    upper = doubled > 2 * math.sqrt(2)
    mantissa = doubled * where(upper, 0.25, 0.5)
    exponent = exponent + where(upper, 1.0, 0.0) - where(subnormal, float(format.precision), 0.0)

    ratio = (mantissa - 1.0) / (mantissa + 1.0)  # log(m) = 2 atanh(ratio)
    square = ratio * ratio
    series = _polynomial(square, [2 / (2 * k + 3) for k in range(4 if format == F32 else 10)])
    high, low = _pieces(_LN_2, format, 2)
    result = fma(exponent, high, fma(ratio, 2.0, fma(ratio * square, series, exponent * low)))
    edge = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
    return where((x > 0.0) & (x < math.inf), result, edge)


def _power(format: FloatFormat, base: Value, exponent: Value) -> Value:
    logarithm = _log(format, abs(base))
    if format == F32X2:  # Its product with the logarithm of 0 would be NaN.
        logarithm = maximum(logarithm, -(2.0**64))
    magnitude = _exp(format, exponent * logarithm)
    whole, even = floor(exponent) == exponent, floor(exponent * 0.5) == exponent * 0.5
    signed = where(whole, where(even, magnitude, -magnitude), math.nan)
    return where(exponent == 0.0, 1.0, where(base < 0.0, signed, magnitude))


def _sine(format: FloatFormat, x: Value, quarter_turns: float) -> Value:
    """sin(x + quarter_turns pi/2). NaN where x is too large to be reduced accurately."""
    turns = floor(fma(x, 2 / math.pi, 0.5))
    rest = x
    for piece in _pieces(_HALF_PI, format, 3):
        rest = fma(turns, -piece, rest)
    square, terms = rest * rest, range(1, 6 if format == F32 else 10)
    odd = _polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    sine, cosine = fma(rest * square, odd, rest), fma(square, even, 1.0)

    turns = turns + quarter_turns
    quadrant = fma(floor(turns * 0.25), -4.0, turns)
    magnitude = where((quadrant == 1.0) | (quadrant == 3.0), cosine, sine)
    result = where(quadrant >= 2.0, -magnitude, magnitude)
    return where(abs(x) <= 2.0 ** (_word(format).precision - 4), result, math.nan)


def _split_exponential(format: FloatFormat, x: Value) -> tuple[Value, Value]:
    """(k, e) with exp(x) = 2^k (1 + e)."""
    doublings = floor(fma(x, 1 / math.log(2), 0.5))
    high, low = _pieces(_LN_2, format, 2)
    rest = fma(doublings, -low, fma(doublings, -high, x))
    terms = range(2, 9 if format == F32 else 15)
    series = _polynomial(rest, [1 / math.factorial(k) for k in terms])
    return doublings, fma(rest * rest, series, rest)


def _power_of_two(exponent: Value) -> Value:
    return operate(Op.POWER_OF_TWO, exponent)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant term comes first."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(total, x, coefficient)
    return total


def _pieces(constant: Fraction, format: FloatFormat, count: int) -> list[float]:
    """Numbers of `format` whose sum is `constant`, to about `count` times the precision."""
    pieces: list[float] = []
    for each in [*[_word(format)] * (count - 1), format]:
        pieces.append(exact.literal(float(constant - sum(map(Fraction, pieces))), each))
    return pieces


def _word(format: FloatFormat) -> FloatFormat:
    """The format of the factors whose product a multiply-add takes exactly."""
    return F32 if format == F32X2 else format


_RULES: dict[Op, Callable[..., Value]] = {
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.SIN: lambda format, x: _sine(format, x, 0.0),
    Op.COS: lambda format, x: _sine(format, x, 1.0),
    Op.TANH: _tanh,
    Op.POWER: _power,
}
