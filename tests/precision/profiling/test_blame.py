"""Planted faults rank first, in NumPy code and in kernels."""

import json
from pathlib import Path

import numpy as np
import pytest

import emu
import precision
from support import assert_same_bits, numpy_swe
from support.applications import application
from support.swe import records, swe


def quadratic(a, b, c):
    discriminant = b * b - 4 * a * c
    root = np.sqrt(discriminant)
    numerator = -b + root  # Planted.
    return numerator / (2 * a)


def long_sum(x):
    total = 0.0
    for each in x:
        term = each * 0.1
        total += term  # Planted.
    return total / 3


def variance(x):
    mean = np.mean(x)
    squares = np.mean(x * x)
    spread = squares - mean * mean  # Planted.
    return np.sqrt(abs(spread))


def length(x, y):
    scaled = x * 1.7
    squares = scaled * scaled + y * y  # Planted.
    return np.sqrt(squares) * 0.5


def uniform(low, high, count=1000):
    return np.random.default_rng(0).uniform(low, high, count)


CASES = {
    "cancellations": (quadratic, (uniform(1, 2), uniform(300, 900), uniform(1, 2)), "f32"),
    "absorptions": (long_sum, (uniform(1, 2, 5000),), "f16"),
    "overflows": (length, (uniform(0, 151), uniform(0, 1)), "f16"),
}


@pytest.mark.parametrize(
    ("event", "function", "arrays", "format"),
    [
        *((event, *case) for event, case in CASES.items()),
        ("cancellations", variance, (uniform(9999, 10001),), "f32"),
        ("cancellations", quadratic, (1.0, 1e4, 1.0), "f32"),
    ],
)
def test_a_planted_fault_ranks_first(event, function, arrays, format):
    first, *others = precision.profile(function, *arrays, format=format).lines
    assert first.text.endswith("# Planted.") and getattr(first, event) > 0
    assert first.local_error > 30 * max(each.local_error for each in others)
    assert not any(getattr(each, event) for each in others)


def test_later_lines_inherit_the_error():
    function, arrays, format = CASES["cancellations"]
    first, *others = precision.profile(function, *arrays, format=format).lines
    last = max(others, key=lambda each: each.line)
    assert last.local_error < 2**-23 and last.inherited_error == pytest.approx(
        first.error, rel=0.01
    )


def test_underflows_and_exponents_are_those_of_the_shadows():
    (line,) = precision.profile(lambda x: x * 1e-3, np.array([1e-2, 1e-1, 0, 2, 3])).lines
    assert (line.underflows, line.exponents) == (1, {-17: 1, -14: 1, -9: 2})


def test_the_error_grows_over_time_and_lies_where_it_is_made():
    def function(x):
        for _ in range(3000):
            x[2, 5] += 0.01

    profile = precision.profile(function, np.zeros((4, 9)))
    times, errors = zip(*profile.lines[0].growth, strict=True)
    assert len(times) <= 64 and times[-1] == 1 and errors[-1] > 10 * errors[0]
    assert np.argwhere(profile.maps[0].errors).tolist() == [[2, 5]]


def assert_blames_the_offset(lines):
    """The time filter and the two pressure gradients take differences of values near 50000."""
    marks = ("2 * x", "(b - ")
    assert all(any(mark in each.text for mark in marks) for each in lines[:3])
    assert lines[2].local_error > 10 * lines[3].local_error


def test_shallow_water_in_f32_is_blamed_where_the_offset_swallows_the_signal():
    state = numpy_swe.initial_state(48, 32)
    assert_blames_the_offset(precision.profile(numpy_swe.classic, state, 20, format="f32").lines)
    profile = swe("--nx 48 --ny 32 --steps 20 --cores 4x4 --form classic --profile").profile
    assert_blames_the_offset(profile.lines)
    assert profile.operations == (65 * 48 * 32 * 20, 0)


@pytest.mark.parametrize("event", ["cancellations", "overflows"])
def test_a_kernel_has_the_findings_of_the_same_code_in_numpy(event):
    function, arrays, format = CASES[event]
    device = emu.Device("host", format=format, profile=True, allow_non_finite=True)
    result = emu.kernel(function)(*map(device.array, arrays)).gather()
    expected = precision.profile(function, *arrays, format=format)
    assert_same_bits(result, expected.result)
    for ours, theirs in zip(device.report().profile.lines, expected.lines, strict=True):
        for name in (
            "line",
            "operations",
            "bytes",
            event,
            "absorptions",
            "exponents",
            "local_error",
            "error",
        ):
            assert getattr(ours, name) == getattr(theirs, name)


def test_a_running_sum_in_a_loop_is_blamed_for_all_its_passes():
    @emu.kernel
    def add(total, x):
        term = x * 0.1
        return total + term

    device = emu.Device("host", format="f16", profile=True)
    x = device.array(uniform(1, 2, 9))
    device.repeat(5000, lambda _, total: add(total, x), device.zeros(9)).gather()
    first, second = device.report().profile.lines
    assert first.absorptions and first.local_error > 100 * second.local_error


def test_operators_sums_and_transcendentals_count_at_the_users_line():
    device = emu.Device("wse2", format="f16", cores=(4, 1), profile=True)
    x = device.array(uniform(0.5, 1, 5000))
    y = emu.kernel(lambda x: emu.exp(-x))(x)
    y = y * 1.1
    device.sum(y).item()
    found = [
        (x.text[:9], x.operations, x.local_error < 2**-10) for x in device.report().profile.lines
    ]
    assert found[0] == ("device.su", 4999, False)
    assert sorted(found[1:]) == [("y = emu.k", 5000, True), ("y = y * 1", 5000, True)]


def test_a_profile_changes_no_bit_and_no_cycle():
    flags = "--nx 12 --ny 10 --steps 9 --cores 3x2 --form scaled --format f16 --rounding stochastic"
    plain, profiled = swe(f"{flags} --out plain"), swe(f"{flags} --profile --out profiled")
    assert_same_bits(records("profiled"), records("plain"))
    assert profiled.cycles == plain.cycles
    assert len(profiled.profile.maps) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("stencil", "--shape 6x8x8 --kernel heat7 --steps 3"),
        ("fft", "--shape 12x17 --real"),
        ("gemm", "--shape 9x30x7"),
        ("gemm", "--shape 9x30"),
        ("sedov", "--nx 8 --ny 8"),
    ],
)
def test_every_application_takes_profile(name, flags):
    summary = application(name, f"{flags} --cores 2x2 --profile")
    assert sum(summary.profile.operations) == pytest.approx(summary.flops, rel=0.05)
    assert 0 < max(each.local_error for each in summary.profile.lines) < 0.5
    assert 0 < summary.profile.maps[0].errors.max() < 1e-2


def test_an_overflow_still_stops_the_run_and_leaves_its_profile(capsys):
    with pytest.raises(emu.NonFiniteError):
        swe("--nx 12 --ny 10 --machine host --form classic --format f16 --profile --out run")
    assert json.loads(Path("run/profile.json").read_text())["lines"][0]["overflows"]
    assert "The profile so far is in" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--format f32x2", "--method bf16x3", "--estimate"])
def test_what_cannot_be_profiled_is_refused(flags):
    with pytest.raises(emu.WaferbenchError, match="--profile"):
        application("gemm", f"--shape 4x4x4 --profile {flags}")
