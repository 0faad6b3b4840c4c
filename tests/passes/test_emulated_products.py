"""Splitting and Ozaki's schemes through the plan."""

import numpy as np
import pytest

import emu
import precision
from precision.products.comparison import phi_matrices
from support import assert_same_bits
from support.applications import application, random_file, saved
from support.engines import compare, interpret
from support.exact_products import assert_within_dgemms_bound, hard_matrix

pytestmark = pytest.mark.filterwarnings("error::precision.AccuracyWarning")

both_schemes = pytest.mark.parametrize("method", ["ozaki1", "ozaki2"])


def product_on(device, a, b, format="f64", **choices):
    return device.matmul(*(device.array(x, format=format) for x in (a, b)), **choices)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ozaki1", "ozaki2", "bf16x3", "bf16x9", "f16x3"])
def test_both_engines_give_the_bits_of_numpys_backend(method):
    a, b = phi_matrices(7, 1, 0)
    format, unit = ("f64", "f16") if "ozaki" in method else ("f32", None)
    expected = precision.matmul(a[:5], b, method, unit=unit)

    def record(device):
        return [product_on(device, a[:5], b, format, method=method)]

    compare(record, cores=(3, 2))
    assert_same_bits(record(emu.Device(cores=(3, 2)))[0].gather(), expected)


def test_core_programs_pass_the_slices_by_messages():
    device = emu.Device(cores=(2, 2))
    a, b = (device.array(x, format="f32") for x in phi_matrices(4, 1, 0))
    interpret(device, [device.matmul(a, b, method="ozaki2", accumulate="f32", algorithm="cannon")])


@pytest.mark.slow
@both_schemes
@pytest.mark.parametrize("machine", ["host", "wse3"])
@pytest.mark.parametrize(
    ("shapes", "spread", "centre"),
    [(((3, 9), (9, 4)), 30, -520), (((2, 4200), (4200, 2)), 1, 300), (((4, 1), (1, 3)), 2, 0)],
)
def test_the_bound_holds_beyond_the_range_and_the_sums_of_f32(
    method, machine, shapes, spread, centre
):
    rng = np.random.default_rng(2)
    a, b = (hard_matrix(rng, shape, spread, centre) for shape in shapes)
    cores = {"cores": (40, 40) if len(b) > 99 else (2, 2)} if machine != "host" else {}
    assert_within_dgemms_bound(
        product_on(emu.Device(machine, **cores), a, b, method=method).gather(), a, b
    )


@pytest.mark.parametrize("method", ["native", "ozaki2", "bf16x6"])
@pytest.mark.parametrize("shapes", [((5, 6), (6, 4)), ((5, 6), (6,)), ((6,), (6, 4)), ((6,), (6,))])
def test_complex_matrices_and_vectors(method, shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes)
    format, tolerance = ("f64", 1e-14) if method == "ozaki2" else ("f32", 1e-5)
    device = emu.Device(cores=(2, 1 if len(a.shape + b.shape) == 2 else 2))
    product = product_on(device, a, b, format, method=method).gather()
    np.testing.assert_allclose(product, a @ b, rtol=0, atol=tolerance)
    assert product.shape == np.shape(a @ b)


def test_infinities_pass_where_they_are_allowed():
    a, b = np.array([[np.inf, 1], [0, 2], [np.nan, 1]]), np.array([[1, 0, -2.0], [3, 4, 5]])
    product = product_on(emu.Device(cores=(2, 2), allow_non_finite=True), a, b, method="ozaki2")
    expected = [[np.inf, np.nan, -np.inf], [6, 8, 10], [np.nan] * 3]
    np.testing.assert_array_equal(product.gather(), expected)
    with pytest.raises(emu.NonFiniteError, match="overflows f64"):
        product_on(emu.Device(), b.T * 1e200, b * 1e200, method="ozaki1").gather()


def test_computed_factors_are_surveyed_without_fixing_the_placement():
    a, _ = phi_matrices(12, 2, 0)
    device = emu.Device()
    x = device.array(a, format="f64")
    gram = device.matmul(x.T, x, method="ozaki2")
    device._session.lower(device._workspace.live)
    assert device.cores is None
    first = gram.gather()
    assert_within_dgemms_bound(first, a.T, a)
    second = device.matmul(gram[:5], x, method="ozaki2").gather()
    assert (abs(second - first[:5] @ a) <= 1e-14 * (abs(first[:5]) @ abs(a))).all()
    with pytest.raises(emu.WaferbenchError, match="wse2 has no f64"):
        gram + 1


def test_in_a_loop_the_count_must_be_given():
    a, _ = phi_matrices(6, 0.1, 0)
    device = emu.Device(format="f32x2", cores=(2, 2))
    x = device.array(a)
    with pytest.raises(emu.WaferbenchError, match="Give moduli="):
        device.repeat(2, lambda _, y: device.matmul(x, y, method="ozaki2"), x)
    cube = device.repeat(2, lambda _, y: device.matmul(x, y, method="ozaki2", moduli=14), x)
    np.testing.assert_allclose(cube.gather(), a @ a @ a, rtol=0, atol=1e-14)
    assert "not checked" in " ".join(device.report().assumptions)


