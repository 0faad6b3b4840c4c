"""Groq's published figures, from the machine file; and the compiler's report."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import emu
from emu.machines.catalogue import load_machine
from emu.targets.common.family import family_of
from emu.targets.lpu.family import LpuFamily
from emu.targets.lpu.report import throughput
from support.applications import application
from support.swe import swe

GROQ = load_machine("groq")
CHIP = family_of(GROQ, 1).chip


def test_the_peaks():
    found = {peak.name: peak.value for peak in LpuFamily.peaks(GROQ, emulated=False)}
    assert found["SRAM capacity"] == 220 * 2**20
    assert round(found["MXM, int8"] / 1e12) == 737
    assert found["SRAM"] / 2**30 == pytest.approx(47206.878662, abs=1e-6)


def test_the_talks_latency_and_throughput():
    rates = throughput(CHIP, 77636, 320, 320)
    assert f"{1e3 / rates.ignoring_io:.6f}" == "0.086262"
    assert f"{rates.ignoring_io:.6f}" == f"{rates.overlapped_io:.6f}" == "11592.560153"
    assert f"{rates.serialised_io:.6f}" == "11589.253097"


@pytest.mark.parametrize(
    ("cycles", "batch", "chips", "inferences"),
    [
        (109219, 2, 1, 131818),
        (538954, 8, 1, 106864),
        (72355, 1, 1, 99478),
        (300782, 4, 1, 95739),
        (101807, 2, 2, 70706),
        (505452, 8, 2, 56973),
        (70019, 1, 2, 51398),
    ],
)
def test_the_talks_inferences_per_second(cycles, batch, chips, inferences):
    """The sizes of the transfers are inferred: 90 bytes a sample in, and one vector out."""
    rate = throughput(CHIP, cycles, 90 * batch, 320).serialised_io
    assert int(8 / chips * batch * rate) == inferences


@pytest.mark.parametrize(("chips", "diameter"), [(8, 1), (72, 3), (264, 3), (720, 5)])
def test_the_networks_have_the_published_diameters(chips, diameter):
    system = family_of(GROQ, chips).system
    joined = np.zeros((chips, chips))
    for chip, others in enumerate(system.neighbours):
        joined[chip, others] = 1
    assert joined.sum(axis=1).max() <= 11
    assert shortest_path(joined, unweighted=True).max() <= diameter


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1376, 2500, 3500])
def test_a_large_product_keeps_the_mxm_busy(columns):
    flags = f"--machine groq --format f16 --shape 2304x4096x{columns} --estimate"
    summary = application("gemm", flags)
    busy = summary.compiler.uses["MXM"].mean
    assert busy >= 0.8
    assert busy >= summary.flops / summary.seconds / 184.32e12 >= 0.7


def test_the_largest_qubo_nearly_fills_a_chip():
    summary = application("qubo", "--machine groq --format f16 --largest")
    assert 0.95 < 2 * summary.result["variables"] ** 2 / CHIP.memory_bytes <= 1


def test_single_vectors_beat_whole_tensors():
    standard, high = (
        swe(f"--machine groq --estimate --optimize off --set effort={x}")
        for x in ("standard", "high")
    )
    assert high.cycles < 0.8 * standard.cycles


def test_high_effort_is_no_worse_when_optimised():
    standard, high = (
        swe(f"--machine groq --estimate --set effort={x}") for x in ("standard", "high")
    )
    assert high.cycles <= standard.cycles


def test_a_power_cap_is_kept_at_a_reported_cost():
    flags = "--machine groq --format f16 --shape 1000x1000x1280 --estimate"
    free, capped = (application("gemm", f"{flags} --set power_cap_watts={x}") for x in (0, 150))
    assert capped.compiler.peak_watts <= 150 < free.compiler.peak_watts
    assert capped.compiler.uncapped_cycles == free.cycles < capped.cycles
    assert f"costs {capped.cycles - free.cycles:,} cycles" in " ".join(str(capped).split())


def test_the_report_adds_up_and_says_what_it_rests_on():
    summary = swe("--machine groq --estimate --steps 1000")
    figures = summary.compiler
    assert np.mean(figures.watts) * summary.seconds == pytest.approx(summary.joules, rel=1e-3)
    assert max(figures.watts) <= figures.peak_watts
    assert all(
        0 <= x.mean <= x.peak <= 1 and x.peak_cycle < summary.cycles for x in figures.uses.values()
    )
    assert figures.executions_per_second.ignoring_io == pytest.approx(1 / summary.seconds)
    assert "Specification-based" in summary.validation
    assumed = [key for key, item in GROQ.parameters if item.status == "assumed"]
    assert all(key in " ".join(summary.assumptions) for key in assumed)


def layers(*shapes):
    weights = [np.random.default_rng(0).normal(size=shape) / 8 for shape in shapes]
    return weights, [lambda device, x, w=w: device.matmul(x, device.array(w)) for w in weights]


def test_a_chain_chooses_by_estimate_and_computes_either_way():
    weights, stages = layers((40, 300), (300, 40))
    chain = emu.Chain(stages, (16, 40), machine="groqnode", chips=2, format="f16")
    within, pipeline = chain.partitions()
    assert chain.best() == pipeline and pipeline.interval_seconds < within.interval_seconds
    assert chain.best("latency") == within
    x = np.random.default_rng(1).normal(size=(16, 40))
    for partition in (within, pipeline):
        np.testing.assert_allclose(chain.run(x, partition), x @ weights[0] @ weights[1], atol=0.01)


def test_a_chain_whose_work_is_in_one_stage_is_cut_within_it():
    @emu.kernel
    def heavy(x):
        return emu.tanh(emu.exp(emu.sin(x)))

    stages = [lambda device, x: heavy(x), lambda device, x: x + 1]
    assert str(emu.Chain(stages, (600, 600), machine="groq", chips=2).best()) == "within operations"


def test_a_pipeline_draws_the_random_numbers_that_one_device_does():
    stages = [lambda device, x: device.random((2, 2)), lambda device, x: x - device.random((2, 2))]
    chain = emu.Chain(stages, (2, 2), machine="groqnode", chips=2)
    within, pipeline = (chain.run(np.zeros((2, 2)), partition) for partition in chain.partitions())
    assert within.all() and (within == pipeline).all()


@pytest.mark.parametrize(("stages", "shape"), [(abs, (2, 2)), ([lambda x: x], (2, 2)), ([], 4)])
def test_a_chain_refuses_what_is_no_list_of_stages(stages, shape):
    with pytest.raises(emu.WaferbenchError, match="list of 1 to 16 stages"):
        emu.Chain(stages, shape, machine="groq")
