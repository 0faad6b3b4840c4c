"""What one instruction costs a core. Every engine takes its costs from here."""

import math
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from emu.machines.schema import WaferParameters
from emu.plan.steps import View, Wait
from emu.targets.common.costs import Cost, function_cycles, total
from emu.targets.wafer.instructions import (
    AnyInstruction,
    Control,
    Instruction,
    Preload,
    Reroute,
    RewriteRoutes,
    Signal,
    element_bytes,
    flatten,
)
from precision.formats import FloatFormat
from precision.kernel.graph import BIT_LOGIC, TRANSCENDENTAL, Op, Operation

_LIKE_ADD = (None, Op.ADD, Op.SUBTRACT, Op.NEGATE, Op.ABS)  # None is a move.
_LIKE_MULTIPLY = (Op.MULTIPLY, Op.FMA)
_LIKE_MAX = (Op.MIN, Op.MAX)
_KNOWN = WeakKeyDictionary[Instruction, tuple[WaferParameters, Cost]]()  # Each is asked for often.


def cost(instruction: AnyInstruction, parameters: WaferParameters) -> Cost:
    """One instruction's cycles and counts. For energy, a 16-bit operation counts as half."""
    if isinstance(instruction, Wait):
        # Each background operation ends in a task, which counts it. The last one goes on.
        tasks = max(1, instruction.joins) * parameters.task_start_cycles.value
        return Cost(tasks + instruction.joins * parameters.completion_cycles.value)
    if isinstance(instruction, Reroute):
        return Cost(parameters.reroute_cycles.value)
    if isinstance(instruction, RewriteRoutes):
        return Cost(instruction.colours * parameters.reroute_cycles.value)
    if isinstance(instruction, Preload):
        return Cost(parameters.descriptor_load_cycles.value)
    if isinstance(instruction, Signal):
        return Cost(1)
    if isinstance(instruction, Control):
        issue = parameters.vector_start_cycles.value + parameters.descriptor_load_cycles.value
        return Cost(issue, words_sent=1)
    if not isinstance(instruction, Instruction):
        return Cost(parameters.branch_cycles.value)
    known = _KNOWN.get(instruction)
    if known is None or known[0] is not parameters:
        known = _KNOWN[instruction] = parameters, _vector_cost(instruction, parameters)
    return known[1]


def _vector_cost(instruction: Instruction, parameters: WaferParameters) -> Cost:
    issue, count = _issue(instruction, parameters), instruction.size
    operation = instruction.operation
    traffic = count * sum(element_bytes(view.buffer.format) for view in instruction.views)
    sent = instruction.wavelets if instruction.outgoing else 0
    # Background work takes its time from a microthread, and none from the core.
    cycles = 0 if instruction.background else duration(instruction, parameters)
    if operation is None:
        return Cost(issue, copy=cycles, bytes=traffic, words_sent=sent)
    operations = count * max(1, operation.flops) * element_bytes(operation.format) / 4
    return Cost(issue, cycles, 0, count * operation.flops, operations, traffic, sent)


def total_cost(code: Iterable[AnyInstruction], parameters: WaferParameters) -> Cost:
    return total(cost(item, parameters).times(times) for item, times in flatten(code))


def peak_rate(operation: Operation, parameters: WaferParameters) -> float:
    """The elements a cycle, with the operands that suit an operation best."""
    if operation.op in TRANSCENDENTAL:
        return 1 / max(1, function_cycles(parameters, operation))
    if operation.op in (Op.DIVIDE, Op.SQRT):
        return 1 / max(1, parameters.divide_cycles.value)
    if element_bytes(operation.format) == 2:
        return parameters.rate_16bit.value
    if operation.op is Op.FMA:
        return max(parameters.rate_f32_multiply.value, parameters.rate_mixed_multiply.value)
    if operation.op is Op.MULTIPLY:
        return parameters.rate_f32_multiply.value
    return max(parameters.rate_f32_add.value, parameters.rate_f32_copy.value)


def _issue(instruction: Instruction, parameters: WaferParameters) -> int:
    """The cycles to load descriptors, offset them, and start. A single number needs none."""
    start, load = parameters.vector_start_cycles.value, parameters.descriptor_load_cycles.value
    views = sum(map(instruction.is_described, instruction.views))
    views = len(instruction.views) if instruction.by_rows else views
    ends = bool(instruction.incoming) + bool(instruction.outgoing)
    cycles = start + load * (views + ends - instruction.kept + len(instruction.indices))
    if not instruction.by_rows:
        return cycles
    # A loop offsets and loads the descriptors for each plane. They advance by themselves from row
    # to row, and each row fetches its number into a register.
    planes, rows, _ = instruction.shape
    cycles += (planes - 1) * (parameters.branch_cycles.value + 2 * load * views)
    return cycles + (planes * rows - 1) * (start + parameters.row_fetch_cycles.value)


