import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from precision.formats import Rounding
from precision.simd.jit import Function
from support import assert_same_bits
from support.random_kernels import evaluate_first_kernel, recipes

FORMATS = ["f64", "f32", "f16", "bf16", "cb16", "tf32", "e4m3fn", "e8m30", "e11m51"]


@given(recipes(), st.sampled_from(FORMATS), st.sampled_from(["nearest-even", *Rounding]))
def test_compiled_kernels_equal_the_evaluator(recipe, format, rounding):
    device = emu.Device("host", format=format, rounding=rounding, seed=3, allow_non_finite=True)
    arrays = recipe.arrays(device)
    results = recipe.kernel()(*arrays, 0.3)
    expected = evaluate_first_kernel(device, [array.gather() for array in arrays])
    for result, values in zip(results, expected, strict=True):
        assert_same_bits(result.gather(), values)


@pytest.mark.parametrize("format", ["f32", "f64"])
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("exp", -80, 80), ("log", 1e-3, 1e3), ("sin", -99, 99), ("cos", -99, 99), ("tanh", -9, 9)],
)
def test_transcendentals_are_within_four_units_in_the_last_place(name, low, high, format):
    x = emu.Device("host", format=format).array(np.linspace(low, high, 5001))
    result = emu.kernel(getattr(emu, name))(x).gather()
    expected = getattr(np, name)(x.gather().astype(np.longdouble))
    assert (abs(result - expected) <= 4 * abs(np.spacing(result))).all()


def test_a_new_scalar_argument_compiles_nothing():
    scale = emu.kernel(lambda x, factor: factor * x)
    x = emu.Device("host").array([1.0, 2.0])
    scale(x, 2.0).gather()
    before = Function.seconds_compiling
    assert scale(x, 3.5).gather().tolist() == [3.5, 7.0]
    assert Function.seconds_compiling == before


def test_each_node_has_its_own_format():
    @emu.kernel
    def mixed(x):
        with emu.arithmetic("bf16", "up"):
            coarse = x / 3
        return coarse, x / 3

    coarse, fine = mixed(emu.Device("host").array([1.0]))
    assert (coarse.format, coarse.item()) == ("bf16", 171 / 512)
    assert (fine.format, fine.item()) == ("f64", 1 / 3)


def test_arguments_broadcast_as_in_numpy():
    rng, device = np.random.default_rng(0), emu.Device("host")
    values = [rng.random(shape) for shape in [(2, 3, 4), (3, 1), (4,)]]
    result = emu.kernel(lambda a, b, c: a * b[1, 0] + c[-1])(*map(device.array, values))
    expected = values[0] * np.roll(values[1], -1, 0) + np.roll(values[2], 1)
    assert_same_bits(result.gather(), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, r"test_kernels.py:\d+.*emu\.where"),
        (lambda x: max(x, 0), r"emu\.maximum"),
        (lambda x: math.sqrt(x), r"emu\.sqrt"),
        (lambda x: x[1], "Give one for each axis"),
        (lambda x: x[1:, 0], "fixed offset"),
        (lambda x: np.roll(x, 1), "numpy.roll is not available"),
        (lambda x: x - x.mean(), r"test_kernels.py:\d+.*mean is not available"),
        (lambda x: None, "nothing is returned"),
    ],
)
def test_what_cannot_be_traced_is_explained(function, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        emu.kernel(function)(emu.Device("host").zeros((2, 2)))


def test_an_overflow_names_its_line_point_and_step():
    @emu.kernel
    def grow(x):
        return x * 16

    device = emu.Device("host", format="f16")
    x = device.repeat(9, lambda step, x: grow(x), device.array([[0, 0], [1, 0]]))
    with pytest.raises(emu.NonFiniteError, match=r"(?s)step 3 at point \[1, 0\].*return x \* 16"):
        x.gather()
