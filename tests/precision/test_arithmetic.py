"""Every rounded operation, compiled and by fractions, against MPFR."""

import gmpy2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import emu
import precision
from precision import exact
from precision.formats import Arithmetic, Rounding, float_format
from support import assert_same_bits

MODES = {
    "nearest-even": gmpy2.RoundToNearest,
    "toward-zero": gmpy2.RoundToZero,
    "up": gmpy2.RoundUp,
    "down": gmpy2.RoundDown,
}
OPERATIONS = [
    ("add", exact.add, 2),
    ("sub", exact.subtract, 2),
    ("mul", exact.multiply, 2),
    ("div", exact.divide, 2),
    ("sqrt", exact.sqrt, 1),
    ("fma", exact.fma, 3),
]
NAMED = ["f64", "f32", "tf32", "bf16", "f16", "cb16", "e5m2"]
formats = st.builds("e{}m{}".format, st.integers(2, 11), st.integers(1, 52))


@emu.kernel
def all_operations(a, b, c):
    return a + b, a - b, a * b, a / b, emu.sqrt(a), emu.fma(a, b, c)


def mpfr(format, mode):
    return gmpy2.context(
        precision=format.precision,
        emin=format.min_exponent - format.fraction_bits + 1,
        emax=format.max_exponent + 1,
        subnormalize=True,
        round=MODES[mode],
    )


def awkward_values(format, rng, count):
    """Sparse significands make ties; exponents crowd at both ends of the range, and round 1."""
    bits = rng.integers(0, 1 << 52, (3, count))
    fraction = np.choose(rng.integers(0, 3, count), [bits[0], np.bitwise_and.reduce(bits), 0])
    fraction |= rng.integers(0, 2, count) << (52 - format.fraction_bits)
    centres = [0, 0, format.min_exponent, format.min_exponent // 2, format.max_exponent]
    exponent = rng.choice(centres, count) + rng.integers(-format.precision - 2, 3, count)
    with np.errstate(over="ignore"):
        values = np.ldexp(1 + fraction * 2.0**-52, exponent) * rng.choice([-1, 1], count)
    special = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, format.largest], count)
    return np.where(rng.random(count) < 0.05, special, values)


@given(formats, st.sampled_from(list(MODES)), st.integers(0, 2**32))
def test_round_against_mpfr(name, mode, seed):
    format = float_format(name)
    values = awkward_values(format, np.random.default_rng(seed), 500)
    context = mpfr(format, mode)
    expected = [float(context.plus(gmpy2.mpfr(value))) for value in values]
    assert_same_bits(precision.round(values, name, mode), expected)


def check_operations(name, mode, seed, count=400):
    format, rng = float_format(name), np.random.default_rng(seed)
    operands = precision.round(awkward_values(format, rng, 3 * count), name).reshape(3, count)
    with np.errstate(all="ignore"):  # Some multiply-adds cancel.
        operands[2, ::4] = precision.round(-operands[0, ::4] * operands[1, ::4], name)
    device = emu.Device("host", format=name, rounding=mode, allow_non_finite=True)
    results = all_operations(*map(device.array, operands))
    context, arithmetic = mpfr(format, mode), Arithmetic(format, Rounding(mode))
    for (operation, by_fractions, arity), result in zip(OPERATIONS, results, strict=True):
        cases = operands[:arity].T.tolist()
        expected = [float(getattr(context, operation)(*map(gmpy2.mpfr, each))) for each in cases]
        assert_same_bits(result.gather(), expected)
        assert_same_bits([by_fractions(*each, arithmetic) for each in cases[:40]], expected[:40])


@given(formats, st.sampled_from(["nearest-even", *MODES]), st.integers(0, 2**32))
@example("e11m52", "down", 0)
@example("e11m51", "nearest-even", 0)
@example("e11m40", "nearest-even", 0)
@example("e11m10", "nearest-even", 0)
@example("e8m30", "nearest-even", 0)
@example("e9m7", "nearest-even", 0)
def test_operations_against_mpfr(name, mode, seed):
    check_operations(name, mode, seed)


@pytest.mark.parametrize("name", NAMED)
def test_operations_of_the_named_formats_against_mpfr(name):
    check_operations(name, "nearest-even", 0, count=4000)


def test_a_fused_multiply_add_rounds_once():
    device = emu.Device("wse2", format="f16")
    a, c = device.array([1 + 2**-10]), device.array([-(1 + 2**-9)])
    assert emu.kernel(lambda a, c: emu.fma(a, a, c))(a, c).item() == 2**-20
    assert (a * a + c).item() == 0
