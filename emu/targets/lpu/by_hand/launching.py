"""Checking and executing hand-written instructions, on all their chips in step."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import zip_longest

import numpy as np

from emu.machines.system import System
from emu.machines.topologies import Pair
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block
from emu.targets.lpu.compiler.sections import hop_cycles, wire_cycles
from emu.targets.lpu.cycle.checker import check_links
from emu.targets.lpu.cycle.processor import Context, Processor
from emu.targets.lpu.cycle.streams import StreamRegisters, Vectors
from emu.targets.lpu.instructions import Flow, Instruction
from waferio.errors import ConflictError, WaferbenchError


class _SingleVectors(StreamRegisters):
    """By hand, the vectors of one flow may come from many instructions, and go to many."""

    def give(self, by: Instruction, flow: Flow, vectors: Vectors) -> None:
        if len(vectors) != flow.count:
            raise ConflictError(
                f"`{by.cycle}: {by.name}` has {len(vectors)} vectors to give. Repeat it as often."
            )
        for n, vector in enumerate(vectors):
            super().give(by, flow._replace(delay=flow.delay + n), vector[None])

    def take(self, by: Instruction, flow: Flow) -> Vectors:
        singles = (flow._replace(delay=flow.delay + n) for n in range(flow.count))
        return np.concatenate([StreamRegisters.take(self, by, each) for each in singles])


def block_of(chip: Chip, code: Sequence[Instruction]) -> Block:
    ends = [each.cycle + each.cycles for each in code]
    ends += (x.cycle + flow.delay + flow.count for x in code for flow in x.gives)
    return Block(chip, sorted(code, key=_when_fed), max(ends, default=0))


def _when_fed(instruction: Instruction) -> int:
    return instruction.cycle + max((flow.count - 1 for flow in instruction.takes), default=0)


def check_wires(
    chip: Chip, system: System, sent: Mapping[Pair, list[int]], received: Mapping[Pair, list[int]]
) -> None:
    length = wire_cycles(chip, system, 1)
    for source, target in (*sent, *received):
        if target not in system.neighbours[source]:
            raise ConflictError(
                f"No link leads from chip {source} to chip {target}. Send by way of a neighbour."
            )
        both = (sorted(each.get((source, target), [])) for each in (sent, received))
        for leaving, taken in zip_longest(*both):
            due = None if leaving is None else leaving + length + hop_cycles(chip)
            if taken is not None and (due is None or taken < due):
                when = "none is sent" if due is None else f"it comes at {due}"
                raise ConflictError(
                    f"Link conflict: chip {target} receives a vector from chip {source} at cycle "
                    f"{taken}, but {when}. Change the schedule."
                )
    check_links([(link, start, length) for link, starts in sent.items() for start in starts])


def execute(processors: Sequence[Processor], blocks: Sequence[Block]) -> None:
    """A launch that is rejected changes nothing."""
    before = [deepcopy(x.matrix_units, {id(x.chip): x.chip}) for x in processors]
    order = sorted(
        (_when_fed(instruction), chip, number)
        for chip, block in enumerate(blocks)
        for number, instruction in enumerate(block.instructions)
    )
    executions, chip = [], 0
    try:
        for chip, processor in enumerate(processors):
            executions.append(processor.start(blocks[chip], Context()))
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
        raise type(error)(f"On chip {chip}: " * (len(blocks) > 1) + str(error)) from None
