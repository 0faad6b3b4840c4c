"""What one instruction costs a core. Every engine takes its costs from here."""

import math
from collections.abc import Iterable

from emu.machines.schema import WaferParameters
from emu.plan.steps import View, Wait
from emu.targets.common.costs import Cost, total
from emu.targets.wafer.instructions import (
    AnyInstruction,
    Control,
    Instruction,
    Reroute,
    Signal,
    element_bytes,
    flatten,
)
from precision.formats import FloatFormat
from precision.kernel.graph import Op

_LIKE_ADD = (None, Op.ADD, Op.SUBTRACT, Op.NEGATE, Op.ABS)  # None is a move.
_LIKE_MULTIPLY = (Op.MULTIPLY, Op.FMA)
_LIKE_MAX = (Op.MIN, Op.MAX)


def cost(instruction: AnyInstruction, parameters: WaferParameters) -> Cost:
    """One instruction's cycles and counts. For energy, a 16-bit operation counts as half."""
    if isinstance(instruction, Wait):
        completions = instruction.joins * parameters.completion_cycles.value
        return Cost(parameters.task_start_cycles.value + completions)
    if isinstance(instruction, Reroute):
        return Cost(parameters.reroute_cycles.value)
    if isinstance(instruction, Signal):
        return Cost(1)
    if isinstance(instruction, Control):
        return Cost(_issue(1, parameters), words_sent=1)
    if not isinstance(instruction, Instruction):
        return Cost(parameters.branch_cycles.value)
    ends = bool(instruction.incoming) + bool(instruction.outgoing)
    issue = _issue(len(instruction.views) + len(instruction.indices) + ends, parameters)
    if instruction.by_rows:
        # Descriptors are loaded for each plane, and advance by themselves from row to row.
        planes, rows, _ = instruction.shape
        loading = _issue(len(instruction.views), parameters) - _issue(0, parameters)
        issue += (planes - 1) * loading + (planes * rows - 1) * _issue(0, parameters)
    count, operation = instruction.size, instruction.operation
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


def _issue(descriptors: int, parameters: WaferParameters) -> int:
    loading = descriptors * parameters.descriptor_load_cycles.value
    return parameters.vector_start_cycles.value + loading


def duration(instruction: Instruction, parameters: WaferParameters) -> int:
    """An instruction's cycles after it is issued, if the fabric keeps up."""
    length = instruction.shape[2] if instruction.by_rows else instruction.size
    cycles = math.ceil(length * _cycles_per_element(instruction, parameters))
    cycles *= instruction.size // length
    if isinstance(target := instruction.target, View):
        # Each pass over a target that does not advance waits for the one before.
        passes = math.prod(
            n for n, step in zip(target.shape, target.strides, strict=True) if not step
        )
        if passes > 1:
            return max(cycles, passes * parameters.accumulate_cycles.value)
    return cycles


def _cycles_per_element(instruction: Instruction, parameters: WaferParameters) -> float:
    operation = instruction.operation
    op = operation.op if operation else None
    format = operation.format if operation else instruction.fabric_format
    if op in (Op.DIVIDE, Op.SQRT, Op.QUOTIENT):
        return parameters.divide_cycles.value
    if op is not None and not isinstance(format, FloatFormat):
        return parameters.scalar_cycles.value
    if op is Op.CAST:
        return 1 / parameters.rate_convert.value
    if op is Op.FMA and any(view.buffer.format.bits < format.bits for view in instruction.views):
        return 1 / parameters.rate_mixed_multiply.value
    for ops, rate in (
        (_LIKE_ADD, parameters.rate_f32_add),
        (_LIKE_MULTIPLY, parameters.rate_f32_multiply),
        (_LIKE_MAX, parameters.rate_f32_max),
    ):
        if op in ops:
            return 1 / (parameters.rate_16bit if element_bytes(format) == 2 else rate).value
    return parameters.scalar_cycles.value
