"""Mistakes in hand-written programs are reported with the core and the user's line."""

import json
import re
from pathlib import Path

import pytest

import emu
from support.by_hand import reported, two_way


def test_two_cores_that_each_receive_first():
    layout, colours, cores = two_way()
    for core, (out, back) in zip(cores, (colours, colours[::-1]), strict=True):
        a = core.array("a", 3)
        with core.task("main"):
            core.move(a, back)  # here
            core.move(out, a)
    first = r"Core \(0, 0\), in task 'main', .* receive 3 more wavelets on colour 'left'"
    second = r"Core \(1, 0\), in task 'main', .* receive 3 more wavelets on colour 'right'"
    with reported(
        rf"cycle 12, .*\n  {second}.\n  {first}.\n  That closes the cycle", emu.DeadlockError
    ):
        layout.launch()


def test_two_cores_that_each_send_more_than_the_buffers_hold():
    layout, colours, cores = two_way()
    for core, (out, back) in zip(cores, (colours, colours[::-1]), strict=True):
        a = core.array("a", 100, fill=1)
        with core.task("main"):
            core.move(out, a)  # here
            core.move(a, back)
    with reported(r"(?s)send 86 more.*'left'.*send 86 more.*'right'.*closes", emu.DeadlockError):
        layout.launch()


def test_a_sender_that_stops_short():
    layout, (right, _), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=4)
    with receiver.task("main"):
        receiver.move(receiver.array("a", 5), right)  # here
    with reported(
        r"1 more wavelet on.*\n.*\(0, 0\) has finished, and sends no more on colour 'right'"
    ):
        layout.launch()


def test_a_task_that_is_never_unblocked():
    layout, (right, _), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=99)  # here
    with receiver.task("take", data=right, into=receiver.array("a"), blocked=True):
        pass
    with reported(r"does not read colour 'right'; nothing unblocks its task 'take'"):
        layout.launch()


def test_wavelets_that_nobody_reads():
    layout, (right, _), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=3)
    with receiver.task("main"):
        receiver.move(receiver.array("a"), right)
    message = r"\(1, 0\) has finished, .* 'right', whose queue holds 2 surplus wavelets. Send fewer"
    with pytest.raises(emu.DeadlockError, match=message):
        layout.launch()


def test_a_switch_that_stays_in_the_wrong_position():
    layout = emu.Device().layout((2, 1))
    colour, core = layout.colour("loop"), layout.program(at=(0, 0))
    layout.route(colour, "east", "ramp", at=(0, 0))
    layout.route(colour, "ramp", "ramp", at=(0, 0), position=1)
    with core.task("main"):
        core.move(colour, 1.0, count=50)  # here
    with reported(r"router of core \(0, 0\) is not set to take it from the ramp"):
        layout.launch()


def test_an_endless_loop():
    layout, _, (core, _) = two_way()
    with core.task("main"), core.loop_while(core.array("always", fill=1)):
        pass
    with pytest.raises(emu.DeadlockError, match=r"\(0, 0\) is still in task 'main', at .*py:"):
        layout.launch(max_cycles=10**5)


def test_clashing_routes():
    layout, (right, _), _ = two_way()
    with reported(r"'right' is routed twice at core \(1, 0\): here and at .*by_hand.py"):
        layout.route(right, "ramp", "west", at=(1, 0))  # here


def test_routes_that_lead_nowhere():
    layout, _, (core, _) = two_way()
    with core.task("main"):
        pass
    with reported(r"off the east edge at core \(1, 0\)"):
        layout.route(layout.colour("off"), "ramp", "east")  # here
    layout.route(layout.colour("open"), "ramp", "east", at=(0, 0))  # here
    with reported(r"goes east to core \(1, 0\), where no route receives it from the west"):
        layout.launch()


