"""The measures of one operation, compiled once, and called from every kernel that has its like.

Inline, they would make a large kernel take minutes to compile.
"""

from functools import cache

import numpy as np
from llvmlite import ir

from precision.formats import F64, Arithmetic, FloatFormat
from precision.kernel import measures
from precision.kernel.builder import COMPARISONS, GraphBuilder
from precision.kernel.graph import Node, Op, Operation
from precision.kernel.measures import Followed
from precision.kernel.strided import FIRST_ARRAY_WORD, StridedKernel
from precision.kernel.value import Value
from precision.simd.tallies import ROW_WORDS
from precision.simd.vector import DOUBLE, LONG, POINTER, Emitter, Vector

_MOST_ARGUMENTS = 7  # A guard, three planes of a result, and three operands.
_FLOAT64 = np.dtype(np.float64)


def probe(
    builder: GraphBuilder, row: int, op: Op | None, format: FloatFormat, arguments: list[Node]
) -> Node:
    """The arguments are a guard, the three planes of the result, and the values of the operands."""
    operation = Operation(Op.PROBE, arguments[0].format, Arithmetic(format))
    return builder.add(operation, arguments, slot=row, probed=op)


class Prober:
    """It emits the calls within one function. Arguments pass through the stack."""

    def __init__(self, emitter: Emitter, tallies: ir.Value) -> None:
        self._emitter, self._tallies, builder = emitter, tallies, emitter.builder
        self._words = builder.alloca(LONG, FIRST_ARRAY_WORD + 3 * _MOST_ARGUMENTS)
        kind = ir.VectorType(DOUBLE, emitter.lanes)
        self._homes = [builder.alloca(kind) for _ in range(_MOST_ARGUMENTS)]
        words = [LONG(0), tallies, LONG(1), LONG(1), LONG(0)]
        words += [word for home in self._homes for word in (home, LONG(0), LONG(0))]
        for number, word in enumerate(words):
            self._set(number, word)

    def set_count(self, lanes: ir.Value) -> None:
        """How many lanes hold a point, from here on."""
        self._set(FIRST_ARRAY_WORD - 1, lanes)

    def call(self, node: Node, arguments: list[Vector]) -> None:
        emitter, arithmetic = self._emitter, node.operation.arithmetic
        builder = emitter.builder
        assert arithmetic is not None
        for home, argument in zip(self._homes, arguments, strict=False):
            emitter.store(argument.to(DOUBLE), home)
        self._set(1, emitter.advance(self._tallies, LONG(node.slot * ROW_WORDS), _FLOAT64))
        address = _compiled(node.probed, arithmetic.format, len(arguments)).address
        signature = ir.FunctionType(LONG, [POINTER])
        builder.call(builder.inttoptr(LONG(address), signature.as_pointer()), [self._words])
        following = builder.append_basic_block()  # LLVM is slow on long ones.
        builder.branch(following)
        builder.position_at_end(following)

    def _set(self, number: int, word: ir.Value) -> None:
        builder = self._emitter.builder
        word = word if word.type == LONG else builder.ptrtoint(word, LONG)
        builder.store(word, builder.gep(self._words, [LONG(number)], source_etype=LONG))


@cache  # Callers hold only its address.
def _compiled(op: Op | None, format: FloatFormat, count: int) -> StridedKernel:
    builder = GraphBuilder.on_points("probe", [F64] * count, file=__file__)
    with builder.active():
        guard, *values = (Value(builder, node, 3) for node in builder.inputs())
        planes, operands = values[:3], values[3:]
        if op in COMPARISONS:
            measured = measures.of_comparison(Followed(*(x != 0.0 for x in planes)), guard != 0.0)
        else:
            measured = measures.of_operation(op, format, operands, Followed(*planes), guard != 0.0)
    return StridedKernel(measures.tallying(builder, [], measured))
