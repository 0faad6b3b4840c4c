"""What work inside a worker costs. Every engine, and every hand-written kernel, takes it from here.

The unpackers, an engine and the packers work on different tiles at once, so the slowest of them
sets the pace.
"""

import math
from collections.abc import Sequence

import numpy as np

from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View
from emu.targets.common.costs import Cost, by_counter, function_cycles, total
from emu.targets.common.family import CoreWork
from emu.targets.rounds.program import CoreProgram, Lowered, Round, element_bytes, views_among
from precision.fidelity import PHASES, STEP_TERMS
from precision.formats import BF16, F16, FloatFormat, Format, Rounding
from precision.kernel.graph import TRANSCENDENTAL, Op, Operation

TILE_SIDE = 32
TILE_VALUES = TILE_SIDE**2

_ON_MATRIX_ENGINE = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY)


def tile_bytes(format: Format) -> int:
    return round(TILE_VALUES * element_bytes(format))


def tile_cost(
    params: TensixParameters, operation: Operation | None, formats: Sequence[Format], tiles: int = 1
) -> Cost:
    """The cost of an operation or a copy on whole tiles. `formats` starts with the result's."""
    written, *read = (Buffer(str(n), f, (1, tiles, TILE_VALUES)) for n, f in enumerate(formats))
    return step_cost(params, Step(operation, written.whole(), tuple(x.whole() for x in read)))


def vector_cycles(params: TensixParameters, operation: Operation, accesses: int) -> float:
    """The cycles of an operation on all lanes, with so many loads and stores of the registers."""
    own = {
        **dict.fromkeys((*_ON_MATRIX_ENGINE, Op.FMA), params.multiply_add_cycles.value),
        **dict.fromkeys((Op.MIN, Op.MAX), params.compare_cycles.value),
        **dict.fromkeys((Op.DIVIDE, Op.QUOTIENT), params.divide_cycles.value),
        Op.SQRT: params.sqrt_cycles.value,
    }.get(operation.op, params.vector_cycles.value)
    if operation.op in TRANSCENDENTAL:
        own = function_cycles(params, operation)
    return own + accesses * params.vector_cycles.value


def is_on_matrix_engine(step: Step) -> bool:
    """Whether the matrix engine can add or multiply a step's two arrays, with the same bits.

    It gathers the phases of a product, or the two terms of a sum one after the other, in f32. That
    is exact, or close enough for the packer's rounding to 16 bits to be that of the exact result.
    """
    operation, views = step.operation, set(views_among(step.operands))
    if not (operation and operation.op in _ON_MATRIX_ENGINE and operation.arithmetic):
        return False
    is_narrow = operation.format in (BF16, F16)
    is_nearest = operation.arithmetic.rounding is Rounding.NEAREST_EVEN
    is_sum = isinstance(step.target, View) and distinct_values(step.target) < step.target.size
    return len(views) == 2 and is_narrow and is_nearest and not is_sum


def product_cost(
    params: TensixParameters, phases: int, formats: Sequence[Format], products: int, results: int
) -> Cost:
    """The cost of `products` tile products on the matrix engine, summed into `results` tiles.

    `formats` are those of the sums and of the two factors.
    """
    written, left, right = (TILE_VALUES * element_bytes(format) for format in formats)
    flops = 2 * TILE_SIDE**3 * products
    engine = phases * flops / params.matrix_flops_per_cycle.value
    engine += products * (left + right) / 2 / params.operand_bytes_per_cycle.value
    cycles = max(engine, results * written / params.pack_bytes_per_cycle.value)
    size = products * (left + right) / 2 + results * written
    operations = phases * flops * params.matrix_energy_share.value
    return Cost(params.tile_start_cycles.value, math.ceil(cycles), 0, flops, operations, size)


def step_cost(params: TensixParameters, step: AnyStep) -> Cost:
    """The cost of a step that stays within the worker."""
    if isinstance(step, Loop):
        iteration = total([work_cost(params, step.body), Cost(params.scalar_cycles.value)])
        return iteration.times(step.count)
    if not isinstance(step, Step):
        return Cost(params.scalar_cycles.value)
    target, operation = step.target, step.operation
    assert isinstance(target, View)
    if operation and operation.engine and operation.op is Op.FMA:
        return _panel_product(params, step, operation.engine.phases, target)
    layer = distinct_values(target)
    passes = target.size // layer
    # A running total stays in the destination register.
    sources = [view for view in views_among(step.operands) if view != target or passes == 1]
    shape = (passes, layer) if passes > 1 else (1, TILE_VALUES * math.ceil(layer / TILE_VALUES))
    cost = _pipelined(params, step, shape, sources, target)
    scattered = (view for view in (target, *sources) if _is_scattered(params, view))
    gathered = sum(map(distinct_values, scattered))
    cost = cost._replace(copy=cost.copy + gathered * params.scalar_cycles.value)
    if operation is None or not isinstance(operation.format, FloatFormat):
        by_scalar_code = target.size * params.scalar_cycles.value
        if by_scalar_code < cost.cycles:
            if operation is None:
                return Cost(copy=by_scalar_code, bytes=cost.bytes)
            return Cost(arithmetic=by_scalar_code, operations=target.size, bytes=cost.bytes)
    return cost._replace(flops=target.size * operation.flops) if operation else cost