def test_a_colour_that_does_not_reach_the_core():
    layout, (_, left), (core, _) = two_way()
    with core.task("main"):
        core.move(left, 1.0, count=1)  # here
    with reported(r"not routed from the ramp at core \(0, 0\)"):
        layout.launch()


@pytest.mark.parametrize(("border", "free"), [(True, 21), (False, 24)])
def test_too_many_colours(border, free):
    layout = emu.Device(set={"host_border": border}).layout((1, 1))
    with reported(f"Colour '{free}' is one too many", emu.DoesNotFitError):
        [layout.colour(str(n)) for n in range(25)]  # here


def test_a_shared_queue():
    layout, (_, left), (core, _) = two_way()
    other = layout.colour("other")
    layout.route(other, "ramp", "ramp")
    with core.task("main"):
        core.move(core.array("a", 9), left.through(3), background=True)
        core.move(core.array("b", 9), other.through(3), background=True)  # here
    with reported(
        r"core \(0, 0\), in task 'main', needs input queue 3 for colour 'other', .* 'left'"
    ):
        layout.launch()


def test_a_shared_colour():
    layout, (right, _), (core, _) = two_way()
    with core.task("main"):
        core.move(right, 1.0, count=99, background=True)
        core.move(right, 2.0, count=1)  # here
    with reported("sends on colour 'right' while the operation of .* still does"):
        layout.launch()


def test_too_many_microthreads():
    layout, (right, left), (core, _) = two_way(set={"microthreads": 1})
    with core.task("main"):
        core.move(core.array("a", 9), left, background=True)
        core.move(right, 1.0, count=9, background=True)  # here
    with reported(r"core \(0, 0\), .* all its 1 microthreads are busy"):
        layout.launch()


def test_access_out_of_bounds():
    layout = emu.Device().layout((4, 3))
    core = layout.program()
    a, place = core.array("a", 6), core.array("place", format="int32")
    with reported(r"out of the bounds of 'a' of shape \(6,\) on core \(0, 0\) and 11 more"):
        a[2:7]  # here
    with core.task("main"):
        core.add(place, core.x, core.y)
        core.move(a[:2].shifted(place), 0.0)  # here
    with reported(r"core \(3, 2\), .* bounds of 'a': the index is 5, and must be from 0 to 4"):
        layout.launch()


def test_a_read_of_unwritten_memory():
    layout, _, (_, core) = two_way()
    core.array("before", 3)
    a = core.array("a", 8)
    with core.task("main"):
        core.move(a[:5], 1.0)
        core.add(a, a, 1.0)  # here
    with reported(r"core \(1, 0\), in task 'main', reads element 5 of 'a', which was never"):
        layout.launch()


def test_an_overflow():
    layout, _, (core, _) = two_way(format="f16")
    a = core.array("a", fill=300)
    with core.task("main"):
        core.multiply(a, a, a)  # here
    with reported(r"core \(0, 0\), in task 'main', stores an infinity", emu.NonFiniteError):
        layout.launch()


def test_an_overflow_is_reported_where_it_arises_and_not_where_it_is_stored():
    layout, (right, _), (sender, receiver) = two_way(format="f16")
    with sender.task("main"):
        sender.multiply(right, sender.array("a", 2, fill=300), 300)  # here
    with receiver.task("main"):
        receiver.move(receiver.array("a", 2), right)
    with reported(
        r"\(0, 0\), .* sends an inf.* on colour 'right'. It arose in this multiply, in f16"
    ):
        layout.launch()


def test_a_nan_that_arrives_names_its_colour():
    layout, (right, _), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, -1, count=1, format="int32")
    with receiver.task("main"):
        receiver.move(receiver.array("a"), right)  # here
    with reported("NaN in 'a'. It arrived on colour 'right', read as f32", emu.NonFiniteError):
        layout.launch()


