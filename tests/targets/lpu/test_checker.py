"""The checker rejects a compiled schedule once one instruction is moved into a conflict."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import emu
from emu.targets.lpu.compiler.sections import Hop
from emu.targets.lpu.cycle.checker import (
    check_chains,
    check_memory,
    check_power,
    check_section,
    check_streams,
    check_units,
)
from emu.targets.lpu.cycle.processor import CallContext, Execution, Processor
from emu.targets.lpu.instructions import RowAccess
from emu.targets.lpu.memory import SCRATCH


@emu.kernel
def mixed(a, b):
    return a[0, 1] * b[1, 0] + a * a[-1, 0] - b / (2 + b[0, -1] * b)


@cache
def compiled(effort):
    device = emu.Device(
        "groqnode", cores=(2, 2), estimate=True, format="f16", set={"effort": effort}
    )
    a = device.random((300, 700))
    kept = device.matmul(mixed(a, a + 1), a.T)
    device.report()
    family, compiled = device._session.setup.family, device._session.compiled()
    routines = compiled.plan.routines
    assert kept.shape == (300, 300)
    return family, [family._compiler.compile(x, compiled.placement) for x in routines]


@cache
def blocks(effort):
    codes = (routine.code_for(0) for routine in compiled(effort)[1])
    return list(dict.fromkeys(block for code in codes for block, _, _ in code.unrolled()))


@cache
def rivals(effort, resources):
    """Pairs of instructions that use the same thing at different times."""
    return [
        (block, a, b)
        for block in blocks(effort)
        for a, b in permutations(block.instructions[:60], 2)
        if set(resources(a)) & set(resources(b))
    ]


def with_moved(block, instruction, cycle):
    code = [x._replace(cycle=cycle) if x is instruction else x for x in block.instructions]
    return replace(block, instructions=sorted(code, key=lambda op: op.cycle))


def units(instruction):
    return instruction.units


def outlets(instruction):
    return [
        (instruction.position, x.direction, x.stream, x.delay)
        for x in instruction.outputs
        if x.count == 1 or not isinstance(instruction.detail, RowAccess)
    ]


efforts = st.sampled_from(["standard", "high"])


@pytest.mark.parametrize("effort", ["standard", "high"])
def test_the_schedules_pass_as_they_are(effort):
    for block in blocks(effort):
        check_units(block)
        check_streams(block)
        check_chains(block)


@given(efforts, st.data())
def test_an_instruction_moved_onto_a_busy_unit(effort, data):
    block, moved, other = data.draw(st.sampled_from(rivals(effort, units)))
    cycle = other.cycle + data.draw(st.integers(1 - moved.cycles, other.cycles - 1))
    with pytest.raises(emu.ConflictError, match="Unit conflict"):
        check_units(with_moved(block, moved, cycle))


@given(efforts, st.data())
def test_an_instruction_moved_onto_a_busy_stream(effort, data):
    block, moved, other = data.draw(st.sampled_from(rivals(effort, outlets)))
    with pytest.raises(emu.ConflictError, match="Stream conflict"):
        check_streams(with_moved(block, moved, other.cycle))


@given(efforts, st.data())
def test_any_instruction_that_moves_a_cycle_misses_its_vectors(effort, data):
    block = data.draw(st.sampled_from(blocks(effort)))
    moved = data.draw(st.sampled_from([x for x in block.instructions if x.inputs or x.outputs]))
    with pytest.raises(emu.ConflictError, match="Stream conflict"):
        check_streams(with_moved(block, moved, moved.cycle + data.draw(st.sampled_from([-1, 1]))))


@given(efforts, st.data())
def test_a_read_moved_onto_a_busy_slice(effort, data):
    block = data.draw(st.sampled_from(blocks(effort)))
    reads = [op for op in block.instructions if op.name == "read" and not op.detail.window.moves]
    assume(reads)
    twice = replace(block, instructions=[data.draw(st.sampled_from(reads))] * 2)
    context = CallContext(dict.fromkeys([SCRATCH, 0, 1, 2], 0))
    execution = Execution(Processor(block.chip, 512, None, set()), twice, context)
    execution.execute(0)
    check_memory(twice, [access() for access in execution.accesses])
    execution.execute(1)
    with pytest.raises(emu.ConflictError, match="one read and one write a cycle"):
        check_memory(twice, [access() for access in execution.accesses])


def test_a_schedule_over_the_cap():
    busiest = max(blocks("standard"), key=lambda block: block.usage.peaks[-1])
    peak = busiest.chip.parameters.idle_watts.value + busiest.usage.peaks[-1]
    check_power(busiest, peak + 0.01)
    with pytest.raises(emu.ConflictError, match="power_cap_watts"):
        check_power(busiest, peak - 0.01)


@pytest.mark.parametrize("shift", [-1, 10**6])
def test_a_message_that_leaves_too_early_or_too_late(shift):
    family, routines = compiled("standard")
    section = next(x for routine in routines for x in routine.sections if x.messages)
    first, *others = section.messages
    check_section(family.chip, family.system, section)
    moved = first._replace(hops=[Hop(link, start + shift) for link, start in first.hops])
    with pytest.raises(emu.ConflictError, match="Link conflict"):
        check_section(family.chip, family.system, replace(section, messages=[moved, *others]))


def test_no_schedule_depends_on_a_trip_count():
    def report(steps):
        device = emu.Device("groq", estimate=True)
        kept = device.repeat(steps, lambda step, a: mixed(a, a), device.array(np.ones((64, 64))))
        return device.report(), kept

    few, many = report(10)[0], report(10**9)[0]
    assert many.cycles == few.cycles * 10**8
