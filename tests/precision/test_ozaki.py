"""Ozaki's schemes on NumPy's arrays, against exact products."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import precision
from precision import MatrixUnit
from precision.formats import storage_format
from precision.products import matmul as driver
from precision.products.backend import words_for
from precision.products.comparison import phi_matrices
from precision.products.methods import Method
from precision.products.on_host import HostBackend, HostMatrix
from precision.simd import dot_products
from precision.simd.jit import Target, host_target
from support import assert_same_bits
from support.exact_products import assert_within_dgemms_bound, exact_product, hard_matrix
from waferio.errors import WaferbenchError

# A file that another test has left open may be collected during one of these.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

SCHEMES = [("ozaki1", "int8"), ("ozaki1", "f16"), ("ozaki1", "bf16"), ("ozaki2", "int8")]
every_scheme = pytest.mark.parametrize(("method", "unit"), SCHEMES)
both_schemes = pytest.mark.parametrize("method", ["ozaki1", "ozaki2"])


@pytest.mark.parametrize(
    ("phi", "slices", "moduli"), [(0.1, 8, 15), (1, 9, 15), (2, 10, 16), (4, 11, 18)]
)
def test_the_published_counts_match_dgemm_and_so_does_the_default(phi, slices, moduli):
    """8 to 11 slices are 36, 45, 55 and 66 products."""
    a, b = phi_matrices(256, phi, 0)
    a = a[:32]
    exact = exact_product(a, b)

    def error(product):
        return np.mean(abs(product / exact - 1))

    with warnings.catch_warnings(action="ignore"):
        fixed = (
            precision.matmul(a, b, "ozaki1", slices=slices),
            precision.matmul(a, b, moduli=moduli),
        )
    for product in (*fixed, precision.matmul(a, b, "ozaki1"), precision.matmul(a, b)):
        assert error(product) <= error(a @ b)


@every_scheme
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([127 / 128] * 2**18, [127 / 128] * 2**18, 258064),
        ([2.0**-1074, 0], [2.0**1000, 2.0**1000], 2.0**-74),
        ([1, 2.0**-80], [2.0**-80, 1], 2.0**-79),
        ([2.0**100, 1], [0, 1], 1),
        (np.ones((7, 68)), np.ones((68, 61)), np.full((7, 61), 68)),
        ([1e308, 1e308], [0.5, 0.5], 1e308),
        (np.zeros((2, 3)), np.ones(3), [0, 0]),
        (np.ones((2, 0)), np.ones((0, 3)), np.zeros((2, 3))),
    ],
    ids=range(8),
)
def test_inputs_that_broke_other_libraries(method, unit, a, b, expected):
    assert_same_bits(precision.matmul(a, b, method, unit=unit), expected)


def test_more_moduli_are_no_worse():
    a, b = phi_matrices(24, 2, 1)
    exact = exact_product(a, b)
    with warnings.catch_warnings(action="ignore"):
        errors = [abs(precision.matmul(a, b, moduli=n) / exact - 1).sum() for n in range(16, 21)]
    assert max(errors[1:]) <= errors[0] < 1e-12


@every_scheme
@given(
    seed=st.integers(0, 10**6),
    sizes=st.tuples(st.integers(1, 5), st.sampled_from([1, 2, 3, 7, 40]), st.integers(1, 5)),
    spread=st.sampled_from([0, 3, 12, 40, 150]),
    centres=st.tuples(*[st.sampled_from([0, -1070, -530, 505, 1000])] * 2),
    are_complex=st.tuples(*[st.sampled_from([False, False, True])] * 2),
)
def test_the_default_is_within_dgemms_bound(
    method, unit, seed, sizes, spread, centres, are_complex
):
    rng = np.random.default_rng(seed)
    a, b = (
        hard_matrix(rng, shape, spread, centre)
        + (1j * hard_matrix(rng, shape, spread, centre) if is_complex else 0)
        for shape, centre, is_complex in zip(
            (sizes[:2], sizes[1:]), centres, are_complex, strict=True
        )
    )
    assert_within_dgemms_bound(precision.matmul(a, b, method, unit=unit), a, b)


@pytest.mark.slow
@both_schemes
def test_the_whole_range_of_f64_in_one_line(method):
    rng = np.random.default_rng(3)
    a = np.ldexp(rng.uniform(1, 2, (2, 9)), np.linspace(-1070, 1020, 9).astype(int))
    b = np.ldexp(rng.uniform(-1, 1, (9, 2)), np.linspace(1020, -1070, 9).astype(int)[:, None])
    assert_within_dgemms_bound(precision.matmul(a, b, method), a, b)


@pytest.mark.slow
@every_scheme
def test_sums_longer_than_int32_allows(method, unit):
    rng = np.random.default_rng(0)
    a, b = hard_matrix(rng, (1, 2**17 + 5), 4), 1 - rng.random((2**17 + 5, 1)) / 64
    a = np.vstack([a, 1 - rng.random(a.shape) / 64])
    assert_within_dgemms_bound(precision.matmul(a, b, method, unit=unit), a, b)


@both_schemes
def test_one_term_is_correctly_rounded(method):
    """These products lie within 2^-100 of a tie."""
    a = np.array([[1 + 2.0**-26 + 2.0**-52], [1 + 2.0**-26 - 2.0**-52], [1 + 2.0**-52], [1.1]])
    b = np.array([[1 + 2.0**-27, 1 - 2.0**-53, 1.5 + 2.0**-52, 1.5 - 2.0**-52, 1 / 1.1]])
    assert_same_bits(precision.matmul(a, b, method), a * b)


@both_schemes
@pytest.mark.parametrize("is_complex", [False, True])
def test_infinities_and_nans_are_those_of_ieee(method, is_complex):
    rng = np.random.default_rng(0)
    choices = [0, 1.5, -2, 2.0**-9, np.inf, -np.inf, np.nan]
    parts = rng.choice(choices, (2, 2, 14, 3), p=[0.1, 0.25, 0.25, 0.25, 0.06, 0.06, 0.03])
    a, b = parts.transpose(0, 2, 3, 1).copy().view(complex)[..., 0] if is_complex else parts[0]

    def plain(x, y):
        return (x[:, None] * y).sum(-1)

    with np.errstate(invalid="ignore"):
        expected = [plain(a, b)]
        if is_complex:
            expected = [plain(a.real, b.real) - plain(a.imag, b.imag)]
            expected += [plain(a.real, b.imag) + plain(a.imag, b.real)]
    product = precision.matmul(a, b.T, method)
    np.testing.assert_array_equal([product.real, product.imag][: len(expected)], expected)
    assert all(test(expected).any() for test in (np.isnan, np.isinf, np.isfinite))


@both_schemes
def test_a_product_beyond_f64_is_infinite(method):
    assert_same_bits(precision.matmul([[1e200], [-1e200]], [1e200], method), [np.inf, -np.inf])


@pytest.mark.parametrize("count", [{"method": "ozaki1", "slices": 9}, {"moduli": 20}])
def test_a_fixed_count_warns_only_when_it_is_too_small(count):
    with pytest.warns(precision.AccuracyWarning, match="too few"):
        assert precision.matmul([1, 2.0**-80], [2.0**-80, 1], **count) != 2.0**-79
    assert precision.matmul([1, 2.0**-8], [2.0**-8, 1], **count) == 2.0**-7


@both_schemes
def test_fewer_bits_take_fewer_products(method):
    a, b = phi_matrices(40, 1, 0)
    found = [driver.multiply(a, b, Method(method, MatrixUnit("int8"), bits=n)) for n in (24, 53)]
    assert found[0][1] < 0.7 * found[1][1]
    assert (abs(found[0][0] - a @ b) <= 40 * 2.0**-24 * (abs(a) @ abs(b))).all()
    assert_same_bits(precision.matmul(a, b, method, bits=100), exact_product(a, b))


class OnTheUnit(HostBackend):
    """Every product goes through the emulated unit, which rounds, saturates and wraps round."""

    def __init__(self, unit, seed):
        super().__init__(unit, seed)
        self.holds = unit.operands

    def exact_sum(self, pairs, largest):
        terms, total = self._unit.capacity // largest**2, 0
        for left, right in ((a.values, b.values) for a, b in pairs):
            for first in range(0, len(right), terms):
                part = slice(first, first + terms)
                total = total + self._unit.multiply(left[:, part], right[part])
        words = []
        for _ in range(words_for(len(pairs) * len(right) * largest**2)):
            words.append(HostMatrix.of(total, storage_format("f32")))
            total = total - words[-1].values
        return tuple(words)


@pytest.mark.parametrize(
    ("method", "unit"),
    [
        *((method, MatrixUnit(unit)) for method, unit in SCHEMES),
        ("ozaki2", MatrixUnit("bf16", 16, "f32", "toward-zero")),
        ("ozaki1", MatrixUnit("e4m3fn", 32)),
    ],
    ids=str,
)
def test_the_unit_itself_gives_the_same_bits(method, unit, monkeypatch):
    a, b = np.random.default_rng(0).uniform(0.9, 1, (2, 6, 1500)) * [[[1]], [[-1]]]
    a, b = a + 1j * b, b.T - 1j * a.T
    expected = precision.matmul(a, b, method, unit=unit)
    monkeypatch.setattr(driver, "HostBackend", OnTheUnit)
    assert_same_bits(precision.matmul(a, b, method, unit=unit).view(float), expected.view(float))


@pytest.mark.skipif(not host_target().has_dot_products, reason="needs AVX2")
@pytest.mark.parametrize("target", [host_target(), Target("x86-64", "+avx2")], ids=["own", "avx2"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (13, 77, 35), (64, 1024, 64)])
def test_integer_dot_products_are_exact(target, sizes):
    rng, f32 = np.random.default_rng(0), storage_format("f32")
    a, b = (rng.choice([-128, -128, 127, 5], shape) for shape in (sizes[:2], (sizes[1], 64)))
    left, right, result = (HostMatrix.of(x, f32).values for x in (a.T, b, np.zeros((sizes[0], 64))))
    dot_products.multiply(left.T, right[:, : sizes[2]], result, target)
    np.testing.assert_array_equal(result[:, : sizes[2]], (a @ b)[:, : sizes[2]])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "ozaki"}, "Did you mean"),
        ({"slices": 3}, "ozaki1"),
        ({"moduli": 21}, "1 to 20"),
        ({"method": "ozaki1", "slices": 2.5}, "whole number"),
        ({"unit": "e4m3fn"}, "whole numbers up to 16"),
        ({"unit": MatrixUnit("f16", accumulator="f16")}, "wider accumulator"),
        ({"unit": "bfp8"}, "share an exponent"),
        ({"method": "bf16x3", "unit": "f16"}, "needs bf16"),
        ({"b": np.ones((3, 2))}, "cannot be multiplied"),
        ({"b": [["x"]]}, "not numbers"),
    ],
)
def test_bad_input_is_explained(keywords, message):
    with pytest.raises(WaferbenchError, match=message):
        precision.matmul(**{"a": np.ones((2, 2)), "b": np.ones((2, 2))} | keywords)
