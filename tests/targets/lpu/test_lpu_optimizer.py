"""Chains and panels keep the bits and the reports, shorten schedules, and obey the checker."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import emu
from emu.machines.catalogue import load_machine
from emu.plan.loops import Loop
from emu.plan.steps import Buffer, Immediate, Step, counted_steps, move
from emu.targets.common.family import family_of
from emu.targets.lpu.compiler.chains import with_chains
from emu.targets.lpu.compiler.reservations import ReservationTable
from emu.targets.lpu.cycle.checker import check_chains, check_shuffle
from emu.targets.lpu.instructions import Calculation, Rearrangement
from emu.targets.rounds.program import core_program
from precision.formats import F32
from precision.kernel.graph import Op, Operation
from support import assert_same_bits
from support.applications import application
from support.swe import swe

CHIP = family_of(load_machine("groq"), 1).chip
NARROW = {"superlanes": 1}  # With 16 lanes, small arrays take many vectors and all the quads.


@emu.kernel
def flow(a, b):
    flux = 0.5 * (a[0, 1] + a) * b[1, 0]
    spin = (a[1, 0] - a[-1, 0] - (b[0, 1] - b[0, -1])) / (9 + a * a + b[1, 1])
    return a + 0.1 * (flux - flux[0, -1]) * spin[-1, 0], b - 0.01 * spin + 1e-3 * emu.index(1)


def stencil(device):
    state = device.random((70, 45)), device.random((70, 45))
    return device.repeat(2, lambda step, state: flow(*state), state)


def product(device):
    return [device.matmul(device.random((67, 150)), device.random((150, 37)))]


def run(record, **options):
    device = emu.Device(**{"machine": "groq", "set": NARROW} | options)
    return [array.gather() for array in record(device)], device


def blocks_of(device):
    routines = device._session.compiled().core_programs.values()
    return list(dict.fromkeys(b for code in routines for b, _, _ in code.code_for(0).unrolled()))


@pytest.mark.parametrize(
    ("record", "options"),
    [
        (stencil, {}),
        (stencil, {"format": "f16", "rounding": "stochastic"}),
        (stencil, {"set": NARROW | {"sxm_vectors": 64, "vxm_cycles": 7, "effort": "high"}}),
        (stencil, {"set": NARROW | {"power_cap_watts": 62.5}}),
        (stencil, {"machine": "groqnode", "cores": (2, 2)}),
        (product, {"rounding": "stochastic"}),
        (product, {"set": NARROW | {"sxm_vectors": 64}}),
        (product, {"machine": "groqnode", "cores": (2, 1), "rounding": "stochastic"}),
    ],
)
def test_optimised_schedules_are_shorter_and_give_the_same_bits(record, options):
    expected, plain = run(record, optimize="off", **options)
    actual, optimized = run(record, engine="cycle", **options)
    for found, wanted in zip(actual, expected, strict=True):
        assert_same_bits(found, wanted)
    assert optimized.report().cycles < plain.report().cycles
    assert optimized.report().flops == plain.report().flops


def test_a_cap_too_low_for_a_chain_leaves_single_steps():
    flags = "--machine groq --form classic --nx 64 --ny 64 --estimate --set power_cap_watts=100"
    assert swe(flags).compiler.peak_watts <= 100


def test_off_chains_nothing():
    blocks = blocks_of(run(stencil, optimize="off")[1])
    assert not any(op.feeders or op.lead for block in blocks for op in block.instructions)


@pytest.mark.parametrize("side", [256, 400, 1024])
def test_shallow_water_keeps_half_the_vxm_busy(side):
    flags = f"--machine groq --form classic --estimate --nx {side} --ny {side}"
    on, off = swe(flags), swe(f"{flags} --optimize off")
    busy, plain = (summary.compiler.uses["VXM"].mean for summary in (on, off))
    assert busy >= 0.5
    assert busy * on.cycles <= 1.01 * plain * off.cycles  # No work was added.


def test_f16_is_no_slower_than_f32():
    narrow, wide = (
        swe(f"--machine groq --form scaled --estimate --format {x}") for x in ("f16", "f32")
    )
    assert narrow.cycles <= 1.1 * wide.cycles


def test_a_large_f32_product_keeps_a_third_of_the_vxm_busy():
    summary = application("gemm", "--machine groq --shape 2048x2048x2048 --estimate")
    assert summary.flops / summary.cycles > 2 * CHIP.lanes * 16 / 3


def test_the_same_overflow_is_reported_with_and_without_chains():
    @emu.kernel
    def overflowing(a):
        first = a * 3e38
        second = a[0, 1] / (a - a)
        return (first + 1) * 2 + second[1, 0]

    messages = set()
    for optimize in ("off", "on"):
        device = emu.Device("groq", engine="cycle", set=NARROW, optimize=optimize)
        with pytest.raises(emu.NonFiniteError) as error:
            overflowing(device.array(np.full((30, 30), 2.0))).gather()
        messages.add(str(error.value))
    assert len(messages) == 1


A, B, C = (Buffer(f"array {n}", F32, (1, 1, 99), argument=n).whole() for n in range(3))
T, U = (Buffer(name, F32, (1, 1, 99)).whole() for name in "tu")
ONE = Immediate(F32, 1.0)


def add(target, *operands):
    return Step(Operation(Op.ADD, F32), target, operands)


def part(view, start):
    return view.layers(2, start, 50)


@pytest.mark.parametrize(
    ("steps", "stages"),
    [
        ([add(T, A, B), add(T, T, T), add(A, T, A)], [3]),
        ([add(T, A, B), add(C, T, ONE), add(A, T, ONE)], [1, 1, 1]),
        ([add(T, A, B), move(A, ONE), add(C, T, ONE)], [1, 1, 1]),
        ([add(B, A, A), add(C, B, ONE)], [1, 1]),
        ([add(T, A, B), add(part(C, 0), part(T, 0), ONE)], [1, 1]),
        ([add(part(T, 0), part(A, 1), ONE), add(part(A, 0), part(T, 0), ONE)], [1, 1]),
        ([add(T, A, B), move(part(T, 0), ONE), add(C, T, ONE)], [1, 1, 1]),
        ([Loop(2, (add(B, T, ONE), add(T, A, ONE), add(C, T, ONE)))], [1, 1, 1]),
        ([add(T, A, B), add(C, T, ONE), Loop(2, (add(A, T, A),))], [1, 1, 1]),
        ([Loop(2, (add(T, A, ONE), add(U, B, ONE), add(C, T, U)))], [3]),
    ],
    ids=[
        "in place",
        "two readers",
        "operand overwritten",
        "an argument",
        "a part read",
        "shifted in place",
        "a part overwritten",
        "read in the next pass",
        "read later",
        "a tree in a loop",
    ],
)
def test_which_steps_join(steps, stages):
    ((round_,),) = with_chains(CHIP, core_program(steps), may_alias=False).sections
    assert [len(list(chain.last.walk())) for chain, _ in counted_steps(round_.opening)] == stages


@pytest.mark.parametrize(("may_alias", "chains"), [(False, 2), (True, 3)])
def test_no_read_moves_past_a_write_to_what_may_be_the_same_array(may_alias, chains):
    program = core_program([add(T, A, A), move(B, ONE), add(C, T, ONE)])
    assert len(with_chains(CHIP, program, may_alias).sections[0][0].opening) == chains


@cache
def chained_block():
    return max(blocks_of(run(stencil)[1]), key=lambda block: len(block.instructions))


@pytest.mark.parametrize("change", [-1, 1, None])
def test_the_checker_rejects_a_broken_chain(change):
    block = chained_block()
    check_chains(block)
    stages = [op for op in block.instructions if isinstance(op.detail, Calculation)]
    linked = [op for op in stages if op.feeders or not op.outputs]
    assert linked
    for stage in linked:
        code = [op for op in block.instructions if op is not stage]
        if change:
            code.append(stage._replace(cycle=stage.cycle + change))
        with pytest.raises(emu.ConflictError, match="Chain conflict"):
            check_chains(replace(block, instructions=code))


def test_the_checker_rejects_a_shuffle_that_is_early_or_holds_too_much():
    op = next(op for op in chained_block().instructions if isinstance(op.detail, Rearrangement))
    vectors, passing = np.arange(600), CHIP.parameters.sxm_cycles.value

    def check(delay):
        inputs = (op.inputs[0]._replace(delay=0, count=601),)
        outputs = (op.outputs[0]._replace(delay=delay, count=600),)
        check_shuffle(CHIP, op._replace(inputs=inputs, outputs=outputs), vectors + 1, vectors)

    check(passing + 2)
    with pytest.raises(emu.ConflictError, match="before its lanes have come"):
        check(passing + 1)
    with pytest.raises(emu.ConflictError, match="no room"):
        check(520)


def test_the_last_free_cycle_is_the_one_that_a_search_finds():
    rng, table, busy = np.random.default_rng(0), ReservationTable(), set()
    for start, length in rng.integers(1, (200, 9), (20, 2)).tolist():
        start = table.first_free(start, length)
        table.reserve(start, length)
        busy |= set(range(start, start + length))
    for start, length in rng.integers(1, (220, 12), (200, 2)).tolist():
        free = (n for n in range(start, -20, -1) if busy.isdisjoint(range(n, n + length)))
        assert table.last_free(start, length) == next(free)