@pytest.mark.slow
def test_the_application_charges_for_each_method_and_reports_its_error():
    runs = {
        flags: application("gemm", f"--shape 24x32x24 --cores 4x4 {flags}")
        for flags in ("", "--method bf16x6", "--format f32x2", "--method ozaki2", "--method ozaki1")
    }
    native, split, pairs, second, first = runs.values()
    errors = [each.result["error"]["relative_l2"] for each in runs.values()]
    assert 1e-8 < errors[0] < 1e-6 and errors[1] < 1e-6 and 1e-16 < errors[2] < 1e-13
    assert max(errors[3:]) < 2e-16
    for each in (split, second, first):
        assert each.link_words >= each.result["products"] * native.link_words / 2
        assert each.cycles > each.result["products"] * native.cycles / 2
    assert native.bytes_per_core < pairs.bytes_per_core < second.bytes_per_core
    assert pairs.link_words == 2 * native.link_words
    assert second.result["effective_f64_tflops"] == pytest.approx(
        2e-12 * 24 * 32 * 24 / second.seconds
    )
    assert native.result["effective_f64_tflops"] is None
    estimate = application("gemm", "--shape 24x32x24 --cores 4x4 --method ozaki2 --estimate")
    assert (estimate.result["moduli"], estimate.cycles) == (second.result["moduli"], second.cycles)


def test_a_run_file_repeats_a_method_and_a_small_count_warns(capsys):
    a, b = random_file("a", (5, 9)), random_file("b", (9, 4))
    flags = "--a a.npy --b b.npy --format F64 --method OZAKI1 --unit bf16 --slices 2 --cores 2x2"
    application("gemm", f"{flags} --out first")
    assert "warning: These matrices have too few slices at 2" in capsys.readouterr().err
    application("gemm", "--config first/run.toml --out again")
    assert_same_bits(saved("again"), saved("first"))
    assert 1e-8 < abs(saved("first") - a @ b).max() < 1e-3


@pytest.mark.parametrize("format", ["bfp4", "mxfp8"])
def test_the_host_multiplies_blocks_that_run_along_the_shared_axis(format):
    a, b = random_file("a", (5, 70)) ** 9, random_file("b", (70, 4))
    np.save("a", a)
    application("gemm", f"--a a.npy --b b.npy --machine host --format {format} --out run")
    expected = precision.round(a, format) @ precision.round(b.T, format).T
    np.testing.assert_allclose(saved("run"), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method tf32x3", "multiplies tf32 exactly, and wse2 has none"),
        ("--method ozaki2 --unit int8", "multiplies int8 exactly"),
        ("--method ozaki2 --unit e5m2 --machine host", "whole numbers up to 8"),
        ("--method ozaki1 --rounding up", "nearest-even"),
        ("--format f32x2 --rounding stochastic", "nearest-even"),
        ("--format bfp8", "wse2 has no bfp8"),
        ("--format f64", "wse2 has no f64"),
        ("--moduli 4", "takes no moduli"),
        ("--method bf16x3 --accumulate f16", "adds up in f32"),
    ],
)
def test_what_a_machine_cannot_do_exactly_is_refused(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        application("gemm", f"--shape 8x8x8 {flags}")


def test_factors_from_a_sum_are_surveyed_as_the_cores_add_them():
    row = [-(2.0**30), 2.0**30, 1.2345678, -(2.0**30), 0, 2.0**30, 1.2345678, 0]
    device = emu.Device(cores=(4, 2))
    x = device.sum(device.array([row, row]), axis=1, keepdims=True) + device.full((2, 4), 1.0)
    product, values = device.matmul(x, x.T, method="ozaki2").gather(), x.gather().astype(float)
    np.testing.assert_allclose(product, values @ values.T, rtol=1e-14)


def test_a_source_is_read_once():
    a, _ = phi_matrices(6, 1, 0)
    device, slabs = emu.Device(cores=(2, 2)), [a]
    x = device.read(lambda box: slabs.pop(), a.shape, format="f64")
    assert_within_dgemms_bound(device.matmul(x, x, method="ozaki2").gather(), a, a)


def test_f64_goes_round_a_loop_with_its_infinities_and_on_to_f32x2():
    a, start = np.array([[0.1, 0.7], [0.3, 0.9]]), np.array([[np.inf, 1], [1 / 3, 2]])
    device = emu.Device(cores=(2, 2), allow_non_finite=True)
    x, y = (device.array(each, format="f64") for each in (a, start))
    y = device.repeat(2, lambda _, y: device.matmul(y, x, method="ozaki1", slices=5), y)
    for result in (y, y.astype("f32x2")):
        np.testing.assert_allclose(result.gather(), [[np.inf] * 2, start[1] @ a @ a], rtol=1e-14)


@pytest.mark.parametrize("flags", ["--bits 8", "--moduli 3", "--factors f16"])
def test_a_rough_product_has_no_f64_rate(flags):
    result = application("gemm", f"--shape 4x4x4 --cores 2x2 --method ozaki2 {flags}").result
    assert result["effective_tflops"] > 0 and result["effective_f64_tflops"] is None
