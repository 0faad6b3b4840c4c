"""Splitting gives the right product of factors of any size, or stops. Ozaki's advice is safe."""

import logging

import numpy as np
import pytest

import emu
import precision
from precision.products.splitting import SPLITTINGS
from waferio.errors import WaferbenchError

A, B = np.random.default_rng(0).uniform(0.5, 2, (2, 6, 6))


def tolerance(method):
    return 2e-5 if method == "bf16x3" else 1e-6


def on_wafer(a, b, method):
    device = emu.Device(cores=(2, 2))
    return device.matmul(device.array(a), device.array(b), method=method).gather()


@pytest.mark.parametrize("method", SPLITTINGS)
def test_rows_and_columns_of_any_size_keep_their_digits(method):
    rows = np.array([1e-300, 1e-50, 1e-12, 1e5, 1.7e38, 1e250])[:, None]
    a, b = A * rows, B * np.array([1e-5, 1, 1e-7, 1e45, 0, 7e4])
    np.testing.assert_allclose(precision.matmul(a, b, method), a @ b, rtol=tolerance(method))


@pytest.mark.parametrize("method", ["f16x3", "bf16x6"])
def test_a_wafer_scales_its_factors_too(method):
    a = (A * np.array([1e-40, 1e-36, 1e-12, 1e5, 1, 1e20])[:, None]).astype("f4")
    b = (B * np.array([1e5, 1e9, 1e4, 0, 1e15, 1e6])).astype("f4")
    np.testing.assert_allclose(on_wafer(a, b, method), a.astype(float) @ b, rtol=1e-6)


@pytest.mark.parametrize("method", SPLITTINGS)
def test_an_entry_that_rests_on_terms_out_of_range_is_refused(method):
    assert precision.matmul([1, 1e-70], [2, 1], method) == 2
    assert precision.matmul([1, 1e-70], [0, 0], method) == 0
    with pytest.raises(WaferbenchError, match="Use ozaki2"):
        precision.matmul([1, 1e-70], [0, 1], method)


def test_a_wafer_stops_at_an_entry_that_it_would_lose():
    a = np.array([[1, 1e-20], [1, 1]])
    with pytest.raises(
        emu.NonFiniteError, match=r"(?s)spans more than the splitting holds.*ozaki2"
    ):
        on_wafer(a, np.eye(2), "f16x3")


def test_a_product_that_overflows_is_not_blamed_on_the_splitting():
    with pytest.raises(emu.NonFiniteError, match="overflows"):
        on_wafer(np.full((2, 2), 1e30), np.full((2, 2), 1e30), "f16x3")


def test_a_change_of_units_is_not_advised_to_take_fewer_moduli(caplog):
    units = 2.0 ** np.linspace(-100, 100, 6)
    with caplog.at_level(logging.INFO, "precision"):
        product = precision.matmul(A * units, B / units[:, None])
    np.testing.assert_allclose(product, A @ B, rtol=1e-15)
    assert "scale them to like sizes" in caplog.text and "moduli=" not in caplog.text
