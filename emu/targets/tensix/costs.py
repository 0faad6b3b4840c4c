"""What work inside a worker costs. Every engine, and every hand-written kernel, takes it from here.

The unpackers, an engine and the packers work on different tiles at once, so the slowest of them
sets the pace.
"""

import math
from collections.abc import Sequence

from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Step, View
from emu.targets.common.costs import Cost, total
from emu.targets.rounds.program import element_bytes
from precision.fidelity import STEP_TERMS
from precision.formats import FloatFormat, Format
from precision.kernel.graph import Op, Operation

TILE_SIDE = 32
TILE_VALUES = TILE_SIDE**2

_WORD_BYTES = 16  # The least that an unpacker or a packer moves.
_ENGINE_ROWS = 8  # Of the left factor, in one cycle of the matrix engine.
_DIVISIONS = (Op.DIVIDE, Op.SQRT, Op.QUOTIENT)
_MATRIX_SHARE = 1 / 24  # The energy of a flop in one phase, beside the vector engine's.


def tile_cost(
    given: TensixParameters, operation: Operation | None, formats: Sequence[Format], tiles: int = 1
) -> Cost:
    """An operation on whole tiles, or a copy. `formats` are the result's, then the operands'."""
    written, *read = (tiles * TILE_VALUES * element_bytes(each) for each in formats)
    return _pipelined(given, operation, (1, tiles * TILE_VALUES), len(formats), sum(read), written)


def product_cost(
    given: TensixParameters, phases: int, formats: Sequence[Format], products: int, results: int
) -> Cost:
    """So many `products` of two tiles on the matrix engine, which end in so many tiles of sums.

    `formats` are those of the sums and of the two factors.
    """
    written, left, right = (TILE_VALUES * element_bytes(each) for each in formats)
    flops = 2 * TILE_SIDE**3 * products
    engine = phases * flops / given.matrix_flops_per_cycle.value
    engine += products * (left + right) / 2 / given.operand_bytes_per_cycle.value
    cycles = max(engine, results * written / given.pack_bytes_per_cycle.value)
    size = products * (left + right) / 2 + results * written
    operations = phases * flops * _MATRIX_SHARE
    return Cost(given.tile_start_cycles.value, math.ceil(cycles), 0, flops, operations, size)


def step_cost(given: TensixParameters, step: AnyStep) -> Cost:
    """That of a step which stays within the worker."""
    if isinstance(step, Loop):
        body = total(step_cost(given, each) for each in step.body)
        return total([body, Cost(given.scalar_cycles.value)]).times(step.count)
    if not isinstance(step, Step):
        return Cost(given.scalar_cycles.value)
    target, operation = step.target, step.operation
    assert isinstance(target, View)
    if operation and operation.engine and operation.op is Op.FMA:
        return _panel_product(given, step, operation.engine.phases, target)
    layer = distinct_values(target)
    passes = target.size // layer
    # A running total stays in the destination register.
    sources = [x for x in step.operands if isinstance(x, View) and (x != target or passes == 1)]
    shape = (passes, layer) if passes > 1 else (1, TILE_VALUES * math.ceil(layer / TILE_VALUES))
    accesses, read = len(sources) + (passes == 1), sum(map(moved_bytes, sources))
    cost = _pipelined(given, operation, shape, accesses, read, moved_bytes(target))
    gathered = sum(distinct_values(each) for each in (target, *sources) if _is_scattered(each))
    cost = cost._replace(copy=cost.copy + gathered * given.scalar_cycles.value)
    if operation is None or not isinstance(operation.format, FloatFormat):
        by_scalar_code = target.size * given.scalar_cycles.value
        if by_scalar_code < cost.cycles:
            cycles = (0, by_scalar_code) if operation is None else (by_scalar_code, 0)
            return Cost(0, *cycles, 0, target.size * (operation is not None), cost.bytes)
    return cost._replace(flops=target.size * operation.flops) if operation else cost


def distinct_values(view: View) -> int:
    return math.prod(n for n, stride in zip(view.shape, view.strides, strict=True) if stride)


def moved_bytes(view: View) -> float:
    """Each run of neighbouring elements takes whole words."""
    run = _run(view)
    words = math.ceil(run * element_bytes(view.buffer.format) / _WORD_BYTES)
    return distinct_values(view) // run * words * _WORD_BYTES


def _run(view: View) -> int:
    """Along any axis, as the unpacker can transpose."""
    run = 1
    for stride, count in sorted(zip(view.strides, view.shape, strict=True)):
        run *= count if stride == run else 1
    return run


def _is_scattered(view: View) -> bool:
    """Its runs are shorter than a word, so a RISC-V core must copy it value by value."""
    run = _run(view)
    return run < distinct_values(view) and run * element_bytes(view.buffer.format) < _WORD_BYTES


def _pipelined(
    given: TensixParameters,
    operation: Operation | None,
    shape: tuple[int, int],
    accesses: int,
    read: float,
    written: float,
) -> Cost:
    """`shape` is the passes, and the values in each. `accesses` are the loads and stores of one."""
    start, (passes, values) = given.tile_start_cycles.value, shape
    moving = max(
        read / given.unpack_bytes_per_cycle.value, written / given.pack_bytes_per_cycle.value
    )
    if operation is None:
        return Cost(start, copy=math.ceil(moving), bytes=read + written)
    flops = passes * values * operation.flops
    if operation.engine:  # A linear stencil: its coefficients fill one row of the left factor.
        issued = 2 * _ENGINE_ROWS * STEP_TERMS * math.ceil(operation.terms / STEP_TERMS) * values
        engine = operation.engine.phases * issued / given.matrix_flops_per_cycle.value
        operations = operation.engine.phases * issued * _MATRIX_SHARE
    else:
        own = given.divide_cycles if operation.op in _DIVISIONS else given.vector_cycles
        each = own.value + accesses * given.vector_cycles.value
        engine = passes * math.ceil(values / given.vector_lanes.value) * each
        operations = max(flops, passes * values)
    return Cost(start, math.ceil(max(engine, moving)), 0, flops, operations, read + written)


def _panel_product(given: TensixParameters, step: Step, phases: int, target: View) -> Cost:
    depth, rows, columns = (math.ceil(each / TILE_SIDE) for each in target.shape)
    formats = [x.buffer.format for x in (target, *step.operands[:2]) if isinstance(x, View)]
    cost = product_cost(given, phases, formats, depth * rows * columns, rows * columns)
    return cost._replace(flops=2 * target.size)
