"""What work inside a worker costs. Every engine, and every hand-written kernel, takes it from here.

The unpackers, an engine and the packers work on different tiles at once, so the slowest of them
sets the pace.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from emu.machines.schema import TensixParameters
from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps, target_of
from emu.targets.common.costs import Cost, by_counter, function_cycles, total
from emu.targets.common.family import CoreWork
from emu.targets.rounds.program import CoreProgram, Lowered, Round, element_bytes, views_among
from emu.targets.tensix.instructions import (
    Blocks,
    Chain,
    Merge,
    cell_bytes,
    in_memory,
    sliced,
)
from precision.fidelity import PHASES, STEP_TERMS
from precision.formats import BF16, F16, FloatFormat, Format, Rounding
from precision.kernel.graph import TRANSCENDENTAL, Op, Operation

T = TypeVar("T")

TILE_SIDE = 32
TILE_VALUES = TILE_SIDE**2

_HALF_BYTES = 16384  # Of the destination register. The packers empty one half as the other fills.
_ON_MATRIX_ENGINE = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY)


def tile_bytes(format: Format) -> int:
    return round(TILE_VALUES * element_bytes(format))


def register_count(formats: Iterable[Format]) -> int:
    """The tiles in half of the destination register, whose values all have 16 bits or all 32."""
    return _HALF_BYTES // max(tile_bytes(format) for format in (BF16, *formats))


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
    if isinstance(step, Blocks | Chain):
        return _group_cost(_Same(params), _Same(step))
    if isinstance(step, Loop):
        iteration = total([work_cost(params, step.body), Cost(params.scalar_cycles.value)])
        return iteration.times(step.count)
    if not isinstance(step, Step):
        return Cost(params.scalar_cycles.value)
    target, operation = step.target, step.operation
    assert isinstance(target, View)
    if operation and operation.engine and operation.op is Op.FMA:
        return _panel_product(params, step, operation.engine.phases, target)
    cost = _pipelined(params, [step])
    if operation is None or not isinstance(operation.format, FloatFormat):
        by_scalar_code = target.size * params.scalar_cycles.value
        if by_scalar_code < cost.cycles:
            if operation is None:
                return Cost(copy=by_scalar_code, bytes=cost.bytes)
            return Cost(arithmetic=by_scalar_code, operations=target.size, bytes=cost.bytes)
    return cost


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
    words = math.ceil(run * cell_bytes(view.buffer) / word)
    return distinct_values(view) // run * words * word


def _run_length(view: View) -> int:
    """The length of a contiguous run along any axis, since the unpacker can transpose."""
    run = 1
    for stride, count in sorted(zip(view.strides, view.shape, strict=True)):
        if stride == run:
            run *= count
    return run


def is_scattered(params: TensixParameters, view: View) -> bool:
    """Whether a view's runs are shorter than a word, so that a RISC-V core must copy each value."""
    run = _run_length(view)
    return (
        run < distinct_values(view)
        and run * cell_bytes(view.buffer) < params.unpack_word_bytes.value
    )


class _Load(NamedTuple):
    """What a step asks of an engine, in cycles, and of the unpackers and packers, in bytes."""

    engine: float
    read: float
    written: float
    flops: int
    operations: float


def _load(params: TensixParameters, step: Step) -> _Load:
    """With several passes over a target that stands still, its running total stays in place."""
    target, operation = target_of(step), step.operation
    layer = distinct_values(target)
    passes = target.size // layer
    values = layer if passes > 1 else TILE_VALUES * math.ceil(layer / TILE_VALUES)
    sources = tuple(dict.fromkeys(_sources(step)))
    unpacked = in_memory(sources)
    read = sum(moved_bytes(params, view) for view in unpacked)
    written = sum(moved_bytes(params, view) for view in in_memory((target,)))
    loading = params.tile_cycles.value * passes * values / TILE_VALUES
    vectors = 1 if target.size == 1 else passes * math.ceil(values / params.vector_lanes.value)
    if isinstance(step, Merge):  # Each operand is loaded under its mask, and the result stored.
        engine = len(sources) * loading + vectors * 3 * params.vector_cycles.value
        return _Load(engine, read, written, 0, values)
    if operation is None:
        return _Load(0, read, written, 0, 0)
    flops, share = passes * values * operation.flops, params.matrix_energy_share.value
    if operation.engine:  # A linear stencil: its coefficients fill one row of the left factor.
        terms = STEP_TERMS * math.ceil(operation.terms / STEP_TERMS)
        issued = operation.engine.phases * 2 * params.matrix_rows.value * terms * values
        engine, operations = issued / params.matrix_flops_per_cycle.value, issued * share
    elif unpacked and is_on_matrix_engine(step):
        engine, operations = loading, flops * len(PHASES) * share
    else:  # The matrix engine first copies each operand's tiles into the registers.
        engine = vectors * vector_cycles(params, operation, len(sources) + (passes == 1))
        tiles = sum(distinct_values(view) > 1 for view in unpacked)
        engine += loading * (tiles or len(unpacked) == len(sources))
        operations = max(flops, passes * values)
    return _Load(engine, read, written, target.size * operation.flops, operations)


def _sources(step: Step) -> list[View]:
    """A step's operands in memory or in registers, but for a running total."""
    target = target_of(step)
    is_sum = distinct_values(target) < target.size
    return [view for view in views_among(step.operands) if not (is_sum and view == target)]


def _pipelined(params: TensixParameters, steps: Sequence[Step]) -> Cost:
    """The cost of a step, or of a chain's steps, through which the tiles go one after another."""
    engine, read, written, flops, operations = map(
        sum, zip(*(_load(params, step) for step in steps), strict=True)
    )
    unpacking = read / params.unpack_bytes_per_cycle.value
    cycles = math.ceil(max(engine, unpacking, written / params.pack_bytes_per_cycle.value))
    views = (view for step in steps for view in in_memory((step.target, *_sources(step))))
    gathered = sum(distinct_values(view) for view in views if is_scattered(params, view))
    copy, size = gathered * params.scalar_cycles.value, read + written
    computing = sum(step.operation is not None for step in steps)
    start = params.tile_start_cycles.value * max(1, computing)
    if not computing:
        return Cost(start, 0, cycles + copy, 0, operations, size)
    return Cost(start, cycles, copy, flops, operations, size)


@dataclass(frozen=True, eq=False)
class _Same(Generic[T]):
    """A cache's key that compares by identity, for a value that is slow to hash."""

    value: T

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


@lru_cache(maxsize=1024)
def _group_cost(machine: _Same[TensixParameters], steps: _Same[Blocks | Chain]) -> Cost:
    """The cost of a chain or of blocks, which many cores' programs share."""
    params, group = machine.value, steps.value
    if isinstance(group, Chain):
        return _pipelined(params, [step for step, _ in counted_steps([group])])
    turns = Counter((number, count) for number, _, count in group.turns())
    return total(
        step_cost(params, sliced(group.body[number], group.axis, 0, count)).times(times)
        for (number, count), times in turns.items()
    )


def _panel_product(params: TensixParameters, step: Step, phases: int, target: View) -> Cost:
    depth, rows, columns = (math.ceil(extent / TILE_SIDE) for extent in target.shape)
    formats = [view.buffer.format for view in (target, *views_among(step.operands[:2]))]
    cost = product_cost(params, phases, formats, depth * rows * columns, rows * columns)
    return cost._replace(flops=2 * target.size)
