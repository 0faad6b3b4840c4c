"""A graph as machine code, and its binding to blocks of host memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision import exact
from precision.formats import F32, F64, Arithmetic, Rounding
from precision.kernel.block import GUARD, MAX_LANES, Block
from precision.kernel.codegen import ALL_FINITE, LoopNest, marching_axis, ring_length
from precision.kernel.evaluate import Evaluation, Points
from precision.kernel.graph import Graph, Node, Triple, moved, triple
from precision.kernel.judging import judged
from precision.kernel.screening import screened
from precision.kernel.stages import cut_stages, input_radius, overwritable_inputs
from precision.kernel.unroll import Unrolling, unrolled
from precision.simd.jit import Function, Target, Words, host_target
from precision.simd.tallies import MOST_LANES
from precision.simd.vector import Emitter

_FIRST_PARAMETER = 2  # In the table of words, after the random key and the starting point.


@dataclass(frozen=True)
class Region:
    """The part of a global grid that one set of blocks holds."""

    origin: Triple
    shape: Triple
    whole: Triple


@dataclass(frozen=True)
class Fault:
    """The first point of a region with a spoilt output, and the node where the fault arose.

    A fault `is_hidden` if the output is finite, and wrong.
    """

    point: Triple
    node: Node
    is_hidden: bool


class CompiledKernel:
    """Inputs need `radius` ghost points. An output may replace an `overwritable` input."""

    def __init__(
        self, graph: Graph, check: bool, target: Target, culprits: Sequence[Node] = ()
    ) -> None:
        self.graph, self.culprits = graph, culprits
        self.lanes = _lanes(graph, target)
        self._stages = stages = cut_stages(graph)
        self.radius = input_radius(graph, stages)
        self.overwritable = overwritable_inputs(graph, stages)
        self.function: Function | None = None
        self.check, self.target = check, target
        self._workspace: tuple[Region, list[int], list[object]] | None = None

    def compile(self, code: bytes | None = None) -> Function:
        """The first `bind` does it too. `code` is what another process compiled from this graph."""

        def emit(emitter: Emitter, words: Words) -> None:
            LoopNest(emitter, words, self.graph, self._stages, self.check).emit()

        if self.function is None:
            self.function = Function(emit, self.lanes, self.target, code)
        return self.function

    def bind(
        self, region: Region, inputs: Sequence[Block], outputs: Sequence[Block], tallies: int = 0
    ) -> Launch:
        """`tallies` is the address of the rows for those of the graph."""
        if self._workspace is None or self._workspace[0] != region:
            self._workspace = (region, *self._allocate_workspace(region))
        _, workspace_words, memory = self._workspace
        words = [0] * (_FIRST_PARAMETER + len(self.graph.parameters)) + [tallies, *region.shape]
        for block, array in zip(inputs, self.graph.signature.arrays, strict=True):
            words += [block.address, *(block.strides[a] * array.spans[a] for a in (0, 1))]
        for block in outputs:
            words += [block.address, *block.strides[:2]]
        table = np.array(words + workspace_words, np.uint64)
        return self._launch(region, inputs, outputs, table, memory)

    def _launch(self, *binding: Any) -> Launch:
        return Launch(self, *binding)

    def _allocate_workspace(self, region: Region) -> tuple[list[int], list[object]]:
        """The rings and coordinate tables: their words, and the objects that own their memory."""
        march = marching_axis(self.graph)
        words: list[int] = []
        memory: list[object] = []
        for stage in self._stages[:-1]:
            shape, pad = list(region.shape), list(stage.reach.radius)
            pad[march] = 0
            pad[2] += GUARD // 2  # Stages write whole vectors before and after their rows.
            for node in stage.results:
                shape[march] = ring_length(self._stages, node, march)
                ring = Block(triple(shape), node.format.carrier, triple(pad))
                words += [ring.address, *ring.strides[:2]]
                memory.append(ring)
        if not (self.graph.draws or self.graph.index_axes):
            return words + [0] * 6, memory

        margin = max(self.radius) + GUARD
        indices, positions = [], []
        for axis, periodic in enumerate(self.graph.signature.periodic):
            index = region.origin[axis] + np.arange(-margin, region.shape[axis] + margin)
            wrapped = index % region.whole[axis]
            indices.append((wrapped if periodic else index).astype(np.int32))
            positions.append(wrapped * math.prod(region.whole[axis + 1 :]))
        words += [table[margin:].ctypes.data for table in indices + positions]
        return words, [*memory, indices, positions]


class ScreenedKernel(CompiledKernel):
    """A kernel that could hide a fault. At its first doubt, a launch hands over to the `judge`."""

    def __init__(self, graph: Graph, unrolling: Unrolling | None, target: Target) -> None:
        super().__init__(unrolled(screened(graph), unrolling), True, target)
        self._traced, self._unrolling = graph, unrolling
        plain = CompiledKernel(unrolled(graph, unrolling), True, target)  # It reads as the judge.
        self.radius = triple(map(max, self.radius, plain.radius))
        self.overwritable &= plain.overwritable

    @cached_property
    def judge(self) -> CompiledKernel:
        """The slower kernel, which stops only where a fault does harm."""
        judgement = judged(self._traced)
        graph = unrolled(judgement.graph, self._unrolling)
        return CompiledKernel(graph, True, self.target, judgement.culprits)

    def _launch(self, *binding: Any) -> Launch:
        return _ScreenedLaunch(self, *binding)


class Launch:
    """A compiled kernel on fixed blocks, ready to be called many times."""

    def __init__(
        self,
        kernel: CompiledKernel,
        region: Region,
        inputs: Sequence[Block],
        outputs: Sequence[Block],
        words: NDArray[np.uint64],
        workspace: object,
    ) -> None:
        self._kernel, self._graph, self._call = kernel, kernel.graph, kernel.compile().call
        self._region, self._inputs, self._outputs = region, inputs, outputs
        self._words, self._address, self._workspace = words, words.ctypes.data, workspace
        self._parameters: Sequence[float] | None = None

    def __call__(self, parameters: Sequence[float], key: int, start: int = 0) -> Fault | None:
        """The points before the flat index `start` are left as they are."""
        if parameters is not self._parameters:
            self._parameters = parameters
            self._words.view(np.float64)[_FIRST_PARAMETER:][: len(self._graph.parameters)] = [
                exact.literal(parameters[node.slot], node.format) for node in self._graph.parameters
            ]
        self._words[0], self._words[1] = key, start
        stopped = self._call(self._address)
        return None if stopped == ALL_FINITE else self._diagnose(stopped, parameters, key)

    def _diagnose(self, flat_index: int, parameters: Sequence[float], key: int) -> Fault | None:
        local = triple(map(int, np.unravel_index(flat_index, self._region.shape)))
        point = moved(local, self._region.origin)

        def read(slot: int, offset: Triple) -> NDArray[Any]:
            spans = self._graph.signature.arrays[slot].spans
            start = triple(i * span for i, span in zip(moved(local, offset), spans, strict=True))
            return self._inputs[slot].window(start, (1, 1, 1))

        points = Points([np.array([index]) for index in point], self._region.whole)
        evaluation = Evaluation(self._graph, points, read, parameters, key)
        return Fault(point, *evaluation.origin_of_non_finite(self._kernel.culprits))


class _ScreenedLaunch(Launch):
    """A doubt usually comes back at every step, so the judge keeps the work once it has had it."""

    _kernel: ScreenedKernel
    _judge: Launch | None = None

    def __call__(self, parameters: Sequence[float], key: int, start: int = 0) -> Fault | None:
        return (self._judge or super().__call__)(parameters, key, start)

    def _diagnose(self, flat_index: int, parameters: Sequence[float], key: int) -> Fault | None:
        self._judge = self._kernel.judge.bind(self._region, self._inputs, self._outputs)
        unstored = flat_index % self._region.shape[2] % self._kernel.lanes
        return self._judge(parameters, key, flat_index - unstored)


def _lanes(graph: Graph, target: Target) -> int:
    """Emulated rounding makes long chains of instructions, so several registers go abreast."""
    if graph.has_probes:
        return min(MOST_LANES, target.vector_bytes // 8)
    widest = max(4, *(node.format.carrier.itemsize for node in graph.nodes))
    arithmetics = {node.operation.arithmetic for node in graph.nodes if node.varying} - {None}
    emulated = arithmetics - {Arithmetic(F32), Arithmetic(F64)}
    quick = all(each and each.rounding is Rounding.NEAREST_EVEN for each in emulated)
    return min(MAX_LANES, target.vector_bytes // widest * (4 if emulated and quick else 1))


@lru_cache(maxsize=256)
def compile_kernel(graph: Graph, check: bool, unrolling: Unrolling | None = None) -> CompiledKernel:
    """With `check`, a launch stops at the first output that a fault has spoilt, and reports it."""
    if check and screened(graph) is not graph:
        return ScreenedKernel(graph, unrolling, host_target())
    return CompiledKernel(unrolled(graph, unrolling), check, host_target())
