"""Programs over several wafers: what a border costs, and that it changes no value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree, compare
from support.random_collectives import collectives
from support.random_operations import KINDS, case
from support.swe import final_state, records, swe

LATENCY = 4250  # 5 microseconds at 850 MHz.
LINKS = {
    "default": {},
    "narrow": {"link_bytes_per_second": 1e8, "link_latency_seconds": 1e-7},
    "narrow and long": {"link_bytes_per_second": 1e8, "link_latency_seconds": 1e-6},
    "good": {"link_bytes_per_second": 1.5e9, "link_latency_seconds": 1e-7},
}
SYSTEMS = {
    "line of 2": (2, {}),
    "line of 4": (4, {}),
    "mesh of 4": (4, {"topology": "mesh"}),
    "broken torus": (6, {"topology": "torus", "dead_links": "0-1"}),
}


def options(system, links="default", **more):
    chips, shape = SYSTEMS[system]
    return {"chips": chips, "set": shape | LINKS[links], **more}


systems = st.builds(
    options,
    st.sampled_from(list(SYSTEMS)),
    st.sampled_from(list(LINKS)),
    machine=st.sampled_from(["wse2", "wse3"]),
    wrap=st.sampled_from(["long", "folded"]),
)


@emu.kernel
def heat(t):
    return t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


@emu.kernel
def upwind(t):
    return 0.5 * (t[-1, 0] + t[0, -1])


def stepped(kernel, steps, shape):
    return lambda device: [device.repeat(steps, lambda _, t: kernel(t), device.random(shape))]


def product(algorithm, side):
    return lambda d: [d.matmul(*[d.random((side, side))] * 2, algorithm=algorithm)]


def estimate(record, **given):
    device = emu.Device(estimate=True, **given)
    record(device)
    return device.report()


@pytest.mark.parametrize(
    ("chips", "wrap"), [("2", "folded"), ("4", "long"), ("4 --set topology=mesh", "folded")]
)
def test_shallow_water(chips, wrap):
    grid = "--nx 27 --ny 18 --steps 12"
    flags = f"{grid} --cores 8x6 --chips {chips} --wrap {wrap} --no-reference"
    fast, cycle = (swe(f"{flags} --engine {e} --out {e}") for e in ("fast", "cycle"))
    assert_figures_agree(fast, cycle)
    assert fast.chips == cycle.chips == int(chips[0])
    assert cycle.cycles > 12 * LATENCY
    assert_same_bits(records("cycle"), records("fast"))
    assert_same_bits(records("cycle")[-1], final_state(f"{grid} --cores 3x2"))


def test_a_stencils_bits_do_not_depend_on_the_chips():
    def result(**given):
        device = emu.Device(format="f16", rounding="stochastic", engine="cycle", **given)
        return stepped(heat, 5, (11, 13))(device)[0].gather()

    alone = result()
    for system in SYSTEMS:
        assert_same_bits(result(**options(system)), alone)


PROGRAMS = {
    "halos": stepped(heat, 30, (64, 64)),
    "upwind": stepped(upwind, 60, (64, 64)),
    "chain": lambda d: [d.sum(d.random((50, 16, 16)), 2, algorithm="chain")],
    "tree": lambda d: [d.sum(d.random((50, 16, 16)), 2, algorithm="tree")],
    "two-phase": lambda d: [d.sum(d.random((50, 16, 16)), 2, algorithm="two-phase")],
    "summa": product("summa", 48),
    "cannon": product("cannon", 48),
    "stationary": product("stationary", 48),
    "fft": lambda d: list(d.fft(d.random((8, 8)))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    ("system", "wrap", "links"),
    [("line of 2", "long", "default"), ("mesh of 4", "folded", "narrow")],
)
def test_the_engines_agree_when_latency_or_bandwidth_is_the_limit(name, system, wrap, links):
    placement = {"cores": (8, 8), "wrap": wrap}
    compare(PROGRAMS[name], **options(system, links, **placement))
    placement["optimize"] = "off"  # Across links, the optimiser would choose another program.
    alone = estimate(PROGRAMS[name], **placement)
    joined = estimate(PROGRAMS[name], **options(system, links, **placement))
    assert joined.cycles > alone.cycles and joined.link_words == alone.link_words


@settings(max_examples=settings().max_examples // 3)
@given(collectives(most_cores=10, levels=40), systems)
def test_random_collectives(example, system):
    compare(lambda d: [example.record(d)], cores=example.cores, format=example.format, **system)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings().max_examples // 20)
@given(seed=st.integers(0, 10**6), system=systems)
def test_random_operations(kind, seed, system):
    example = case(kind, seed)
    compare(example.record, cores=example.cores, **example.options, **system)


@pytest.mark.slow
@pytest.mark.parametrize(
    "record",
    [
        stepped(heat, 6, (200, 170)),
        stepped(upwind, 150, (70, 100)),
        lambda d: d.sum(d.zeros((200, 170))),
        product("summa", 100),
    ],
)
@pytest.mark.parametrize(("system", "wrap"), [("line of 2", "long"), ("broken torus", "folded")])
def test_a_sample_of_the_cores_takes_as_long_as_all(record, system, wrap, monkeypatch):
    given = options(system, cores=(99, 25), wrap=wrap, overlap="off")
    sampled = estimate(record, **given).cycles
    monkeypatch.setattr("emu.plan.sample._LEAST_CORES", 10**9)
    assert sampled == pytest.approx(estimate(record, **given).cycles, rel=0.01)


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_a_halo_waits_for_each_hop_of_a_detour(engine):
    def per_step(**overrides):
        given = {"chips": 4, "cores": (8, 4), "wrap": "folded", "overlap": "off", "engine": engine}
        given |= {"optimize": "off", "set": {"topology": "ring", **overrides}}  # No deep halos.
        short, long = (estimate(stepped(heat, n, (8, 16)), **given).cycles for n in (10, 30))
        return (long - short) / 20

    near, whole, broken = per_step(link_latency_seconds=0), per_step(), per_step(dead_links="1-2")
    assert whole - near == pytest.approx(LATENCY, rel=0.03)
    assert broken - whole == pytest.approx(2 * LATENCY, rel=0.01)


def launched(words, side, **given):
    """Each of 64 rows or columns sends to its other core."""
    shape, entry = ((2, 64), "west") if side == "east" else ((64, 2), "north")
    source, target = ((n, slice(None))[:: 1 if side == "east" else -1] for n in (0, 1))
    layout = emu.Device(**given).layout(shape)
    colour = layout.colour("link")
    layout.route(colour, "ramp", side, at=source)
    layout.route(colour, entry, "ramp", at=target)
    sender, receiver = layout.program(at=source), layout.program(at=target)
    with sender.task("main"):
        sender.move(colour, sender.array("out", words, fill=7))
    with receiver.task("main"):
        receiver.move(receiver.array("in", words), colour)
    cycles = layout.launch()
    assert (layout.read("in", at=target) == 7).all()
    return cycles


def test_a_hand_written_program_meets_the_latency_and_the_payload_rate():
    assert launched(1, "east", chips=2) == launched(1, "east") + LATENCY
    seconds = (launched(5001, "east", chips=2) - launched(1, "east", chips=2)) / 850e6
    assert 64 * 5000 * 4 / seconds == pytest.approx(6 * 12.5e9 * 1500 / 1550, rel=1e-3)
    mesh = {"chips": 4, "set": {"topology": "mesh"}}  # Two links, for 32 columns each.
    seconds = (launched(5001, "south", **mesh) - launched(1, "south", **mesh)) / 850e6
    assert 64 * 5000 * 4 / seconds == pytest.approx(2 * 6 * 12.5e9 * 1500 / 1550, rel=1e-3)


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_perfect_links_make_one_large_wafer(engine):
    perfect = {"link_latency_seconds": 0, "link_bytes_per_second": 1e15, "topology": "mesh"}
    given = {"cores": (6, 6), "wrap": "folded", "overlap": "off", "engine": engine}
    joined = estimate(PROGRAMS["halos"], chips=4, set=perfect, **given)
    alone = estimate(PROGRAMS["halos"], **given)
    assert joined.cycles == pytest.approx(alone.cycles, rel=0.01 * (engine == "fast"))
    assert joined.energy.idle_joules == pytest.approx(4 * alone.energy.idle_joules, rel=0.01)


def test_what_is_too_large_for_one_wafer_fits_on_two():
    small = "--set fabric_columns=37 --set fabric_rows=22"  # It leaves 30x20 cores.
    flags = f"--form classic --nx 1600 --ny 560 --steps 100 --estimate {small}"
    with pytest.raises(emu.DoesNotFitError):
        swe(flags)
    summary = swe(f"{flags} --chips 2")
    assert summary.chips == 2 and summary.cores[0] > 30
    assert summary.bytes_per_core <= summary.capacity_per_core


def test_the_summary_counts_the_chips_that_hold_cores():
    record = stepped(heat, 2, (32, 32))
    assert estimate(record, chips=4, cores=(4, 4)).chips == 4
    assert estimate(record, chips=4, cores=(2, 8)).chips == 2
    narrow = estimate(record, chips=4, cores=(1, 8))
    assert (narrow.chips, narrow.cycles) == (1, estimate(record, cores=(1, 8)).cycles)


@pytest.mark.parametrize("links", ["default", "narrow"])
def test_the_chosen_placement_is_close_to_the_best(links):
    record, given = stepped(heat, 10, (96, 96)), options("line of 4", links)
    others = [
        estimate(record, cores=(columns, rows), wrap=wrap, **given).cycles
        for columns in (4, 24, 96)
        for rows in (4, 24, 96)
        for wrap in ("long", "folded")
    ]
    assert estimate(record, **given).cycles <= 1.1 * np.min(others)
