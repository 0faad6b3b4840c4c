"""A call that cannot mean what it seems to is refused, with its line and the way out."""

import json
import math
import tomllib
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.targets.wafer.cycle import simulation
from support.by_hand import reported, two_way


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda core, a: core.array("big", 12000), "would need 52,192 bytes"),  # here
        (lambda core, a: core.add(a, a, core.array("h", 4, "f16")), "mixed"),  # here
        (lambda core, a: core.move(a, a[:3]), "do not broadcast"),  # here
        (lambda core, a: core.move(a, 1.0, background=True), "sends or receives"),  # here
        (lambda core, a: core.less(a, a, 0), 'format "bool"'),  # here
        (lambda core, a: core.move(a, "1"), "not an array, a colour or a number"),  # here
        (lambda core, a: bool(a[0]), "program.when"),  # here
        (lambda core, a: a[0] == 1, r"'a' of shape \(\) .* cannot test it.*when"),  # here
        (lambda core, a: a[0] != a[1], "cannot test it"),  # here
        (lambda core, a: np.float32(1) < a[0], "cannot test it"),  # here
        (lambda core, a: core.x == 0, r"program.x .* layout.program\(at="),  # here
        (lambda core, a: core.y >= 1, "program.y .* cannot test it"),  # here
        (lambda core, a: core.x in {0, 1}, "cannot test it"),  # here
        (lambda core, a: not core.x, "cannot test it"),  # here
        (lambda core, a: core.x % 2, "cannot compute with it"),  # here
        (lambda core, a: core.when(core.x), "not in memory. Move it into an int32"),  # here
        (lambda core, a: a[core.x], "Put program.x into such an array"),  # here
        (lambda core, a: core.switch("c", 1), "'c' is not a colour"),  # here
        (lambda core, a: core.activate("main"), "'main' is not a task"),  # here
        (lambda core, a: core.array("b", 4, fill=[1, 2]), r"\(2,\) do not fit 'b'"),  # here
        (lambda core, a: core.array("b", fill="1"), "'b' cannot take .* not real"),  # here
        (lambda core, a: core.array("b", (), "int32", fill=0.5), "'b' cannot .* 0.5"),  # here
        (lambda core, a: core.array("b", (), "f16", fill=1e9), "'b' .* not finite"),  # here
    ],
)
def test_misuse_in_a_task(misuse, message):
    core = emu.Device().layout((1, 1)).program()
    with reported(message), core.task("main"):
        misuse(core, core.array("a", 4))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda it, c: it.route(c, "ramp", "ramp", position=1.0), "1.0 is no switch"),  # here
        (lambda it, c: it.route(c, ["west", "ramp"], "ramp"), "receives on one port"),  # here
        (lambda it, c: it.route(c, "west", "ramp"), r"beyond the west .* \(0, 0\)"),  # here
        (lambda it, c: it.route(c, "south", "ramp"), "from beyond the south edge"),  # here
        (lambda it, c: it.route(c, "ramp", "ramp", at=(slice(2, 4), 0)), "none of"),  # here
        (lambda it, c: it.program(at=(0, slice(1, None))), "none of the 2x1 cores"),  # here
        (lambda it, c: it.read("values", at=([], 0)), "none of the 2x1 cores"),  # here
        (lambda it, c: it.read("valeus"), "Unknown array 'valeus'. Did you mean 'values'"),  # here
        (lambda it, c: it.read("values"), r"'values' is not on core \(1, 0\)"),  # here
        (lambda it, c: it.load("values", None, (0, 0)), "'values' cannot take"),  # here
        (lambda it, c: it.load("values", [1, [2]], (0, 0)), "'values' cannot take"),  # here
        (lambda it, c: it.load("values", math.nan, (0, 0)), "'values' .* not finite"),  # here
        (lambda it, c: it.load("values", [1, 2], (0, 0)), r"broadcasts to \(3,\)"),  # here
        (lambda it, c: it.launch("mian"), "Unknown task 'mian'. Did you mean 'main'"),  # here
        (lambda it, c: it.launch(max_cycles=None), "max_cycles=None is no limit"),  # here
        (lambda it, c: it.launch(max_cycles=math.inf), "max_cycles=inf"),  # here
        (lambda it, c: it.launch(max_cycles=10**30), r"1 to 10\*\*12"),  # here
        (lambda it, c: it.launch(max_cycles=-1), "max_cycles=-1"),  # here
    ],
)
def test_misuse_of_a_layout_leaves_it_usable(misuse, message):
    layout, _, (core, _) = two_way()
    with core.task("main"):
        core.move(core.array("values", 3), 1.0)
    with reported(message):
        misuse(layout, layout.colour("spare"))
    assert layout.launch(max_cycles=1e3) > 0


