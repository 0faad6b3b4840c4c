"""The matrix engine's compiled arithmetic, held to a slow one in whole numbers."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import precision
from precision.formats import BF16, F16, F32, TF32, Arithmetic, HeldBlock, block_format
from precision.kernel.builder import GraphBuilder
from precision.kernel.evaluate import perform
from precision.kernel.graph import ArrayType, Signature, SourceLine
from precision.kernel.strided import StridedKernel
from precision.kernel.tile_products import add_products
from precision.matrix_engine import UNITS, MatrixEngine, engine_operation
from support import assert_same_bits

FLOOR = -1000  # The exponent of zero.


def fields(value, least=-126):
    """The sign, the exponent, and the significand with 23 fraction bits."""
    fraction, exponent = math.frexp(abs(value))
    if not fraction or exponent - 1 < least:
        return 1, FLOOR, 0
    return (-1 if value < 0 else 1), exponent - 1, int(fraction * 2**24)


def shifted(number, places):
    """To the right, with ties towards +infinity."""
    return (number + (1 << places >> 1)) >> places


def group_sum(pairs, phase, format, factors):
    terms = []
    for left, right in pairs:
        sign_b, exponent_b, b = fields(left, factors[0].min_exponent)
        sign_a, exponent_a, a = fields(right, factors[1].min_exponent)
        piece_a = (a >> 14) & 31 if phase & 1 else a >> 19
        piece_b = ((b >> 13) & 15) << 3 if phase & 2 else b >> 17
        exponent = exponent_a + exponent_b - 5 * (phase & 1) - 7 * (phase >> 1)
        terms.append((sign_a * sign_b, exponent if a and b else FLOOR, piece_a * piece_b))
    top = max((exponent for _, exponent, _ in terms), default=FLOOR)
    if top + format.bias <= 0:
        return FLOOR, 0
    return top, sum(sign * shifted(size, top - exponent) for sign, exponent, size in terms)


def one_phase(total, pairs, phase, format, factors):
    groups = [group_sum(each, phase, format, factors) for each in (pairs[:8], pairs[8:])]
    sign, exponent, size = fields(total)
    top = max(exponent, *(each for each, _ in groups))
    addends = [shifted(size, top - exponent), *(shifted(x << 13, top - e) for e, x in groups)]
    if format != F32:
        addends = [shifted(each, 13) << 13 for each in addends]
    whole = sign * addends[0] + addends[1] + addends[2]
    excess = max(0, abs(whole).bit_length() - format.precision)
    size = shifted(abs(whole), excess) * Fraction(2) ** (top - 23 + excess)
    if size < format.smallest_normal:
        return 0.0
    return math.copysign(math.inf if size > format.largest else size, whole)


def slow_sum(operation, total, row, column):
    pairs, engine = list(zip(row.tolist(), column.tolist(), strict=True)), operation.engine
    for tile in range(0, len(pairs), 32):  # As tt-llk does, each phase replays a whole tile.
        for phase, first in itertools.product(range(engine.phases), (tile, tile + 16)):
            if math.isfinite(total) and first < len(pairs):
                step = pairs[first : first + 16]
                total = one_phase(total, step, phase, operation.format, engine.factors)
    return total


def drawn(generator, shape, centre, spread):
    """Some have few bits, which makes ties, and some are zero."""
    bits = generator.choice([1, 3, 7, 11, 24], shape)
    significands = np.floor(generator.uniform(1, 2, shape) * 2.0 ** (bits - 1)) / 2.0 ** (bits - 1)
    powers = 2.0 ** (centre + generator.integers(-spread, spread + 1, shape))
    signs = generator.choice([-1, 0, 1], shape, p=[0.45, 0.1, 0.45])
    return (signs * significands * powers).astype(np.float32)


@st.composite
def cases(draw):
    """Sums, factors and the formats, in the middle of the range or at either end of it."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    format = draw(st.sampled_from([F32, BF16, F16]))
    factors = draw(st.sampled_from([(TF32, TF32), (F16, F16)]))
    centre = draw(st.sampled_from([0, 0, format.min_exponent // 2, format.max_exponent // 2 - 1]))
    spread, depth = draw(st.sampled_from([0, 2, 9])), draw(st.sampled_from([1, 7, 16, 25, 40]))
    left, right = (drawn(generator, x, centre, spread) for x in ((3, depth), (depth, 11)))
    sums = precision.round(drawn(generator, (3, 11), 2 * centre * (centre <= 0), 12), format.name)
    sums = np.where(abs(sums) < format.smallest_normal, 0, sums).astype(np.float32)
    return (factors, format, draw(st.integers(1, 4))), sums, left, right


def slow_product(operation, sums, left, right):
    places = np.ndindex(sums.shape)
    totals = [slow_sum(operation, float(sums[i, j]), left[i], right[:, j]) for i, j in places]
    return np.array(totals, np.float32).reshape(sums.shape)


def product(left, right, phases=4, format=F32):
    left, right = (np.array(each, np.float32, ndmin=2) for each in (left, right))
    sums = np.zeros((len(left), right.shape[1]), np.float32)
    add_products(engine_operation((TF32, TF32), format, phases), sums, left, right)
    return sums


@given(cases())
def test_products_are_those_of_whole_numbers(case):
    how, sums, left, right = case
    operation = engine_operation(*how)
    expected = slow_product(operation, sums, left, right)
    strided = np.repeat(sums, 2, axis=1)[:, ::2]
    add_products(operation, strided, np.asfortranarray(left), right[::-1].copy()[::-1])
    assert_same_bits(strided, expected)


@pytest.mark.slow
@given(cases())
def test_a_dot_is_a_product_that_starts_at_zero(case):
    how, sums, left, right = case
    operation = engine_operation(*how, terms=len(right))
    expected = slow_product(operation, np.zeros_like(sums), left, right)
    pairs = zip(left.T[:, :, None], right[:, None], strict=True)
    operands = [np.broadcast_to(x, (1, *sums.shape)).copy() for pair in pairs for x in pair]
    assert_same_bits(perform(operation, operands, None)[0], expected)

    arrays = (ArrayType(F32, 3, (True,) * 3),) * len(operands)
    builder = GraphBuilder("dot", Signature(arrays, 3, Arithmetic(F32)))
    builder.source = SourceLine(__file__, 0)
    graph = builder.finish([builder.add(operation, builder.inputs())])
    actual = np.empty_like(operands[0])
    StridedKernel(graph)(actual.shape, [*operands, actual], 0, 0)
    assert_same_bits(actual[0], expected)
    assert graph.flops_per_point == 2 * len(right)


@given(cases())
def test_a_step_of_zeros_changes_nothing(case):
    how, sums, left, right = case
    after = sums.copy()
    add_products(engine_operation(*how), after, np.full_like(left, -0.0), right)
    assert_same_bits(after, sums)


def test_the_right_factor_gets_the_narrow_input():
    full = 2 - 2.0**-10
    assert [product(1, full, n).item() for n in (1, 2, 4)] == [2 - 2.0**-4, *[2 - 2.0**-9] * 2]
    assert [product(full, 1, n).item() for n in (1, 2, 3)] == [*[2 - 2.0**-6] * 2, full]


def test_a_group_has_no_guard_bits():
    column = np.ones((9, 1))
    assert product([1, 2.0**-12, *[0] * 7], column).item() == 1
    assert product([1, 2.0**-11, *[0] * 7], column).item() == 1 + 2.0**-10
    assert product([1, *[0] * 7, 2.0**-12], column).item() == 1 + 2.0**-12


@pytest.mark.parametrize(("beyond", "is_exact"), [(0, True), (1, False)])
def test_whole_numbers_are_exact_up_to_the_units_limit(beyond, is_exact):
    largest = UNITS[0].largest_whole + beyond
    left, right = np.random.default_rng(1).integers(-largest, largest + 1, (2, 64, 64))
    assert np.array_equal(product(left, right), left @ right) == is_exact


@pytest.mark.parametrize("special", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("other", [0.0, 0.25])
def test_a_non_finite_factor_is_never_hidden(special, other):
    assert np.isnan(product([0, special], [[0], [other]])).all()
    operands = [np.float32(each) for each in (0, 0, special, other)]
    assert np.isnan(perform(engine_operation((TF32, TF32), F32, 4, 2), operands, None))


@pytest.mark.parametrize(
    ("name", "bits", "phases"), [("bfp8", 8.5, 2), ("bfp4", 4.5, 1), ("bfp2", 2.5, 1)]
)
def test_block_formats_have_their_size_and_phases(name, bits, phases):
    held = HeldBlock.of(block_format(name))
    assert (held.name, held.stored_bits) == (name, bits)
    assert engine_operation((held, held), F32, 0).engine.phases == phases
    left, right = precision.round(np.random.default_rng(2).normal(size=(2, 32, 32)), name)
    assert_same_bits(product(left, right.T, phases), product(left, right.T, 4))


@pytest.mark.parametrize("phases", [0, 5])
def test_there_are_one_to_four_phases(phases):
    with pytest.raises(ValueError, match="1 to 4"):
        MatrixEngine(phases)
