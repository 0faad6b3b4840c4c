"""The loop nest of a kernel, in IR.

The code marches along the first axis. At each step every stage computes one slice, as far ahead
as later stages need it, into a small ring of slices; so intermediate values stay in cache.
`compiled.CompiledKernel.bind` fills the table of words in the order in which this reads them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from precision.formats import FloatFormat
from precision.kernel.graph import HERE, Graph, Node, Op, Triple
from precision.kernel.instructions import emit_operation
from precision.kernel.probes import Prober
from precision.kernel.reach import resolve
from precision.kernel.stages import Stage, slices_kept
from precision.simd import random
from precision.simd.jit import Words
from precision.simd.vector import BIT, DOUBLE, LONG, POINTER, Emitter, Vector, element_type

ALL_FINITE = -1
_ALIGNMENT = 16  # Rows of a stage start on a multiple of this, so most loads are aligned.
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)

Row = tuple[ir.Value, ir.Value]  # Local z and y.


def marching_axis(graph: Graph) -> int:
    return 0 if graph.signature.ndim == 3 else 1


def ring_length(stages: list[Stage], node: Node, axis: int) -> int:
    """Slices that a stage's result keeps: a power of two, so that wrapping round is a mask."""
    return 1 << (slices_kept(stages, node, axis) - 1).bit_length()


@dataclass(frozen=True)
class _Memory:
    """An array or a ring of slices, as the emitted code sees it."""

    address: ir.Value
    strides: Row
    dtype: np.dtype[Any]
    ring: tuple[int, int] | None = None  # The marching axis and the ring's length.

    def row(self, emitter: Emitter, row: Row, offset: Triple) -> ir.Value:
        builder, distance = emitter.builder, LONG(offset[2])
        for axis in (0, 1):
            index = builder.add(row[axis], LONG(offset[axis]))
            if self.ring is not None and self.ring[0] == axis:
                index = builder.and_(index, LONG(self.ring[1] - 1))
            distance = builder.add(distance, builder.mul(index, self.strides[axis]))
        return emitter.advance(self.address, distance, self.dtype)


