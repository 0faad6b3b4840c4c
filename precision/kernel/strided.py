"""A kernel of one point, compiled for NumPy's own arrays, whose rows have no room to spare."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from struct import Struct
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from precision.kernel.graph import Graph, Node, Op
from precision.kernel.instructions import emit_operation
from precision.simd import random
from precision.simd.jit import Function, Words, host_target
from precision.simd.tallies import MOST_LANES, emit_tally
from precision.simd.vector import BYTE, LONG, POINTER, Emitter, Vector, element_type

FIRST_ARRAY_WORD = (
    5  # After the key, the tallies and the shape. Each has an address and two strides.
)


_DATA_OFFSET = object.__basicsize__  # In NumPy's ABI, an array's first field points to its data.
_word_at = ctypes.c_size_t.from_address


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, in a tenth of the time."""
    return _word_at(id(array) + _DATA_OFFSET).value


class StridedKernel:
    """Points are computed in order, so an output may be an input of later rows.

    The arrays have three axes. Along the last they are contiguous, or else do not span it.
    With `has_wide_inputs`, inputs of every floating-point format lie in memory as f64.
    """

    def __init__(self, graph: Graph, has_wide_inputs: bool = False) -> None:
        target = host_target()
        lanes = min(MOST_LANES, target.vector_bytes // 8)
        self._function = Function(
            lambda e, words: _Loops(e, words, graph, has_wide_inputs).emit(), lanes, target
        )
        count = FIRST_ARRAY_WORD + 3 * (len(graph.signature.arrays) + len(graph.stored))
        self._words, self._pack = np.zeros(count, np.int64), Struct(f"{count}q").pack_into
        self.address = self._function.address
        self._table = address_of(self._words)

    def __call__(
        self, shape: Sequence[int], arrays: Sequence[NDArray[Any]], tallies: int, key: int
    ) -> None:
        """`arrays` are the inputs and then the outputs. An axis of 1 is broadcast."""
        words = [key >> 1, tallies, *shape]
        for array in arrays:
            (depth, height, _), strides = array.shape, array.strides
            words += (address_of(array), strides[0] * (depth > 1), strides[1] * (height > 1))
        self.run(words)

    def run(self, words: Sequence[int]) -> None:
        """With the whole table of arguments."""
        self._pack(self._words.data, 0, *words)
        self._function.call(self._table)

    def on_one_row(self, size: int, addresses: Sequence[int], tallies: int, key: int) -> None:
        """Of arrays that are contiguous."""
        self.run([key >> 1, tallies, 1, 1, size, *(x for at in addresses for x in (at, 0, 0))])

    def on_one_point(
        self, addresses: Sequence[int], tallies: int
    ) -> tuple[NDArray[np.int64], Callable[[], int]]:
        """A table of arguments, to be kept, and a call with it. Its first word is half the key."""
        words = np.array([0, tallies, 1, 1, 1, *(x for at in addresses for x in (at, 0, 0))])
        return words, partial(self._function.call, address_of(words))


class _Loops:
    def __init__(self, emitter: Emitter, words: Words, graph: Graph, is_wide: bool) -> None:
        self.is_wide = is_wide
        self.emitter, self.builder, self.graph = emitter, emitter.builder, graph
        self.key, self.tallies = emitter.splat(words.next()), words.next(POINTER)
        self.shape = [words.next() for _ in range(3)]
        count = len(graph.signature.arrays) + len(graph.stored)
        self.arrays = [(words.next(POINTER), words.next(), words.next()) for _ in range(count)]

    def emit(self) -> None:
        emitter, builder, (depth, height, width) = self.emitter, self.builder, self.shape
        whole = builder.and_(width, LONG(-emitter.lanes))
        with emitter.loop(LONG(0), depth) as z, emitter.loop(LONG(0), height) as y:
            rows = [
                builder.gep(
                    start, [builder.add(builder.mul(z, a), builder.mul(y, b))], source_etype=BYTE
                )
                for start, a, b in self.arrays
            ]
            first = builder.mul(builder.add(builder.mul(z, height), y), width)
            uniform = self._emit_uniform(rows)
            with emitter.loop(LONG(0), whole, emitter.lanes) as x:
                self._emit_point(rows, dict(uniform), first, x, None)
            with builder.if_then(builder.icmp_signed("<", whole, width)):
                mask = emitter.indices(whole) < emitter.splat(width)
                self._emit_point(rows, uniform, first, whole, mask)
        builder.ret(LONG(0))

    def _emit_uniform(self, rows: list[ir.Value]) -> dict[Node, Vector]:
        """What is the same all along a row."""
        values: dict[Node, Vector] = {}
        for node in self.graph.nodes:
            if node.op is Op.CONSTANT:
                element = element_type(node.format.carrier)
                values[node] = self.emitter.constant(element, node.constant)
            elif node.op is Op.INPUT:
                if not self.graph.signature.arrays[node.slot].spans[2]:
                    values[node] = self._load(node, rows[node.slot], LONG(0), single=True)
            elif not node.operation.draws and all(x in values for x in node.operands):
                values[node] = _computed(node, values, None)
        return values

    def _load(self, node: Node, row: ir.Value, x: ir.Value, **manner: Any) -> Vector:
        is_narrowed = self.is_wide and node.format.carrier == np.float32
        dtype = np.dtype(np.float64) if is_narrowed else node.format.carrier
        loaded = self.emitter.load(self.emitter.advance(row, x, dtype), dtype, **manner)
        return loaded.narrowed() if is_narrowed else loaded

    def _emit_point(
        self,
        rows: list[ir.Value],
        values: dict[Node, Vector],
        first: ir.Value,
        x: ir.Value,
        mask: Vector | None,
    ) -> None:
        emitter, graph = self.emitter, self.graph
        for node in [node for node in graph.nodes if node not in values]:
            if node.op is Op.INPUT:
                values[node] = self._load(node, rows[node.slot], x, mask=mask)
                continue
            bits = None
            if node.operation.draws:
                position = emitter.indices(self.builder.add(first, x))
                bits = random.derive(random.derive(self.key, node.number), position)
            values[node] = _computed(node, values, bits)
        for node, row in zip(graph.stored, rows[len(graph.signature.arrays) :], strict=True):
            emitter.store(values[node], emitter.advance(row, x, node.format.carrier), mask)
        for node, tally in zip(graph.outputs[len(graph.stored) :], graph.tallies, strict=True):
            emit_tally(self.tallies, tally, values[node], mask)


def _computed(node: Node, values: dict[Node, Vector], bits: Vector | None) -> Vector:
    operands = [values[operand] for operand in node.operands]
    return emit_operation(node.operation, operands, node.operands[0].format, bits)
