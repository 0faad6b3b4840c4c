"""Sparse and stationary products, and those whose left factor is transposed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import emu
from support import assert_same_bits
from support.engines import compare
from support.interpreter import Interpreter

sides = st.integers(1, 9)


def factors(rows, depth, columns, density=0.4):
    random = np.random.default_rng([rows, depth, columns])
    a = random.normal(size=(rows, depth)) * (random.random((rows, depth)) < density)
    return a, random.normal(size=(depth, columns))


@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_a_sparse_product_is_scipys(machine):
    a, b = factors(70, 90, 37, 0.1)
    device = emu.Device(machine)
    held = device.sparse(sparse.coo_array(a))
    results = [held @ device.array(factor) for factor in (b, b[:, 0], b + 2j * b)]
    for result, right in zip(results, (b, b[:, 0], b + 2j * b), strict=True):
        np.testing.assert_allclose(result.gather(), sparse.csr_array(a) @ right, atol=1e-5)
    assert device.report().flops == 2 * np.count_nonzero(a) * (3 * 37 + 1)


@pytest.mark.parametrize(("format", "sums"), [("f16", "f16"), ("bf16", "f32")])
def test_it_has_the_values_of_the_dense_product(format, sums):
    a, b = factors(12, 40, 5)
    device = emu.Device(format=format, cores=(3, 4))
    results = [
        device.matmul(left, device.array(b), accumulate=sums)
        for left in (device.sparse(a), device.array(a))
    ]
    np.testing.assert_array_equal(*(result.gather() for result in results))


@settings(max_examples=15)
@given(sides, sides, sides, st.data())
def test_the_engines_agree(rows, depth, columns, data):
    a, b = factors(rows, depth, columns, data.draw(st.sampled_from([0, 0.3, 1])))
    options = {
        "cores": (
            data.draw(st.integers(1, columns + 2)),
            data.draw(st.integers(1, max(rows, depth))),
        ),
        "rounding": data.draw(st.sampled_from(["nearest-even", "stochastic", "down"])),
        "format": data.draw(st.sampled_from(["f32", "f16"])),
        "wrap": data.draw(st.sampled_from(["long", "folded"])),
    }
    compare(lambda device: [device.sparse(a) @ device.array(b), device.zeros(11)], **options)


def test_a_long_right_factor_comes_in_panels():
    a, b = factors(9, 2500, 3, 0.004)
    compare(lambda device: [device.sparse(a) @ device.array(b)], cores=(2, 12))


@settings(max_examples=15)
@given(*[st.integers(2, 9)] * 3, st.data())
def test_the_engines_agree_on_a_stationary_product(rows, depth, columns, data):
    a, b = factors(rows, depth, columns, 1)
    options = {
        "cores": (data.draw(st.integers(1, 7)),) * 2,
        "rounding": data.draw(st.sampled_from(["nearest-even", "stochastic", "down"])),
        "format": data.draw(st.sampled_from(["f32", "f16"])),
    }

    def record(device):
        product = device.matmul(device.array(a), device.array(b), algorithm="stationary")
        return [product, device.zeros((7, 7))]

    compare(record, **options)
    np.testing.assert_allclose(record(emu.Device(**options))[0].gather(), a @ b, atol=0.05)


def test_a_wide_stationary_product_goes_in_batches():
    a, b = factors(200, 7, 23, 1)

    def record(device):
        left, right = device.array(a), device.array(b)
        return [device.matmul(left, right, algorithm="stationary", accumulate="f32")]

    compare(record, cores=(3, 3), format="f16", rounding="stochastic")


def test_the_interpreter_agrees():
    a, b = factors(7, 5, 3)
    device = emu.Device(cores=(2, 3), rounding="stochastic")
    right = device.array(b.astype("f4"))
    expected = (device.sparse(a) @ right).gather()
    session = device._session
    interpreter = Interpreter(session.setup.family, session.compiled(), 0)
    assert_same_bits(interpreter.run([b.astype("f4"), None, None])[0], expected)


def test_a_profile_blames_the_product():
    a, b = factors(20, 30, 4)
    device = emu.Device("host", format="f16", profile=True)
    result = device.sparse(a) @ device.array(b)
    (line,) = device.report().profile.lines
    assert 1e-4 < line.local_error < 1 and result.format == "f16"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d: d.sparse(np.ones(3)), "two axes"),
        (lambda d: d.sparse(sparse.eye(3) * 1j), "not real"),
        (lambda d: d.sparse(np.eye(3), format="f64"), "has no f64"),
        (lambda d: d.sparse(np.eye(3) * 1e9, format="f16"), "not finite in f16"),
        (lambda d: d.sparse(np.eye(3)) @ d.zeros((4, 2)), "cannot be multiplied"),
        (lambda d: d.zeros((3, 3)) @ d.sparse(np.eye(3)), "device array"),
        (lambda d: d.matmul(d.sparse(np.eye(3)), d.zeros(3), method="ozaki2"), "accumulate= alone"),
        (lambda d: d.matmul(d.sparse(np.eye(3)), d.zeros(3), accumulate="f16"), "added up in f16"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        misuse(emu.Device())


@pytest.mark.parametrize(
    ("machine", "shape"),
    [("host", (9000, 7)), ("host", (5, 1100)), ("host", (6, 1)), ("wse2", (9, 5))],
)
def test_a_transposed_product_is_numpys(machine, shape):
    a, b = np.random.default_rng(0).random((2, *shape))
    device = emu.Device(machine)
    left, right = device.array(a), device.array(b)
    results = [device.matmul(left, factor, transposed=True) for factor in (left, right)]
    square, other = (result.gather() for result in results)
    np.testing.assert_allclose([square, other], [a.T @ a, a.T @ b], rtol=1e-6)
    np.testing.assert_array_equal(square, square.T)


@pytest.mark.parametrize("method", ["ozaki1", "ozaki2"])
@pytest.mark.parametrize("rows", [1, 2, 300])
def test_a_normwise_count_needs_no_values(method, rows):
    random = np.random.default_rng(rows)
    a = random.normal(size=(rows, 4)) * np.exp(8 * random.normal(size=(rows, 4)))
    device = emu.Device("host")
    held = device.array(a)

    def body(step, total):
        return device.matmul(held, held, transposed=True, method=method, normwise=True)

    exact, norms = a.T.astype(np.longdouble) @ a, np.linalg.norm(a, axis=0)
    error = device.repeat(1, body, device.zeros((4, 4))).gather() - exact
    assert np.abs(error / np.outer(norms, norms)).max() < 2.0**-51


@pytest.mark.parametrize("wrap", ["long", "folded"])
@pytest.mark.parametrize(
    "record",
    [
        lambda d: d.sum(d.zeros((200, 100))),
        lambda d: d.sum(d.zeros((200, 100)), algorithm="chain"),
        lambda d: d.sum(d.zeros((30, 64, 64)), 2, algorithm="two-phase"),
        lambda d: d.sum(d.zeros((64, 64)), 1, algorithm="tree"),
        lambda d: (d.sum(d.zeros((40, 100)), 0, algorithm="chain"), d.zeros((64, 64))),
        lambda d: (d.sum(d.zeros((40, 100)), 0), d.zeros((64, 64))),
        lambda d: d.matmul(d.zeros((256, 256)), d.zeros((256, 70)), algorithm="stationary"),
        lambda d: d.sparse(sparse.eye(1500, k=3)) @ d.zeros((1500, 64)),
    ],
)
def test_a_sample_of_the_cores_times_a_reduction_as_all_of_them_do(record, wrap, monkeypatch):
    def cycles():
        device = emu.Device(cores=(64, 64), wrap=wrap, estimate=True)
        record(device)
        return device.report().cycles

    sampled = cycles()
    monkeypatch.setattr("emu.plan.sample._LEAST_CORES", 10**9)
    assert sampled == pytest.approx(cycles(), rel=0.01)