class LoopNest:
    """Emits a function that returns ALL_FINITE, or the flat local index where it stopped.

    With `check`, it stops before storing the first non-finite output, so that the inputs there
    are still whole and the cause can be found. It stores nothing before the flat index `start`,
    so that one function can go on where another has stopped.
    """

    def __init__(
        self, emitter: Emitter, words: Words, graph: Graph, stages: list[Stage], check: bool
    ) -> None:
        self.emitter, self.builder = emitter, emitter.builder
        self.graph, self.stages, self.check = graph, stages, check
        self.march = marching_axis(graph)

        def memory(node_dtype: np.dtype[Any], ring: tuple[int, int] | None = None) -> _Memory:
            return _Memory(words.next(POINTER), (words.next(), words.next()), node_dtype, ring)

        self.key = emitter.splat(words.next())
        self.start = words.next()
        self.uniform = {
            node: emitter.splat(words.next(DOUBLE)).to(element_type(node.format.carrier))
            for node in graph.parameters
        }
        tallies = words.next(POINTER)
        self.prober = Prober(emitter, tallies) if graph.has_probes else None
        self.shape = [words.next() for _ in range(3)]
        self.inputs = [memory(array.format.carrier) for array in graph.signature.arrays]
        self.outputs = [memory(node.format.carrier) for node in graph.stored]
        self.rings = {
            node: memory(node.format.carrier, (self.march, ring_length(stages, node, self.march)))
            for stage in stages[:-1]
            for node in stage.results
        }
        self.indices = [words.next(POINTER) for _ in range(3)]
        self.positions = [words.next(POINTER) for _ in range(3)]
        self.node_keys = {
            node: random.derive(self.key, node.number)
            for node in graph.nodes
            if node.operation.draws
        }

    def emit(self) -> None:
        self._emit_uniform_nodes()
        builder, march = self.builder, self.march
        leads = [stage.reach.high[march] - stage.reach.low[march] for stage in self.stages]
        with self.emitter.loop(LONG(-max(leads)), self.shape[march]) as step:
            for stage, lead in zip(self.stages, leads, strict=True):
                with builder.if_then(builder.icmp_signed(">=", step, LONG(-lead))):
                    self._emit_slice(stage, builder.add(step, LONG(stage.reach.high[march])))
        builder.ret(LONG(ALL_FINITE))

    def _emit_uniform_nodes(self) -> None:
        for node in self.graph.nodes:
            if node.varying or node.op is Op.PARAMETER:
                continue
            if node.op is Op.CONSTANT:
                value = self.emitter.constant(element_type(node.format.carrier), node.constant)
            elif node.op is Op.INPUT:
                memory = self.inputs[node.slot]
                value = self.emitter.load(memory.address, memory.dtype, single=True)
            else:
                operands = [self.uniform[each] for each in node.operands]
                value = self._compute(node, operands, self.key.like(0))
            self.uniform[node] = value

    def _emit_slice(self, stage: Stage, marching: ir.Value) -> None:
        across = 1 - self.march
        stop = self.builder.add(self.shape[across], LONG(stage.reach.high[across]))
        with self.emitter.loop(LONG(stage.reach.low[across]), stop) as other:
            self._emit_row(stage, (marching, other) if self.march == 0 else (other, marching))

    def _emit_row(self, stage: Stage, row: Row) -> None:
        emitter, last = self.emitter, stage is self.stages[-1]
        starts = {
            (source, offset[:2]): self._memory(source).row(emitter, row, (*offset[:2], 0))
            for source, offset in sorted(stage.loads, key=lambda load: (load[0].number, load[1]))
        }
        targets = self.outputs if last else [self.rings[node] for node in stage.results]
        target_starts = [target.row(emitter, row, HERE) for target in targets]
        first = self._first_column(row) if last else LONG(stage.reach.low[2] & -_ALIGNMENT)
        stop = self.builder.add(self.shape[2], LONG(stage.reach.high[2]))
        indices = {
            node: self._lookup(self.indices, _INT32, node.slot, row, LONG(0))
            for node in stage.nodes
            if node.op is Op.INDEX and node.slot != 2
        }
        with emitter.loop(first, stop, emitter.lanes) as x:
            if self.prober is not None:
                left = self.builder.sub(stop, x)
                is_whole = self.builder.icmp_signed(">", left, LONG(emitter.lanes))
                self.prober.set_count(self.builder.select(is_whole, LONG(emitter.lanes), left))
            results = self._emit_point(stage, self.uniform | indices, starts, row, x)
            if last and self.check:
                self._emit_check(results, row, x)
                del results[len(targets) :]
            for result, target, start in zip(results, targets, target_starts, strict=True):
                emitter.store(result, emitter.advance(start, x, target.dtype))

    def _first_column(self, row: Row) -> ir.Value:
        builder = self.builder
        column = builder.sub(self.start, self._flat_index(row, LONG(0)))
        return builder.select(builder.icmp_signed(">", column, LONG(0)), column, LONG(0))

    def _flat_index(self, row: Row, column: ir.Value) -> ir.Value:
        builder = self.builder
        rows = builder.add(builder.mul(row[0], self.shape[1]), row[1])
        return builder.add(builder.mul(rows, self.shape[2]), column)

    def _emit_point(
        self,
        stage: Stage,
        values: dict[Node, Vector],
        starts: dict[Any, ir.Value],
        row: Row,
        x: ir.Value,
    ) -> list[Vector]:
        """`values` starts with those that are the same along the row."""

        def value(node: Node) -> Vector:
            if node not in values:
                source, offset = resolve(node)
                values[node] = self._load(source, starts[source, offset[:2]], x, offset[2])
            return values[node]

        position = None
        if any(node.operation.draws for node in stage.nodes):
            z, y, column = (self._lookup(self.positions, _INT64, a, row, x) for a in range(3))
            position = z + y + column
        for node in [each for each in stage.nodes if each not in values]:
            if node.op is Op.INDEX:
                values[node] = self._lookup(self.indices, _INT32, node.slot, row, x)
            elif node.op is Op.PROBE and self.prober is not None:
                self.prober.call(node, [value(each) for each in node.operands])
            else:
                values[node] = self._compute(node, [value(n) for n in node.operands], position)
        return [value(node) for node in stage.results if node.op is not Op.PROBE]

    def _emit_check(self, results: list[Vector], row: Row, x: ir.Value) -> None:
        emitter, builder = self.emitter, self.builder
        probes: dict[ir.Type, Vector] = {}  # x * 0 is NaN just when x is not finite.
        for node, result in zip(self.graph.outputs, results, strict=True):
            if isinstance(node.format, FloatFormat):
                zero = result.like(0.0)
                earlier = probes.get(result.element, zero)
                probes[result.element] = result.call("fmuladd", zero, earlier)
        failed = emitter.constant(BIT, 0)
        for probe in probes.values():
            failed = failed | probe.is_nan()
        mask = failed.mask_bits()
        with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
            column = builder.add(x, builder.zext(builder.cttz(mask, BIT(0)), LONG))
            with builder.if_then(builder.icmp_signed("<", column, self.shape[2])):
                builder.ret(self._flat_index(row, column))

    def _compute(self, node: Node, operands: list[Vector], position: Vector | None) -> Vector:
        bits = None
        if node.operation.draws:
            assert position is not None
            bits = random.derive(self.node_keys[node], position)
        source = node.operands[0].format if node.operands else node.format
        return emit_operation(node.operation, operands, source, bits)

    def _memory(self, source: Node) -> _Memory:
        return self.inputs[source.slot] if source.op is Op.INPUT else self.rings[source]

    def _load(self, source: Node, start: ir.Value, x: ir.Value, shift: int) -> Vector:
        dtype = source.format.carrier
        if source.op is Op.INPUT and not self.graph.signature.arrays[source.slot].spans[2]:
            return self.emitter.load(start, dtype, single=True)
        address = self.emitter.advance(self.emitter.advance(start, x, dtype), LONG(shift), dtype)
        return self.emitter.load(address, dtype)

    def _lookup(
        self, tables: list[ir.Value], dtype: np.dtype[Any], axis: int, row: Row, x: ir.Value
    ) -> Vector:
        address = self.emitter.advance(tables[axis], (*row, x)[axis], dtype)
        return self.emitter.load(address, dtype, single=axis != 2)
