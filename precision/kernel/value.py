"""The stand-in for an array inside a kernel: its operators add nodes to the graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from precision.formats import INT32, IntegerFormat
from precision.kernel.builder import GraphBuilder, Operand, Parameter, active_builder, is_mask
from precision.kernel.graph import Node, Op, Operation, triple
from waferio.errors import NoSuchMethodError

MAX_OFFSET = 128
_MAX_UNROLLED_POWER = 64


class Value:
    """A number at the current point. `value[dy, dx]` is the same at a neighbouring point."""

    def __init__(self, builder: GraphBuilder, operand: Node | Parameter, ndim: int) -> None:
        self.builder, self.operand, self.ndim = builder, operand, ndim

    @property
    def node(self) -> Node:
        """Of a value that is no scalar argument."""
        assert isinstance(self.operand, Node)
        return self.operand

    def __getitem__(self, key: int | tuple[int, ...]) -> Value:
        offsets = key if isinstance(key, tuple) else (key,)
        operand, builder = operand_of(self), self.builder
        if not all(isinstance(each, Integral) for each in offsets):
            raise builder.error(
                "an index is a fixed offset from the current point, such as t[0, -1]. Slices, "
                "and numbers passed as arguments, cannot be offsets: take those from a closure."
            )
        stack = builder.signature.stack
        if len(offsets) not in (self.ndim, len(stack) + 2 if stack else builder.signature.ndim):
            raise builder.error(
                f"{list(offsets)} has {len(offsets)} offsets, for a value with {self.ndim} axes. "
                "Give one for each axis."
            )
        if any(abs(each) > MAX_OFFSET for each in offsets):
            raise builder.error(f"{list(offsets)} is too far; offsets go up to {MAX_OFFSET}.")
        if not isinstance(operand, Node):
            return self
        own = offsets[-2:] if stack else offsets
        value = Value(builder, builder.shift(operand, triple((0, 0, 0, *own)[-3:])), self.ndim)
        for axis in range(-len(offsets), -len(own)):
            value = value._along_stack(axis, offsets[axis]) if offsets[axis] else value
        return value

    def _along_stack(self, axis: int, offset: int) -> Value:
        """A neighbour along one of the axes that are merged into z, which must be periodic."""
        builder, stack = self.builder, self.builder.signature.stack
        if not builder.signature.periodic[0]:
            raise builder.error(
                "with more than three axes, offsets along all but the last two need a periodic "
                "boundary. Make walls there with emu.where and emu.index."
            )
        extent, stride = stack[axis + 2], math.prod(stack[len(stack) + axis + 3 :])
        near = (offset + extent // 2) % extent - extent // 2
        direct, wrapped = (
            Value(builder, builder.shift(self.node, (n * stride, 0, 0)), self.ndim)
            for n in (near, near - extent if near > 0 else near + extent)
        )
        if not near or extent * stride == math.prod(stack):
            return direct
        place = index_along(axis)
        return choose(place < extent - near if near > 0 else place >= -near, direct, wrapped)

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise self.builder.error("a kernel cannot assign to an array. Return the new value.")

    def __add__(self, other: Number) -> Value:
        return NotImplemented if _is_pair(other) else operate(Op.ADD, self, other)

    def __radd__(self, other: Number) -> Value:
        return operate(Op.ADD, other, self)

    def __sub__(self, other: Number) -> Value:
        return NotImplemented if _is_pair(other) else operate(Op.SUBTRACT, self, other)

    def __rsub__(self, other: Number) -> Value:
        return operate(Op.SUBTRACT, other, self)

    def __mul__(self, other: Number) -> Value:
        return NotImplemented if _is_pair(other) else operate(Op.MULTIPLY, self, other)

    def __rmul__(self, other: Number) -> Value:
        return operate(Op.MULTIPLY, other, self)

    def __truediv__(self, other: Number) -> Value:
        return NotImplemented if _is_pair(other) else operate(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: Number) -> Value:
        return operate(Op.DIVIDE, other, self)

    def __floordiv__(self, other: Number) -> Value:
        return operate(Op.QUOTIENT, self, other)

    def __mod__(self, other: Number) -> Value:
        return self - self // other * other

    def __rfloordiv__(self, other: Number) -> Value:
        return operate(Op.QUOTIENT, other, self)

    def __rmod__(self, other: Number) -> Value:
        return other - other // self * self

    def __pow__(self, exponent: Number) -> Value:
        if isinstance(exponent, Value):
            return operate(Op.POWER, self, exponent)
        exponent = cast(float, operand_of(exponent))
        if exponent == 0.5:
            return operate(Op.SQRT, self)
        if not (0 < abs(exponent) <= _MAX_UNROLLED_POWER and exponent == int(exponent)):
            return operate(Op.POWER, self, exponent)
        if (isinstance(exponent, float) or exponent < 0) and self._is_integer:
            return self._as_float() ** exponent
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.operand, Node) and isinstance(self.operand.format, IntegerFormat)

    def _as_float(self) -> Value:
        node = self.builder.convert(self.operand, self.builder.arithmetic.format)
        return Value(self.builder, node, self.ndim)

    def __rpow__(self, base: Number) -> Value:
        return operate(Op.POWER, base, self)

    def __neg__(self) -> Value:
        return operate(Op.NEGATE, self)

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return operate(Op.ABS, self)

    def __lt__(self, other: Number) -> Value:
        return operate(Op.LESS, self, other)

    def __le__(self, other: Number) -> Value:
        return operate(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Number) -> Value:
        return operate(Op.LESS, other, self)

    def __ge__(self, other: Number) -> Value:
        return operate(Op.LESS_EQUAL, other, self)

    def __eq__(self, other: Number) -> Value:  # type: ignore[override]
        return operate(Op.EQUAL, self, other)

    def __ne__(self, other: Number) -> Value:  # type: ignore[override]
        return ~(self == other)

    def __and__(self, other: Number) -> Value:
        return operate(Op.AND if _are_masks(self, other) else Op.BIT_AND, self, other)

    def __or__(self, other: Number) -> Value:
        return operate(Op.OR if _are_masks(self, other) else Op.BIT_OR, self, other)

    def __xor__(self, other: Number) -> Value:
        if _are_masks(self, other):
            return (self | other) & ~(self & other)
        return operate(Op.BIT_XOR, self, other)

    def __invert__(self) -> Value:
        return operate(Op.NOT, self) if _are_masks(self) else self ^ -1

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, count: Number) -> Value:
        return operate(Op.SHIFT_LEFT, self, count)

    def __rlshift__(self, bits: Number) -> Value:
        return operate(Op.SHIFT_LEFT, bits, self)

    def __rshift__(self, count: Number) -> Value:
        return operate(Op.SHIFT_RIGHT, self, count)

    def __rrshift__(self, bits: Number) -> Value:
        return operate(Op.SHIFT_RIGHT, bits, self)

    def __bool__(self) -> NoReturn:
        raise self.builder.error(
            "`if`, `while`, `and`, `or`, min() and max() cannot depend on a traced value, which "
            "stands for all points at once. Use emu.where(condition, a, b), & and |, or "
            "emu.minimum and emu.maximum."
        )

    def __float__(self) -> NoReturn:
        raise self.builder.error(
            "a traced value is not a Python number. Use emu.sqrt, emu.exp and the like, not the "
            "math module; take loop counts from a closure; choose with emu.where."
        )

    __int__ = __index__ = __float__

    def __iter__(self) -> NoReturn:
        raise self.builder.error(
            "a traced value is one point, and cannot be looped over. Index it with offsets, or "
            "reduce the array outside the kernel with device.sum."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Value:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            raise self._unsupported(ufunc.__name__)
        rule = _UFUNCS[ufunc]
        if isinstance(rule, Op):
            return operate(rule, *inputs)
        return rule(*(each if isinstance(each, Value) else operand_of(each) for each in inputs))

    def __array_function__(
        self, function: Callable[..., Any], types: object, inputs: Any, options: object
    ) -> Value:
        if function is not np.where or len(inputs) != 3:
            raise self._unsupported(function.__name__)
        return operate(Op.WHERE, *inputs)

    if not TYPE_CHECKING:  # Or the checker would take any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"A kernel's value has no {name!r}.")
            raise NoSuchMethodError(str(self._unsupported(f"ndarray.{name}")))

    def _unsupported(self, name: str) -> Exception:
        return self.builder.error(
            f"numpy.{name} is not available in a kernel, which sees one point and its neighbours "
            "(t[0, 1]). Use arithmetic and the functions of emu, such as emu.where and emu.sqrt."
        )


Number = Value | float

_UFUNCS: dict[np.ufunc, Op | Callable[..., Value]] = {
    np.add: Op.ADD,
    np.subtract: Op.SUBTRACT,
    np.multiply: Op.MULTIPLY,
    np.divide: Op.DIVIDE,
    np.negative: Op.NEGATE,
    np.absolute: Op.ABS,
    np.sqrt: Op.SQRT,
    np.floor: Op.FLOOR,
    np.minimum: Op.MIN,
    np.maximum: Op.MAX,
    np.exp: Op.EXP,
    np.log: Op.LOG,
    np.sin: Op.SIN,
    np.cos: Op.COS,
    np.tanh: Op.TANH,
    np.less: Op.LESS,
    np.less_equal: Op.LESS_EQUAL,
    np.equal: Op.EQUAL,
    np.logical_and: Op.AND,
    np.logical_or: Op.OR,
    np.logical_not: Op.NOT,
    np.left_shift: Op.SHIFT_LEFT,
    np.right_shift: Op.SHIFT_RIGHT,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.not_equal: lambda a, b: a != b,
    np.power: lambda a, b: a**b,
    np.square: lambda a: a * a,
}


def _are_masks(*values: object) -> bool:
    return all(is_mask(operand_of(value)) for value in values)


def _is_pair(other: object) -> bool:
    """A complex pair does its own arithmetic."""
    return isinstance(other, tuple) and hasattr(other, "imag")


def operand_of(value: object) -> Operand:
    builder = active_builder()
    if isinstance(value, Value) and value.builder is builder:
        return value.operand
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int | float):
        return value
    raise builder.error(
        f"a value of type {type(value).__name__} cannot be used here. A kernel works on its "
        "arguments and on real numbers: put arrays on the device and pass them as arguments."
    )


def operate(op: Op, *values: object) -> Value:
    builder = active_builder()
    node = builder.operate(op, *(operand_of(value) for value in values))
    return Value(builder, node, max((v.ndim for v in values if isinstance(v, Value)), default=0))


def choose(condition: Value, chosen: Value, otherwise: Number) -> Value:
    """As `where`, but in the format of `chosen`, so that the library's choices keep every bit."""
    builder = active_builder()
    node = builder.choose(condition.node, chosen.node, operand_of(otherwise))
    return Value(builder, node, max(condition.ndim, chosen.ndim))


def index_along(axis: int) -> Value:
    """The index along an axis of the user's array, counted from its last, which is -1."""
    builder = active_builder()
    stack, ndim = builder.signature.stack, builder.signature.ndim
    value = Value(builder, builder.add(Operation(Op.INDEX, INT32), slot=max(0, axis + 3)), ndim)
    if stack and axis < -2:
        value = value // math.prod(stack[len(stack) + axis + 3 :]) % stack[axis + 2]
    return value
