"""No part of a value is lost, no kernel is stale, and the summary says what the user must know."""

import inspect
import json
import sys

import numpy as np
import pytest
import scipy.ndimage

import emu
from precision.simd.jit import Function

RATE = 1.0
right = emu.kernel(lambda a: a[1])


class Parameters:
    rate = 1.0


def test_a_kernel_sees_the_present_globals_closures_and_attributes(monkeypatch):
    x, parameters, table = emu.Device("host").array([1.0]), Parameters(), {"rate": [1.0]}
    inner = emu.kernel(lambda x: RATE * x)
    kernels = [
        inner,
        emu.kernel(lambda x: inner(x)),
        emu.kernel(lambda x: x * factor),
        emu.kernel(lambda x: x * table["rate"][0]),
        emu.kernel(lambda x: x if factor == 1 else x * factor),
    ]
    by_argument, results = emu.kernel(lambda x, p: x * p.rate), []
    for factor in (1.0, 2.0, 3.0, 1.0):
        monkeypatch.setattr(sys.modules[__name__], "RATE", factor)
        parameters.rate = table["rate"][0] = factor
        results.append([*(kernel(x) for kernel in kernels), by_argument(x, parameters)])
    assert [{y.item() for y in row} for row in results] == [{1}, {2}, {3}, {1}]


def test_a_kernel_that_has_not_changed_compiles_nothing():
    x, zero = emu.Device("host").array([1.0]), 0.0
    scale = emu.kernel(lambda x: x * zero)
    assert not np.signbit(scale(x).item())
    zero = -0.0
    assert np.signbit(scale(x).item())
    zero, before = 0.0, Function.seconds_compiling
    assert not np.signbit(scale(x).item()) and Function.seconds_compiling == before


@pytest.mark.parametrize("boundary", [1.0, 2 - 3j, [1j]])
@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_a_complex_boundary(machine, boundary):
    device, wanted = emu.Device(machine), [3 + 1j, np.ravel(boundary)[0]]
    z = device.array([1 + 5j, 3 + 1j], boundary=boundary)
    weight = device.array([1.0, 1.0], boundary=np.ravel(boundary)[0].real)
    for array in (
        z,
        device.array([1 + 5j, 3 + 1j]).with_boundary(boundary),
        emu.kernel(lambda z, weight: z * weight)(z, weight),
        device.ifft(device.fft(z)),
        z * 1j * -1j,
        weight * z / weight,
        emu.Complex(*emu.kernel(lambda z: (z.real, z.imag))(z)),
    ):
        assert right(array).gather().tolist() == wanted


def test_a_complex_result_of_real_arrays_has_their_boundary():
    device = emu.Device("host")
    a = device.array([2.0, 3.0], boundary=1.0)
    made = device.generate(emu.kernel(lambda: emu.Complex(3.0, 3.0)), 2, boundary=1.0)
    for z in (a * (1 + 1j), emu.kernel(emu.Complex)(a, a), made):
        assert right(z).gather().tolist() == [3 + 3j, 1]
    with pytest.raises(emu.WaferbenchError, match="real array cannot have the boundary 1j"):
        device.array([1.0], boundary=1j)


@pytest.mark.parametrize(
    "format, boundary, problem",
    [("bool", "odd", "cannot be negated"), ("int32", 1.5, "1.5"), ("int8", 300, "300")],
)
def test_a_boundary_that_the_format_cannot_hold(format, boundary, problem):
    array = emu.Device("host").array([1, 0], format=format, boundary=boundary)
    with pytest.raises(emu.WaferbenchError, match=f"array of {format} whose boundary.*{problem}"):
        right(array)