def test_the_host_names_tasks_and_arrays():
    layout, _, (core, _) = two_way()
    a = core.array("a")
    with core.task("start") as task, reported(r"as in launch\('start'\)"):
        layout.launch(task)  # here
    with reported("by name. Give 'a'"):
        layout.load(a, 1.0)  # here


@pytest.mark.parametrize(
    "use",
    [
        lambda layout, core, colour: layout.route(colour, "ramp", "ramp"),  # here
        lambda layout, core, colour: core.move(colour, 1.0, count=1),  # here
        lambda layout, core, colour: core.move(core.array("a"), colour),  # here
        lambda layout, core, colour: core.switch(colour, 0),  # here
        lambda layout, core, colour: core.send_control(colour),  # here
        lambda layout, core, colour: core.task("other", control=colour),  # here
    ],
)
def test_a_colour_of_another_layout(use):
    (layout, _, (core, _)), (_, (namesake, _), _) = two_way(), two_way()
    with reported("Colour 'right' is another layout's"), core.task("main"):
        use(layout, core, namesake)


def test_an_array_or_a_task_of_another_program():
    _, _, (core, other) = two_way()
    core.array("a")
    a, task = other.array("a"), other.task("theirs")
    with core.task("main"):
        with reported(r"'a' belongs to another program, that of core \(1, 0\)"):
            core.move(a, 1.0)  # here
        with reported(r"of core \(0, 0\) cannot signal task 'theirs' of core \(1, 0\)"):
            core.activate(task)  # here
        with reported(r"No task of the program of core \(1, 0\) is open"):
            other.move(a, 1.0)  # here


@pytest.mark.parametrize("queue", [8, -1, 1.0, "1"])
def test_a_queue_that_does_not_exist(queue):
    _, (_, left), (core, _) = two_way()
    with reported("Choose one from 0 to 7"), core.task("main"):
        core.move(core.array("a"), left.through(queue))  # here


def test_into_takes_a_whole_wavelet():
    _, (_, left), (core, _) = two_way()
    with reported("holds two elements of f16, but into= has 1"):
        core.task("take", data=left, into=core.array("a", (), "f16"))  # here
    with reported("holds one element of f32, but into= has 2"):
        core.task("take", data=left, into=core.array("b", 2))  # here


def test_tasks_that_would_compete_for_wavelets():
    _, (right, left), (core, _) = two_way()
    word = core.array("word")
    core.task("first", data=left.through(2), into=word)
    core.task("end", control=left)
    with reported("'second' and 'first' .* both data tasks of colour 'left'"):
        core.task("second", data=left, into=word)  # here
    with reported("both control tasks of colour 'left'"):
        core.task("second", control=left)  # here
    with reported("share input queue 2, for colours 'right' and 'left'"):
        core.task("second", data=right.through(2), into=word)  # here


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda core, flag: core.task("later"), "Task 'later'"),  # here
        (lambda core, flag: core.loop(3), r"loop\(\)"),  # here
        (lambda core, flag: core.when(flag), r"when\(\)"),  # here
        (lambda core, flag: core.loop_while(flag), r"loop_while\(\)"),  # here
        (lambda core, flag: core.otherwise(), r"otherwise\(\)"),  # here
    ],
)
def test_a_block_without_with(call, name):
    layout, _, (core, _) = two_way()
    with core.task("main"):
        call(core, core.array("flag", fill=0))
    with reported(f"{name} has no body. Open it in a `with`"):
        layout.launch()


def test_a_layout_keeps_to_the_cores_option_and_records_its_size():
    with pytest.raises(emu.WaferbenchError, match="has 2x1 cores, but --cores asks for 4x4"):
        emu.Device(cores=(4, 4)).layout((2, 1))
    assert emu.Device(cores=(4, 3)).layout().rows == 3
    device = emu.Device.from_args(["--out", "run"])
    two_way(device)
    device.finish()
    assert tomllib.loads(Path("run/run.toml").read_text())["cores"] == "2x1"
    assert json.loads(Path("run/summary.json").read_text())["cores"] == [2, 1]


def test_a_host_with_too_little_memory(monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    monkeypatch.setattr(simulation, "_new_state", refuse)
    layout, _, (core, _) = two_way()
    core.array("a", 1000)
    with pytest.raises(emu.DoesNotFitError, match=r"arrays take 4,000 bytes. Use fewer cores"):
        layout.load("a", 0, at=(0, 0))
