"""LLVM vectors with Python's operators, so that emitters read like the formulas they emit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
BIT, BYTE, INT, LONG = (ir.IntType(width) for width in (1, 8, 32, 64))
POINTER = ir.PointerType()

_ELEMENTS = {"float32": FLOAT, "float64": DOUBLE, "int32": INT, "int64": LONG, "bool": BIT}


def element_type(dtype: np.dtype[Any]) -> ir.Type:
    """The type that holds a NumPy type in a register."""
    return _ELEMENTS[dtype.name]


@dataclass(frozen=True)
class Emitter:
    """An IR builder, the width of its vectors, and whether its target converts f16 natively."""

    builder: ir.IRBuilder
    lanes: int
    has_f16: bool

    def constant(self, element: ir.Type, value: float) -> Vector:
        number = int(value) if isinstance(element, ir.IntType) else float(value)
        lanes = [ir.Constant(element, number)] * self.lanes
        return Vector(self, ir.Constant(ir.VectorType(element, self.lanes), lanes))

    def splat(self, scalar: ir.Value) -> Vector:
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, INT(0))
        zeros = ir.Constant(ir.VectorType(INT, self.lanes), None)
        return Vector(self, self.builder.shuffle_vector(first, empty, zeros))

    def advance(self, pointer: ir.Value, count: ir.Value, dtype: np.dtype[Any]) -> ir.Value:
        """The address `count` elements past `pointer`."""
        return self.builder.gep(pointer, [count], source_etype=ir.IntType(8 * dtype.itemsize))

    def indices(self, first: ir.Value) -> Vector:
        """`first`, and the 64-bit integers that follow it."""
        lanes = ir.Constant(ir.VectorType(LONG, self.lanes), [LONG(n) for n in range(self.lanes)])
        return self.splat(first) + Vector(self, lanes)

    def load(
        self,
        pointer: ir.Value,
        dtype: np.dtype[Any],
        *,
        single: bool = False,
        mask: Vector | None = None,
    ) -> Vector:
        """Consecutive elements from memory, or a `single` one in every lane.

        The lanes outside a `mask` are not read, and are zero.
        """
        stored = BYTE if dtype == np.bool_ else element_type(dtype)
        whole = ir.VectorType(stored, self.lanes)
        if single:
            vector = self.splat(self.builder.load(pointer, typ=stored))
        elif mask is None:
            vector = Vector(self, self.builder.load(pointer, typ=whole, align=1))
        else:
            operands = pointer, INT(1), mask.value, whole(None)
            vector = Vector(self, self._masked("load", whole, whole, operands))
        return vector.differs(0) if stored == BYTE else vector

    def store(self, vector: Vector, pointer: ir.Value, mask: Vector | None = None) -> None:
        stored = (vector.to(BYTE) if vector.element == BIT else vector).value
        if mask is None:
            self.builder.store(stored, pointer, align=1)
        else:
            self._masked("store", stored.type, ir.VoidType(), (stored, pointer, INT(1), mask.value))

    def _masked(
        self, verb: str, whole: ir.Type, result: ir.Type, operands: Sequence[ir.Value]
    ) -> ir.Value:
        module = self.builder.module
        name = f"llvm.masked.{verb}.v{whole.count}{whole.element.intrinsic_name}.p0"
        signature = ir.FunctionType(result, [each.type for each in operands])
        return self.builder.call(
            module.globals.get(name) or ir.Function(module, signature, name), operands
        )

    @contextmanager
    def loop(self, start: ir.Value, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
        """Emit `for index in range(start, stop, step)`."""
        builder = self.builder
        before = builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", start, stop), body, after)
        builder.position_at_end(body)
        index = builder.phi(LONG)
        index.add_incoming(start, before)
        yield index
        following = builder.add(index, LONG(step))
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
        builder.position_at_end(after)

    def fold(
        self,
        start: ir.Value,
        stop: ir.Value,
        initial: Vector,
        body: Callable[[ir.Value, Vector], Vector],
    ) -> Vector:
        """Emit `value = body(index, value)` for each index, with the value in a register."""
        builder, before = self.builder, self.builder.block
        with self.loop(start, stop) as index:
            carried = builder.phi(initial.value.type)
            following, last = body(index, Vector(self, carried)).value, builder.block
        final = builder.phi(initial.value.type)
        for phi in (carried, final):
            phi.add_incoming(initial.value, before)
            phi.add_incoming(following, last)
        return Vector(self, final)


@dataclass(frozen=True, eq=False)
class Vector:
    """One SIMD register. Comparisons give masks, and are false for NaN."""

    emitter: Emitter
    value: ir.Value
    as_doubles: Vector | None = None  # The same numbers, where that saves a conversion.

    @property
    def element(self) -> ir.Type:
        return self.value.type.element

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    def like(self, other: Vector | float) -> Vector:
        """`other`, as a vector of this type if it is a number."""
        return other if isinstance(other, Vector) else self.emitter.constant(self.element, other)

    def emit(self, instruction: str, *operands: Vector | float) -> Vector:
        values = [self.like(operand).value for operand in operands]
        return Vector(self.emitter, getattr(self.emitter.builder, instruction)(self.value, *values))

    def call(self, intrinsic: str, *operands: Vector | float) -> Vector:
        """Call one of LLVM's element-wise intrinsics."""
        builder, whole = self.emitter.builder, self.value.type
        name = f"llvm.{intrinsic}.v{whole.count}{self.element.intrinsic_name}"
        signature = ir.FunctionType(whole, [whole] * (1 + len(operands)))
        function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
        values = [self.value, *(self.like(operand).value for operand in operands)]
        return Vector(self.emitter, builder.call(function, values))

    def __add__(self, other: Vector | float) -> Vector:
        return self.emit("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self.emit("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self.emit("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self.emit("fdiv", other)

    def __neg__(self) -> Vector:
        return self.emit("fneg") if self.is_float else self.like(0) - self

    def __abs__(self) -> Vector:
        return self.call("fabs") if self.is_float else (self < 0).select(-self, self)

    def __and__(self, other: Vector | int) -> Vector:
        return self.emit("and_", other)

    def __or__(self, other: Vector | int) -> Vector:
        return self.emit("or_", other)

    def __xor__(self, other: Vector | int) -> Vector:
        return self.emit("xor", other)

    def __invert__(self) -> Vector:
        return self ^ -1

    def __lshift__(self, count: int) -> Vector:
        return self.emit("shl", count)

    def __rshift__(self, count: int) -> Vector:
        """A logical shift."""
        return self.emit("lshr", count)

    def __lt__(self, other: Vector | float) -> Vector:
        return self._compare("<", other)

    def __le__(self, other: Vector | float) -> Vector:
        return self._compare("<=", other)

    def __gt__(self, other: Vector | float) -> Vector:
        return self._compare(">", other)

    def __ge__(self, other: Vector | float) -> Vector:
        return self._compare(">=", other)

    def equals(self, other: Vector | float) -> Vector:
        return self._compare("==", other)

    def differs(self, other: Vector | float) -> Vector:
        return self._compare("!=", other)

    def is_nan(self) -> Vector:
        return ~self.equals(self)

    def is_finite(self) -> Vector:
        return abs(self) < np.inf

    def at_least(self, bound: Vector | float) -> Vector:
        """The larger of the two; a NaN in `self` stays."""
        return (self < bound).select(self.like(bound), self)

    def at_most(self, bound: Vector | float) -> Vector:
        """The smaller of the two; a NaN in `self` stays."""
        return (self > bound).select(self.like(bound), self)

    def select(self, chosen: Vector, otherwise: Vector | float) -> Vector:
        """Lane by lane, `chosen` where this mask is set."""
        return self.emit("select", chosen, chosen.like(otherwise))

    def across(self, reduction: str) -> ir.Value:
        """One of LLVM's reductions of integers, over the lanes."""
        builder, whole = self.emitter.builder, self.value.type
        name = f"llvm.vector.reduce.{reduction}.v{whole.count}{self.element.intrinsic_name}"
        function = builder.module.globals.get(name) or ir.Function(
            builder.module, ir.FunctionType(self.element, [whole]), name
        )
        return builder.call(function, [self.value])

    def mask_bits(self) -> ir.Value:
        """This mask as one integer, a bit to a lane."""
        return self.emitter.builder.bitcast(self.value, ir.IntType(self.emitter.lanes))

    def bits(self) -> Vector:
        return self._cast("bitcast", INT if self.element == FLOAT else LONG)

    def as_float(self) -> Vector:
        """The floats whose bits these integers are."""
        return self._cast("bitcast", FLOAT if self.element == INT else DOUBLE)

    def sign_bit(self) -> Vector:
        bits = self.bits()
        width: int = bits.element.width
        return bits & -(1 << (width - 1))

    def to(self, element: ir.Type) -> Vector:
        """Convert by value, as C does."""
        source = self.element
        if source == element:
            return self
        if element == DOUBLE and self.as_doubles is not None:
            return self.as_doubles
        if self.is_float and isinstance(element, ir.IntType):
            return self._cast("fptosi", element)
        if self.is_float:
            widens = element == DOUBLE or source == ir.HalfType()
            return self._cast("fpext" if widens else "fptrunc", element)
        if not isinstance(element, ir.IntType):
            return self._cast("uitofp" if source == BIT else "sitofp", element)
        if element.width < source.width:
            return self._cast("trunc", element)
        return self._cast("zext" if source == BIT else "sext", element)

    def narrowed(self) -> Vector:
        """As floats, which must hold these numbers exactly."""
        return self if self.element == FLOAT else Vector(self.emitter, self.to(FLOAT).value, self)

    def _cast(self, instruction: str, element: ir.Type) -> Vector:
        cast = getattr(self.emitter.builder, instruction)
        return Vector(self.emitter, cast(self.value, ir.VectorType(element, self.emitter.lanes)))

    def _compare(self, relation: str, other: Vector | float) -> Vector:
        builder = self.emitter.builder
        compare = builder.fcmp_ordered if self.is_float else builder.icmp_signed
        return Vector(self.emitter, compare(relation, self.value, self.like(other).value))
