"""Problems that are too large for the workers' own memory, and stream from DRAM."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import emu
from emu.plan.fitting import Fitter
from emu.targets.tensix import kernels, spills
from support import assert_same_bits
from support.applications import application
from support.engines import compare
from support.random_kernels import recipes
from support.random_operations import KINDS, case

SMALL = {"sram_bytes": 2**17, "runtime_bytes": 2**15}


@emu.kernel
def heat(t):
    return t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


def heated(device, shape=(900, 800), steps=3):
    return [device.repeat(steps, lambda step, t: heat(t), device.random(shape))]


@pytest.fixture
def _everything_spills(monkeypatch):
    """Even tiny arrays, with room for blocks of a few elements."""
    monkeypatch.setattr(Fitter, "with_spilling", lambda _, placement: replace(placement, room=96))
    monkeypatch.setattr(spills, "_RESIDENT_SHARE", 1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("_everything_spills")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings().max_examples // 10)
@given(seed=st.integers(0, 10**6), chips=st.sampled_from([4, 1, 3]))
def test_every_operation(kind, seed, chips):
    example = case(kind, seed)
    assume(max(example.cores) <= 8)
    compare(example.record, machine="wormhole", chips=chips, cores=example.cores, **example.options)


@settings(max_examples=settings().max_examples // 2)
@given(recipes(longest=12, outputs=[2]), st.sampled_from([300, 1000, 4000]), st.data())
def test_random_kernels_in_blocks(recipe, room, data):
    height, width = (1, *recipe.shape)[-2:]
    kernel = recipe.kernel()

    def record(device):
        return device.repeat(2, lambda step, state: kernel(*state, 0.3), recipe.arrays(device))

    cores = data.draw(st.tuples(st.integers(1, min(2, width)), st.integers(1, min(2, height))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Fitter, "with_spilling", lambda _, placement: replace(placement, room=room))
        patch.setattr(spills, "_RESIDENT_SHARE", 1e-5)
        compare(record, machine="wormhole", cores=cores, rounding="stochastic")


@pytest.mark.slow
@pytest.mark.parametrize(("format", "chips"), [("bf16", 1), ("bf16", 4), ("f32", 2)])
def test_a_product_by_blocks_has_the_bits_of_one_that_fits(format, chips):
    a, b = np.random.default_rng(0).normal(size=(2, 701, 150))

    def record(device):
        return [device.array(a) @ device.array(b[:521].T)]

    options = {"machine": "blackhole", "chips": chips, "cores": (3, 2), "format": format}
    compare(record, set=SMALL, **options)
    small, large = emu.Device(set=SMALL, **options), emu.Device(**options)
    assert_same_bits(record(small)[0].gather(), record(large)[0].gather())
    assert small.report().memory.dram_bytes and not large.report().memory.dram_bytes


@pytest.mark.slow
@pytest.mark.parametrize("chips", [1, 2])
def test_coarse_streams_take_the_time_of_whole_ones(monkeypatch, chips):
    monkeypatch.setattr(kernels, "_MOST_PAGES", 0)
    compare(lambda x: heated(x, (2100, 1900)), machine="wormhole", chips=chips, cores=(4, 3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "bytes_per_second"), [("wormhole", 288e9), ("blackhole", 512e9)]
)
def test_a_light_stencil_is_bound_by_the_published_bandwidth(machine, bytes_per_second):
    device = emu.Device(machine, estimate=True, wrap="folded", memory="dram")
    smooth = emu.kernel(lambda t: 0.25 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1]))
    device.repeat(100, lambda step, t: smooth(t), device.random((12_000, 12_000)))
    report = device.report()
    least = 100 * 2 * 4 * 12_000**2 / bytes_per_second
    assert least < report.seconds < 2 * least
    waits = [report.breakdown[cause] for cause in ("dram_wait", "halo_wait")]
    assert sum(waits) > report.cycles / 2 and min(waits) > 0  # Cores near a bank wait for the rest.
    assert "streams from DRAM" in str(report)


def test_a_large_product_keeps_the_matrix_engines_busy():
    flags = "--machine wormhole --shape 8192x8192x8192 --format bf16 --estimate"
    summary = application("gemm", flags)
    peak = 80 * 4096 / 4 * 1e9
    assert summary.memory.dram_bytes and 0.4 * peak < summary.flops / summary.seconds < peak


def test_a_problem_too_large_for_dram_is_refused_and_fits_more_chips():
    flags = "--machine wormhole --nx 20000 --ny 20000 --steps 4 --estimate --optimize off"
    with pytest.raises(emu.DoesNotFitError, match=r"DRAM is [\d,]+\. Use more --chips"):
        application("swe", flags)
    assert application("swe", f"{flags} --chips 2").chips == 2


@pytest.mark.slow
def test_the_engines_agree_when_780_workers_stream():
    def report(engine):
        options = {"chips": 6, "cores": (39, 20), "memory": "dram", "wrap": "folded"}
        device = emu.Device("blackhole", engine=engine, estimate=True, **options)
        heated(device, (6000, 9000), 4)
        return device.report()

    assert report("fast").cycles == pytest.approx(report("cycle").cycles, rel=0.05)
