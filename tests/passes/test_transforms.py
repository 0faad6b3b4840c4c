"""Fourier transforms of any length, in any format, and their application."""

import math

import numpy as np
import pytest
from scipy import fft

import emu
import precision
from support import assert_same_bits
from support.applications import application, random_file, saved
from support.engines import compare


def relative(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def complex_values(shape):
    real, imag = np.random.default_rng(0).uniform(-1, 1, (2, *shape))
    return real + 1j * imag


@pytest.mark.parametrize("length", [1, 2, 97, 1001, 1031, 2 * 1021, 4096, 6000])
def test_the_machines_own_steps_are_right_at_any_length(length):
    values, device = complex_values([length]), emu.Device("host", rounding="nearest-away")
    assert relative(device.fft(device.array(values)).gather(), fft.fft(values)) < 2e-15


@pytest.mark.parametrize("shape", [(70, 80, 90), (3, 700, 500), (2, 300_000)])
def test_arrays_of_several_panels_equal_scipys(shape):
    values, device = complex_values(shape), emu.Device("host")
    assert relative(device.ifft(device.array(values)).gather(), fft.ifftn(values)) < 1e-15
    half = device.rfft(device.array(values.real))
    assert relative(half.gather(), fft.rfftn(values.real)) < 1e-15
    assert relative(device.irfft(half).gather(), values.real) < 1e-15
    assert relative(half.gather(), fft.rfftn(values.real)) < 1e-15


@pytest.mark.parametrize(("format", "unit"), [("f32", 2**-24), ("f16", 2**-11), ("bf16", 2**-8)])
def test_errors_are_within_highams_bound_and_not_zero(format, unit):
    """Accuracy and Stability of Numerical Algorithms, theorem 24.2, with rounded twiddles."""
    values = complex_values((32, 64))
    values = precision.round(values.real, format) + 1j * precision.round(values.imag, format)
    device = emu.Device(format=format)
    error = relative(device.fft(device.array(values)).gather(), fft.fftn(values))
    assert unit / 2 < error < math.log2(values.size) * (1 + 4 * math.sqrt(2)) * unit


def test_the_engines_agree_on_a_pencil_that_is_shared_among_cores():
    compare(lambda device: device.fft(device.random(1200)), cores=(6, 1), format="f16")


@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_a_kept_result_survives_the_next_transform(machine):
    device = emu.Device(machine)
    first = device.fft(device.random((6, 10)))
    before = first.gather()
    device.ifft(first).gather(), device.fft(device.random((6, 10))).gather()
    assert_same_bits(first.gather().view(before.real.dtype), before.view(before.real.dtype))


@pytest.mark.parametrize(
    ("flags", "by_scipy"),
    [
        ("", fft.fftn),
        ("--inverse --norm ortho", lambda x: fft.ifftn(x, norm="ortho")),
        ("--real --axes 0,-1", lambda x: fft.rfftn(x, axes=(0, 2))),
        ("--real --inverse --length 13", lambda x: fft.irfftn(x, (5, 6, 13))),
    ],
)
@pytest.mark.parametrize(("machine", "tolerance"), [("host", 1e-15), ("wse3 --format f16", 3e-3)])
def test_the_application_has_scipys_conventions(flags, by_scipy, machine, tolerance):
    """In f16, the input and the result are both out of range unless they are scaled."""
    values = 1e6 * complex_values((5, 6, 7))
    values = values.real if flags.startswith("--real --axes") else values
    np.save("x.npy", values)
    summary = application("fft", f"--input x.npy {flags} --machine {machine} --out run")
    error = relative(saved("run"), by_scipy(values))
    assert error < tolerance
    if machine != "host":
        assert summary.result["error"]["relative_l2"] == pytest.approx(error)
        assert 0 < summary.result["transpose_share"] < 1


def test_the_run_file_repeats_a_transform():
    flags = "--shape 10x7 --format f16 --rounding stochastic"
    first = application("fft", f"{flags} --out first")
    again = application("fft", "--config first/run.toml --out again")
    assert (again.cycles, again.result) == (first.cycles, first.result)


def test_few_cores_spend_less_of_their_time_on_transposes_than_many():
    few, many = (
        application("fft", f"--shape 16x16x16 --format f16 --cores {cores} --estimate")
        for cores in ("2x2", "16x16")
    )
    assert few.link_words < many.link_words
    assert few.result["transpose_share"] < many.result["transpose_share"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape 4x4 --axes 0,2", "Name axes from 0 to 1"),
        ("--shape 4x4 --axes 1,-1", "each once"),
        ("--shape 4x4 --length 7", "--length goes with"),
        ("--input z.npy --real", "is complex"),
    ],
)
def test_bad_input_is_explained(flags, message):
    np.save("z.npy", 1j * random_file("x.npy", (3, 4)))
    with pytest.raises(emu.WaferbenchError, match=message):
        application("fft", flags)


@pytest.mark.parametrize("column", [0, 36])
def test_an_overflow_on_the_host_is_reported(column):
    values = np.zeros((8, 37))
    values[:, column] = 1e38
    device = emu.Device("host", format="f32")
    with pytest.raises(emu.NonFiniteError, match="a Fourier transform overflows f32"):
        device.fft(device.array(values + 0j), axes=(0,)).gather()
