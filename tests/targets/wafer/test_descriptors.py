"""Replaying the descriptor registers: what an instruction finds loaded must be there."""

import pytest

import emu
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.starts import make_start
from emu.plan.steps import View
from emu.plan.tasks import Call, LoopTask
from emu.targets.wafer.instructions import Instruction, Preload, element_bytes


def content(compiled, call, program, operand):
    """What a descriptor stands for: a queue, or the addresses of its elements."""
    if not isinstance(operand, View):
        return operand
    addresses, buffer = compiled.footprint.data.addresses, operand.buffer
    if buffer.argument is None:
        start = addresses[call] + program.scratch.addresses[buffer]
    else:
        start = addresses[call.arguments[buffer.argument]]
    axes = [axis for axis in zip(operand.shape, operand.strides, strict=True) if axis[0] > 1]
    return start + element_bytes(buffer.format) * operand.offset, axes


def replay(compiled, tasks, registers):
    """The number of descriptors that were found loaded."""
    found = 0
    for task in tasks:
        if isinstance(task, LoopTask):
            found += replay(compiled, task.body * 2, registers)
        if not isinstance(task, Call):
            continue
        call = task.prepares or task
        program = compiled.core_programs[call.routine].programs[0]
        for item in compiled.core_programs[task.routine].programs[0].instructions:
            if isinstance(item, Preload):
                registers[item.register] = content(compiled, call, program, item.descriptor)
            elif isinstance(item, Instruction) and item.registers:
                hits = 0
                for register, operand in zip(
                    item.registers, (item.target, *item.operands), strict=True
                ):
                    if register is not None:
                        wanted = content(compiled, call, program, operand)
                        hits += registers.get(register) == wanted
                        registers[register] = wanted
                assert item.kept <= hits and len(registers) <= 32
                found += item.kept
    return found


@pytest.mark.parametrize("side", [2, 3, 5])
def test_shallow_water_and_a_loop_of_two_kernels(side):
    device = emu.Device("wse3", cores=(4, 4), estimate=True)
    start = make_start(Options(nx=4 * side, ny=4 * side), device.on_root)
    Model(device, start, "classic", 90.0).advance_to(5)
    blur = emu.kernel(lambda u: u[0, 1] + u[0, -1])
    device.repeat(3, lambda _, x: (blur(x[1]), blur(x[0])), (device.zeros((20, 20)),) * 2)
    device.run()
    compiled = device._session.compiled()
    assert replay(compiled, compiled.plan.tasks, {}) > 100
