"""Ordinary NumPy code under the profiler: its values, its counts, and what escapes."""

import math
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st

import precision
from support import assert_same_bits, numpy_swe
from waferio.errors import WaferbenchError

WEIGHTS = np.linspace(1, 2, 7)

both_modes = pytest.mark.parametrize("mode", ["shadow", "op"])


def inputs(shape=(5, 7)):
    return np.random.default_rng(0).uniform(0.5, 2, (2, *shape))


def formula(a, b):
    return (a * b + 0.1) / (a - 3) - np.sqrt(abs(b - a)) + a**2 - 1 / b


def functions(a, b):
    return np.exp(-a) * np.sin(b) + np.log(a) ** 3 + np.arctan2(a, b) + np.maximum(a, 1.3) % 0.7


def updates(a, b):
    a[1:-1] += 0.3 * (a[2:] - a[:-2])
    b[:, ::2] *= a[0, ::2]
    view = a.T[::-1]
    view[0] = 0.1
    view[1:] -= view[:-1]
    np.divide(a, b[0], out=b, where=a > 0.9)
    b[b > 1.5] = a[0, 0]
    b[[0, 2], [1, 1]] /= 3
    return a + b


def moves(a, b):
    joined = np.concatenate([np.roll(a, 2, 1), np.pad(b, ((1, 0), (0, 0)), constant_values=0.1)])
    made = np.zeros_like(joined)
    made[:] = np.where(joined > 1, joined * 0.7, 0.3)
    return made.T.reshape(-1)[:, None].copy() * np.clip(a[0], 0.7, 1.7) + np.diff(b).ravel()[:7]


@dataclass
class Spring:
    x: np.ndarray
    v: np.ndarray

    def step(self):
        self.v -= 0.1 * self.x
        self.x += self.v * 0.1


def objects(a, b):
    spring = Spring(a, b)
    for _ in range(3):
        spring.step()
    return np.array([each * 0.3 for each in spring.x[0]])


ELEMENTWISE = pytest.mark.parametrize("function", [formula, functions, updates, moves, objects])


@ELEMENTWISE
@both_modes
@pytest.mark.parametrize(("format", "kind"), [("f64", "f8"), ("f32", "f4"), ("f16", "f2")])
def test_elementwise_code_has_numpys_bits(function, mode, format, kind):
    a, b = inputs()
    profile = precision.profile(function, a, b, format=format, mode=mode)
    assert_same_bits(profile.result, function(*inputs().astype(kind)))
    assert_same_bits(profile.reference, function(*inputs()))
    assert_same_bits([a, b], inputs())
    assert type(profile.result) is np.ndarray and not profile.escapes


@given(
    shapes=st.tuples(*[st.lists(st.sampled_from([1, 3, 9]), max_size=4)] * 2),
    step=st.sampled_from([1, -1, 2]),
    is_turned=st.booleans(),
)
def test_any_shapes_and_strides_broadcast(shapes, step, is_turned):
    def function(a, b):
        a = a.T.copy().T if is_turned else a
        return (a[..., ::step] if a.ndim else a) * (b[..., ::step] if b.ndim else b) - 0.1

    long = [9, 3, 9, 9]
    shapes = [
        [min(n, m) if n == 1 else m for n, m in zip(x[::-1], long, strict=False)][::-1]
        for x in shapes
    ]
    a, b = (np.asarray(np.random.default_rng(n).random(x)) for n, x in enumerate(shapes))
    profile = precision.profile(function, a, b, format="f16")
    assert_same_bits(profile.result, function(a.astype("f2"), b.astype("f2")))
    assert_same_bits(profile.reference, function(a, b))


def accumulations(a, b):
    grid = np.arange(7) * 0.1 + np.ones((5, 1)) * WEIGHTS
    noise = np.random.default_rng(1).random(5)
    sums = a.sum(), np.sum(a, 0), a.mean(1), np.var(b), a.std(0, ddof=1), np.cumsum(a, 1), a.prod(0)
    products = (
        a @ b.T,
        noise @ a,
        np.dot(a[0], b[0]),
        np.outer(a[0], noise),
        np.linalg.norm(a - grid),
    )
    others = (
        a.max(),
        math.exp(a[0, 0]),
        sum(b[0]),
        np.polyval([1, 2, 0.1], a),
        abs((a + 1j * b) ** 2),
    )
    return *sums, *products, *others


