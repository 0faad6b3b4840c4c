"""Small meshes whose timing has a closed form."""

import h5py
import numpy as np
import pytest

import emu

# On the WSE-2: a task starts in 3 cycles, and a move with two descriptors is issued in 9.
READY = 3 + 9


def line(cores, **overrides):
    device = emu.Device("wse2", set={"rate_f32_copy": 2} | overrides)  # Faster than a link.
    return device, device.layout((cores, 1))


def connect(layout, source, target, name="link"):
    colour = layout.colour(name)
    layout.route(colour, "ramp", "east", at=(source, 0))
    if target > source + 1:
        layout.route(colour, "west", "east", at=(slice(source + 1, target), 0))
    layout.route(colour, "west", "ramp", at=(target, 0))
    return colour


def send(layout, x, colour, words):
    program = layout.program(at=(x, 0))
    with program.task("main"):
        program.move(colour, program.array("out", words, fill=x))


def receive(layout, x, colour, words):
    program = layout.program(at=(x, 0))
    with program.task("main"):
        program.move(program.array("in", words), colour)


def counters(device):
    activity = device._meter.read().measurement.activity
    return activity.per_core | activity.per_link


@pytest.mark.parametrize("words", [1, 8, 100])
@pytest.mark.parametrize(("hops", "hop", "ramp"), [(1, 1, 2), (9, 1, 2), (5, 7, 3), (2, 300, 1)])
def test_latency(words, hops, hop, ramp):
    device, layout = line(hops + 1, hop_cycles=hop, ramp_cycles=ramp)
    colour = connect(layout, 0, hops)
    send(layout, 0, colour, words)
    receive(layout, hops, colour, words)
    saved = 4 if words == 1 else 0  # A single number needs no descriptor.
    assert layout.launch() == READY - saved + 2 * ramp + hops * hop + words
    assert device.report().link_words == words * hops


@pytest.mark.parametrize("cycles_per_wavelet", [0.5, 1.125, 3])
def test_bandwidth(cycles_per_wavelet):
    _, layout = line(4, cycles_per_wavelet=cycles_per_wavelet)
    colour = connect(layout, 0, 3)
    send(layout, 0, colour, 801)
    receive(layout, 3, colour, 801)
    assert layout.launch() == READY + 2 * 2 + 3 + 800 * cycles_per_wavelet + 1


@pytest.mark.parametrize("flows", [1, 2, 3, 4])
def test_flows_share_a_link_equally(flows):
    device, layout = line(2 * flows)
    for n in range(flows):
        colour = connect(layout, n, 2 * flows - 1 - n, f"flow {n}")
        send(layout, n, colour, 1000)
        receive(layout, 2 * flows - 1 - n, colour, 1000)
    assert layout.launch() == pytest.approx(READY + 2 * 2 + 1000 * flows, abs=2 * flows)
    waited = counters(device)["receive_stall"][0, flows:]
    assert waited == pytest.approx([1000 * (flows - 1)] * flows, abs=6 * flows)
    assert counters(device)["words"][1, 0, flows - 1] == 1000 * flows


@pytest.mark.parametrize(("hops", "buffer"), [(1, 2), (6, 2), (6, 5)])
def test_a_route_holds_as_many_words_as_its_buffers(hops, buffer):
    """An output queue of 2 and an input queue of 6, each with a ramp of 2, and the routers."""
    room = (2 + 2) + hops * buffer + (6 + 2)

    def stall(words):
        device, layout = line(hops + 1, router_buffer_words=buffer)
        colour = connect(layout, 0, hops)
        send(layout, 0, colour, words)
        late = layout.program(at=(hops, 0))
        with late.task("main"):
            late.move(late.array("busy", 1982), 0.0)  # 1000 cycles, with its issue.
            late.move(late.array("in", words), colour)
        layout.launch()
        return counters(device)["send_stall"][0, 0]

    # The first free slot is seen one stage further back in each cycle.
    assert (stall(room), stall(room + 1)) == (0, 1000 - 4 + hops + 2 - room)


def test_a_slow_consumer_sets_the_pace():
    device, layout = line(3)
    colour = connect(layout, 0, 2)
    send(layout, 0, colour, 100)
    slow = layout.program(at=(2, 0))
    with slow.task("main"):
        slow.divide(slow.array("in", 100), colour, 3.0)
    assert layout.launch() == READY + 2 * 2 + 2 + 100 * 50
    assert counters(device)["send_stall"][0, 0] == pytest.approx((100 - 16) * 49, abs=60)


def test_a_blocked_colour_does_not_block_another():
    device, layout = line(4)
    held, free = connect(layout, 0, 3, "held"), connect(layout, 1, 2, "free")
    send(layout, 0, held, 500)
    send(layout, 1, free, 500)
    receive(layout, 2, free, 500)
    late = layout.program(at=(3, 0))
    with late.task("main"):
        late.move(late.array("busy", 4000), 0.0)
        late.move(late.array("in", 500), held)
    layout.launch()
    assert counters(device)["receive_stall"][0, 2] <= 2 * 2 + 1 + 14


def test_a_multicast_costs_each_link_once():
    device = emu.Device.from_args(["--out", "run"])
    layout = device.layout((3, 3))
    colour = layout.colour("all")
    layout.route(colour, "ramp", ["west", "east", "north", "south"], at=(1, 1))
    for entry, at in (("east", (0, 1)), ("west", (2, 1)), ("south", (1, 0)), ("north", (1, 2))):
        layout.route(colour, entry, "ramp", at=at)
        program = layout.program(at=at)
        with program.task("main"):
            program.move(program.array("in", 50), colour)
    centre = layout.program(at=(1, 1))
    with centre.task("main"):
        centre.move(colour, centre.array("out", 50))
    layout.load("out", np.arange(50), at=(1, 1))
    assert layout.launch() == READY + 2 * 2 + 1 + 50
    assert (layout.read("in", at=([0, 2], 1)) == np.arange(50)).all()
    assert device.finish().link_words == 4 * 50
    with h5py.File("run/run.h5") as file:
        assert file["links/words"][:, 1, 1].tolist() == [50] * 4


def test_the_counters_of_links_say_which_side_is_which():
    device = emu.Device.from_args(["--out", "run"])
    layout = device.layout((2, 2))
    colour = layout.colour("round")
    layout.route(colour, "ramp", "east", at=(0, 0))
    layout.route(colour, "west", "south", at=(1, 0))
    layout.route(colour, "north", "west", at=(1, 1))
    layout.route(colour, "east", "ramp", at=(0, 1))
    send(layout, 0, colour, 5)
    last = layout.program(at=(0, 1))
    with last.task("main"):
        last.move(last.array("in", 5), colour)
    layout.launch()
    device.finish()
    with h5py.File("run/run.h5") as file:
        words = file["links/words"]
        sides = words.attrs["sides"].split()
        used = {(sides[side], x, y) for side, y, x in np.argwhere(words[:])}
    assert used == {("east", 0, 0), ("south", 1, 0), ("west", 1, 1)}


def test_arithmetic_on_a_microthread_is_paced_and_counted_apart():
    device, layout = line(2)
    colour = connect(layout, 0, 1)
    send(layout, 0, colour, 100)
    slow = layout.program(at=(1, 0))
    with slow.task("main"):
        slow.divide(slow.array("in", 100), colour, 3.0, background=True)
    assert layout.launch() > 100 * 50
    assert counters(device)["background_arithmetic"].tolist() == [[0, 100 * 50]]
    assert "up to 5,000 cycles of arithmetic" in device.report().assumptions[0]
