"""Fit, time and energy, as the report gives them."""

import re

import numpy as np
import pytest

import emu
from emu.targets.timer import clock


@emu.kernel
def smooth(t):
    return 0.25 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1])


def report(shape=(32, 32), steps=10, boundary="periodic", estimate=True, **options):
    device = emu.Device(estimate=estimate, **options)
    device.repeat(steps, lambda step, t: smooth(t), device.zeros(shape, boundary=boundary))
    return device.report()


def test_an_estimate_gives_the_figures_of_the_run():
    estimate, run = report(), report(estimate=False)
    for name in ("cores", "cycles", "link_words", "joules", "bytes_per_core", "breakdown", "flops"):
        assert getattr(estimate, name) == getattr(run, name)
    assert sum(run.breakdown.values()) == run.cycles
    assert run.flops == 4 * 32 * 32 * 10


def test_an_estimate_has_no_values():
    with pytest.raises(emu.WaferbenchError, match="estimate computes no values"):
        emu.Device(estimate=True).zeros(3).gather()


@pytest.mark.parametrize(
    ("boundary", "wrap", "hops"), [(0.0, "long", 7), ("periodic", "long", 14), (0.0, "folded", 13)]
)
def test_link_words_by_counting(boundary, wrap, hops):
    """Along each of 16 lines of 8 cores, 4 words go each way."""
    summary = report(cores=(8, 8), boundary=boundary, wrap=wrap)
    assert summary.link_words == 10 * 16 * 2 * 4 * hops


def test_the_long_route_costs_its_hops_and_the_folded_ring_does_not():
    def cycles(wrap, hop):
        options = {"cores": (64, 1), "wrap": wrap, "set": {"hop_cycles": hop}}
        return report((1, 64), 1000, **options).cycles / 1000

    assert cycles("long", 200) - cycles("long", 100) == pytest.approx(6300, rel=0.01)
    assert cycles("folded", 200) - cycles("folded", 100) == pytest.approx(200, rel=0.01)


@pytest.mark.parametrize("wrap", ["long", "folded"])
def test_skipping_a_loop_gives_the_cycles_of_running_it(wrap, monkeypatch):
    options = {"shape": (50, 75), "steps": 400, "cores": (30, 20), "wrap": wrap}
    skipped = report(**options).cycles
    for name in ("_skip_by_passes", "_skip_by_batches"):
        monkeypatch.setattr(clock._Clock, name, lambda *arguments: 0)
    assert skipped == pytest.approx(report(**options).cycles, rel=0.005)


def test_the_chosen_placement_beats_others():
    chosen = report((48, 48)).cycles
    assert all(chosen <= report((48, 48), cores=(n, n)).cycles for n in (4, 12, 16, 24, 48))


def test_a_refusal_names_the_largest_grid_that_fits():
    with pytest.raises(emu.DoesNotFitError) as refusal:
        report((2000, 2000), cores=(4, 4))
    nx, ny = map(int, re.findall(r"n[xy] = (\d+)", str(refusal.value)))
    assert report((ny, nx), cores=(4, 4)).bytes_per_core <= 49152
    for larger in ((ny + 1, nx), (ny, nx + 1)):
        with pytest.raises(emu.DoesNotFitError):
            report(larger, cores=(4, 4))


def test_dead_arrays_give_their_memory_back():
    def data_bytes(kernels):
        device = emu.Device(cores=(2, 2), estimate=True)
        t = device.zeros((40, 40))
        for _ in range(kernels):
            t = smooth(t)
        return device.report().memory.data_bytes

    assert data_bytes(20) == data_bytes(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "f64"}, "It has f32, f16, bf16, cb16; --machine host"),
        ({"cores": (751, 4)}, "offers 750x994"),
        ({"cores": (33, 4)}, "at most 32x32"),
        ({"cores": (8, 8), "set": {"colours": 6}}, "3 colours that are free"),
        ({"cores": (8, 8), "set": {"microthreads": 3}}, "2 microthreads that host"),
        ({"cores": (8, 8), "set": {"input_queue_words": "4,4"}}, "1 input queues that"),
        ({"set": {"hop_cycle": 2}}, "Did you mean 'hop_cycles'"),
        ({"set": {"hop_cycles": 0}}, "--set hop_cycles is '0'"),
    ],
)
def test_what_the_machine_lacks_is_refused(options, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        report(**options)


def test_a_slower_placement_is_taken_if_the_fastest_lack_colours():
    values = np.arange(64 * 64.0).reshape(64, 64) % 7

    def summed(**options):
        device = emu.Device("wse2", **options)
        assert float(device.sum(device.array(values), algorithm="tree")) == values.sum()
        return device.report()

    fastest = summed()
    with pytest.raises(emu.WaferbenchError, match="colours"):
        summed(cores=fastest.cores, set={"colours": 8})
    assert summed(set={"colours": 8}).cycles > fastest.cycles


def test_the_host_has_no_machine_figures():
    summary = report(machine="host")
    assert (summary.cores, summary.cycles, summary.joules) == (None, None, None)
