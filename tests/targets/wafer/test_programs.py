"""What hand-written programs can do."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import emu
import precision
from support import ROOT, assert_same_bits


def one_core(**options):
    layout = emu.Device(**options).layout((1, 1))
    return layout, layout.program()


def pair():
    layout = emu.Device().layout((2, 1))
    colour = layout.colour("link")
    layout.route(colour, "ramp", "east", at=(0, 0))
    layout.route(colour, "west", "ramp", at=(1, 0))
    return layout, colour, layout.program(at=(0, 0)), layout.program(at=(1, 0))


@pytest.mark.parametrize("name", ["chain_reduction", "halo_exchange"])
def test_the_examples_match_numpy(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "--out", "run"])
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["engine"] == "cycle" and 0 < summary["result"]["error"] < 1e-5


@pytest.mark.parametrize("format", ["f32", "f16", "bf16", "cb16"])
def test_a_matrix_times_a_vector_rounds_each_multiply_add(format):
    layout, core = one_core(format=format)
    matrix, x, y = core.array("matrix", (5, 7)), core.array("x", 7), core.array("y", 5, fill=0)
    column = core.array("column", format="int32", fill=0)
    with core.task("main"), core.loop(7):
        core.fma(y, matrix[:, column], x[column], y)
        core.add(column, column, 1)
    rng = np.random.default_rng(0)
    a, b = (precision.round(rng.normal(size=shape), format) for shape in ((5, 7), 7))
    layout.load("matrix", a)
    layout.load("x", b)
    layout.launch()
    expected = np.zeros(5)
    for k in range(7):
        expected = precision.round(a[:, k] * b[k] + expected, format)
    assert_same_bits(layout.read("y", at=(0, 0)), expected)


def test_descriptors_stride_accumulate_and_overlap_element_by_element():
    layout, core = one_core()
    a, total, back = core.array("a", 6), core.array("total", fill=0), core.array("back", 3)
    with core.task("main"):
        core.move(back, a[::-2])
        core.add(total, total, a)
        core.add(a[1:], a[1:], a[:-1])
    layout.load("a", [1, 2, 3, 4, 5, 6])
    layout.launch()
    results = [layout.read(name, at=(0, 0)).tolist() for name in ("back", "total", "a")]
    assert results == [[6, 4, 2], 21, [1, 3, 6, 10, 15, 21]]


def test_control_can_depend_on_data():
    """Each core counts the Collatz steps of its own column number plus one."""
    layout = emu.Device().layout((7, 1))
    core = layout.program()
    n, half, rest, steps = (
        core.array(name, (), "int32", fill=0) for name in ("n", "h", "r", "steps")
    )
    going = core.array("going", format="bool")
    with core.task("main"):
        core.add(n, core.x, 1)
        core.less(going, 1, n)
        with core.loop_while(going):
            core.divide(half, n, 2)
            core.multiply(rest, half, -2)
            core.add(rest, rest, n)
            with core.when(rest):
                core.multiply(n, n, 3)
                core.add(n, n, 1)
            with core.otherwise():
                core.move(n, half)
            core.add(steps, steps, 1)
            core.less(going, 1, n)
    layout.launch()
    assert layout.read("steps").tolist() == [[0, 1, 7, 2, 5, 8, 16]]


def test_data_tasks_run_for_each_wavelet_and_a_control_task_after_them():
    layout, colour, sender, receiver = pair()
    with sender.task("main"):
        sender.move(colour, sender.array("values", 40))
        sender.send_control(colour)
    word, total, final = (receiver.array(name, fill=0) for name in ("word", "total", "final"))
    with receiver.task("at_end", control=colour):
        receiver.move(final, total)
    with receiver.task("on_word", data=colour, into=word):
        receiver.fma(total, word, word, total)
    layout.load("values", np.arange(40), at=(0, 0))
    layout.launch()
    assert layout.read("final", at=(1, 0)) == (np.arange(40) ** 2).sum()


def test_a_task_needs_to_be_both_activated_and_unblocked():
    layout, colour, sender, receiver = pair()
    with sender.task("main"):
        sender.move(colour, 2.0, count=300)
    values, result = receiver.array("values", 300), receiver.array("result", fill=0)
    joined = receiver.task("joined", blocked=True)
    with receiver.task("main"):
        receiver.move(values, colour, unblock=joined)
        receiver.activate(joined)
    with joined:
        receiver.add(result, result, values)
    layout.launch()
    assert layout.read("result", at=(1, 0)) == 600


def test_an_odd_number_of_16_bit_values_travels_in_pairs():
    layout, colour, sender, receiver = pair()
    with sender.task("main"):
        sender.multiply(colour, sender.array("a", 5, "f16"), 2)
    with receiver.task("main"):
        receiver.move(receiver.array("a", 5, "f16"), colour)
    layout.load("a", [1, 2, 3, 4, 5], at=(0, 0))
    layout.launch()
    assert layout.read("a", at=(1, 0)).tolist() == [2, 4, 6, 8, 10]


def test_control_wavelets_switch_routes_so_that_one_colour_gathers_a_row():
    layout = emu.Device().layout((5, 1))
    colour, senders = layout.colour("gather"), (slice(1, None), 0)
    layout.route(colour, "ramp", "west", at=senders)
    layout.route(colour, "east", "west", at=(slice(1, 4), 0), position=1)
    layout.route(colour, "east", "ramp", at=(0, 0))
    sender, root = layout.program(at=senders), layout.program(at=(0, 0))
    with sender.task("main"):
        sender.move(colour, sender.x, count=20)
        sender.send_control(colour, advance=True)
    with root.task("main"):
        root.move(root.array("all", (4, 20), "int32"), colour)
    layout.launch()
    assert layout.read("all", at=(0, 0)).tolist() == [[x] * 20 for x in (1, 2, 3, 4)]


@pytest.mark.parametrize("by_core", [True, False])
def test_a_switch_alternates_between_two_targets(by_core):
    layout = emu.Device().layout((3, 1))
    colour = layout.colour("out")
    for position, (way, entry, x) in enumerate([("west", "east", 0), ("east", "west", 2)]):
        layout.route(colour, "ramp", way, at=(1, 0), position=position, ring=True)
        layout.route(colour, entry, "ramp", at=(x, 0))
    sender, ends = layout.program(at=(1, 0)), layout.program(at=([0, 2], 0))
    with sender.task("main"):
        for turn in range(4):
            sender.move(colour, turn, count=1)
            if by_core:
                sender.switch(colour, 1 - turn % 2)
            else:
                sender.send_control(colour, advance=True)
    with ends.task("main"):
        ends.move(ends.array("got", 2), colour)
    layout.launch()
    assert layout.read("got", at=([0, 2], 0)).tolist() == [[0, 2], [1, 3]]


def test_memory_and_time_carry_over_from_launch_to_launch():
    device = emu.Device(rounding="stochastic", format="bf16")
    layout = device.layout((2, 1))
    core = layout.program()
    a = core.array("a", 4000, fill=256)
    with core.task("bump"):
        core.add(a, a, 0.5)
    cycles = [layout.launch("bump") for _ in range(4)]
    values = layout.read("a")
    assert values.mean() == pytest.approx(258, abs=0.1) and (values[0, 0] != values[0, 1]).any()
    assert (device.report().cycles, device.report().flops) == (sum(cycles), 4 * 2 * 4000)


def test_a_core_has_only_the_memory_that_its_program_needs():
    layout = emu.Device().layout((100, 100))
    big, small = layout.program(at=(0, 0)), layout.program(at=(slice(1, None), slice(None)))
    for core, size in ((big, 10_000), (small, 2)):
        a = core.array("a", size, "int32", fill=np.arange(size))
        with core.task("main"):
            core.add(a, a, core.x)
    layout.launch()
    assert layout._simulation.state.memory.nbytes < 40_000 + 100 * 100 * 12
    assert (layout.read("a", at=(0, 0)) == np.arange(10_000)).all()
    assert (layout.read("a", at=(slice(1, None), 99)) == np.arange(1, 100)[:, None] + [0, 1]).all()


def test_a_single_number_in_at_leaves_its_axis_out():
    layout = emu.Device().layout((3, 2))
    layout.program().array("a", (2, 4), fill=[1, 2, 3, 4])
    shapes = [layout.read("a", at).shape for at in (None, (0, 1), (0, slice(None)), ([0], [1]))]
    assert shapes == [(2, 3, 2, 4), (2, 4), (2, 2, 4), (1, 1, 2, 4)]


def test_integers_divide_rounding_down_and_give_zero_for_zero():
    layout, core = one_core()
    a = core.array("a", 3, "int32", fill=[7, -7, 7])
    with core.task("main"):
        core.divide(a, a, core.array("b", 3, "int32", fill=[2, 2, 0]))
    layout.launch()
    assert layout.read("a", at=(0, 0)).tolist() == [3, -4, 0]


def test_a_data_task_finds_both_16_bit_values_of_a_wavelet():
    layout, colour, sender, receiver = pair()
    with sender.task("main"):
        sender.move(colour, sender.array("a", 5, "f16", fill=[1, 2, 3, 4, 5]))
    both, total = receiver.array("both", 2, "f16"), receiver.array("total", (), "f16", fill=0)
    with receiver.task("take", data=colour, into=both):
        receiver.add(total, total, both)
    layout.launch()
    assert layout.read("total", at=(1, 0)) == 15
    assert layout.read("both", at=(1, 0)).tolist() == [5, 0]


def test_of_the_tasks_that_are_ready_the_first_declared_runs_first():
    layout, core = one_core()
    a = core.array("a", fill=1)
    with core.task("double") as double:
        core.multiply(a, a, 2)
    with core.task("bump") as bump:
        core.add(a, a, 1)
    with core.task("main"):
        core.activate(bump)
        core.activate(double)
    layout.launch()
    assert layout.read("a", at=(0, 0)) == 3
