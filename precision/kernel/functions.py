"""The functions that a kernel may call."""

from collections.abc import Iterator
from contextlib import contextmanager

from precision.formats import INT32, Arithmetic, float_format, rounding_mode, storage_format
from precision.kernel.builder import active_builder
from precision.kernel.graph import Op, Operation
from precision.kernel.value import Number, Value, index_along, operand_of, operate
from precision.policy import Setting
from precision.regions import Region


def where(condition: Value, chosen: Number, otherwise: Number) -> Value:
    """`chosen` at the points where `condition` holds. Both are computed everywhere."""
    return operate(Op.WHERE, condition, chosen, otherwise)


def fma(a: Number, b: Number, c: Number) -> Value:
    """`a * b + c`, rounded once."""
    return operate(Op.FMA, a, b, c)


def minimum(a: Number, b: Number) -> Value:
    """The smaller of two values, or NaN if either is."""
    return operate(Op.MIN, a, b)


def maximum(a: Number, b: Number) -> Value:
    """The larger of two values, or NaN if either is."""
    return operate(Op.MAX, a, b)


def sqrt(x: Number) -> Value:
    return operate(Op.SQRT, x)


def floor(x: Number) -> Value:
    return operate(Op.FLOOR, x)


def exp(x: Number) -> Value:
    return operate(Op.EXP, x)


def log(x: Number) -> Value:
    return operate(Op.LOG, x)


def sin(x: Number) -> Value:
    return operate(Op.SIN, x)


def cos(x: Number) -> Value:
    return operate(Op.COS, x)


def tanh(x: Number) -> Value:
    return operate(Op.TANH, x)


def cast(x: Number, format: str) -> Value:
    """`x` in another format. Casts to integers drop the fraction and saturate; NaN gives 0."""
    builder = active_builder()
    node = builder.convert(operand_of(x), storage_format(format))
    return Value(builder, node, x.ndim if isinstance(x, Value) else 0)


def index(axis: int) -> Value:
    """The current point's index along an axis of the whole array, as an int32."""
    builder = active_builder()
    ndim = len(builder.signature.stack) + 2 if builder.signature.stack else builder.signature.ndim
    if not (isinstance(axis, int) and -ndim <= axis < ndim):
        raise builder.error(f"emu.index needs the number of one of the arrays' {ndim} axes.")
    return index_along(axis % ndim - ndim)


def uniform() -> Value:
    """A random number in [0, 1), new for each point and each call of the kernel."""
    builder = active_builder()
    node = builder.add(Operation(Op.RANDOM, builder.arithmetic.format))
    return Value(builder, node, builder.signature.ndim)


def random_bits() -> Value:
    """An int32 of 32 random bits, new for each point and each call of the kernel."""
    builder = active_builder()
    return Value(builder, builder.add(Operation(Op.RANDOM, INT32)), builder.signature.ndim)


def bit_count(x: Number) -> Value:
    """How many of an int32's 32 bits are set. Those of a negative one include its sign."""
    return operate(Op.BIT_COUNT, x)


@contextmanager
def arithmetic(
    format: str | None = None,
    rounding: str | None = None,
    *,
    flush: bool | None = None,
    saturate: bool | None = None,
) -> Iterator[None]:
    """Compute the enclosed operations differently. What is not given stays as it was outside."""
    builder = active_builder()
    outer = builder.arithmetic
    builder.arithmetic = Arithmetic(
        outer.format if format is None else float_format(format),
        outer.rounding if rounding is None else rounding_mode(rounding),
        outer.flush if flush is None else flush,
        outer.saturate if saturate is None else saturate,
    )
    try:
        with Region(None, Setting.named(format, rounding, format), depth=3):
            yield
    finally:
        builder.arithmetic = outer
