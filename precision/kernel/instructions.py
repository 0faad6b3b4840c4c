"""Each operation of the graph, in IR. `evaluate.perform` is its reference."""

import math
import operator
from collections.abc import Callable, Sequence

from precision.counter_random import CHANCE_BITS
from precision.formats import BOOL, F32, F64, Arithmetic, FloatFormat, Format, IntegerFormat
from precision.kernel.evaluate import random_digits
from precision.kernel.graph import NO_CULPRIT, Op, Operation
from precision.simd import matrix_steps, random
from precision.simd.arithmetic import Unit
from precision.simd.vector import DOUBLE, FLOAT, INT, Vector, element_type


def emit_operation(
    operation: Operation, operands: Sequence[Vector], source: Format, bits: Vector | None
) -> Vector:
    """`source` is the first operand's format; `bits` holds random words, if any are drawn."""
    op, format, arithmetic = operation.op, operation.format, operation.arithmetic
    if op is Op.RANDOM:
        assert bits is not None
        if not isinstance(format, FloatFormat):
            return (bits >> 32).to(INT)
        return random.fractions(bits, random_digits(format)).to(element_type(format.carrier))
    if op is Op.DOT:
        assert operation.engine is not None and isinstance(format, FloatFormat)
        return matrix_steps.dot(operation.engine, format, operands)
    if op is Op.CAST and isinstance(format, IntegerFormat):
        return _to_integer(operands[0], format)
    if arithmetic is None or not (op is Op.CAST or op in _ROUNDED):
        return _EXACT[op](*operands)
    unit = Unit(arithmetic, None if bits is None else random.fractions(bits, CHANCE_BITS))
    if op is not Op.CAST:
        return _ROUNDED[op](unit, *operands)
    if _widens(source, arithmetic):
        return operands[0].to(element_type(format.carrier))
    return unit.convert(operands[0] if operands[0].is_float else operands[0].to(DOUBLE))


def _widens(source: Format, arithmetic: Arithmetic) -> bool:
    if arithmetic.flush or arithmetic.saturate:
        return False
    return arithmetic.format.contains(source) if isinstance(source, FloatFormat) else source == BOOL


def _to_integer(value: Vector, format: IntegerFormat) -> Vector:
    if format == BOOL:
        return ~value.equals(0)
    wide = value.is_nan().select(value.like(0), value).to(DOUBLE)
    return wide.at_most(format.largest).at_least(-format.largest - 1).to(INT)


def _quotient(a: Vector, b: Vector) -> Vector:
    """By doubles, which is exact for int32 and cannot trap. As in NumPy, x // 0 is 0."""
    quotient = (a.to(DOUBLE) / b.to(DOUBLE)).call("floor")
    quotient = b.equals(0).select(quotient.like(0.0), quotient)
    return (quotient >= 2.0**31).select(-quotient, quotient).to(INT)


def _is_within_word(count: Vector) -> Vector:
    """LLVM leaves a shift by any other count undefined."""
    return (count & -32).equals(0)


def _power_of_two(exponent: Vector) -> Vector:
    format = F32 if exponent.element == FLOAT else F64
    biased = exponent + (2.0**format.fraction_bits + format.bias)  # Now in the lowest bits.
    return (biased.bits() << format.fraction_bits).as_float()


def _exponent(value: Vector) -> Vector:
    format = F32 if value.element == FLOAT else F64
    return ((abs(value).bits() >> format.fraction_bits).to(INT) - format.bias).to(value.element)


_ROUNDED: dict[Op, Callable[..., Vector]] = {
    Op.ADD: Unit.add,
    Op.SUBTRACT: Unit.subtract,
    Op.MULTIPLY: Unit.multiply,
    Op.DIVIDE: Unit.divide,
    Op.FMA: Unit.fma,
    Op.SQRT: Unit.sqrt,
}
_EXACT: dict[Op, Callable[..., Vector]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.NEGATE: operator.neg,
    Op.ABS: abs,
    Op.MIN: lambda a, b: ((a < b) | a.is_nan()).select(a, b),
    Op.MAX: lambda a, b: ((a > b) | a.is_nan()).select(a, b),
    Op.FLOOR: lambda a: a.call("floor"),
    Op.QUOTIENT: _quotient,
    Op.POWER_OF_TWO: _power_of_two,
    Op.EXPONENT: _exponent,
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.EQUAL: Vector.equals,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
    Op.WHERE: Vector.select,
    Op.BIT_AND: operator.and_,
    Op.BIT_OR: operator.or_,
    Op.BIT_XOR: operator.xor,
    Op.SHIFT_LEFT: lambda a, n: _is_within_word(n).select(a.emit("shl", n & 31), 0),
    Op.SHIFT_RIGHT: lambda a, n: a.emit("ashr", _is_within_word(n).select(n, 31)),
    Op.BIT_COUNT: lambda a: a.call("ctpop"),
    Op.FAULT: lambda value, culprit: culprit.equals(NO_CULPRIT).select(value, math.nan),
}
