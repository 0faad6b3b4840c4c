"""Regression, against NumPy, exact polynomials and NIST's certified values."""

import csv

import numpy as np
import pytest

import emu
from apps import xtx
from support import outside_data
from support.applications import application, saved


def digits(found, certified):
    return -np.log10(np.abs(found / certified - 1).max() + 1e-17)


def nist(name, degree):
    """Saved as x.npy, with y first. It returns the certified estimates and their deviations."""
    y, *others = np.loadtxt(outside_data(f"nist/{name}.dat"), skiprows=60).T
    predictors = [others[0] ** n for n in range(1, degree + 1)] if degree else others
    np.save("x.npy", np.column_stack([y, *predictors]))
    with outside_data("nist/certified.csv").open() as file:
        rows = [each for each in csv.DictReader(file) if each["dataset"] == name]
    return np.array([[float(each["estimate"]), float(each["std_dev"])] for each in rows]).T


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--machine host", "--machine host --chunk 7", "--format f32x2"])
@pytest.mark.parametrize(
    ("name", "degree", "wanted"),
    [("Norris", 0, 10), ("Longley", 0, 10), ("Wampler1", 5, 8), ("Filip", 10, 6)],
)
def test_the_stable_path_meets_nist(name, degree, wanted, flags):
    estimates, deviations = nist(name, degree)
    application("xtx", f"x.npy --target 0 --solver tsqr --out run {flags}")
    lost = 1.5 * ("f32x2" in flags)  # It has 5 bits fewer than f64.
    assert digits(saved("run", "coefficients"), estimates) >= wanted - lost
    if deviations.all():
        assert digits(saved("run", "standard_errors"), deviations) >= wanted - lost


@pytest.mark.parametrize("solver", ["normal", "tsqr"])
@pytest.mark.parametrize(("machine", "error"), [("host", 1e-12), ("wse2", 1e-4)])
def test_a_fit_is_numpys(solver, machine, error):
    x = np.random.default_rng(0).normal(3, 1, (100, 4))
    x[:, 2] += x[:, 0] - 2 * x[:, 3]
    design = np.column_stack([np.ones(100), x[:, [0, 1, 3]]])
    expected, (squares,), *_ = np.linalg.lstsq(design, x[:, 2])
    fit = xtx.Regression(xtx.covariance(emu.Device(machine), x, chunk=32), 2, solver).fit
    np.testing.assert_allclose(fit.coefficients, expected, atol=error)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 96)
    np.testing.assert_allclose(fit.standard_errors, errors, atol=error)
    assert fit.r_squared == pytest.approx(1 - squares / (100 * x[:, 2].var()), abs=error)
    assert fit.warning is None


def test_the_normal_equations_warn_where_qr_holds(capsys):
    powers = np.linspace(1, 2, 50)[:, None] ** np.arange(1, 5)
    np.save("x.npy", np.column_stack([1 + powers.sum(1), powers]))
    flags = "x.npy --target 0 --machine host"
    normal = application("xtx", f"{flags} --format f32").result
    assert "--solver tsqr" in normal["warning"] and "ill-conditioned" in capsys.readouterr().err
    stable = application("xtx", f"{flags} --format f32 --solver tsqr").result
    assert digits(normal["coefficients"], 1) < 1 < 2 < digits(stable["coefficients"], 1)
    assert application("xtx", f"{flags} --solver tsqr").result["warning"] is None


@pytest.mark.parametrize("solver", ["normal", "tsqr"])
def test_dependent_predictors_share_the_slope(solver):
    t = np.arange(10.0)
    covariance = xtx.covariance(emu.Device("host"), np.column_stack([t, t, 0 * t + 3, 1 + 4 * t]))
    with pytest.warns(xtx.ConditionWarning, match="singular"):
        fit = xtx.Regression(covariance, -1, solver).fit
    np.testing.assert_allclose(fit.coefficients, [1, 2, 2, 0], atol=1e-9)


def test_a_residual_that_rounding_hides_gives_no_standard_errors():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    covariance = xtx.covariance(emu.Device("host", format="f32"), np.c_[x, 2 * x + 1e-4 * noise])
    normal, stable = (xtx.Regression(covariance, 1, each).fit for each in ("normal", "tsqr"))
    assert np.isnan(normal.standard_errors).all() and normal.warning is None
    np.testing.assert_allclose(stable.standard_errors, 1e-4 / 20, rtol=0.1)
