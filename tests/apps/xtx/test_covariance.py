"""Covariance, components and projection, against NumPy and exact answers."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
from apps import xtx
from support import assert_same_bits
from support.applications import application, saved
from support.engines import assert_figures_agree
from support.processes import launch, one_message


def samples(rows, columns, offset=0.0):
    random = np.random.default_rng([rows, columns])
    return random.normal(size=(rows, columns)) @ random.normal(size=(columns, columns)) + offset


def run(values, flags=""):
    np.save("x.npy", values)
    return application("xtx", f"x.npy --out run --force {flags}")


@settings(max_examples=15)
@given(
    st.integers(2, 60), st.integers(1, 7), st.integers(1, 70), st.integers(1, 8), st.integers(0, 1)
)
def test_any_chunks_and_panels_give_numpys_covariance(rows, columns, chunk, panel, ddof):
    x = samples(rows, columns, 100)
    found = xtx.covariance(emu.Device("host"), x, chunk=chunk, panel=panel, ddof=ddof)
    expected = np.atleast_2d(np.cov(x.T, ddof=ddof))
    np.testing.assert_allclose(found.matrix, expected, atol=1e-12)
    np.testing.assert_array_equal(found.matrix, found.matrix.T)
    np.testing.assert_allclose(found.mean, x.mean(0), rtol=1e-14)
    np.testing.assert_allclose(found.correlation, np.atleast_2d(np.corrcoef(x.T)), atol=1e-9)


@pytest.mark.parametrize("flags", ["--machine host --format f32", "", "--chunk 3"])
def test_a_large_mean_costs_no_digits_in_f32(flags):
    run([[10001, 10000]] * 10 + [[10000, 10001]] * 10, flags)
    np.testing.assert_allclose(saved("run", "eigenvalues"), [10 / 19, 0], atol=2e-7)


def test_a_trend_in_the_rows_costs_none_either():
    x = (np.sort(samples(20_000, 3), axis=0) * 50 + 1e5).astype("f4")
    found = xtx.covariance(emu.Device("host", format="f32"), x, chunk=256)
    np.testing.assert_allclose(found.matrix, np.cov(x.T.astype(float)), rtol=2e-6)


@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_a_null_direction_is_flagged(machine):
    summary = run([(t, 2 * t) for t in range(1, 21)], f"--components 2 --machine {machine}")
    np.testing.assert_allclose(summary.result["eigenvalues"], [175, 0], atol=1e-4)
    assert summary.result["null_components"] == [1] and "Null directions" in str(summary)
    np.testing.assert_allclose(saved("run", "components") * 5**0.5, [[1, 2], [2, -1]], rtol=1e-6)


def test_columns_of_very_different_scales_keep_their_eigenvalues():
    x = samples(200, 3) * [1e8, 1e-3, 1]
    result = run(x, "--machine host").result
    expected = np.linalg.svd((x - x.mean(0))[:, [0, 2, 1]], compute_uv=False) ** 2 / 199
    np.testing.assert_allclose(result["eigenvalues"], expected, rtol=1e-8)
    assert result["null_components"] == []


def test_a_column_that_rounding_blurs_is_named():
    x = np.column_stack([1.7e9 + np.arange(500), 1e4 * samples(500, 1)])
    result = run(x, "--machine host --format f32").result
    assert "blurs" in result["notes"][0] and "column 0." in result["notes"][0]
    assert result["error"]["standardized_max"] > 0.01 > result["error"]["relative_l2"]


@pytest.mark.slow
def test_a_placement_without_colours_enough_is_passed_over():
    assert application("xtx", "--shape 300x3 --method ozaki2 --estimate").cycles > 0


def test_values_are_the_callers_to_change():
    x = samples(20, 3)
    covariance = xtx.covariance(emu.Device("host"), x)
    covariance.matrix[:] = 0
    np.testing.assert_allclose(covariance.matrix, np.cov(x.T))
    with pytest.raises(emu.WaferbenchError, match=r"xtx\.Components"):
        xtx.Projection(covariance)
    x[7, 1] = np.nan
    with pytest.raises(emu.WaferbenchError, match="row 7, column 1"):
        print(xtx.covariance(emu.Device("host"), x).matrix)


def test_a_small_column_is_no_null_direction():
    x = np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e-5]
    assert run(x, "--machine host --format f32").result["null_components"] == []


@pytest.mark.slow
@pytest.mark.parametrize(("ddof", "variance"), [(1, 1), (0, 2 / 3)])
def test_three_rows_on_four_ranks(ddof, variance):
    Path("x.csv").write_text("1\n2\n3\n")
    launch("-m", "apps.xtx", "x.csv", "--ddof", ddof, "--out", "run", ranks=4)
    assert saved("run", "covariance").tolist() == [[variance]]


@pytest.mark.parametrize("standardize", [False, True])
def test_components_and_projection_are_those_of_the_svd(standardize):
    x = samples(90, 6, 5)
    centred = (x - x.mean(0)) / (x.std(0, ddof=1) if standardize else 1)
    _, values, vectors = np.linalg.svd(centred, full_matrices=False)
    vectors *= np.sign(vectors[range(6), np.abs(vectors).argmax(1)])[:, None]
    covariance = xtx.covariance(emu.Device("host"), x, chunk=16, panel=4)
    components = xtx.Components(covariance, 3, standardize)
    projection = xtx.Projection(components)
    np.testing.assert_allclose(components.values, values[:3] ** 2 / 89)
    np.testing.assert_allclose(components.vectors, vectors[:3], atol=1e-12)
    np.testing.assert_allclose(projection.values, centred @ vectors[:3].T, atol=1e-11)


@pytest.mark.parametrize(("machine", "error"), [("host", 5e-16), ("wse2", 2.0**-47)])
def test_ozaki2_gives_f64s_covariance(machine, error):
    x = samples(300, 4, 1e6) * [1, 1e-6, 1e4, 1]
    deviations = x.astype(np.longdouble) - x[0]
    deviations -= deviations.mean(0)
    exact = deviations.T @ deviations / 299
    cores = None if machine == "host" else (4, 4)
    found = xtx.covariance(emu.Device(machine, cores=cores), x, method="ozaki2", chunk=100).matrix
    assert np.abs((found - exact) / np.sqrt(np.outer(np.diag(exact), np.diag(exact)))).max() < error


@pytest.mark.slow
def test_each_method_has_its_error_and_cost():
    summary = run(samples(64, 4), "--compare --cores 4x4 --format f16")
    rows = {each["method"]: each for each in summary.result["comparison"]}
    errors, seconds = zip(
        *(
            (rows[x]["error"]["relative_l2"], rows[x]["seconds"])
            for x in ("native", "f16x3", "ozaki2")
        ),
        strict=True,
    )
    assert 1e-2 > errors[0] > 1e-6 > errors[1] > 1e-14 > errors[2]
    assert seconds[0] < seconds[1] < seconds[2] and "tf32" in rows["tf32x3"]["refused"]


def test_the_engines_and_an_estimate_agree():
    x, reports, arrays = samples(21, 5), [], []
    flags = "--cores 3x3 --chunk 8 --components 2 --target 1 --solver tsqr"
    for engine in ("fast", "cycle"):
        reports.append(run(x, f"{flags} --engine {engine}"))
        arrays.append([saved("run", each) for each in ("covariance", "projection", "coefficients")])
    assert_figures_agree(*reports)
    for pair in zip(*arrays, strict=True):
        assert_same_bits(*pair)
    estimate = run(x, f"{flags} --estimate")
    assert (estimate.cycles, estimate.transfer_seconds) == (
        reports[0].cycles,
        reports[0].transfer_seconds,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--machine host --chunk 9000", "--cores 5x5 --chunk 300 --format f16"]
)
def test_nothing_depends_on_the_ranks(flags):
    np.save("x.npy", samples(9001, 7) / 4)
    flags += " --components 2 --target 0 --solver tsqr --json --force --out run"
    found = []
    for ranks in (1, 3):
        summary = json.loads(launch("-m", "apps.xtx", "x.npy", *flags.split(), ranks=ranks).stdout)
        found.append((summary["cycles"], summary["result"], saved("run", "projection").tolist()))
    assert found[0] == found[1]


def test_a_covariance_that_does_not_fit_goes_in_blocks():
    x = samples(40, 150)
    summary = run(x, "--cores 1x1")
    assert summary.result["panels"] > 1 and summary.result["error"]["relative_l2"] < 1e-6


@pytest.mark.slow
def test_the_talks_smallest_size_is_limited_by_the_host_link():
    summary = application("xtx", "--shape 1e9x1e4 --estimate")
    assert summary.result["limit"] == "host link" and "host link is the limit" in str(summary)
    assert summary.transfer_seconds == pytest.approx(4e13 / 10.3e9, rel=0.02)
    assert summary.flops == pytest.approx(2e17, rel=0.01)


def test_names_reach_the_output_and_labels_are_left_out():
    rows = ["Prices", "", "Date;Town;größe;=B;flat"]
    rows += [f"2024-01-0{n};Ulm;{n},5;{n * n};0,1" for n in range(1, 6)] + ["2024-01-06;Ulm;;1;0,1"]
    Path("x.csv").write_text("\n".join(rows))
    with pytest.raises(emu.WaferbenchError, match=r"line 9.*größe"):
        application("xtx", "x.csv")
    summary = application("xtx", "x.csv --drop-missing --target =b --out run")
    assert all(each in str(summary) for each in ("Date", "Town", "no correlation: flat"))
    with xarray.open_dataset("run/result.h5", engine="netcdf4") as file:
        assert file.covariance.sel(column="größe", other_column="=B") == pytest.approx(15)
        assert file.coefficients.sel(term="größe") == pytest.approx(6)
        assert file.covariance.sel(column="flat", other_column="flat") == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("x.npy --components 4", "1 to 3"),
        ("x.npy --target y", "from 0 to 2"),
        ("x.npy --ddof 5", "needs 6"),
        ("x.npy --shape 5x5", "not both"),
        ("x.npy --target 0 --solver tsqr --panel 2", "one panel"),
        ("--shape 1e13x5", "1e12 rows"),
        ("--shape 100x40000 --machine host", "--estimate"),
        ("x.npy x.npy", "follows no option"),
    ],
)
def test_bad_options_are_refused(flags, message):
    np.save("x.npy", samples(5, 3))
    with pytest.raises(emu.WaferbenchError, match=message):
        application("xtx", flags)
    assert not Path("runs").exists()


def test_a_truncated_file_is_one_message_on_many_ranks():
    np.save("x.npy", samples(500, 3))
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-100])
    assert "cut short" in one_message(launch("-m", "apps.xtx", "x.npy", ranks=2, status=2))
