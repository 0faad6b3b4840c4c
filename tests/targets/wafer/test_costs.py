"""What a wafer's instructions cost, worked out by hand from the machine files."""

import numpy as np
import pytest

import emu
from support import assert_same_bits
from support.by_hand import reported

TASK, START, LOAD = 3, 1, 4  # On the WSE-2.


def cycles(write, machine="wse2", **overrides):
    layout = emu.Device(machine, set=overrides).layout((1, 1))
    core = layout.program()
    with core.task("main"):
        write(core, core.array("a", 2002, fill=1), core.array("b", 2002, fill=1))
    return layout.launch() - TASK


def test_a_loaded_descriptor_is_not_loaded_again():
    def add(core, a, b):
        core.add(a[:2], a[:2], b[:2])

    def add_loaded(core, a, b):
        core.keep_loaded(a[:2], b[:2])
        add(core, a, b)

    assert (cycles(add), cycles(add_loaded)) == (START + 3 * LOAD + 2, START + 2)


def test_a_core_keeps_few_descriptors():
    with reported("up to 1 descriptors", emu.DoesNotFitError):
        cycles(lambda core, a, b: core.keep_loaded(a, b), descriptor_registers=1)  # here


@pytest.mark.parametrize(("apart", "factor"), [(0, 2.15), (1, 1), (2, 2.15)])
def test_reads_from_colliding_banks_take_longer(apart, factor):
    def multiply(core, a, b):
        core.multiply(a[:2000], a[:2000], b[apart : apart + 2000])

    assert cycles(multiply) == START + 3 * LOAD + 2000 * factor


def test_only_adjacent_elements_share_a_simd_step():
    def move(stride):
        return lambda core, a, b: core.move(a[: 1000 * stride : stride], b[:1000])

    issue = START + 2 * LOAD
    assert [cycles(move(stride), rate_f32_copy=2) - issue for stride in (1, 2)] == [500, 1000]


def test_a_function_costs_the_librarys_routine_and_gives_a_kernels_bits():
    x, device = np.linspace(-3, 3, 50), emu.Device("wse3")
    layout = device.layout((1, 1))
    core = layout.program()
    with core.task("main"):
        y = core.array("y", 50, fill=x)
        core.function("exp", y, y)
    assert layout.launch() == pytest.approx(50 * 168, abs=20)  # 150, and 18 for the scalar loop.
    expected = emu.kernel(emu.exp)(emu.Device("host", format="f32").array(x)).gather()
    assert_same_bits(layout.read("y", at=(0, 0)), expected)


def test_a_plain_stencil_leaves_the_hosts_queue_and_microthread_alone():
    device = emu.Device("wse2", cores=(4, 4), dump=True, optimize="off")
    emu.kernel(lambda t: t[0, 1] + t[0, -1] + t[1, 0] + t[-1, 0])(device.zeros((8, 8)))
    listing = device.stages()["core_programs"]
    assert "queue_1" in listing and "queue_0" not in listing
    assert listing.count("&") == 7  # Of eight moves.
