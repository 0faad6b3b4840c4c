"""Checking and executing hand-written instructions, on all their chips in step."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import zip_longest

import numpy as np

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block
from emu.targets.lpu.compiler.sections import wire_cycles
from emu.targets.lpu.cycle.checker import check_links
from emu.targets.lpu.cycle.processor import CallContext, Processor
from emu.targets.lpu.cycle.streams import StreamRegisters, Vectors
from emu.targets.lpu.instructions import Flow, Instruction
from waferio.errors import ConflictError, WaferbenchError


class _SingleVectors(StreamRegisters):
    """Streams on which one flow's vectors may come from many instructions, and go to many."""

    def give(self, op: Instruction, flow: Flow, vectors: Vectors) -> None:
        if len(vectors) != flow.count:
            raise ConflictError(
                f"`{op.cycle}: {op.name}` has {len(vectors)} vectors to give. Repeat it as often."
            )
        for n, vector in enumerate(vectors):
            super().give(op, flow._replace(delay=flow.delay + n), vector[None])

    def take(self, op: Instruction, flow: Flow) -> Vectors:
        singles = (flow._replace(delay=flow.delay + n) for n in range(flow.count))
        return np.concatenate([StreamRegisters.take(self, op, single) for single in singles])


def block_of(chip: Chip, code: Sequence[Instruction]) -> Block:
    ends = [op.cycle + op.cycles for op in code]
    ends += (op.cycle + flow.delay + flow.count for op in code for flow in op.outputs)
    return Block(chip, sorted(code, key=_last_input_cycle), max(ends, default=0))


def _last_input_cycle(instruction: Instruction) -> int:
    return instruction.cycle + max((flow.count - 1 for flow in instruction.inputs), default=0)


def check_wires(
    chip: Chip, system: System, sent: Mapping[Pair, list[int]], received: Mapping[Pair, list[int]]
) -> None:
    length = wire_cycles(chip, system, 1)
    for source, target in (*sent, *received):
        if target not in system.neighbours[source]:
            raise ConflictError(
                f"No link leads from chip {source} to chip {target}. Send by way of a neighbour."
            )
        both = (sorted(cycles.get((source, target), [])) for cycles in (sent, received))
        for leaving, taken in zip_longest(*both):
            due = None if leaving is None else leaving + length + chip.hop_cycles
            if taken is not None and (due is None or taken < due):
                when = "none is sent" if due is None else f"it comes at {due}"
                raise ConflictError(
                    f"Link conflict: chip {target} receives a vector from chip {source} at cycle "
                    f"{taken}, but {when}. Change the schedule."
                )
    check_links([(link, start, length) for link, starts in sent.items() for start in starts])


def execute(processors: Sequence[Processor], blocks: Sequence[Block]) -> None:
    """Run a block on each chip, in step. A launch that is rejected changes nothing."""
    before = [deepcopy(proc.matrix_units, {id(proc.chip): proc.chip}) for proc in processors]
    order = sorted(
        (_last_input_cycle(instruction), chip, number)
        for chip, block in enumerate(blocks)
        for number, instruction in enumerate(block.instructions)
    )
    executions, chip = [], 0
    try:
        for chip, processor in enumerate(processors):
            executions.append(processor.start(blocks[chip], CallContext()))
            executions[chip].streams = _SingleVectors()
        for _, chip, number in order:
            executions[chip].execute(number)
        for chip, processor in enumerate(processors):
            processor.finish(executions[chip])
            if failure := processor.matrix_units.failure:
                raise failure
    except WaferbenchError as error:
        for execution, processor, units in zip(executions, processors, before, strict=False):
            execution.undo()
            processor.matrix_units = units
        prefix = f"On chip {chip}: " if len(blocks) > 1 else ""
        raise type(error)(f"{prefix}{error}") from None
