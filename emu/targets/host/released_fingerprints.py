"""The checksums in a saved loop of format version 1, which nothing writes any more.

They were taken of Python's `repr` of the program's records. So that those records may change, their
spelling of that time is kept here.
"""

import zlib

import numpy as np

from emu.ir.operations import KernelStatement, Repeat
from emu.ir.statement import walk
from emu.ir.variable import Variable
from emu.mpi.world import World
from emu.targets.host.memory import Memory
from precision.kernel.graph import Graph, Op

COVERAGE = (
    "Its shapes, counts, kernels' operations and constants, and a weak sum of its inputs agree. "
    "That cannot show a changed reduction, product or transform, arrays passed in another order, "
    "or an input that was negated, mirrored or permuted. Sums whose algorithm is left open may "
    "now add up in another order."
)

_OPS = (
    "INPUT PARAMETER CONSTANT INDEX RANDOM SHIFT CAST ADD SUBTRACT MULTIPLY DIVIDE FMA DOT SQRT "
    "NEGATE ABS MIN MAX FLOOR QUOTIENT POWER_OF_TWO EXPONENT LESS LESS_EQUAL EQUAL AND OR NOT WHERE"
)
_OP_NUMBERS = {name: number for number, name in enumerate(_OPS.split(), 1)}
_NAMES = {"Slice": "Recut", "TimeTiledRepeat": "Repeat"}
_FIELDS = {
    "Operation": "op format arithmetic engine terms",
    "Arithmetic": "format rounding flush saturate",
    "ArrayType": "format ndim spans",
    "Boundary": "edge value disputed",
}


def checksums(world: World, loop: Repeat, memory: Memory) -> list[int]:
    """One for the loop's program, and one for each array that it starts from."""
    inputs = (*loop.carried, *loop.captured)
    parts = world.everyones([_sum_of_bits(variable, memory) for variable in inputs])
    return [_program_checksum(loop), *(sum(sums) % 2**64 for sums in zip(*parts, strict=True))]


def _program_checksum(loop: Repeat) -> int:
    described: list[object] = []
    for statement in walk([loop]):
        results = [(variable.format.name, variable.shape) for variable in statement.writes]
        described += [_NAMES.get(kind := type(statement).__name__, kind), results]
        if isinstance(statement, Repeat):
            described += [statement.start, statement.count]
        if isinstance(statement, KernelStatement):
            boundaries = [variable.boundaries for variable in statement.reads]
            described += [list(map(float, statement.numbers)), boundaries]
            described.append(_graph_checksum(statement.graph))
    return zlib.crc32(_spelling(described).encode())


def _graph_checksum(graph: Graph) -> int:
    nodes = [
        (node.operation, node.slot, node.constant, node.offset, [x.number for x in node.operands])
        for node in graph.nodes
    ]
    signature, outputs = graph.signature, [node.number for node in graph.outputs]
    described = signature.arrays, signature.ndim, signature.periodic, nodes, outputs
    return zlib.crc32(_spelling(described).encode())


def _spelling(value: object) -> str:
    kind = type(value).__name__
    if isinstance(value, Op):
        return f"<Op.{value.name}: {_OP_NUMBERS.get(value.name)}>"
    if kind in _FIELDS:
        fields = (f"{name}={_spelling(getattr(value, name))}" for name in _FIELDS[kind].split())
        return f"{kind}({', '.join(fields)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelling, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelling, value))}{',' if len(value) == 1 else ''})"
    return repr(value)


def _sum_of_bits(variable: Variable, memory: Memory) -> int:
    """The sum of this rank's points as integers, each weighted by its place."""
    if not memory.ranks.holds_first_copy(variable.grid):
        return 0
    values, origin = memory.blocks[variable].values, memory.ranks.region(variable.grid).origin
    bits, total = values.view(f"u{values.itemsize}"), 0
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        weights = 2 * np.arange(origin[axis], origin[axis] + bits.shape[axis], dtype=np.uint64) + 1
        total += int(bits.sum(others, np.uint64) @ weights)
    return total
