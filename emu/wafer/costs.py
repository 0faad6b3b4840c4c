"""What one instruction costs a core. Every engine takes its costs from here."""

import math
from dataclasses import dataclass

from emu.machines.schema import WaferParameters
from emu.plan.steps import Branch, View, Wait
from emu.wafer.builder import AnyInstruction, Instruction, element_bytes
from precision.formats import FloatFormat
from precision.kernel.graph import Op

_LIKE_ADD = (None, Op.ADD, Op.SUBTRACT, Op.NEGATE, Op.ABS)  # None is a move.
_LIKE_MULTIPLY = (Op.MULTIPLY, Op.FMA)
_LIKE_MAX = (Op.MIN, Op.MAX)


@dataclass(frozen=True)
class Cost:
    """The core is held for `issue` cycles, and then for `arithmetic` or `copy` cycles."""

    issue: int
    arithmetic: int = 0
    copy: int = 0
    flops: int = 0
    operations: float = 0.0  # For energy: a 16-bit one counts as half.
    bytes: int = 0


def cost(instruction: AnyInstruction, parameters: WaferParameters) -> Cost:
    if isinstance(instruction, Wait):
        return Cost(parameters.task_start_cycles.value)
    if isinstance(instruction, Branch):
        return Cost(parameters.branch_cycles.value)
    descriptors = len(instruction.views) + bool(instruction.incoming) + bool(instruction.outgoing)
    issue = (
        parameters.vector_start_cycles.value + descriptors * parameters.descriptor_load_cycles.value
    )
    count, operation = instruction.views[0].size, instruction.operation
    traffic = count * sum(element_bytes(view.buffer.format) for view in instruction.views)
    # A background move takes its time from the fabric, and none from the core.
    cycles = 0 if instruction.microthread is not None else _duration(instruction, parameters)
    if operation is None:
        return Cost(issue, copy=cycles, bytes=traffic)
    operations = count * max(1, operation.flops) * element_bytes(operation.format) / 4
    return Cost(issue, cycles, 0, count * operation.flops, operations, traffic)


def _duration(instruction: Instruction, parameters: WaferParameters) -> int:
    count = instruction.views[0].size
    cycles = math.ceil(count * _cycles_per_element(instruction, parameters))
    if isinstance(target := instruction.target, View):
        # Each pass over a target that does not advance waits for the one before.
        passes = math.prod(
            n for n, step in zip(target.shape, target.strides, strict=True) if not step
        )
        if passes > 1:
            return max(cycles, passes * parameters.accumulate_cycles.value)
    return cycles


def _cycles_per_element(instruction: Instruction, parameters: WaferParameters) -> float:
    operation, buffer = instruction.operation, instruction.views[0].buffer
    op, format = (operation.op, operation.format) if operation else (None, buffer.format)
    if op in (Op.DIVIDE, Op.SQRT, Op.QUOTIENT):
        return parameters.divide_cycles.value
    if op is not None and not isinstance(format, FloatFormat):
        return parameters.scalar_cycles.value
    if op is Op.CAST:
        return 1 / parameters.rate_convert.value
    for ops, rate in (
        (_LIKE_ADD, parameters.rate_f32_add),
        (_LIKE_MULTIPLY, parameters.rate_f32_multiply),
        (_LIKE_MAX, parameters.rate_f32_max),
    ):
        if op in ops:
            return 1 / (parameters.rate_16bit if element_bytes(format) == 2 else rate).value
    return parameters.scalar_cycles.value
