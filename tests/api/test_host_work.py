"""Streams, declared host work, complex values, and the misuse of each operation."""

import operator

import numpy as np
import pytest

import emu
from support.engines import compare

ROWS = np.random.default_rng(0).random((23, 6))


def column_sums(device):
    def add(chunk, total):
        return total + device.sum(chunk, 0)

    return device.stream(ROWS.__getitem__, ROWS.shape, 5, add, device.zeros(6))


def test_a_stream_reads_every_row_once_and_pays_for_it():
    real, estimate = (emu.Device(cores=(2, 2), estimate=each) for each in (False, True))
    totals = [column_sums(each) for each in (real, estimate)]
    assert real.report().transfer_seconds == estimate.report().transfer_seconds > 5 * 83e-6
    np.testing.assert_allclose(totals[0].gather(), ROWS.sum(0), rtol=1e-6)


def sorted_and_doubled(device):
    def step(_, x):
        (ordered,) = device.on_host(np.sort, -x, shapes=[x.shape])
        return 2 * ordered

    return device.repeat(3, step, device.array(ROWS))


def test_host_work_runs_on_every_pass_and_is_named():
    device = emu.Device(cores=(2, 2))
    expected = 8 * np.sort(-ROWS.astype("f4"))
    np.testing.assert_array_equal(sorted_and_doubled(device).gather(), expected)
    assert "sort" in str(device.report())


@pytest.mark.parametrize("record", [column_sums, sorted_and_doubled])
def test_the_engines_agree(record):
    compare(lambda device: [record(device)], cores=(2, 2))


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_complex_operators_mix_with_reals_and_numbers(function):
    z, w, x = ROWS[0] + 1j * ROWS[1], ROWS[2] - 1j * ROWS[3], ROWS[4]
    device = emu.Device("host")
    for other in (w, x, 2 - 3j, 0.5, np.complex128(1j)):
        held = device.array(other) if np.ndim(other) else other
        for order in (slice(None), slice(None, None, -1)):
            expected, operands = function(*(z, other)[order]), (device.array(z), held)[order]
            for result in (function(*operands), emu.kernel(function)(*operands)):
                np.testing.assert_allclose(result.gather(), expected, rtol=1e-14)


def test_a_complex_array_is_indexed_as_a_whole():
    z, device = ROWS + 1j * ROWS[::-1], emu.Device("host")
    held = device.array(z)
    for actual, expected in [(held[0], z[0]), (held[1:].T, z[1:].T), (2j * held.real, 2j * ROWS)]:
        np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(emu.kernel(lambda x: x[1, 0])(held), np.roll(z, -1, 0))


@pytest.mark.parametrize("size", [300, 1e-4])
def test_complex_values_need_no_room_for_their_squares(size):
    z = emu.Device(format="f16").array([size * (3 + 4j)])
    np.testing.assert_allclose([abs(z), z / z], [[5 * size], [1]], rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d, a: d.on_host(np.sort, a, shapes=[3])[0].gather(), "returned shapes"),
        (lambda d, a: d.stream(ROWS.__getitem__, (23, 6), 0, operator.add, a), "Give counts"),
        (lambda d, a: d.scan(operator.add, 0.0, a), "needs a kernel"),
        (lambda d, a: d.scan(emu.kernel(lambda s, x: s + x[0, 1]), 0.0, a), "reads a neighbour"),
        (lambda d, a: d.scan(emu.kernel(operator.add), a, a), "is no layer"),
        (lambda d, a: d.matmul(a, a.T, group=2), "Only a product with a vector"),
        (lambda d, a: d.on_host(np.sort, a, shapes=3), "Give a list"),
        (lambda d, a: d.sum(d.fft(a)), ".real and .imag"),
        (lambda d, a: a @ a, "cannot be multiplied"),
        (lambda d, a: d.fft(a, norm="unit"), "ortho"),
        (lambda d, a: d.rfft(d.fft(a)), "got complex values"),
        (lambda d, a: d.irfft(a, length=9), "length=10 or 11"),
        (lambda d, a: d.transpose(a, (0, 0)), "axes"),
        (lambda d, a: a[30], "30"),
        (lambda d, a: a[[1.5, 2]], "integers"),
    ],
)
def test_misuse_is_explained(misuse, message):
    device = emu.Device()
    with pytest.raises(emu.WaferbenchError, match=message):
        misuse(device, device.array(ROWS))
