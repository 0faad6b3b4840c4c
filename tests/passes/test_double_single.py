"""f32x2: each operation against f64, and whole programs in both engines."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
import precision
from support import assert_same_bits, numpy_swe, outside_data
from support.engines import compare, interpret
from support.random_kernels import recipes
from support.random_operations import KINDS, case
from support.swe import final_state, last_record, swe

ULP = 2.0**-47


def on_pairs(function, *arrays, machine="wse2", **options):
    device = emu.Device(machine, format="f32x2", **options)
    return emu.kernel(function)(*map(device.array, arrays)).gather()


@pytest.mark.parametrize(
    ("function", "places"),
    [
        (lambda a, b: a + b, 2),
        (lambda a, b: a - a * (1 + 2.0**-30) * 0.5, 8),
        (lambda a, b: a * b * 0.1, 8),
        (lambda a, b: a / b, 8),
        (lambda a, b: np.sqrt(abs(a)), 4),
        (lambda a, b: np.maximum(a, -b) + np.minimum(b, 0.0) * 0, 0),
        (lambda a, b: np.floor(a * 2.0**30), 0),
        (lambda a, b: np.exp(a), 16),
        (lambda a, b: np.log(abs(a)), 16),
        (lambda a, b: np.sin(a * 8), 16),
        (lambda a, b: np.cos(a * 8), 16),
        (lambda a, b: np.tanh(a), 16),
        (lambda a, b: abs(a) ** b, 256),
    ],
    ids=range(13),
)
def test_each_operation_has_about_48_bits(function, places):
    a, b = precision.round(np.random.default_rng(0).uniform(-9, 9, (2, 3000)), "f32x2")
    actual = on_pairs(function, a, b, machine="host")
    np.testing.assert_allclose(actual, function(a, b), rtol=places * ULP, atol=0)


def test_the_low_word_decides_comparisons_casts_and_extremes():
    x = np.array([1 - 2.0**-40, 1, 1 + 2.0**-40, -3 + 2.0**-30, 2.0**31 - 3, 2.0**40, 0])
    device = emu.Device(format="f32x2", cores=(3, 1))
    pairs = device.array(x)
    assert_same_bits(pairs.gather(), x)
    for relation in (np.less, np.less_equal, np.equal, np.greater):
        assert on_pairs(lambda a, f=relation: f(a, 1), x).tolist() == relation(x, 1).tolist()
    whole = pairs.astype("int32")
    assert whole.gather().tolist() == [0, 1, 1, -2, 2**31 - 3, 2**31 - 1, 0]
    assert_same_bits(whole.astype("f32x2").gather(), whole.gather())
    assert (device.max(pairs[:3]).item(), device.argmin(pairs[:3]).item()) == (x[2], 0)
    assert_same_bits(on_pairs(lambda a: emu.sqrt(a) + a**1.5, [0.0, 0.0]), [0, 0])


def test_constants_arguments_and_boundaries_are_split_too():
    device = emu.Device(format="f32x2", cores=(2, 1))
    kernel = emu.kernel(lambda a, scale: a[1] * scale + 1 / 3)
    actual = kernel(device.array([0.7, 0.9], boundary=0.1), np.pi).gather()
    np.testing.assert_allclose(actual, np.array([0.9, 0.1]) * np.pi + 1 / 3, rtol=4 * ULP)
    drawn = device.random(1000).gather()
    assert (drawn != drawn.astype("f4")).mean() > 0.9 and abs(drawn.mean() - 0.5) < 0.05


def test_one_region_of_an_f32_kernel_can_be_wider():
    @emu.kernel
    def rest(x):
        with emu.arithmetic("f32x2"):
            return emu.cast((x + 1e-10) - x, "f32")

    device = emu.Device(cores=(2, 1))
    np.testing.assert_allclose(rest(device.array([1.0, 3.0])).gather(), 1e-10, rtol=1e-6)


@pytest.mark.parametrize(("count", "scale"), [(1, 1), (300, 1e35), (300, 1e-20), (2**18 + 3, 1)])
def test_sums_keep_48_bits_of_the_largest_term(count, scale):
    terms = precision.round(np.random.default_rng(0).normal(size=count) * scale, "f32x2")
    device = emu.Device("host", format="f32x2")
    exact = math.fsum(terms)
    error = abs(device.sum(device.array(terms)).item() - exact)
    assert error <= 2 * ULP * (abs(terms).max() + abs(exact))


def test_an_overflow_names_the_users_line():
    with pytest.raises(emu.NonFiniteError, match=r"multiplication overflows f32(.|\n)*a \* a"):
        on_pairs(lambda a: a * a, [1.0, 1e30])


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 3)
@given(recipe=recipes(longest=5, radius=1))
def test_any_kernel_runs_alike_in_both_engines(recipe):
    def record(device):
        return recipe.kernel()(*recipe.arrays(device), 0.3)

    compare(record, format="f32x2", set={"sram_bytes": 10**6})


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings().max_examples // 20)
@given(seed=st.integers(0, 10**6))
def test_every_operation_gives_numpys_answer(kind, seed):
    example = case(kind, seed)
    options = {"format": "f32x2", "cores": example.cores, "set": {"sram_bytes": 10**7}}
    device = emu.Device(**options, **example.options)
    for actual, expected in zip(example.record(device), example.expected(), strict=True):
        places = 2**-20 if actual.format == "f32" else 64 * ULP
        scale = max(1, np.abs(expected).max())
        np.testing.assert_allclose(actual.gather(), expected, rtol=0, atol=places * scale)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["summa", "cannon"])
def test_products_sums_and_transforms_agree_in_every_engine(algorithm):
    a, b = np.random.default_rng(0).normal(size=(2, 6, 7))

    def record(device):
        product = device.matmul(device.array(a), device.array(b.T), algorithm=algorithm)
        return [product, device.sum(product, 0), *device.fft(product, axes=[0], norm="ortho")]

    compare(record, format="f32x2", cores=(3, 3))
    device = emu.Device(format="f32x2", cores=(3, 3))
    interpret(device, record(device))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_shallow_water_keeps_its_pressure_signal(engine):
    """In f32 the error is 0.04."""
    p = final_state(f"--nx 48 --ny 32 --steps 200 --format f32x2 --cores 12x8 --engine {engine}")[2]
    with np.load(numpy_swe.reference_path(48, 32, 200)) as reference:
        np.testing.assert_allclose(p, reference["p"], rtol=0, atol=1e-6)


@pytest.mark.slow
def test_shallow_water_matches_ncar():
    with np.load(outside_data("swe/swm_48x32_200.npz")) as reference:
        p = final_state("--nx 48 --ny 32 --steps 200 --format f32x2 --cores 12x8")[2]
        np.testing.assert_allclose(p, reference["p"], rtol=0, atol=1e-6)


def test_a_checkpoint_keeps_both_words():
    flags = "--nx 12 --ny 10 --format f32x2 --machine host"
    swe(f"{flags} --steps 9 --out run")
    swe("--resume run --steps 9")
    swe("--resume run --steps 30")
    assert_same_bits(last_record("run"), final_state(f"{flags} --steps 30"))
