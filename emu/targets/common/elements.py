"""Elementwise operations, compiled for the cycle engines with the kernel compiler's rounding."""

from functools import cache

import numpy as np

from precision.formats import Format
from precision.kernel.graph import TRANSCENDENTAL, Graph, Node, Op, Operation
from precision.kernel.instructions import emit_operation
from precision.kernel.transcendentals import polynomial_of
from precision.simd import encoding, random
from precision.simd.jit import Function, Words, host_target
from precision.simd.vector import LONG, POINTER, Emitter, Vector, element_type

LANES = 4
_CODE, _POSITION = np.dtype(np.int32), np.dtype(np.int64)


@cache  # The engine holds only the address, so the function must stay.
def element_function(operation: Operation, formats: tuple[Format, ...]) -> Function:
    """Compile `operation` to a function of one table of words.

    The words are a count, the launch, the node and the seed's key; then the addresses of the
    codes of each operand (three at least), of the result's codes, and of the elements' positions.
    """

    def emit(emitter: Emitter, words: Words) -> None:
        count, launch, node, seed_key = (words.next() for _ in range(4))
        *rows, result, positions = (words.next(POINTER) for _ in range(2 + max(3, len(formats))))
        with emitter.loop(LONG(0), count, LANES) as index:
            operands = [
                encoding.decode(emitter.load(emitter.advance(row, index, _CODE), _CODE), format)
                for row, format in zip(rows, formats, strict=False)
            ]
            bits = None
            if operation.draws:
                bits = emitter.splat(seed_key)
                where = emitter.load(emitter.advance(positions, index, _POSITION), _POSITION)
                for counter in (emitter.splat(launch), emitter.splat(node), where):
                    bits = random.derive(bits, counter)
            if operation.op in TRANSCENDENTAL:
                values = _emit_graph(polynomial_of(operation, formats), operands, bits)
            else:
                values = emit_operation(operation, operands, (*formats, operation.format)[0], bits)
            codes = encoding.encode(values, operation.format)
            emitter.store(codes, emitter.advance(result, index, _CODE))
        emitter.builder.ret(LONG(0))

    return Function(emit, LANES, host_target())


def _emit_graph(graph: Graph, inputs: list[Vector], bits: Vector | None) -> Vector:
    """The one output of a pointwise graph, in which at most one node draws random `bits`."""
    values: dict[Node, Vector] = {}
    for node in graph.nodes:
        if node.op is Op.INPUT:
            values[node] = inputs[node.slot]
        elif node.op is Op.CONSTANT:
            kind = element_type(node.format.carrier)
            values[node] = inputs[0].emitter.constant(kind, node.constant)
        else:
            operands, own = (
                [values[x] for x in node.operands],
                bits if node.operation.draws else None,
            )
            values[node] = emit_operation(node.operation, operands, node.operands[0].format, own)
    return values[graph.outputs[0]]