@pytest.mark.parametrize(
    ("part", "index", "last"),
    [
        (lambda m, i: m[0, i], 4, 3),
        (lambda m, i: m[1, i], -1, 3),
        (lambda m, i: m[:2, i], 4, 3),
        (lambda m, i: m[1, 1:3][i], 2, 1),
        (lambda m, i: m[1:2][i][::2], 1, 0),
        (lambda m, i: m[0, ::2][i], 2, 1),
    ],
)
def test_an_index_from_memory_keeps_to_its_own_axis(part, index, last):
    layout, _, (core, _) = two_way()
    with core.task("main"):
        core.move(part(core.array("m", (3, 4)), core.array("i", (), "int32")), 1.0)  # here
    layout.load("i", last, at=(0, 0))
    layout.launch()
    layout.load("i", index, at=(0, 0))
    with reported(f"the index is {index}, and must be from 0 to {last}"):
        layout.launch()


@pytest.mark.parametrize("in_background", [True, False])
def test_a_blocked_data_task_is_no_cycle_of_waits(in_background):
    layout, (right, left), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=99)  # here
        sender.move(sender.array("a", 99), left)
    with receiver.task("take", data=right, into=receiver.array("word"), blocked=True):
        pass
    with receiver.task("main"):
        receiver.move(left, 1.0, count=99, background=in_background)
    with reported(r"does not read colour 'right'; nothing unblocks its task 'take'\.$"):
        layout.launch()


def test_a_cycle_of_waits_that_keeps_a_task_blocked_names_it():
    layout, (right, left), (sender, receiver) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=99)
    with receiver.task("take", data=right, into=receiver.array("word"), blocked=True) as take:
        pass
    with receiver.task("main"):
        receiver.move(left, 1.0, count=99, unblock=take)  # here
    with reported(r"(?s)'right' while its task 'take' is blocked.*closes the cycle"):
        layout.launch()


def test_a_deadlock_is_dated_by_the_last_work_and_names_a_core_without_tasks():
    layout, (_, left), (core, _) = two_way()
    with core.task("main"):
        core.move(core.array("busy", 1220), 0.0)  # 1.22 elements a cycle.
        core.move(core.array("a"), left)  # here
    cycle = 3 + 5 + 1000 + 5  # The task's start, and each move's issue.
    with reported(
        rf"(?s)cycle {cycle:,}, .*\(1, 0\) has no tasks, and sends nothing on colour 'left'"
    ):
        layout.launch()


def test_a_core_that_no_launch_reaches():
    layout, (_, left), (core, other) = two_way()
    with core.task("main"):
        core.move(core.array("a"), left)  # here
    with other.task("mian"):
        other.move(left, 1.0, count=1)
    with reported(r"\(1, 0\) has started no task"):
        layout.launch()


def test_a_deadlock_leaves_its_timeline():
    device = emu.Device.from_args(["--trace", "--out", "run"])
    layout, (_, left), (core, _) = two_way(device)
    with core.task("main"):
        core.move(core.array("a"), 0.0)
        core.move(core.array("b"), left)
    with pytest.raises(emu.DeadlockError):
        layout.launch()
    events = json.loads(Path("run/trace.json").read_text())["traceEvents"]
    names = {event["name"] for event in events if event["ph"] == "X"}
    assert names == {"task 'main' (unfinished)", "move", "receive", "receive (unfinished)"}
    device.finish()


def test_a_long_launch_says_where_it_is(monkeypatch, capsys):
    monkeypatch.setattr("emu.targets.common.by_hand._FIRST_NOTICE_SECONDS", 0)
    layout, _, (core, _) = two_way()
    a = core.array("a", 5000, fill=1)
    with core.task("main"), core.loop_while(a[0]):
        core.move(a, 1.0)
    with pytest.raises(emu.DeadlockError):
        layout.launch(max_cycles=2 * 10**7)
    notice = r"launch: cycle [\d,]+ of at most 20,000,000; core \(0, 0\) is still in task 'main'"
    assert re.match(notice, capsys.readouterr().err)
