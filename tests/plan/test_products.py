"""Products in the machine's order and format, and their application."""

import numpy as np
import pytest

import emu
import precision
from support import assert_same_bits
from support.applications import application, random_file, saved


def test_a_long_sum_in_f16_stalls_as_it_did_on_a_cs3():
    """Wang's logs give a mean of 1558.0; exact sums give 1980, and truncated ones 893."""
    flags = "--machine wse3 --format f16 --shape 180x7920x180 --cores 90x90 --algorithm cannon"
    summary = application("gemm", f"{flags} --no-reference")
    assert summary.result["mean"] == pytest.approx(1558, rel=0.002)


def test_summa_is_one_chain_of_fused_multiply_adds():
    a, b = (random_file(*spec).astype("f2") for spec in (("a", (7, 50)), ("b", (50, 9))))
    expected = np.zeros((7, 9), "f2")
    for column, row in zip(a.T.astype("f8"), b.astype("f8"), strict=True):
        expected = (expected + np.outer(column, row)).astype("f2")  # Exact until the cast.
    device = emu.Device(format="f16", cores=(3, 2))
    assert_same_bits((device.array(a) @ device.array(b)).gather(), expected)


@pytest.mark.parametrize("algorithm", ["summa", "cannon"])
@pytest.mark.parametrize(
    ("format", "accumulate", "unit"),
    [("f16", "f16", 2**-11), ("bf16", "bf16", 2**-8), ("f16", "f32", 2**-24)],
)
def test_errors_are_within_the_bound_of_an_inner_product(algorithm, format, accumulate, unit):
    a, b = (precision.round(random_file(name, (37, 37)) - 0.5, format) for name in "ab")
    device = emu.Device(format=format, cores=(4, 4))
    how = {"algorithm": algorithm, "accumulate": accumulate}
    product = device.matmul(device.array(a), device.array(b), **how).gather()
    error = np.max(abs(product - a @ b) / (abs(a) @ abs(b)))
    assert unit / 4 < error < 37 * unit / (1 - 37 * unit)


@pytest.mark.parametrize(
    "shapes", [((9, 1100), (1100, 5)), ((9, 7), (7,)), ((7,), (7, 3)), ((7,), (7,))]
)
@pytest.mark.parametrize(("machine", "tolerance"), [("host", 1e-14), ("wse2", 1e-5)])
def test_the_application_multiplies_files(shapes, machine, tolerance):
    a, b = map(random_file, "ab", shapes)
    application("gemm", f"--a a.npy --b b.npy --machine {machine} --out run")
    np.testing.assert_allclose(saved("run"), a @ b, rtol=tolerance, strict=True)


def test_a_shape_replaces_the_files_of_a_run_file():
    random_file("a", (3, 3))
    application("gemm", "--a a.npy --b a.npy --machine host --out first")
    application("gemm", "--config first/run.toml --shape 2x4x5 --out again")
    assert saved("again").shape == (2, 5)


def test_narrow_sums_on_the_host_are_compared_with_f64():
    summary = application("gemm", "--machine host --shape 8x40x8 --accumulate bf16")
    assert 2**-10 < summary.result["error"]["relative_l2"] < 2**-4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--a a.npy --b a.npy", "as many columns"),
        ("--a a.npy", "both --a and --b"),
        ("--shape 8", "MxKxN"),
        ("--shape 8x8x8 --algorithm cannon --cores 4x2", "square"),
        ("--shape 90000x90000x90000", "bytes"),
    ],
)
def test_bad_input_is_explained(flags, message):
    random_file("a", (3, 4))
    with pytest.raises(emu.WaferbenchError, match=message):
        application("gemm", flags)
