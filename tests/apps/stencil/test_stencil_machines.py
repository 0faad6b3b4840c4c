"""One answer on every placement, engine and number of ranks, and one plan for every caller."""

import json
import re

import numpy as np
import pytest

import emu
from apps.stencil import record
from support import assert_same_bits
from support.applications import random_file, saved
from support.processes import launch, one_message
from support.stencil import stencil

# In the first three, halos are wider than tiles.
CASES = [
    "--kernel wave25 --shape 6x5x5 --cores 5x5 --boundary fixed",
    "--kernel wave25 --shape 3x7x5 --cores 2x3 --boundary periodic,odd,outflow --format f16",
    "--kernel kernels.py:far --shape 10x10 --cores 5x4 --boundary reflect,periodic",
    "--kernel kernels.py:react --shape 9x8 --cores 3x3 --boundary 2 --format bf16",
    "--kernel heat9 --shape 8x8 --cores 4x4",
    "--kernel heat --shape 23 --cores 5x1 --boundary outflow",
]


@pytest.mark.parametrize("case", CASES)
def test_the_engines_agree_with_each_other_and_with_the_host(case):
    fast, cycle = (
        stencil(f"{case} --steps 3 --no-reference --engine {engine} --out {engine}")
        for engine in ("fast", "cycle")
    )
    on_host = re.sub(r"--cores \S+", "", case)
    stencil(f"{on_host} --steps 3 --no-reference --machine host --format {fast.format} --out host")
    assert_same_bits(saved("cycle"), saved("host"))
    assert_same_bits(saved("fast"), saved("host"))
    assert fast.link_words == cycle.link_words > 0
    assert fast.cycles == pytest.approx(cycle.cycles, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "ranks"), [((10, 10), 8), ((37, 23), 3)])
def test_ranks_do_not_matter(shape, ranks):
    t = random_file("t.npy", shape)
    flags = "--kernel kernels.py:far --input t.npy --steps 1 --cores 5x5"
    alone = json.loads(stencil(f"{flags} --out alone").to_json())
    done = launch("-m", "apps.stencil", *flags.split(), "--out", "many", "--json", ranks=ranks)
    many = json.loads(done.stdout)
    assert (many["cycles"], many["result"]) == (alone["cycles"], alone["result"])
    assert_same_bits(saved("many"), saved("alone"))
    exact = sum(np.roll(t, shift, (0, 1)) for shift in [(-4, 0), (4, -1), (0, -4), (2, 4)]) / 4
    np.testing.assert_allclose(saved("many"), exact, rtol=2**-21)


def test_ranks_give_one_message_for_a_missing_value():
    np.save("t.npy", np.where(np.eye(6)[::-1], np.nan, 1))
    done = launch("-m", "apps.stencil", "--input", "t.npy", ranks=2, status=2)
    assert "index [0, 5]" in one_message(done)


def test_an_estimate_and_a_recording_have_the_runs_figures():
    flags = "--kernel wave25 --shape 20x6x6 --steps 7 --boundary fixed --cores 6x6"
    real, estimate = stencil(flags), stencil(f"{flags} --estimate")
    device = emu.Device(cores=(6, 6), estimate=True)
    record(device, kernel="wave25", shape=(20, 6, 6), steps=7, boundary="fixed")
    for other in (estimate, device.report()):
        for key in ("cycles", "bytes_per_core", "link_words", "transfer_seconds"):
            assert getattr(other, key) == getattr(real, key), key
    assert real.flops == 51 * 20 * 6 * 6 * 7
    assert estimate.result["error"] is None


def test_an_estimate_needs_no_memory_for_data():
    summary = stencil("--machine host --shape 10000x10000x10000 --steps 10 --estimate")
    assert summary.flops == 9 * 10**13
