import csv
import ctypes
import math
import platform

import gfloat
import numpy as np
import pytest
from gfloat import formats

import precision
from support import assert_same_bits, outside_data
from waferio.errors import WaferbenchError

GFLOAT_FORMATS = {
    "f16": formats.format_info_binary16,
    "bf16": formats.format_info_bfloat16,
    "f32": formats.format_info_binary32,
    "e4m3fn": formats.format_info_ocp_e4m3,
    "e5m2": formats.format_info_ocp_e5m2,
}
GFLOAT_MODES = {
    "nearest-even": gfloat.RoundMode.TiesToEven,
    "nearest-away": gfloat.RoundMode.TiesToAway,
    "toward-zero": gfloat.RoundMode.TowardZero,
    "up": gfloat.RoundMode.TowardPositive,
    "down": gfloat.RoundMode.TowardNegative,
}


def test_the_table_of_hard_cases():
    with outside_data("rounding/cases.csv").open() as file:
        rows = list(csv.DictReader(file))
    rounded = [
        precision.round(
            float.fromhex(row["input"]), row["format"], row["rounding"], row["saturate"] == "1"
        )
        for row in rows
    ]
    assert rows
    assert_same_bits(rounded, [float.fromhex(row["expected"]) for row in rows])


@pytest.mark.parametrize(
    ("value", "format", "expected"),
    [
        (1 + 2**-8 + 2**-40, "bf16", 1.0078125),
        (2**-25 * (1 + 2**-23), "f16", 2**-24),
        (70000, "f16", math.inf),
        (-1e-30, "F16", -0.0),
        (465, "e4m3fn", math.nan),
    ],
)
def test_values_that_other_libraries_got_wrong(value, format, expected):
    assert_same_bits(precision.round(value, format), expected)


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("mode", GFLOAT_MODES)
@pytest.mark.parametrize("format", GFLOAT_FORMATS)
def test_against_gfloat(format, mode, saturate):
    info, rng = GFLOAT_FORMATS[format], np.random.default_rng(0)
    # Two bits more than the format has, so that a quarter of the values are ties.
    significands = rng.integers(-(4 << info.precision), 4 << info.precision, 4000)
    exponents = rng.integers(-info.bias - 2 * info.precision - 4, info.emax + 2, 4000)
    values = np.ldexp(significands[significands != 0], exponents[significands != 0])
    values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, 2 * values)])
    expected = gfloat.round_ndarray(info, values, GFLOAT_MODES[mode], saturate)
    assert_same_bits(precision.round(values, format, mode, saturate), expected)


def test_stochastic_rounding_is_unbiased_and_follows_the_seed():
    values = np.full(100_000, 1 + 0.3 * 2**-10)
    rounded = precision.round(values, "f16", "stochastic", seed=1)
    assert set(rounded) == {1, 1 + 2**-10}
    assert np.mean(rounded > 1) == pytest.approx(0.3, abs=4 * math.sqrt(0.21 / values.size))
    assert_same_bits(precision.round(values[:77], "f16", "stochastic", seed=1), rounded[:77])
    assert (precision.round(values, "f16", "stochastic", seed=2) != rounded).any()


def test_flushing_keeps_the_sign():
    rounded = precision.round([-(2.0**-15), 2.0**-14], "f16", flush=True)
    assert_same_bits(rounded, [-0.0, 2.0**-14])


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="sets x86's MXCSR"
)
def test_a_library_that_flushes_subnormals_does_not_change_results():
    libm, normal = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(normal)
    flushing = (ctypes.c_uint32 * 8)(*normal[:7], normal[7] | 0x8040)
    tiny = np.array([3 * 2.0**-1030])
    libm.fesetenv(flushing)
    try:
        rounded = precision.round(tiny, "e11m20", "up")
    finally:
        libm.fesetenv(normal)
    assert_same_bits(rounded, tiny)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.0, "f17"), "Choose from f64"),
        ((1.0, "e12m3"), "2 to 11 exponent bits"),
        ((1.0, "f16", "nearest"), "Did you mean 'nearest-"),
        ((1j, "f16"), "not real numbers"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(WaferbenchError, match=message):
        precision.round(*arguments)