@both_modes
def test_sums_products_and_new_arrays_are_rounded_and_in_f64_unchanged(mode):
    expected = accumulations(*inputs())
    wide = precision.profile(accumulations, *inputs(), format="f64", mode=mode)
    narrow = precision.profile(accumulations, *inputs(), format="f16", mode=mode)
    for exact, same, rounded, reference in zip(
        expected, wide.result, narrow.result, narrow.reference, strict=True
    ):
        assert_same_bits(same, exact)
        assert_same_bits(rounded, precision.round(rounded, "f16"))
        np.testing.assert_allclose(rounded, exact, rtol=0.01)
        np.testing.assert_allclose(reference, exact, rtol=1e-14)
    assert not narrow.escapes and not narrow.operations.outside


def test_sums_and_products_round_every_step():
    ones = np.ones((3000, 2))
    profile = precision.profile(
        lambda x: (x.sum(0), np.cumsum(x[:, 0])[-1], x.T @ x, x[:, 0].sum()), ones
    )
    assert [np.max(each) for each in profile.result] == [2048, 2048, 2048, 3000]
    assert profile.operations.inside == 2 * 2999 + 2999 + 2 * 4 * 3000 + 2999


@both_modes
def test_shallow_water_has_65_operations_a_point_and_step(mode):
    def counted(steps):
        profile = precision.profile(numpy_swe.classic, state, steps, format="f32", mode=mode)
        assert_same_bits(profile.result, numpy_swe.classic(state, steps, np.float32))
        return profile.operations.inside

    state = numpy_swe.initial_state(12, 10)
    assert counted(7) - counted(3) == 65 * 4 * 120


def test_what_escapes_is_listed_with_its_line():
    def function(a, b):
        grown = scipy.linalg.expm(a[:, :5])
        values = np.linalg.eigvalsh(grown)
        squared = scipy.sparse.eye_array(5) ** 2
        return np.linalg.cond(squared @ grown) + values + scipy.linalg.blas.dnrm2(a[0])

    profile = precision.profile(function, *inputs(), format="f32")
    first = function.__code__.co_firstlineno
    found = [(each.line - first, each.function.rpartition(".")[2]) for each in profile.escapes]
    assert found == [(1, "expm"), (2, "eigvalsh"), (3, "__pow__"), (4, "cond"), (4, "dnrm2")]
    assert_same_bits(profile.reference, function(*inputs()))
    assert "expm ran in full precision" in str(profile)


def test_a_literal_passed_to_another_function_has_no_error():
    def scaled(x, factor):
        return x * factor

    profile = precision.profile(lambda x: scaled(x, 2.0), np.array([1.0, 2.5]))
    assert profile.result.tolist() == [2, 5]
    assert [(each.function, each.local_error, each.error) for each in profile.lines] == [
        ("scaled", 0, 0)
    ]


def inner(x):
    return x / 3


def outer(x):
    y = inner(x)
    with precision.region("first"):
        z = x / 3
        with precision.region("second", "e5m2"):
            w = inner(x)
    return y, z, w, x / 3


@pytest.mark.parametrize(
    ("rules", "formats"),
    [
        ({}, ["f32", "f32", "e5m2", "f32"]),
        ({"functions": {"outer": "bf16"}}, ["bf16", "bf16", "e5m2", "bf16"]),
        (
            {"functions": {"inner": "bf16"}, "regions": {"first": "f16"}},
            ["bf16", "f16", "e5m2", "f32"],
        ),
        ({"regions": {"second": "f16"}}, ["f32", "f32", "f16", "f32"]),
        (
            {"lines": {f"test_numpy_code.py:{outer.__code__.co_firstlineno + 3}": "f16"}},
            ["f32", "f16", "e5m2", "f32"],
        ),
    ],
)
def test_scopes_nest(rules, formats):
    """In the third case `w` is computed in bf16, and stored in its own region's format."""
    profile = precision.profile(outer, np.ones(4), policy=precision.Policy("f32", **rules))
    assert [each[0] for each in profile.result] == [
        precision.round(1 / 3, each) for each in formats
    ]


def test_a_mask_chooses_the_points_and_splits_the_counts():
    def function(x):
        with precision.region("far", "bf16", where=x > 6):
            return x / 3

    x = np.arange(10.0)
    profile = precision.profile(function, x, format="f64")
    assert_same_bits(profile.result, np.where(x > 6, precision.round(x / 3, "bf16"), x / 3))
    assert (profile.operations, profile.bytes) == ((3, 7), (3 * 6, 7 * 24))
    assert_same_bits(function(x), x / 3)


def test_storage_is_apart_from_arithmetic():
    def function(x):
        kept = (x + 4096) - 4096 + x / 3
        return kept[:]

    profile = precision.profile(function, np.ones(3), format="f32", storage="f16")
    assert profile.result[0] == np.float16(4 / 3)


@pytest.mark.parametrize("rounding", ["up", "down", "stochastic"])
def test_rounding_modes(rounding):
    result = precision.profile(inner, np.ones(4000), format="bf16", rounding=rounding).result
    if rounding == "stochastic":
        assert len(set(result)) == 2 and result.mean() == pytest.approx(1 / 3, rel=3e-4)
    else:
        assert set(result) == {float(precision.round(1 / 3, "bf16", rounding))}


