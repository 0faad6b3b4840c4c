"""The application's fields, against NCAR's program and a NumPy transcription."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import precision
from emu.runtime.experiment import Experiment
from support import assert_same_bits, numpy_swe, outside_data
from support.processes import launch
from support.swe import final_state, last_record, random_state, swe, write_state

FORMS = ["classic", "scaled", "compensated"]
NCAR_RUNS = [(48, 32, 200), (64, 64, 4000)]

# The largest errors in u and p at 48 x 32 after 200 steps, from a NumPy trial of each form.
EXPECTED_ERRORS = {
    ("f32", "classic"): (1.3e-4, 3.9e-2),
    ("f32", "scaled"): (8.8e-7, 1.5e-4),
    ("f32", "compensated"): (2.1e-8, 5.9e-6),
    ("f16", "scaled"): (6.4e-3, 0.81),
    ("f16", "compensated"): (1.5e-4, 5.2e-2),
    ("bf16", "classic"): (9.3e-2, 81),
    ("bf16", "scaled"): (5.0e-2, 6.9),
    ("bf16", "compensated"): (1.6e-3, 0.40),
}


def assert_matches(state, path):
    with np.load(path) as reference:
        for values, name, tolerance in zip(state, "uvp", (1e-11, 1e-11, 1e-8), strict=True):
            np.testing.assert_allclose(values, reference[name], rtol=0, atol=tolerance)


def ncar(nx, ny, steps):
    return outside_data(f"swe/swm_{nx}x{ny}_{steps}.npz")


def in_f64(nx, ny, steps, form):
    return final_state(f"--machine host --nx {nx} --ny {ny} --steps {steps} --form {form}")


@pytest.mark.parametrize(("nx", "ny", "steps"), NCAR_RUNS)
def test_the_transcription_matches_ncar(nx, ny, steps):
    path = ncar(nx, ny, steps)
    assert_matches(numpy_swe.classic(numpy_swe.initial_state(nx, ny), steps), path)


@pytest.mark.parametrize(("nx", "ny", "steps"), numpy_swe.REFERENCES)
def test_the_references_come_from_the_transcription(nx, ny, steps):
    state = numpy_swe.classic(numpy_swe.initial_state(nx, ny), steps)
    assert_matches(state, numpy_swe.reference_path(nx, ny, steps))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", NCAR_RUNS)
def test_f64_matches_ncar(size, form):
    path = ncar(*size)
    assert_matches(in_f64(*size, form), path)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", numpy_swe.REFERENCES)
def test_f64_matches_the_references(size, form):
    assert_matches(in_f64(*size, form), numpy_swe.reference_path(*size))


@pytest.mark.slow
@pytest.mark.parametrize(("format", "form"), EXPECTED_ERRORS)
def test_errors_in_lower_formats(format, form):
    summary = swe(f"--nx 48 --ny 32 --steps 200 --cores 4x4 --format {format} --form {form}")
    errors = [summary.result["errors"][name]["error"] for name in "up"]
    ratios = np.divide(errors, EXPECTED_ERRORS[format, form])
    assert ((ratios > 0.5) & (ratios < 2)).all(), ratios


def test_classic_f32_equals_numpy_bit_for_bit():
    expected = numpy_swe.classic(numpy_swe.initial_state(48, 32), 200, np.float32)
    flags = "--nx 48 --ny 32 --steps 200 --cores 5x3 --form classic"
    assert_same_bits(final_state(flags), expected)


def test_scaled_f16_equals_numpy_bit_for_bit():
    expected = numpy_swe.scaled(numpy_swe.initial_state(48, 32), 200, np.float16)
    flags = "--nx 48 --ny 32 --steps 200 --cores 5x3 --form scaled --format f16"
    assert_same_bits(final_state(flags), expected)


def test_a_rolled_start_gives_a_rolled_result():
    state = random_state(7, 5)
    write_state("plain.nc", state)
    write_state("rolled.nc", np.roll(state, (2, 3), (1, 2)))
    flags = "--steps 20 --form classic"
    plain, rolled = (final_state(f"--init {name}.nc {flags}") for name in ("plain", "rolled"))
    assert_same_bits(plain, numpy_swe.classic(state, 20, np.float32))
    assert_same_bits(rolled, np.roll(plain, (2, 3), (1, 2)))


def test_the_forms_agree_on_oblong_cells():
    flags = "--machine host --nx 24 --ny 40 --dy 6e4 --case vortices --steps 100 --form"
    classic, scaled, compensated = (final_state(f"{flags} {form}") for form in FORMS)
    np.testing.assert_allclose([scaled, compensated], [classic] * 2, rtol=0, atol=1e-8)


def test_the_vortices_keep_their_amplitude_on_any_grid_and_their_invariants():
    results = [
        swe(f"--machine host --case vortices --form scaled --nx {n} --ny {n} --steps 100").result
        for n in (128, 256)
    ]
    signals = [result["errors"]["p"]["signal"] for result in results]
    assert signals[0] == pytest.approx(signals[1], rel=0.2)
    assert abs(results[0]["mass"]["drift"]) < 1e-14
    assert abs(results[0]["enstrophy"]["drift"]) < 1e-4
    assert abs(results[0]["energy"]["drift"]) < 1e-2


@pytest.mark.parametrize(
    ("flags", "policy", "form"),
    [
        ("", "", "scaled"),
        ("--machine grayskull", "", "scaled"),
        ("--machine host --format f32x2", "", "scaled"),
        ("--machine host", "", "classic"),
        ("--machine host --format e11m52", "", "classic"),
        ("--machine host --format e11m40", "", "scaled"),
        ("--machine host", 'rounding = "up"', "classic"),
        ("--machine host", 'format = "f32"', "scaled"),
        ("--machine host", 'format = "f32"\nstorage = "f64"', "scaled"),
        ("--machine host", '[functions]\n_changes = "f32"', "scaled"),
        ("--machine host --form compensated", "", "compensated"),
    ],
)
def test_the_default_form_is_classic_only_in_f64_and_is_recorded(flags, policy, form):
    Path("policy.toml").write_text(policy)
    flags += " --policy policy.toml" if policy else ""
    summary = swe(f"--nx 8 --ny 8 --steps 2 --estimate --out run {flags}")
    assert summary.result["form"] == tomllib.loads(Path("run/run.toml").read_text())["form"] == form


def test_all_trials_of_a_search_have_one_form():
    with Experiment({"machine": "host"}, precision.Policy("f64")).running():
        assert swe("--nx 8 --ny 8 --steps 2 --estimate").result["form"] == "scaled"


@pytest.mark.slow
def test_the_main_job_is_right_to_a_hundredth_of_each_signal():
    summary = json.loads(launch("-m", "apps.swe", "--json", "--out", "run", ranks=8).stdout)
    assert (summary["machine"], summary["format"], summary["ranks"]) == ("wse2", "f32", 8)
    assert summary["error"] < 0.01 and summary["result"]["lost"] == []
    expected = numpy_swe.classic(numpy_swe.initial_state(256, 256), 4000)
    for found, field in zip(last_record("run"), expected, strict=True):
        assert abs(found - field).max() < 0.01 * abs(field - field.mean()).max()


def test_the_talks_case_loses_the_pressure_signal_and_says_so():
    summary = swe("--form classic")
    pressure = summary.result["errors"]["p"]
    assert (summary.machine, summary.format, summary.cores) == ("wse2", "f32", (128, 128))
    assert (pressure["error"], pressure["signal"]) == pytest.approx((0.19, 0.03), rel=0.05)
    assert summary.result["ideal_flops_per_second"] == pytest.approx(13.1e12, rel=0.001)
    assert summary.flops == 256 * 256 * 65 * 4000
    assert "f32 loses the pressure signal. Use --form scaled." in str(summary)
