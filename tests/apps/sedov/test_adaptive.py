"""Runs with --levels, against the exact solutions and against one another."""

import json

import numpy as np
import pytest

import emu
from support import assert_same_bits
from support.applications import application
from support.euler import exact_sod, last
from support.processes import launch

TUBE = "--case sod --nx 48 --ny 8 --levels 2"
FIELDS = ("density", "u", "v", "pressure", "level")


def drift(result):
    return abs(result["mass"]["drift"]) + abs(result["energy"]["drift"])


def assert_same_fields(folder, other):
    for name in FIELDS:
        assert_same_bits(last(folder, name), last(other, name))


@pytest.mark.slow
def test_the_blast_conserves_and_follows_the_similarity_law_on_under_half_the_cells():
    result = application("sedov", "--levels 6 --machine host --out run").result
    assert result["shock_radius"] == pytest.approx(0.2245, rel=0.02)
    assert result["energy"]["first"] == pytest.approx(1, rel=1e-4)
    assert drift(result) < 1e-14 and result["regrids"] > 20
    cells, level, density = result["cells"], last("run", "level"), last("run", "density")
    assert (4.0 ** (level - 5)).sum() <= cells["most"] <= cells["held"] < 256**2 / 2
    assert (level[density > 1.5] == 5).all()
    np.testing.assert_allclose(density, density.T, rtol=1e-9)


@pytest.mark.slow
def test_sods_waves_cross_levels_and_meet_the_exact_solution():
    flags = "--case sod --ny 16 --machine host"
    result = application("sedov", f"{flags} --nx 192 --levels 3 --out adaptive").result
    application("sedov", f"{flags} --nx 96 --out uniform")
    errors = [
        abs(last(folder, "density") - exact_sod((np.arange(n) + 0.5) / n, 0.175)[0]).mean()
        for folder, n in (("adaptive", 192), ("uniform", 96))
    ]
    assert errors[0] < errors[1] < 0.01
    assert result["time"] == 0.175 and drift(result) < 1e-13
    level, u = last("adaptive", "level"), last("adaptive", "u")
    assert (u[:, 1:][np.diff(level) != 0] > 0.5).any()


@pytest.mark.slow
def test_no_bit_depends_on_the_ranks_or_on_a_stack_that_had_to_grow():
    flags = f"{TUBE} --machine host --no-reference"
    roomy = application("sedov", f"{flags} --out roomy").result
    done = launch("-m", "apps.sedov", *f"{flags} --blocks 1 --out grown --json".split(), ranks=2)
    grown = json.loads(done.stdout)["result"]
    assert_same_fields("grown", "roomy")
    first_cells = 16 * 8 + 2 * 8 * 4  # Of three coarse blocks, the middle one is split.
    assert grown["cells"]["most"] > first_cells and grown["cells"] == roomy["cells"]


@pytest.mark.slow
def test_the_cutoff_reduces_the_blocks_of_coarse_levels():
    flags = f"{TUBE} --machine host --format e11m10"
    results = [application("sedov", f"{flags} --cutoff {n} --out on{n}").result for n in range(3)]
    shares, errors = ([result[key] for result in results] for key in ("reduced_share", "l1_error"))
    assert 1 == shares[0] > shares[1] > shares[2] == 0
    assert errors[0] > errors[1] > errors[2] == 0


@pytest.mark.slow
def test_a_wafer_has_the_hosts_bits_and_a_run_file_repeats_the_mesh():
    flags = f"{TUBE} --cutoff 1 --reduced bf16 --format f32 --no-reference"
    wafer = application("sedov", f"{flags} --cores 12x12 --out wafer")
    application("sedov", f"{flags} --machine host --out host")
    application("sedov", "--config host/run.toml --out again")
    for folder in ("wafer", "again"):
        assert_same_fields(folder, "host")
    assert wafer.cycles and wafer.result["regrids"] and 0 < wafer.result["reduced_share"] < 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--levels 4 --nx 100", "multiple of 16.*Use --nx 112"),
        ("--levels 6 --ny 64", "at least 128"),
        ("--levels 2 --cutoff 3 --format bf16", "more than the 2 levels"),
        ("--cutoff 7 --format bf16", "more than the 6 grades"),
        ("--blocks 40", "Give --levels"),
    ],
)
def test_a_mesh_that_cannot_be_is_refused(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        application("sedov", flags)
