"""On Tensix chips too, the engines give the same bits and link words, and cycles within 5%."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree, compare
from support.random_collectives import collectives
from support.random_kernels import recipes
from support.random_operations import KINDS, case
from support.swe import records, swe

systems = st.fixed_dictionaries(
    {
        "machine": st.sampled_from(["blackhole", "wormhole"]),
        "chips": st.sampled_from([1, 1, 2, 6]),
        "wrap": st.sampled_from(["long", "folded"]),
        "set": st.fixed_dictionaries(
            {},
            optional={
                "topology": st.sampled_from(["ring", "torus"]),
                "write_bytes_per_cycle": st.just(0.05),
                "link_bytes_per_second": st.just(1e8),
            },
        ),
    }
)
formats = st.sampled_from(["f32", "tf32", "bf16", "f16"])
roundings = st.sampled_from(["nearest-even", "stochastic", "down"])


def fewer(factor):
    return settings(max_examples=settings().max_examples // factor)


def compare_shallow_water(flags):
    fast, cycle = (swe(f"{flags} --no-reference --engine {e} --out {e}") for e in ("fast", "cycle"))
    assert_same_bits(records("cycle"), records("fast"))
    assert_figures_agree(fast, cycle)
    with h5py.File("fast/run.h5") as timed, h5py.File("cycle/run.h5") as counted:
        for name in timed["cores"].keys() - {"wait"}:
            np.testing.assert_allclose(counted["cores"][name], timed["cores"][name])
    for cause, cycles in cycle.breakdown.items():
        assert fast.breakdown[cause] == pytest.approx(cycles, abs=0.05 * cycle.cycles)
    return cycle


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@fewer(8)
@given(seed=st.integers(0, 10**6), system=systems, format=formats, rounding=roundings)
def test_every_operation(kind, seed, system, format, rounding):
    example = case(kind, seed)
    assume(max(example.cores) <= 8)
    options = example.options | system | {"format": format, "rounding": rounding}
    compare(example.record, cores=example.cores, **options)


@fewer(2)
@given(recipes(longest=12, outputs=[2]), systems, formats, roundings, st.data())
def test_random_kernels_on_random_placements(recipe, system, format, rounding, data):
    height, width = (1, *recipe.shape)[-2:]
    kernel, steps = recipe.kernel(), data.draw(st.integers(1, 12))

    def record(device):
        return device.repeat(steps, lambda step, state: kernel(*state, 0.3), recipe.arrays(device))

    cores = st.tuples(st.integers(1, min(8, width)), st.integers(1, min(10, height)))
    options = {"cores": data.draw(cores), "overlap": data.draw(st.sampled_from(["on", "off"]))}
    compare(record, format=format, rounding=rounding, **options, **system)


@fewer(2)
@given(collectives(most_cores=8, levels=40), systems, formats)
def test_collectives(case, system, format):
    options = {"cores": case.cores, "format": format, "rounding": case.rounding}
    compare(lambda device: [case.record(device)], **options, **system)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["summa", "cannon"])
@pytest.mark.parametrize(
    ("held", "format"), [("bf16", "bf16"), ("bfp8", "f32"), ("bfp4", "f16"), ("tf32", "tf32")]
)
def test_products_on_the_matrix_engine(held, format, algorithm):
    a, b = np.random.default_rng(0).normal(size=(2, 70, 150))

    def record(device):
        left, right = device.array(a, format=held), device.array(b.T, format=held)
        return [device.matmul(left, right, algorithm=algorithm, accumulate=format)]

    compare(record, machine="wormhole", chips=2, cores=(4, 4))


def test_a_linear_stencil_on_the_matrix_engine():
    heat = emu.kernel(lambda t: t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t))

    def record(device):
        return [device.repeat(3, lambda step, t: heat(t), device.random((20, 24)))]

    options = {"cores": (3, 2), "format": "bf16", "set": {"linear_stencils": "matrix"}}
    compare(record, machine="blackhole", **options)


@pytest.mark.slow
def test_shallow_water_on_a_whole_galaxy():
    flags = "--machine galaxy --nx 224 --ny 120 --cores 112x40 --wrap long --steps 4"
    assert compare_shallow_water(flags).chips == 32


@pytest.mark.slow
def test_shallow_water_when_the_links_are_the_limit():
    flags = "--machine wormhole --chips 4 --nx 64 --ny 60 --cores 8x6 --steps 150"
    summary = compare_shallow_water(f"{flags} --set link_bytes_per_second=1e7")
    assert summary.breakdown["halo_wait"] > summary.cycles / 2


def test_long_messages_in_a_crowd():
    swap = emu.kernel(lambda a, b: (a[0, 1, 0], b[0, 0, -1]))

    def record(device):
        return device.repeat(3, lambda step, x: swap(*x), (device.random((70_000, 3, 4)),) * 2)

    options = {"cores": (4, 3), "wrap": "long", "set": {"sram_bytes": 2**23}}
    compare(record, machine="wormhole", chips=2, **options)


def test_loops_that_stop_by_themselves_and_runs_in_pieces():
    def record(device):
        def inner(step, x):
            x = device.repeat(9, lambda _, y: y * 0.7, x, until=lambda y: device.max(y) < 0.5)
            device.write(x, lambda rows, slab: None)
            return x * 2 + step

        first = device.repeat(4, inner, device.random((6, 5)), start=1)
        return [first * float(device.sum(first)) + device.random((6, 5)), first]

    compare(record, machine="blackhole", cores=(3, 2))


def test_an_overflow_names_the_line_and_the_core():
    flags = "--format f16 --form classic --engine cycle"
    with pytest.raises(emu.NonFiniteError, match=r"(?s)step 1 at core \(0, 0\).*scheme.py.*scaled"):
        swe(f"--machine wormhole --nx 8 --ny 8 --cores 2x2 {flags}")


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_a_timeline_shows_all_three_kernels(engine):
    swe(
        f"--machine wormhole --nx 12 --ny 8 --cores 3x2 --steps 3 --trace --engine {engine} --out a"
    )
    events = json.loads(Path("a/trace.json").read_text())["traceEvents"]
    threads = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert threads == {"compute", "data movement 0", "data movement 1"}
    assert {"halo wait", "transfer", "barrier"} <= {event["name"] for event in events}


def test_faults_on_a_wafers_links_are_refused():
    with pytest.raises(emu.WaferbenchError, match="dead_links"):
        swe("--machine wormhole --nx 8 --ny 8 --cores 2x2 --engine cycle --cut 0,0,east")
