"""Matrix units, block formats and element-wise splitting."""

import json
from pathlib import Path

import gfloat
import gmpy2
import numpy as np
import pytest
from gfloat import formats

import precision
from precision import MatrixUnit
from support import assert_same_bits
from support.exact_products import hard_matrix
from support.processes import launch, one_message
from waferio.errors import WaferbenchError

MPFR_MODES = {
    "nearest-even": gmpy2.RoundToNearest,
    "toward-zero": gmpy2.RoundToZero,
    "up": gmpy2.RoundUp,
}
MPFR_FORMATS = {"f16": (11, -23, 16), "f32": (24, -148, 128), "f64": (53, -1073, 1024)}


@pytest.mark.parametrize(
    "unit",
    [
        MatrixUnit("f16"),
        MatrixUnit("f16", 4, "f32", "toward-zero"),
        MatrixUnit("bf16", 16, "f32", "up"),
        MatrixUnit("f16", 160, "f16"),
        MatrixUnit("f32", 5, "f64"),
        MatrixUnit("mxfp4", 32),
        MatrixUnit("bfp8", 16),
    ],
    ids=repr,
)
def test_a_unit_rounds_each_fused_sum_once(unit):
    rng, spread = np.random.default_rng(1), 5 if unit.operands == "f16" else 45
    a, b = hard_matrix(rng, (6, 37), spread), hard_matrix(rng, (37, 5), spread)
    rows, columns = precision.round(a, unit.operands), precision.round(b.T, unit.operands)
    bits, emin, emax = MPFR_FORMATS[unit.accumulator]
    context = gmpy2.context(
        precision=bits, emin=emin, emax=emax, subnormalize=True, round=MPFR_MODES[unit.rounding]
    )
    expected = np.zeros((6, 5))
    for i, j in np.ndindex(6, 5):
        terms = [gmpy2.mpq(x) * gmpy2.mpq(y) for x, y in zip(rows[i], columns[j], strict=True)]
        for first in range(0, 37, unit.terms):
            total = sum(terms[first : first + unit.terms], gmpy2.mpq(expected[i, j]))
            expected[i, j] = gmpy2.mpfr(total, context=context)
    np.testing.assert_array_equal(precision.matmul(a, b, "native", unit=unit), expected)


def test_a_fused_sum_breaks_a_false_tie_by_its_smallest_term():
    unit = MatrixUnit("f32", 3, "f64")
    assert (
        precision.matmul([1, 2.0**-53, 2.0**-120], [1, 1, 1], "native", unit=unit) == 1 + 2.0**-52
    )
    unit = MatrixUnit("bf16", 3)
    assert (
        precision.matmul([1, 2.0**-24, 2.0**-120], [1, 1, 1], "native", unit=unit) == 1 + 2.0**-23
    )


def test_an_int8_unit_saturates_its_operands_and_wraps_its_sums():
    assert_same_bits(precision.round([2.5, -0.2, 300, -300, 3.5], "int8"), [2, 0, 127, -128, 4])
    assert_same_bits(precision.round([2.1, -2.1], "int8", "down"), [2, -3])
    ones = np.full(2**17, -128)
    assert precision.matmul(ones, ones, "native", unit="int8") == -(2**31)


@pytest.mark.parametrize(
    "name", ["mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4_e2m1", "mxint8"]
)
@pytest.mark.parametrize(
    ("rounding", "mode"),
    [("nearest-even", gfloat.RoundMode.TiesToEven), ("up", gfloat.RoundMode.TowardPositive)],
)
def test_mx_formats_are_those_of_gfloat(name, rounding, mode):
    rng, described = np.random.default_rng(0), getattr(formats, f"format_info_{name}")
    blocks = np.vstack([hard_matrix(rng, (3, 32), 9, centre) for centre in (0, 0, 60, -120)])
    expected = [
        gfloat.quantize_block(described, x, gfloat.compute_scale_amax, mode) for x in blocks
    ]
    rounded = precision.round(blocks.reshape(3, -1), name, rounding)
    np.testing.assert_array_equal(rounded.reshape(-1, 32), expected)


def test_bfp_shares_the_largest_exponent_among_sixteen():
    values = np.zeros(19)
    values[[0, 1, 2, 3, 16, 17]] = 7.99, 1 / 32, 3 / 32, -0.01, 1 / 32, -3 / 64
    expected = {
        "bfp8": [127 / 16, 0, 1 / 8, 0, 1 / 32, -3 / 64],
        "bfp4": [7, 0, 0, 0, 1 / 32, -3 / 64],
        "bfp2": [4, 0, 0, 0, 1 / 32, -1 / 32],
    }
    for name, kept in expected.items():
        assert_same_bits(precision.round(values, name)[[0, 1, 2, 3, 16, 17]], kept)
    values[18] = np.inf
    assert np.isnan(precision.round(values, "bfp8")).tolist() == [False] * 16 + [True] * 3


def test_stochastic_blocks_keep_the_mean():
    values = np.tile([1.0, *[0.01] * 15], (4000, 1))
    assert precision.round(values, "bfp4", "stochastic")[:, 1:].mean() == pytest.approx(
        0.01, rel=0.1
    )


@pytest.mark.parametrize(
    ("method", "scale", "published"),
    [
        *(("tf32x3", 1, 2.9e-7), ("bf16x3", 1, 4.6e-6), ("bf16x6", 1, 2e-7), ("bf16x9", 1, 2e-7)),
        *(("f16x3", 1, 2.9e-7), ("tf32x3", 2.0**-20, 2.9e-7)),
    ],
)
def test_splitting_reaches_its_known_error(method, scale, published):
    a, b = (np.random.default_rng(0).random((2, 256, 256)) - 0.5).astype("f4").astype(float) * scale
    error = np.linalg.norm(precision.matmul(a, b, method) - a @ b) / np.linalg.norm(a @ b)
    assert published / 3 < error < published * 1.1


def test_splitting_keeps_infinities_and_complex_parts():
    assert_same_bits(precision.matmul([[np.inf, 1], [1, 1]], [-2, 3], "bf16x6"), [-np.inf, 1])
    assert precision.matmul([1 + 2j, 3], [2j, 1 - 1j], "bf16x3") == -1 - 1j


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (("f17",), "Unknown format"),
        (("f16", 0), "1 or more"),
        (("int8", 1, "f32"), "No unit has"),
        (("f64", 4), "not emulated"),
    ],
)
def test_a_bad_unit_is_explained(fields, message):
    with pytest.raises(WaferbenchError, match=message):
        MatrixUnit(*fields)


@pytest.mark.slow
def test_the_command_draws_every_method_on_a_users_files():
    rng = np.random.default_rng(0)
    np.savetxt("$a$.csv", rng.random((9, 20)) * 1e6, delimiter=";")
    np.save("b.npy", rng.random((20, 7)))
    command = "-m", "precision", "products", "--a", "$a$.csv", "--b", "b.npy", "--out", "e.svg"
    points = json.loads(launch(*command, "--json").stdout)["points"]
    errors = {(x["method"], x["unit"], x["count"]): x["mean_error"] for x in points}
    assert errors["native", "f16", None] is None and errors["f16x3", "f16", None] < 1e-6
    assert (
        errors["ozaki2", "int8", None]
        < 1e-16
        < errors["ozaki2", "int8", 9]
        < errors["bf16x3", "bf16", None]
    )
    assert "$a$.csv times b.npy" in Path("e.svg").read_text()
    assert "--force" in one_message(launch(*command, status=2))
