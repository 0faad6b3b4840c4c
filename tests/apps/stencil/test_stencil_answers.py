"""Stencils against SciPy, exact solutions and the bounds of rounding."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

from support import assert_same_bits
from support.applications import random_file, saved
from support.stencil import result, stencil

MODES = {
    "periodic": {"mode": "wrap"},
    "fixed": {"mode": "constant"},
    "-1.5": {"mode": "constant", "cval": -1.5},
    "reflect": {"mode": "reflect"},
    "outflow": {"mode": "nearest"},
}
NINE = np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6
EIGHTH_ORDER = np.array([-9, 128, -1008, 8064, -14350, 8064, -1008, 128, -9]) / 5040

assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-13)


def along(values, axis, weights, boundary):
    """SciPy has no odd mirror, so that is the periodic one of the array and its negated image."""
    if boundary != "odd":
        return ndimage.correlate1d(values, weights, axis, **MODES[boundary])
    doubled = np.concatenate([values, -np.flip(values, axis)], axis)
    return np.split(along(doubled, axis, weights, "periodic"), 2, axis)[0]


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize(
    ("kernel", "shape"), [("heat", (9,)), ("heat5", (7, 5)), ("heat9", (7, 5)), ("heat", (3, 7, 5))]
)
def test_heat_equals_scipy(kernel, shape, boundary):
    t = random_file("t.npy", shape)
    laplace = partial(ndimage.correlate, weights=NINE) if kernel == "heat9" else ndimage.laplace
    for _ in range(4):
        t = t + 0.15 * laplace(t, **MODES[boundary])
    flags = f"--kernel {kernel} --boundary {boundary} --parameter alpha=0.15"
    assert_close(result(f"--machine host --input t.npy --steps 4 {flags}"), t)


@pytest.mark.parametrize(
    "boundaries", ["periodic,odd,outflow", "reflect,fixed,odd", "odd,-1.5,periodic"]
)
def test_waves_equal_scipy_with_a_boundary_for_each_axis(boundaries):
    previous = u = random_file("u.npy", (3, 10, 9))
    courant = 0.4 * random_file("c.npy", (3, 1, 1))
    np.save("c.npy", courant)
    for _ in range(4):
        laplacian = sum(along(u, n, EIGHTH_ORDER, x) for n, x in enumerate(boundaries.split(",")))
        previous, u = u, 2 * u - previous + courant**2 * laplacian
    inputs = "--input u.npy --input courant=c.npy"
    stencil(f"--machine host --kernel wave25 {inputs} --steps 4 --boundary {boundaries} --out run")
    assert_close(saved("run"), u)
    assert_close(saved("run", "change"), u - previous)


def test_a_users_kernel_with_two_fields_a_coefficient_and_the_step():
    a, k, b = random_file("a.npy", (6, 8)), random_file("k.npy", (8,)), np.full((6, 8), 2.0)
    for step in range(3):
        flux = k * (np.roll(a, -1, 1) - a)
        a = a + 0.1 * (flux - np.roll(flux, 1, 1)) - 0.05 * b
        b = b + 0.1 * (np.vstack([np.full(8, 7.0), b[:-1]]) - b) + 0.001 * step
    stencil(
        "--machine host --kernel kernels.py:react --input a.npy --input b=2 --steps 3 --out run "
        "--input conductivity=k.npy --parameter rate=0.05 --boundary b=fixed=7,periodic"
    )
    assert_close(saved("run"), a)
    assert_close(saved("run", "b"), b)


def mode(shape):
    """One period along every axis, sampled at the cells' centres."""
    return np.prod(np.meshgrid(*(np.sin(2 * np.pi * (np.arange(n) + 0.5) / n) for n in shape)), 0)


@pytest.mark.parametrize(
    ("kernel", "ndim", "alpha", "order"),
    [
        ("heat3", 1, 0.1, 2),
        ("heat5", 2, 0.2, 2),
        ("heat7", 3, 0.1, 2),
        ("heat9", 2, 0.1, 2),
        ("heat9", 2, 1 / 6, 4),  # The errors in time and in space cancel.
    ],
)
def test_heat_converges_at_its_order(kernel, ndim, alpha, order):
    errors = []
    for n in (20, 40):
        np.save("t.npy", start := mode((n,) * ndim))
        steps = n * n // 20
        exact = start * np.exp(-ndim * (2 * np.pi / n) ** 2 * alpha * steps)
        flags = f"--kernel {kernel} --parameter alpha={alpha} --steps {steps} --boundary odd"
        t = result(f"--machine host --input t.npy {flags}")
        errors.append(np.linalg.norm(t - exact) / np.linalg.norm(exact))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.1)


def wave_error(n, courant, steps):
    start, phase = mode((n,) * 3), np.sqrt(3) * 2 * np.pi / n * courant
    np.save("u.npy", start)
    np.save("change.npy", start * (1 - np.cos(phase)))
    flags = f"--input u.npy --input change=change.npy --parameter courant={courant} --steps {steps}"
    u = result(f"--machine host --kernel wave25 {flags}")
    return np.linalg.norm(u - start * np.cos(phase * steps)) / np.linalg.norm(start)


def test_waves_converge_at_second_order_in_time_and_eighth_in_space():
    in_time = wave_error(16, 0.2, 12) / wave_error(16, 0.1, 24)
    in_space = wave_error(12, 12e-5, 2000) / wave_error(24, 24e-5, 2000)
    assert np.log2(in_time) == pytest.approx(2, abs=0.1)
    assert np.log2(in_space) == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(("format", "digits"), [("f32", 24), ("f16", 11), ("bf16", 8)])
def test_the_error_is_reported_and_within_its_bound(format, digits):
    exact, steps = random_file("t.npy", (12, 12)), 3
    for _ in range(steps):
        exact = exact + 0.2 * ndimage.laplace(exact, mode="wrap")
    summary = stencil(f"--input t.npy --steps {steps} --format {format} --cores 2x2 --out run")
    difference, error = saved("run") - exact, summary.result["error"]
    assert error["max"] == pytest.approx(np.abs(difference).max())
    assert error["relative_l2"] == pytest.approx(np.linalg.norm(difference) / np.linalg.norm(exact))
    # A step magnifies no error. For values in [0, 1] it rounds sums below 2, 3, 4 and 4, alpha and
    # a product, all weighted by alpha, and then a value below 1.
    per_step = 0.2 * (2 + 3 + 4 + 4 + 4 + 4) + 1
    assert 2.0 ** -(digits + 2) < error["max"] <= (1 + per_step * steps) * 2.0**-digits


def test_f16_rounds_as_numpy_does():
    t = random_file("t.npy", (8, 8)).astype(np.float16)
    for _ in range(5):
        sides = np.roll(t, 1, 0) + np.roll(t, -1, 0) + np.roll(t, 1, 1) + np.roll(t, -1, 1)
        t = t + np.float16(0.2) * (sides - 4 * t)
    assert_same_bits(result("--input t.npy --steps 5 --format f16 --cores 2x2"), t)