@pytest.mark.parametrize("exponent", [2.0, np.float32(2), 3.0, 1.0, -2, -2.0])
def test_powers_of_integers_that_are_floats(exponent):
    x = emu.Device("host").array([50000], format="int32")
    assert (x**1).format == ((x // 1000) ** 2).format == "int32"
    for power in (x**exponent, emu.kernel(lambda x: x**exponent)(x)):
        assert (power.format, power.item()) == ("f64", pytest.approx(50000.0 ** float(exponent)))


@pytest.mark.parametrize("options", [{}, {"format": "f16", "rounding": "stochastic"}])
def test_operators_keep_both_words_of_f32x2(options):
    device, values = emu.Device(**options), np.array([1 + 2.0**-39, 1 + 2.0**-40])
    x, one = device.array(values, format="f32x2"), device.array([1.0, 1.0])
    results = [x + x, 1 - x, -x, x * 3, x / 7, x**2, abs(x), x - one, abs(emu.Complex(x, 0 * x))]
    wanted = [2 * values, 1 - values, -values, values * 3, values / 7, values**2, values]
    is_greater, least = x > one, device.argmin(x)
    for result, exact in zip(results, [*wanted, values - 1, values], strict=True):
        assert result.format == "f32x2"
        np.testing.assert_allclose(result.gather(), exact, rtol=2.0**-45)
    assert is_greater.gather().all() and least.item() == 1


def test_products_and_transforms_keep_both_words_of_f32x2():
    device, values = emu.Device(), np.full((2, 2), 1 + 2.0**-40)
    x = device.array(values, format="f32x2")
    square, spectrum = x @ x, device.fft(x)
    np.testing.assert_allclose(square.gather(), values @ values, rtol=2.0**-45)
    assert spectrum.gather()[0, 0] == values.sum()


def test_a_numpy_scalar_on_the_left_stays_on_the_device():
    device = emu.Device("host")
    x, two = device.array([1.0, 4.0]), np.float64(2)
    results = [two - x, two / x, two < x, two * emu.Complex(x, x), np.complex128(1j) * x]
    wanted = [[1, -2], [2, 0.5], [False, True], [2 + 2j, 8 + 8j], [1j, 4j]]
    assert [y.gather().tolist() for y in results] == wanted and not device.report().fallbacks


def test_full_refuses_what_its_format_cannot_hold():
    with pytest.raises(emu.WaferbenchError, match=r"70000\.0, which is not an int16"):
        emu.Device("host").full(2, 70000, format="int16")


def test_argmin_compares_in_the_format_of_its_array():
    device = emu.Device(format="f16")
    assert device.argmin(device.array([1.0002, 1.0001, 1e9], format="f32")).item() == 1


def halving(device, count):
    return device.repeat(count, lambda _, x: x / 2, 1.0, until=lambda x: x < 0.1)


@pytest.mark.parametrize(
    "machine, engine", [("host", "fast"), ("wse2", "cycle"), ("wormhole", "cycle")]
)
def test_a_loop_that_does_not_converge_says_so(machine, engine):
    device = emu.Device(machine, engine=engine)
    halving(device, 4)  # It meets its condition on the last pass.
    assert device.report().unconverged == [] and "converge" not in str(device.report())
    device.repeat(5, lambda _, total: total + halving(device, 3), 0.0)
    summary, line = device.report(), halving.__code__.co_firstlineno + 1
    wanted = {"file": __file__, "line": line, "passes": 3, "times": 5}
    assert json.loads(summary.to_json())["unconverged"] == [wanted]
    assert "did not converge" in str(summary)


@pytest.mark.parametrize(
    "work",
    [
        lambda a: np.roll(a, 1),
        lambda a: np.where(a > 0, a, 0),
        lambda a: np.pad(a, 1),
        lambda a: np.concatenate([np.ones(2), a]),
        lambda a: np.repeat(a, 2),
        lambda a: np.fft.fft(emu.Complex(a, a)),
        lambda a: np.gradient(a),
        lambda a: np.sqrt(a),
    ],
)
def test_numpy_refuses_to_work_on_a_device_array(work):
    with pytest.raises(emu.WaferbenchError, match=r"numpy\S* got a device array.*gather\(\)"):
        work(emu.Device().array([1.0, 2.0]))


def test_a_library_that_takes_a_device_array_is_reported():
    device = emu.Device()
    a = device.array([1.0, 2.0, 3.0])
    assert np.shape(a) == (3,) and device.report().fallbacks == []
    mean, first = np.mean(a), inspect.currentframe().f_lineno
    smooth, line = scipy.ndimage.uniform_filter(a), inspect.currentframe().f_lineno
    places = [(fallback.file, fallback.line) for fallback in device.report().fallbacks]
    assert places == [(__file__, first), (__file__, line)] and smooth[1] == mean == 2
    assert "not timed" in " ".join(str(device.report()).split())