def test_a_branch_that_flips_is_counted_and_the_reference_takes_its_own():
    def function(x):
        if (x + 1e-4)[0] > x[0]:
            return x * 2
        return x * 3

    profile = precision.profile(function, np.ones(2))
    assert (profile.result[0], profile.reference[0]) == (3, 2)
    assert sum(each.flips for each in profile.lines) == 1


def test_a_loop_that_cannot_converge_is_stopped():
    def function(x):
        while abs(x * x - 2).max() > 1e-9:
            x = (x + 2 / x) / 2
        return x

    profile = precision.profile(function, np.ones(2), format="f32")
    assert "this loop was stopped" in profile.notes[0]
    assert profile.reference[0] == pytest.approx(math.sqrt(2), rel=1e-9)


def test_a_function_without_source_still_follows_the_arrays_that_it_makes():
    names = {"np": np}
    exec(
        "def f(x):\n    y = np.full(3, 0.1)\n    y *= np.linspace(1, 2, 3)\n    return y + x", names
    )
    profile = precision.profile(names["f"], np.zeros(3))
    assert_same_bits(profile.result, np.float16(0.1) * np.linspace(1, 2, 3, dtype="f2"))
    assert profile.operations.inside == 6


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        tracemalloc.start()
        precision.profile(numpy_swe.classic, state, steps, format="f32")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    state = numpy_swe.initial_state(32, 32)
    peak(2)
    assert peak(20) < 1.1 * peak(2)


def test_the_users_code_is_left_as_it_was_even_after_an_exception():
    def function(x):
        return inner(x)[9]

    code = inner.__code__
    with pytest.raises(IndexError):
        precision.profile(function, np.ones(3))
    assert inner.__code__ is code
    assert precision.profile(inner, np.ones(3)).operations.inside == 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"format": "f17"}, "Unknown"),
        ({"mode": "mem"}, "Unknown mode"),
        ({"format": "f32x2"}, "e8m47"),
        ({"policy": "none.toml"}, "Cannot read"),
    ],
)
def test_bad_input_is_explained(keywords, message):
    with pytest.raises(WaferbenchError, match=message):
        precision.profile(inner, np.ones(3), **keywords)


def integers(a, b):
    counts = np.zeros(7, int)
    counts += a[0] > 1
    counts[1:] *= -1
    np.add.at(counts, [0, 0, 3], 1)
    return a * counts


def shuffled(a, b):
    np.random.default_rng(0).shuffle(a)
    return a / 3


def no_axes(a, b):
    total = np.array(0.0)
    total[...] = a[0, 0] / 3
    return total * b


def other_doors(a, b):
    z = np.zeros(7, complex)
    z.real = a[0] / 3
    b.flat[::2] = z.real[0]
    return np.mean((a, b), axis=0) + sum(map(inner, [WEIGHTS, WEIGHTS])) + (z[1] * z[2] / 3).real


def by_columns(a, b):
    return (a.T * b.T).ravel("K") * a.astype("f4")[0, 0]


@pytest.mark.parametrize("function", [integers, shuffled, no_axes, other_doors, by_columns])
def test_other_habits_change_nothing_in_f64_and_are_followed(function):
    wide = precision.profile(function, *inputs(), format="f64")
    assert_same_bits(wide.result, function(*inputs()))
    assert not any(each.error for each in wide.lines if function is not by_columns)
    narrow = precision.profile(function, *inputs(), format="f16")
    assert_same_bits(narrow.result, precision.round(narrow.result, "f16"))
    assert_same_bits(narrow.reference, wide.result)
    assert max(each.error for each in narrow.lines) < 2**-9 and not narrow.escapes


def test_random_methods_and_compiled_objects_escape():
    def function(a, b):
        factors = scipy.sparse.linalg.spilu(scipy.sparse.eye_array(5, format="csc"))
        return factors.solve(np.random.default_rng(0).normal(a)) + np.pad(b, 1, "mean")[1, 1]

    escapes = precision.profile(function, *inputs()).escapes
    names = [escape.function.rpartition(".")[2] for escape in escapes]
    assert names == ["spilu", "normal", "solve", "pad"]


def test_an_object_is_copied_with_its_method():
    spring = Spring(*inputs())

    def run(self):
        self.step()
        return self.x

    profile = precision.profile(run, spring)
    precision.profile(spring.step)
    assert_same_bits([spring.x, spring.v], inputs())
    assert_same_bits(profile.reference, run(Spring(*inputs())))
    assert precision.search(run, spring, tolerance=1e-5).error > 0
