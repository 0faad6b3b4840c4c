"""An `emu.kernel` on whole tiles, as the vector engine runs it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from emu.machines.schema import TensixParameters
from emu.targets.common.by_hand import mistake
from emu.targets.common.costs import Cost, total
from emu.targets.tensix.by_hand.pages import Values
from emu.targets.tensix.costs import TILE_SIDE, TILE_VALUES, vector_cycles
from precision.formats import F32, Arithmetic, FloatFormat
from precision.kernel.block import Block
from precision.kernel.compiled import Region, compile_kernel
from precision.kernel.graph import HERE, ArrayType, Graph, Op, Signature
from precision.kernel.trace import Call

_SHAPE = (1, TILE_SIDE, TILE_SIDE)


def traced(call: Call, held: FloatFormat, arithmetic: Arithmetic) -> Graph:
    """Trace a kernel on tiles. Loading widens the registers' format, `held`, at no cost."""
    format = arithmetic.format if arithmetic.format.contains(held) else held
    tile = ArrayType(format, 2, (True, True, True))
    return call.trace(Signature((tile,) * len(call.arrays), 2, arithmetic)).graph


class TileKernel:
    def __init__(self, graph: Graph) -> None:
        if any(node.op is Op.SHIFT for node in graph.nodes):
            raise mistake(
                f"Kernel {graph.name} looks at neighbours, and the vector engine works element "
                "by element. Give it shifted tiles as arguments of their own."
            )
        self._inputs = [Block(_SHAPE, F32.carrier) for _ in graph.signature.arrays]
        self._outputs = [Block(_SHAPE, node.format.carrier) for node in graph.outputs]
        region = Region(HERE, _SHAPE, _SHAPE)
        self._launch = compile_kernel(graph, False).bind(region, self._inputs, self._outputs)

    def __call__(self, tiles: Sequence[Values], numbers: Sequence[float], key: int) -> list[Values]:
        for block, tile in zip(self._inputs, tiles, strict=True):
            block.values[0] = tile
        self._launch(numbers, key)
        return [block.values[0].astype(np.float32) for block in self._outputs]


tile_kernel = lru_cache(maxsize=256)(TileKernel)


def graph_cost(params: TensixParameters, graph: Graph) -> Cost:
    """A kernel's cost on one tile. Each operation loads from the registers, and stores there."""
    costs, vectors = [], math.ceil(TILE_VALUES / params.vector_lanes.value)
    for node in graph.as_written[0].nodes:
        if node.varying and node.op is not Op.INPUT:
            accesses = len({value for value in (node, *node.operands) if value.varying})
            cycles = math.ceil(vectors * vector_cycles(params, node.operation, accesses))
            flops = TILE_VALUES * node.operation.flops
            costs.append(Cost(0, cycles, 0, flops, max(flops, TILE_VALUES)))
    return total(costs)
