"""Which products and stencils go on the matrix engine, and the values that they get there."""

import numpy as np
import pytest

import emu
import precision
from emu.ir.operations import Apply, Product
from emu.ir.statement import walk
from precision.formats import BF16, F32, TF32, float_format
from precision.kernel.evaluate import perform
from precision.kernel.graph import Op
from precision.kernel.tile_products import add_products
from precision.matrix_engine import engine_operation
from support import assert_same_bits
from support.processes import launch

ON_MATRIX = {"linear_stencils": "matrix"}


def blackhole(cores=(3, 3), **options):
    return emu.Device("blackhole", cores=cores, **options)


def factors(rows=40, depth=150, columns=37):
    generator = np.random.default_rng(5)
    return generator.normal(size=(rows, depth)), generator.normal(size=(depth, columns))


def multiplied(device, format, shape=(), **choices):
    a, b = factors(*shape)
    left = device.read(a.__getitem__, a.shape, format=format)
    right = device.read(b.__getitem__, b.shape, format=format, block_axis=0)
    return device.matmul(left, right, **choices).gather()


def on_engine(a, b, format, sums=F32, phases=4):
    left, right = precision.round(a, format), precision.round(b.T, format).T
    result = np.zeros((len(a), b.shape[1]), np.float32)
    held = float_format(format) if format == "f16" else TF32
    add_products(engine_operation((held, held), sums, phases), result, left, right)
    return result


def recorded(device, kind):
    return [statement for statement in walk(device._session.history) if isinstance(statement, kind)]


def phases_of(device):
    engines = (product.operation.engine for product in recorded(device, Product))
    return {engine and engine.phases for engine in engines}


def dots(device):
    nodes = (node for apply in recorded(device, Apply) for node in apply.graph.nodes)
    return [node.operation.terms for node in nodes if node.op is Op.DOT]


@pytest.mark.parametrize(
    ("format", "phases"),
    [("tf32", 4), ("bf16", 4), ("f16", 4), ("bfp8", 2), ("bfp4", 1), ("bfp2", 1)],
)
def test_narrow_factors_get_the_phases_that_they_need(format, phases):
    device = blackhole()
    assert_same_bits(multiplied(device, format), on_engine(*factors(), format))
    assert phases_of(device) == {phases}


@pytest.mark.parametrize(("phases", "fidelity"), [(1, "lofi"), (2, "hifi2"), (3, "hifi3")])
def test_the_user_chooses_the_fidelity(phases, fidelity):
    actual = multiplied(blackhole(set={"fidelity": fidelity}), "bf16")
    assert_same_bits(actual, on_engine(*factors(), "bf16", phases=phases))


@pytest.mark.parametrize("cores", [(1, 1), (2, 5), (7, 3)])
def test_summa_depends_on_neither_placement_nor_rounding(cores):
    actual = multiplied(blackhole(cores, format="bf16", rounding="stochastic"), "bf16")
    assert_same_bits(actual, on_engine(*factors(), "bf16", BF16))


def test_tf32_sums_are_added_up_in_f32():
    expected = precision.round(on_engine(*factors(), "tf32"), "tf32")
    assert_same_bits(multiplied(blackhole(format="tf32"), "tf32"), expected)


@pytest.mark.parametrize(("depth", "width"), [(20, 32), (150, 64), (700, 256), (800, 288)])
def test_cannon_starts_each_core_at_its_own_panel(depth, width):
    shape = (6, depth, 9)
    actual = multiplied(blackhole(format="bf16"), "bf16", shape, algorithm="cannon")
    a, b = factors(*shape)
    a, b = np.pad(a, ((0, 0), (0, 3 * width - depth))), np.pad(b, ((0, 3 * width - depth), (0, 0)))
    for row, column in np.ndindex(3, 3):
        tile = slice(2 * row, 2 * row + 2), slice(3 * column, 3 * column + 3)
        turn = -width * (row + column)
        expected = on_engine(np.roll(a, turn, 1), np.roll(b, turn, 0), "bf16", BF16)
        assert_same_bits(actual[tile], expected[tile])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["summa", "cannon"])
def test_no_bit_depends_on_the_ranks(algorithm):
    script = f"""
import hashlib, numpy, emu
device = emu.Device("blackhole", cores=(3, 3), format="bf16")
a = device.array(numpy.random.default_rng(0).normal(size=(29, 300)))
result = device.matmul(a, a.T, algorithm="{algorithm}").gather()
device.on_root(lambda: print(hashlib.sha256(result.tobytes()).hexdigest()))
"""
    alone, shared = (launch("-c", script, ranks=ranks).stdout for ranks in (1, 4))
    assert alone.strip() and alone == shared