def duration(instruction: Instruction, parameters: WaferParameters) -> int:
    """An instruction's cycles after it is issued, if the fabric keeps up."""
    is_single = instruction.by_rows or instruction.size == 1
    run = instruction.shape[2] if is_single else _run_length(instruction)
    runs, rate = instruction.size // run, _vector_rate(instruction, parameters)
    if rate is None:
        return math.ceil(instruction.size * _scalar_cycles(instruction, parameters))
    if element_bytes(instruction.fabric_format) == 4 and rate > 1:
        lanes = parameters.f32_lanes.value
        cycles = math.ceil(runs * min(run, math.ceil(run / lanes) * lanes / rate))
    else:
        delay = (parameters.bank_conflict_factor.value - 1) * _conflicting_share(instruction)
        cycles = runs * math.ceil(run / rate) + round(instruction.size / rate * delay)
    if isinstance(target := instruction.target, View):
        # Each pass over a target that does not advance waits for the one before.
        stalled = [n for n, step in zip(target.shape, target.strides, strict=True) if not step]
        latency = parameters.accumulate_cycles.value
        if instruction.by_rows and not target.strides[1]:
            return cycles + (runs - 1) * latency
        if math.prod(stalled) > 1:
            return max(cycles, math.prod(stalled) * latency)
    return cycles


def _run_length(instruction: Instruction) -> int:
    """How many elements in a row are adjacent in every operand. Only those share a SIMD step."""
    run, views = 1, [view for view in instruction.views if any(view.strides)]
    for axis in (2, 1, 0):
        strides = {abs(view.strides[axis]) for view in views}
        if instruction.shape[axis] > 1 and not strides <= ({0, 1} if run == 1 else {run}):
            break
        run *= instruction.shape[axis]
    return run


def _reads(instruction: Instruction) -> list[View]:
    """The operands that are read element by element. A number for a whole row is in a register."""
    inner = max((axis for axis in range(3) if instruction.shape[axis] > 1), default=2)
    views = (operand for operand in instruction.operands if isinstance(operand, View))
    return [view for view in dict.fromkeys(views) if view.strides[inner]]


def _vector_rate(instruction: Instruction, parameters: WaferParameters) -> float | None:
    """The elements a cycle that the vector unit sustains, or None if it lacks the operation."""
    operation = instruction.operation
    op = operation.op if operation else None
    format = operation.format if operation else instruction.fabric_format
    if op in BIT_LOGIC:  # Its instructions take 16 bits, so an int32 is two elements.
        return parameters.rate_16bit.value / 2
    if op is not None and not isinstance(format, FloatFormat):
        return None
    if op is Op.CAST:
        return parameters.rate_convert.value
    if op is Op.FMA and any(view.buffer.format.bits < format.bits for view in instruction.views):
        return parameters.rate_mixed_multiply.value
    if op not in (*_LIKE_ADD, *_LIKE_MULTIPLY, *_LIKE_MAX):
        return None
    if element_bytes(format) == 2:
        return parameters.rate_16bit.value
    if op in _LIKE_MULTIPLY:
        return parameters.rate_f32_multiply.value
    rate = parameters.rate_f32_add if len(_reads(instruction)) > 1 else parameters.rate_f32_copy
    return min(rate.value, parameters.rate_f32_max.value) if op in _LIKE_MAX else rate.value


def _scalar_cycles(instruction: Instruction, parameters: WaferParameters) -> float:
    """The cycles for each element of an operation that runs in a loop of scalar code."""
    assert instruction.operation is not None
    op, loop = instruction.operation.op, 0
    if op in (Op.DIVIDE, Op.SQRT, Op.QUOTIENT):
        return parameters.divide_cycles.value
    if instruction.size > 1:
        accesses = 1 + len(_reads(instruction))
        loop = parameters.scalar_cycles.value + accesses * parameters.descriptor_load_cycles.value
    if op in TRANSCENDENTAL:
        return loop + function_cycles(parameters, instruction.operation)
    return max(1, loop)


def _conflicting_share(instruction: Instruction) -> float:
    """The share of a multiplication's elements whose f32 operands lie in colliding banks.

    Eight banks are interleaved every 16 bits, and two reads collide if their banks are equal modulo
    four: that is, if two f32 values are an even number of places apart. The rates of operations
    that take several elements a cycle include their collisions.
    """
    reads, operation = _reads(instruction), instruction.operation
    is_multiplication = operation is not None and operation.op in _LIKE_MULTIPLY
    if len(reads) < 2 or not is_multiplication or instruction.size == 1:
        return 0.0
    if any(element_bytes(view.buffer.format) == 2 for view in reads):
        return 0.0
    if len(reads) > 2:
        return 1.0
    a, b = reads
    steps = [a.strides[axis] - b.strides[axis] for axis in range(3) if instruction.shape[axis] > 1]
    steps += [a.pitch - b.pitch] if a.index == b.index else [a.pitch, b.pitch]
    if any(step % 2 for step in steps):
        return 0.5
    apart = a.offset - b.offset + (a.buffer.address - b.buffer.address) // 4
    return 0.0 if apart % 2 else 1.0