def work_cost(params: TensixParameters, steps: Sequence[AnyStep]) -> Cost:
    return total(step_cost(params, step) for step in steps)


def exchange_cost(params: TensixParameters, round: Round) -> Cost:
    """The compute kernel's cost of passing each message's buffer to or from data movement."""
    calls = len(round.messages) * params.buffer_call_cycles.value
    size = sum(message.bytes for message in round.messages)
    return Cost(calls, bytes=size, words_sent=sum(message.words for message in round.sends))


def _program_cost(params: TensixParameters, program: CoreProgram) -> Cost:
    costs = []
    for round, passes in program.rounds():
        work = work_cost(params, [*round.opening, *round.meanwhile])
        costs += [work.times(passes), exchange_cost(params, round).times(passes)]
    return total(costs)


def work_of(params: TensixParameters, lowered: Lowered, link_words: int = 0) -> CoreWork:
    counters = by_counter([_program_cost(params, program) for program in lowered.programs])
    counters["bytes"] = counters["bytes"].astype(np.float64)  # Block formats give fractions.
    return CoreWork(lowered.assignment, counters, link_words)


def distinct_values(view: View) -> int:
    return math.prod(n for n, stride in zip(view.shape, view.strides, strict=True) if stride)


def moved_bytes(params: TensixParameters, view: View) -> float:
    """The bytes that an access moves: each contiguous run of elements takes whole words."""
    run, word = _run_length(view), params.unpack_word_bytes.value
    words = math.ceil(run * element_bytes(view.buffer.format) / word)
    return distinct_values(view) // run * words * word


def _run_length(view: View) -> int:
    """The length of a contiguous run along any axis, since the unpacker can transpose."""
    run = 1
    for stride, count in sorted(zip(view.strides, view.shape, strict=True)):
        if stride == run:
            run *= count
    return run


def _is_scattered(params: TensixParameters, view: View) -> bool:
    """Whether a view's runs are shorter than a word, so that a RISC-V core must copy each value."""
    run = _run_length(view)
    return (
        run < distinct_values(view)
        and run * element_bytes(view.buffer.format) < params.unpack_word_bytes.value
    )


def _pipelined(
    params: TensixParameters, step: Step, shape: tuple[int, int], sources: list[View], target: View
) -> Cost:
    """The cost of (passes, values a pass) in `shape`. With several, the target stays in place."""
    start, (passes, values), operation = params.tile_start_cycles.value, shape, step.operation
    sources = list(dict.fromkeys(sources))
    read, written = sum(moved_bytes(params, view) for view in sources), moved_bytes(params, target)
    unpacking = read / params.unpack_bytes_per_cycle.value
    moving = max(unpacking, written / params.pack_bytes_per_cycle.value)
    if operation is None:
        return Cost(start, copy=math.ceil(moving), bytes=read + written)
    flops, share = passes * values * operation.flops, params.matrix_energy_share.value
    loading = params.tile_cycles.value * passes * values / TILE_VALUES
    if operation.engine:  # A linear stencil: its coefficients fill one row of the left factor.
        terms = STEP_TERMS * math.ceil(operation.terms / STEP_TERMS)
        issued = operation.engine.phases * 2 * params.matrix_rows.value * terms * values
        engine, operations = issued / params.matrix_flops_per_cycle.value, issued * share
    elif is_on_matrix_engine(step):
        engine, operations = loading, flops * len(PHASES) * share
    else:  # The matrix engine first copies each operand's tiles into the registers.
        per_vector = vector_cycles(params, operation, len(sources) + (passes == 1))
        engine = passes * math.ceil(values / params.vector_lanes.value) * per_vector
        engine += loading * max(1, sum(distinct_values(view) > 1 for view in sources))
        operations = max(flops, passes * values)
    return Cost(start, math.ceil(max(engine, moving)), 0, flops, operations, read + written)


def _panel_product(params: TensixParameters, step: Step, phases: int, target: View) -> Cost:
    depth, rows, columns = (math.ceil(extent / TILE_SIDE) for extent in target.shape)
    formats = [view.buffer.format for view in (target, *views_among(step.operands[:2]))]
    cost = product_cost(params, phases, formats, depth * rows * columns, rows * columns)
    return cost._replace(flops=2 * target.size)
