"""The Euler equations, against the exact solutions."""

import numpy as np
import pytest

import emu
from support import assert_same_bits
from support.applications import application
from support.euler import exact_sod, last


def test_sod_converges_to_the_exact_riemann_solution():
    errors = []
    for n in (100, 400):
        result = application(
            "sedov", f"--case sod --nx {n} --ny 2 --machine host --out on{n}"
        ).result
        exact = exact_sod((np.arange(n) + 0.5) / n, 0.175)
        fields = zip(("density", "u", "pressure"), exact, strict=True)
        errors.append([abs(last(f"on{n}", name) - values).mean() for name, values in fields])
        assert result["time"] == 0.175
        assert abs(result["mass"]["drift"]) + abs(result["energy"]["drift"]) < 1e-13
    assert (np.array(errors[1]) < [0.002, 0.003, 0.0012]).all()
    assert (np.divide(*errors) > 2.8).all()


def test_the_blast_follows_the_similarity_law_and_conserves():
    result = application("sedov", "--machine host --out run").result
    assert result["shock_radius"] == pytest.approx(0.2245, rel=0.03)
    assert result["energy"]["first"] == pytest.approx(1, rel=1e-4)
    assert abs(result["mass"]["drift"]) + abs(result["energy"]["drift"]) < 1e-13
    density = last("run", "density")
    np.testing.assert_allclose(density, density.T, rtol=1e-9)
    estimate = application("sedov", "--machine host --estimate").result
    assert estimate["steps"] == pytest.approx(result["steps"], rel=0.05)


@pytest.mark.slow
def test_a_higher_cutoff_reduces_fewer_blocks_and_errs_less():
    flags = "--nx 64 --ny 64 --machine host --format e11m7"
    results = [application("sedov", f"{flags} --cutoff {n}").result for n in (0, 1, 3, 6)]
    shares, errors = ([each[key] for each in results] for key in ("reduced_share", "l1_error"))
    assert 1 == shares[0] > shares[1] > shares[2] > shares[3] == 0
    assert errors[0] > errors[1] > errors[2] > errors[3] == 0


@pytest.mark.slow
def test_a_wafer_has_the_hosts_bits_and_a_run_file_repeats_the_cutoff():
    flags = "--nx 16 --ny 8 --case sod --cutoff 1 --no-reference"
    application("sedov", f"{flags} --format bf16 --cores 4x2 --engine cycle --out wafer")
    application("sedov", f"{flags} --format f32 --reduced bf16 --machine host --out host")
    application("sedov", "--config wafer/run.toml --engine fast --out again")
    for folder in ("wafer", "again"):
        assert_same_bits(last(folder, "density"), last("host", "density"))


def test_a_cutoff_needs_a_format():
    with pytest.raises(emu.WaferbenchError, match="Give both"):
        application("sedov", "--cutoff 2")
