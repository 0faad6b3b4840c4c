"""The operations that are compiled whole: rounded, shadowed and measured in one pass."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from precision.formats import BOOL, F64, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel import functions, measures
from precision.kernel.builder import GraphBuilder
from precision.kernel.graph import ArrayType, Op, Signature, SourceLine
from precision.kernel.measures import Followed
from precision.kernel.strided import StridedKernel
from precision.kernel.value import Value
from precision.simd.tallies import Measure


@dataclass(frozen=True, eq=False)
class Rule:
    """Without a `function`, the result is given as the last operand, and is only measured."""

    name: str
    op: Op | None
    function: Callable[..., Value] | None
    flops: int = 1
    arity: int = 2

    @cached_property
    def compares(self) -> bool:
        return self.op is Op.LESS


def _comparison(name: str) -> Rule:
    return Rule("comparison", Op.LESS, getattr(operator, name), 0)


STORE = Rule("store", Op.CAST, operator.pos, 0, arity=1)
MULTIPLY_ADD = Rule("product", Op.FMA, functions.fma, 2, arity=3)
MEASURE = Rule("measure", None, None)
RULES = {
    np.add: Rule("add", Op.ADD, operator.add),
    np.subtract: Rule("subtract", Op.SUBTRACT, operator.sub),
    np.multiply: Rule("multiply", Op.MULTIPLY, operator.mul),
    np.divide: Rule("divide", Op.DIVIDE, operator.truediv),
    np.square: Rule("square", Op.MULTIPLY, lambda a: a * a, arity=1),
    np.reciprocal: Rule("reciprocal", Op.DIVIDE, lambda a: 1.0 / a, arity=1),
    np.sqrt: Rule("sqrt", Op.SQRT, functions.sqrt, arity=1),
    np.negative: Rule("negate", Op.NEGATE, operator.neg, 0, arity=1),
    np.positive: Rule("copy", Op.CAST, operator.pos, 0, arity=1),
    np.absolute: Rule("abs", Op.ABS, abs, 0, arity=1),
    np.minimum: Rule("min", Op.MIN, functions.minimum),
    np.maximum: Rule("max", Op.MAX, functions.maximum),
    np.less: _comparison("lt"),
    np.less_equal: _comparison("le"),
    np.greater: _comparison("gt"),
    np.greater_equal: _comparison("ge"),
    np.equal: _comparison("eq"),
    np.not_equal: _comparison("ne"),
}


@cache
def function_rule(ufunc: np.ufunc) -> Rule | None:
    """For one of NumPy's functions from one or two floats to a float, which is only measured."""
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc and ufunc is not np.nextafter
    is_plain = ufunc.nin <= 2 and "d" * ufunc.nin + "->d" in ufunc.types and not ufunc.signature
    return Rule(ufunc.__name__, None, None, arity=1) if is_numpys and is_plain else None


@lru_cache(maxsize=1024)
def compiled(
    rule: Rule,
    arithmetic: Arithmetic,
    spans: tuple[bool, ...],
    planes: int,
    has_guard: bool,
    rounded: tuple[int, ...] = (),
    only: tuple[Measure, ...] | None = None,
) -> StridedKernel:
    """It takes so many f64 `planes` of each operand, and then any guard, and gives as many.

    `spans` says which of those arrays vary along a row, and `rounded` which need no rounding.
    It tallies all measures, or `only` some.
    """
    formats: list[Format] = [
        arithmetic.format if n in rounded else F64 for n in range(len(spans) - has_guard)
    ]
    formats += [BOOL] * has_guard
    arrays = tuple(
        ArrayType(x, 3, (True, True, along)) for x, along in zip(formats, spans, strict=True)
    )
    builder = GraphBuilder(rule.name, Signature(arrays, 3, arithmetic))
    builder.source = SourceLine(__file__, 0)
    with builder.active():
        inputs = [Value(builder, node, 3) for node in builder.inputs()]
        guard = inputs.pop() if has_guard else None
        operands = [inputs[plane::planes] for plane in range(planes)]
        if rule.function is None:
            results, outputs = [each.pop() for each in operands], []
        else:
            by_plane = zip((arithmetic, Arithmetic(F64), arithmetic), operands, strict=False)
            results = outputs = [_computed(builder, rule, *each) for each in by_plane]
        measured = _measured(rule, arithmetic.format, operands[0], results, guard)
    measured = {name: x for name, x in measured.items() if only is None or name in only}
    return StridedKernel(measures.tallying(builder, outputs, measured), has_wide_inputs=True)


def _measured(
    rule: Rule, format: FloatFormat, operands: list[Value], planes: list[Value], guard: Value | None
) -> measures.Measured:
    if len(planes) == 1:
        return measures.counted(guard)
    if rule.compares:
        return measures.of_comparison(Followed(*planes), guard)
    return measures.of_operation(rule.op, format, operands, Followed(*planes), guard)


def _computed(
    builder: GraphBuilder, rule: Rule, arithmetic: Arithmetic, operands: list[Value]
) -> Value:
    """Operands are rounded to nearest, as constants are. Only a store rounds them in the mode."""
    assert rule.function is not None
    is_store = rule is STORE
    builder.arithmetic = (
        arithmetic if is_store else replace(arithmetic, rounding=Rounding.NEAREST_EVEN)
    )
    rounded = [functions.cast(each, arithmetic.format.name) for each in operands]
    builder.arithmetic = arithmetic
    result = rule.function(*rounded)
    return result if rule.compares else functions.cast(result, F64.name)
