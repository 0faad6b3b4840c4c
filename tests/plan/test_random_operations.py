"""Every operation gives NumPy's answer, and the same bits and time in every engine."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
from support.engines import compare, interpret, machines
from support.random_operations import KINDS, case

every_kind = pytest.mark.parametrize("kind", KINDS)
seeds = st.integers(0, 10**6)
arithmetics = st.fixed_dictionaries(
    {
        "format": st.sampled_from(["f32", "f16", "bf16"]),
        "rounding": st.sampled_from(["nearest-even", "stochastic", "down"]),
    }
)


def fewer(factor):
    return settings(max_examples=settings().max_examples // factor)


def assert_close(device, example, tolerance):
    for actual, expected in zip(example.record(device), example.expected(), strict=True):
        assert actual.shape == np.shape(expected)
        scale = max(1, np.abs(expected).max())
        np.testing.assert_allclose(actual.gather(), expected, rtol=0, atol=tolerance * scale)


@every_kind
@fewer(2)
@given(seed=seeds, rounding=st.sampled_from(["nearest-even", "toward-zero"]))
def test_the_host_gives_numpys_answer(kind, seed, rounding):
    """Only nearest-even goes to the libraries, so the other mode checks the machines' steps."""
    assert_close(emu.Device("host", rounding=rounding), case(kind, seed), 1e-14)


@pytest.mark.slow
@every_kind
@fewer(4)
@given(seed=seeds, cores_are_given=st.booleans())
def test_a_wafer_gives_numpys_answer(kind, seed, cores_are_given):
    example = case(kind, seed)
    cores = example.cores if cores_are_given else None
    assert_close(emu.Device(cores=cores, **example.options), example, 3e-6)


@pytest.mark.slow
@every_kind
@fewer(3)
@given(seed=seeds, machine=machines, arithmetic=arithmetics)
def test_the_engines_agree(kind, seed, machine, arithmetic):
    example = case(kind, seed)
    compare(example.record, cores=example.cores, **example.options, **machine, **arithmetic)


@pytest.mark.slow
@every_kind
@fewer(10)
@given(seed=seeds, arithmetic=arithmetics)
def test_core_programs_read_only_what_they_have_written(kind, seed, arithmetic):
    example = case(kind, seed)
    device = emu.Device(cores=example.cores, **example.options, **arithmetic)
    interpret(device, example.record(device))
