"""A core's instructions as text, each with the cycles for which it holds the core."""

from collections.abc import Iterable, Iterator
from itertools import starmap, zip_longest

from emu.ir.printer import indented
from emu.machines.schema import WaferParameters
from emu.plan.printer import assignment_text, operand_text
from emu.targets.wafer.costs import cost
from emu.targets.wafer.instructions import (
    AnyInstruction,
    CountedLoop,
    FabricDsd,
    Instruction,
    Operand,
    Preload,
)


def listing(code: Iterable[AnyInstruction], parameters: WaferParameters) -> Iterator[str]:
    for instruction in code:
        if isinstance(instruction, CountedLoop):
            yield f"loop {instruction.count} times:"
            yield from indented(listing(instruction.body, parameters))
            continue
        text = type(instruction).__name__.lower()
        if isinstance(instruction, Instruction):
            operands = instruction.target, *instruction.operands
            ends = list(starmap(_operand_text, zip_longest(operands, instruction.registers)))
            text = assignment_text(instruction.operation, ends, instruction.background)
        elif isinstance(instruction, Preload):
            text = f"load {_operand_text(instruction.descriptor, instruction.register)}"
        yield f"{text}  # {cost(instruction, parameters).cycles} cycles"


def _operand_text(operand: Operand, register: int | None) -> str:
    text = f"queue_{operand.queue}" if isinstance(operand, FabricDsd) else operand_text(operand)
    return text if register is None else f"r{register}:{text}"
