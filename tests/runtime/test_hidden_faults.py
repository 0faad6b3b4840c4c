"""An overflow, a NaN or a wrapped integer stops a run just if it changes what is stored."""

import inspect
import math
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from emu import exp, where
from precision.kernel import compiled
from support import assert_same_bits
from support.random_kernels import recipes

ENGINES = [
    ("host", "fast"),
    ("wse2", "fast"),
    ("wse2", "cycle"),
    ("wormhole", "cycle"),
    ("groq", "cycle"),
]


def run(function, *arguments, machine="host", format="f16", boundary="periodic", **options):
    device = emu.Device(machine, format=format, **options)
    arrays = [
        device.array(x, format="int32" if type(x[0]) is int else None, boundary=boundary)
        if isinstance(x, list)
        else x
        for x in arguments
    ]
    return emu.kernel(function)(*arrays).gather()


def in_f16(x):
    with emu.arithmetic("f16"):
        return 1e4 / (x * x)


HARMFUL = {
    "argument": (lambda a, dx: (a[1] - a) / dx, [[0.0, 5e4], 1e5], "f16", "scalar argument"),
    "small quotient": (lambda a, n: a / n, [[0.5], 65536], "f16", "scalar argument"),
    "constant": (lambda a: a / 1e5, [[5e4]], "f16", "constant"),
    "norm": (lambda a, b: a / emu.sqrt(a * a + b * b), [[300.0], [400.0]], "f16", "multiplication"),
    "norm in f32": (lambda a: a / emu.sqrt(a * a + 1), [[1e20]], "f32", "multiplication"),
    "norm in bf16": (lambda a: a / emu.sqrt(a * a + 1), [[1e20]], "bf16", "multiplication"),
    "norm in f64": (lambda a: a / emu.sqrt(a * a + 1), [[1e200]], "f64", "multiplication"),
    "mean": (lambda a: a / (a + a[1]), [[4e4, 4e4]], "f16", "addition"),
    "minimum": (lambda a: emu.minimum(a * a / 1e4, 10), [[300.0]], "f16", "multiplication"),
    "tanh": (lambda a: emu.tanh(a * a / 6e4), [[300.0]], "f16", "multiplication"),
    "exp": (lambda a: exp(-a * a / 6e4), [[300.0]], "f16", "multiplication"),
    "power": (lambda a: (a * a) ** -0.25, [[300.0]], "f16", "multiplication"),
    "ratio of exp": (lambda a: exp(a - 1) / exp(a), [[11.5]], "f16", "exponential"),
    "amplified tail": (lambda a: 6e4 * (1 / (1 + exp(a))), [[12.0]], "f16", "exponential"),
    "comparison": (lambda a, b: a * a < b * b, [[300.0], [400.0]], "f16", "multiplication"),
    "comparison in f64": (lambda a, b: a * a < b * b, [[1e200], [2e200]], "f64", "multiplication"),
    "choice": (lambda a: where(a * a < 1e5, a, 0), [[300.0]], "f16", "constant|multiplication"),
    "choice by NaN": (lambda a: where(emu.sqrt(a) < 2, 1.0, 0.0), [[-1.0]], "f32", "square root"),
    "shifted choice": (lambda a: where((a * a / 9 < 2e4)[1], a, 0), [[1.0, 300.0]], "f16", "mult"),
    "shifted quotient": (lambda a: (a / (a * a))[1], [[1.0, 300.0]], "f16", "multiplication"),
    "NaN to int32": (lambda a: emu.cast(a / a, "int32"), [[0.0]], "f32", "division"),
    "log to int32": (lambda a: emu.cast(emu.log(a), "int32"), [[-1.0]], "f32", "logarithm"),
    "NaN to bool": (lambda a: emu.cast(a / a, "bool"), [[0.0]], "f32", "division"),
    "narrower region": (in_f16, [[300.0]], "f32", "multiplication overflows f16"),
    "conversion": (lambda i, a: a / i, [[70000], [6e4]], "f16", "conversion"),
    "square": (lambda i: i * i, [[50000]], "f32", "multiplication overflows int32"),
    "square to float": (lambda i: 0.5 * i**2, [[50000]], "f64", "multiplication overflows int32"),
    "sum": (lambda i: i + i > 0, [[2**30]], "f32", "addition overflows int32"),
    "negation": (lambda i: abs(i), [[-(2**31)]], "f32", "magnitude overflows int32"),
    "remainder": (lambda i: i * i % 7, [[50000]], "f32", "multiplication overflows int32"),
    "by zero": (lambda i: i // (i - i), [[3]], "f32", "division is by zero"),
}


@pytest.mark.parametrize("case", HARMFUL)
def test_a_fault_that_changes_the_result_stops_the_run(case):
    function, arguments, format, cause = HARMFUL[case]
    line = function.__code__.co_firstlineno + 2 * (function is in_f16)
    with pytest.raises(emu.NonFiniteError, match=rf"({cause}).*test_hidden_faults.py:{line}\n"):
        run(function, *arguments, format=format)
    assert np.isfinite(run(function, *arguments, format=format, allow_non_finite=True)).all()


def limited(a):
    ratio = a / a
    return where(ratio > 0, emu.minimum(ratio, 2), 0)


def clamped(a):
    square = a * a
    return where(square < math.inf, square, 7)


def saturated(a):
    with emu.arithmetic(saturate=True):
        return a * a


HARMLESS = {
    "logistic": (lambda x: 1 / (1 + exp(x)), [[0.0, 11.2, 12.0, 100.0, 6e4]], [0.5, 0, 0, 0, 0]),
    "far logistic": (lambda x: 100 / (1 + exp(x)), [[800.0]], [0]),
    "swish": (lambda x: x / (1 + exp(-x)), [[-11.2, -89.0, -710.0, -6e4]], [0, 0, 0, 0]),
    "chance": (lambda x: 1 / (1 + exp(x)) > 0, [[800.0]], [False]),
    "discarded": (lambda x: where(x > 0, 1 / x, 5), [[0.0, 2.0]], [5, 0.5]),
    "discarded log": (lambda x: where(x > 0, exp(emu.log(x)), 5), [[-1.0, 1.0]], [5, 1]),
    "discarded norm": (lambda x: where(x < 9, x / (x * x), 5), [[300.0, 2.0]], [5, 0.5]),
    "guarded": (lambda x: (x != 0) & (x / x > 0), [[0.0, 2.0]], [False, True]),
    "limiter": (limited, [[0.0, 3.0]], [0, 1]),
    "two limits": (lambda x: where(x / x > 2, 2, where(x / x > 0, x / x, 0)), [[0.0, 3.0]], [0, 1]),
    "own test": (lambda x: where(x / x == x / x, x / x, 4), [[0.0, 3.0]], [4, 1]),
    "capped": (lambda x: emu.minimum(exp(x), 10), [[800.0]], [10]),
    "large cap": (lambda x: emu.minimum(x, 1e300), [[8.0]], [8]),
    "gaussian": (lambda x: exp(-x * x), [[6e4]], [0]),
    "pole": (lambda x: exp(-1 / x), [[0.0]], [0]),
    "harmonic mean": (lambda x: 2 / (1 / x + 1 / x[1]), [[0.0, 2.0]], [0, 0]),
    "tanh": (lambda x: emu.tanh(x * x), [[6e4]], [1]),
    "absorbed": (lambda x: (1 / (x * x * x * x) + 3) * 7 - 21, [[6e4]], [0]),
    "parity": (lambda i: i * i % 2, [[50001]], [1]),
    "discarded square": (lambda i: where(i < 9, i * i, -1), [[50000, 3]], [-1, 9]),
    "largest integer": (lambda i: i + 1, [[2**31 - 2]], [2**31 - 1]),
}


@pytest.mark.parametrize("format", ["f16", "f32", "f64"])
@pytest.mark.parametrize("case", HARMLESS)
def test_a_fault_that_changes_nothing_goes_by(case, format):
    function, arguments, wanted = HARMLESS[case]
    values = run(function, *arguments, format=format)
    np.testing.assert_allclose(values.astype(float), wanted, atol=2e-4)
    unchecked = run(function, *arguments, format=format, allow_non_finite=True)
    assert values.tobytes() == unchecked.tobytes()


def test_an_overflow_that_the_kernel_deals_with_goes_by():
    assert run(clamped, [300.0, 2.0]).tolist() == [7, 4]
    assert run(saturated, [300.0]).tolist() == [65504]


@pytest.mark.parametrize("machine, engine", ENGINES[:3])
def test_a_boundary_beyond_the_format(machine, engine):
    run_there = partial(run, machine=machine, engine=engine)
    with pytest.raises(emu.NonFiniteError, match=r"point \[1\]: a boundary is not finite in f16"):
        run_there(lambda a: a / a[1], [1.0, 5e4], boundary=1e5)
    for far in (1e30, math.inf):
        nearest = run_there(lambda a: emu.minimum(a[1] + 1, a), [5.0, 2.0], boundary=far)
        assert nearest.tolist() == [3, 2]


@pytest.mark.parametrize("format", ["f16", "f64"])
@pytest.mark.parametrize("rounding, sign", [("toward-zero", 1), ("down", 1), ("up", -1)])
def test_an_overflow_that_is_rounded_to_the_largest_number(format, rounding, sign):
    large = {"f16": 6e4, "f64": 1e308}[format]
    with pytest.raises(emu.NonFiniteError, match="multiplication overflows"):
        run(lambda a: a * 4 / 8, [sign * large], format=format, rounding=rounding)
    device = emu.Device("host", format=format, rounding=rounding)
    with pytest.raises(emu.NonFiniteError, match="a sum overflows"):
        device.sum(device.array([large, large, -large, 1]) * sign).item()
    device = emu.Device("host", format=format, rounding=rounding)
    with pytest.raises(emu.NonFiniteError, match="a product overflows"):
        (device.array([[large, large, -large]] * 2) @ device.full((3, 2), sign)).gather()


@pytest.mark.parametrize("machine, engine", ENGINES)
def test_every_engine_judges_alike(machine, engine):
    options = {"machine": machine, "engine": engine, "format": "f32"}
    with pytest.raises(emu.NonFiniteError, match=r"point \[2\]: a multiplication overflows f32"):
        run(lambda a: a / emu.sqrt(a * a), [1.0, 2.0, 1e20], **options)
    assert run(lambda x: 1 / (1 + x * x), [1.0, 1e30], **options).tolist() == [0.5, 0]


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_the_mean_of_too_many_points_names_the_line(engine):
    device = emu.Device(format="f16", cores=(4, 4), engine=engine)
    mean, line = device.sum(device.full((16, 16), 128.0)) / 256**2, inspect.currentframe().f_lineno
    with pytest.raises(emu.NonFiniteError, match=f"test_hidden_faults.py:{line}"):
        mean.item()


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_steps_indices_and_sums_that_wrap(engine):
    device = emu.Device(engine=engine)
    late = device.repeat(9, lambda step, x: x + step * step, 0.0, start=46338)
    with pytest.raises(emu.NonFiniteError, match=r"step 46341.*overflows int32"):
        late.item()
    device = emu.Device(engine=engine, cores=(2, 1))
    with pytest.raises(emu.NonFiniteError, match="a sum overflows int32"):
        device.sum(device.full(4, 2**30, format="int32")).item()
    device = emu.Device(engine=engine, cores=(2, 1))
    assert device.sum(device.full(4, 100, format="int8")).item() == 400


def test_an_index_that_wraps_names_its_point():
    squares = emu.Device("host").generate(emu.kernel(lambda: emu.index(0) ** 2), 50000)
    with pytest.raises(emu.NonFiniteError, match=r"point \[46341\]"):
        squares.gather()


def test_a_scan_is_judged_too():
    device = emu.Device("host", format="f16")
    step = emu.kernel(lambda below, x: below + x / (x * x))
    with pytest.raises(emu.NonFiniteError, match=r"point \[2\]"):
        device.scan(step, 0.0, device.array([1.0, 2.0, 300.0])).gather()


def test_the_cycle_engine_asks_the_host_only_once():
    device, calls = emu.Device(engine="cycle", cores=(2, 1)), []

    def doubled(values):
        calls.append(values.tolist())
        return 2 * values

    def step(_, x):
        return 1 / (device.on_host(doubled, x, shapes=[2])[0] + 0.0)

    assert device.repeat(2, step, device.array([1.0, 2.0])).gather().tolist() == [1, 2]
    assert calls == [[1, 2], [0.5, 0.25]]


@pytest.mark.parametrize("shape", [(200,), (7, 45), (3, 4, 37)])
def test_work_in_place_goes_on_exactly_where_the_first_doubt_arose(shape):
    values = np.random.default_rng(0).uniform(0, 1, shape)
    values.flat[values.size // 2 + 3 :: 11] = 500.0

    def final(**options):
        device = emu.Device("host", format="f32", rounding="stochastic", **options)
        step = emu.kernel(lambda x: x + 1 / (1 + exp(x)))
        return device.repeat(3, lambda _, x: step(x), device.array(values)).gather()

    assert (final() == final(allow_non_finite=True)).all()


def test_several_steps_in_one_pass_find_the_step_and_keep_the_bits():
    def final(term, **options):
        device, start = emu.Device("host", format="f32", **options), np.ones((300, 300))
        start[100, 200] = 2.0**60
        step = emu.kernel(lambda x: 2 * x + 0 * (x[1, 0] + x[0, -1]) + term(x))
        return device.repeat(16, lambda _, x: step(x), device.array(start)).gather()

    with pytest.raises(emu.NonFiniteError, match=r"step 3 at point \[100, 200\]: a multiplication"):
        final(lambda x: x / (x * x) * x * x)
    harmless = [final(lambda x: 1 / (x * x), allow_non_finite=x) for x in (False, True)]
    assert (harmless[0] == harmless[1]).all()


@given(recipes(longest=40), st.sampled_from([200.0, 3e4]), st.sampled_from(["nearest-even", "up"]))
def test_the_screen_lets_by_nothing_that_the_judge_would_stop(recipe, scale, rounding):
    def outcome(**options):
        device = emu.Device("host", format="f16", rounding=rounding, **options)
        pairs = zip(recipe.inputs() ** 9 * scale, recipe.boundaries, strict=True)
        arrays = [device.array(values, boundary=boundary) for values, boundary in pairs]
        try:
            return [result.gather() for result in recipe.kernel()(*arrays, 3.0)]
        except emu.NonFiniteError as error:
            return str(error)

    def judge_at_once(kernel, region, inputs, outputs, *_):
        return kernel.judge.bind(region, inputs, outputs)

    screened = outcome()
    with mock.patch.object(compiled.ScreenedKernel, "_launch", judge_at_once):
        judged = outcome()
    if isinstance(judged, str):
        assert screened == judged
    else:
        assert_same_bits(screened, judged)
        assert_same_bits(screened, outcome(allow_non_finite=True))
