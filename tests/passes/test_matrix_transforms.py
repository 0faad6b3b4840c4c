"""With --fast-math, a transform may be products with DFT matrices on a matrix engine."""

import numpy as np
import pytest

import emu
import precision
from emu.ir.operations import Fourier, Product
from support import assert_same_bits
from support.engines import compare

UNIT_ROUNDOFF = {"f16": 2**-11, "bf16": 2**-8}


def complex_values(shape, format):
    parts = np.random.default_rng(0).uniform(-1, 1, (2, *shape))
    real, imag = precision.round(parts, format).astype(float)
    return real + 1j * imag


def relative(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture(params=["one product", "two products"])
def forced(request, monkeypatch):
    """Butterflies count as slow, and so do either few products or many."""
    sign = 1 if request.param == "one product" else -1

    def estimate(self, statements, is_rough):
        products = sum(isinstance(statement, Product) for statement in statements)
        butterflies = sum(isinstance(statement, Fourier) for statement in statements)
        return 1000 * butterflies + 100 + sign * products

    monkeypatch.setattr("emu.runtime.estimating.Estimator.__call__", estimate)


@pytest.mark.usefixtures("forced")
@pytest.mark.parametrize(("machine", "format"), [("wormhole", "bf16"), ("groq", "f16")])
@pytest.mark.parametrize("shape", [(60,), (12, 35), (7, 1, 6), (4, 6, 5)])
def test_products_give_numpys_transforms(machine, format, shape):
    values, bound = complex_values(shape, format), 4 * UNIT_ROUNDOFF[format]
    device = emu.Device(machine, format=format, cores=(1, 1), fast_math=True)
    x, half = device.array(values), device.rfft(device.array(values.real), norm="ortho")
    pairs = [
        (device.fft(x), np.fft.fftn(values)),
        (device.ifft(x, 0), np.fft.ifft(values, axis=0)),
        (half, np.fft.rfftn(values.real, norm="ortho")),
        (device.irfft(half, norm="ortho", length=shape[-1]), values.real),
    ]
    for actual, expected in pairs:
        assert relative(actual.gather(), expected) < bound
    assert any(isinstance(statement, Product) for statement in device._session.history)


@pytest.mark.usefixtures("forced")
@pytest.mark.parametrize(("machine", "cores"), [("wormhole", (2, 2)), ("groqnode", (2, 1))])
def test_both_engines_give_the_same_bits(machine, cores):
    def record(device):
        x = device.array(complex_values((6, 12), "f16"))
        return list(device.repeat(2, lambda _, x: device.fft(x, norm="ortho"), x))

    compare(record, machine=machine, cores=cores, format="f16", fast_math=True)


def transformed(shape=(20, 97), machine="wormhole", format="f16", **options):
    device = emu.Device(machine, format=format, cores=(2, 2), **options)
    return device.fft(device.array(complex_values(shape, format))).gather(), device.report()


def test_products_are_chosen_where_they_are_faster_and_alike_in_all_modes():
    (_, plain), (values, fast) = transformed(), transformed(fast_math=True)
    assert "summa" in fast.operations and "summa" not in plain.operations
    assert fast.cycles < plain.cycles / 2
    assert_same_bits(transformed(fast_math=True, optimize="off")[0].real, values.real)


@pytest.mark.parametrize(
    "options",
    [{"format": "f32"}, {"rounding": "stochastic"}, {"machine": "wse2"}, {"shape": (16, 16, 16)}],
)
def test_butterflies_stay_where_the_engine_does_not_suit_or_is_slower(options):
    assert "summa" not in transformed(fast_math=True, **options)[1].operations