@pytest.mark.parametrize(
    ("format", "choices"), [("f32", {}), ("bf16", {"algorithm": "stationary"})]
)
def test_other_products_stay_chains_of_multiply_adds(format, choices):
    device = blackhole()
    a, b = (precision.round(factor, format).astype(np.float64) for factor in factors())
    np.testing.assert_allclose(multiplied(device, format, **choices), a @ b, rtol=0, atol=1e-4)
    assert phases_of(device) == {None}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ozaki1", "ozaki2"])
@pytest.mark.parametrize("fidelity", ["lofi", "hifi4"])
def test_ozaki_is_exact_at_any_fidelity(method, fidelity):
    device, shape = blackhole(set={"fidelity": fidelity}), (12, 70, 9)
    exact = precision.matmul(*factors(*shape), bits=90)
    actual = multiplied(device, "f64", shape, method=method, bits=80)
    assert_same_bits(actual, exact)
    assert phases_of(device) - {None} == {1}
    on_it = [product for product in recorded(device, Product) if product.operation.engine]
    assert device.report().methods[0].products == len(on_it)


def test_a_splitting_gets_the_engines_error():
    a, b = factors()
    error = abs(multiplied(blackhole(), "f32", method="bf16x9") - a @ b).max()
    assert 1e-4 < error < 5e-2


def test_moves_keep_a_block_format_and_kernels_do_not():
    device, (a, _) = blackhole(), factors()
    held, values = device.array(a, format="bfp4"), precision.round(a, "bfp4")
    results = held.T, held[1:5], held.with_boundary("even"), held + 0.0, device.max(held, 0)
    assert [result.format for result in results] == ["bfp4"] * 2 + ["f32"] * 3
    for actual, expected in zip(
        results, (values.T, values[1:5], values, values, values.max(0)), strict=True
    ):
        np.testing.assert_array_equal(actual.gather(), expected)


@pytest.mark.parametrize("format", ["bf16", "bfp8", "bfp2"])
def test_a_profile_follows_a_product(format):
    device = blackhole(profile=True)
    assert_same_bits(multiplied(device, format), on_engine(*factors(), format))
    assert device.report().profile is not None


@emu.kernel
def heat(t, alpha):
    return t + alpha * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


@pytest.mark.parametrize("format", ["f32", "tf32", "bf16", "f16"])
def test_a_linear_stencil_is_one_dot(format):
    device = blackhole(format=format, set=ON_MATRIX)
    t = precision.round(factors()[0], format).astype(np.float32)
    actual = heat(device.array(t), 0.1875).gather()
    neighbours = [np.roll(t, by, axis) for axis in (0, 1) for by in (1, -1)]
    operands = [
        np.float32(0.25),
        t,
        *(x for neighbour in neighbours for x in (np.float32(0.1875), neighbour)),
    ]
    held = float_format(format)
    operation = engine_operation((TF32, TF32 if held == F32 else held), held, 4, 5)
    assert_same_bits(actual, precision.round(perform(operation, operands, None), format))
    assert dots(device) == [5]


def _twice(u, v, c):
    slope = u[0, 1] - u
    return (slope - slope[0, -1]) / c


@pytest.mark.parametrize(
    ("function", "terms"),
    [
        (_twice, [3]),
        (lambda u, v, c: -emu.fma(c * c, u[1, 1], v) / 4, [2]),
        (lambda u, v, c: sum(u[i, j] for i in range(-2, 3) for j in range(-2, 3)), [25]),
        (lambda u, v, c: (u[1, 0] * c - v, u[1, 0] * v), [2]),
        (lambda u, v, c: u + c * v, []),
        (lambda u, v, c: u[0, 1] + u + 1.0, []),
        (lambda u, v, c: u[0, 1] + c / (v + 9), []),
        (lambda u, v, c: abs(u[0, 1]) + u, []),
        (lambda u, v, c: emu.cast(u[0, 1] + u, "bf16") + v, []),
    ],
)
def test_just_the_linear_stencils_are_rewritten(function, terms):
    """On small whole numbers, both engines are exact."""
    kernel, results = emu.kernel(function), []
    for settings in ({}, ON_MATRIX):
        device = blackhole(set=settings)
        u, v = map(device.array, np.random.default_rng(3).integers(-8, 9, (2, 12, 15)) * 1.0)
        outputs = kernel(u, v, 2.0)
        results.append([x.gather() for x in (outputs if type(outputs) is tuple else [outputs])])
        assert dots(device) == (terms if settings else [])
    np.testing.assert_array_equal(*results)
    assert any("No kernel is a linear" in x for x in device.report().assumptions) == (not terms)


def test_a_profile_of_a_stencil_on_the_matrix_engine_is_refused():
    device = blackhole(set=ON_MATRIX, profile=True)
    with pytest.raises(emu.WaferbenchError, match="cannot follow kernel heat"):
        heat(device.zeros((8, 8)), 0.2)
