"""Mistakes in hand-written programs are reported with the core and the user's line."""

import linecache
import re
from contextlib import contextmanager

import pytest

import emu


@contextmanager
def reported(message, kind=emu.WaferbenchError):
    """The message must point at the line that ends in `# here`."""
    with pytest.raises(kind, match=message) as caught:
        yield
    lines = re.findall(r"test_diagnosis\.py:(\d+)", str(caught.value))
    assert linecache.getline(__file__, int(lines[0])).endswith("# here\n"), caught.value


def two_way(**options):
    layout = emu.Device(**options).layout((2, 1))
    right, left = layout.colour("right"), layout.colour("left")
    layout.route(right, "ramp", "east", at=(0, 0))
    layout.route(right, "west", "ramp", at=(1, 0))
    layout.route(left, "ramp", "west", at=(1, 0))
    layout.route(left, "east", "ramp", at=(0, 0))
    return layout, (right, left), (layout.program(at=(0, 0)), layout.program(at=(1, 0)))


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
        rf"cycle 0, .*\n  {second}.\n  {first}.\n  That closes the cycle", emu.DeadlockError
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
    receiver.task("take", data=right, into=receiver.array("a"), blocked=True)
    with reported(r"does not read colour 'right'; nothing unblocks its task 'take'"):
        layout.launch()


def test_wavelets_that_nobody_reads():
    layout, (right, _), (sender, _) = two_way()
    with sender.task("main"):
        sender.move(right, 1.0, count=2)
    with pytest.raises(emu.DeadlockError, match=r"\(1, 0\) has finished, and does not read"):
        layout.launch()


def test_a_switch_that_stays_in_the_wrong_position():
    layout = emu.Device().layout((1, 1))
    colour, core = layout.colour("loop"), layout.program()
    layout.route(colour, "west", "ramp")
    layout.route(colour, "ramp", "ramp", position=1)
    with core.task("main"):
        core.move(colour, 1.0, count=50)  # here
    with reported(r"router of core \(0, 0\) is not set to take it from the ramp"):
        layout.launch()


def test_an_endless_loop():
    layout, _, (core, _) = two_way()
    with core.task("main"), core.loop_while(core.array("always", fill=1)):
        pass
    with pytest.raises(emu.DeadlockError, match=r"core \(0, 0\) is still in task 'main'"):
        layout.launch(max_cycles=10**5)


def test_clashing_routes():
    layout, (right, _), _ = two_way()
    with reported(r"'right' is routed twice at core \(1, 0\): here and at .*test_diagnosis"):
        layout.route(right, "ramp", "west", at=(1, 0))  # here


def test_routes_that_lead_nowhere():
    layout, _, (core, _) = two_way()
    core.task("main")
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
    with reported(r"core \(0, 0\), in task 'main', uses input queue 3 or its colour, while"):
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
    ],
)
def test_misuse(misuse, message):
    core = emu.Device().layout((1, 1)).program()
    with reported(message), core.task("main"):
        misuse(core, core.array("a", 4))
