"""A loop that takes several steps in a pass over memory equals one that takes them singly."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from emu.ir.host_operations import TimeTiledRepeat
from emu.ir.program import Program
from emu.passes import time_tiling as unrolling
from support import assert_same_bits
from support.processes import SCRIPTS, launch
from support.random_kernels import recipes
from support.swe import final_state, last_record


@pytest.fixture(autouse=True)
def _on_small_grids_too(monkeypatch):
    monkeypatch.setattr(unrolling, "_POINTS_PER_GHOST", 0)
    monkeypatch.setattr(unrolling, "_CACHE_BYTES", 0)


def is_unrolled(device):
    session = device._session
    tiled = unrolling.tile_loops_in_time(Program(session.history), session.executor.ranks)
    return any(isinstance(statement, TimeTiledRepeat) for statement in tiled.statements)


def outcome(step, arrays, count, singly):
    device = emu.Device("host", format="f32")
    *state, last = (device.array(values, boundary=edges) for values, edges in arrays)
    try:
        with mock.patch.object(unrolling, "_STEPS", () if singly else unrolling._STEPS):
            state = device.repeat(count, lambda _, now: step(*now, last), tuple(state))
            return [each.gather() for each in state], device
    except emu.NonFiniteError as error:
        return str(error), device


@given(recipe=recipes(outputs=(2,)), count=st.integers(2, 11), data=st.data())
def test_the_bits_are_those_of_single_steps(recipe, count, data):
    inner = recipe.kernel()

    @emu.kernel
    def step(a, b, weight):
        first, second = inner(a, b, weight)
        return first, b - second

    edges = [data.draw(st.sampled_from(["periodic", 0.5])) for _ in recipe.shape]
    others = [-2.0 if each == 0.5 else each for each in edges]
    a, b = recipe.inputs()
    arrays = [(a, edges), (b, others), (a[(0,) * (a.ndim - 1)] / 8, edges[-1:])]
    try:
        expected, _ = outcome(step, arrays, count, singly=True)
    except emu.WaferbenchError:  # The results' boundaries are disputed.
        arrays[1] = (b, edges)
        expected, _ = outcome(step, arrays, count, singly=True)
    actual, _ = outcome(step, arrays, count, singly=False)
    if isinstance(expected, str):
        assert actual == expected
    else:
        assert_same_bits(actual, expected)


@emu.kernel
def grow(t, rate):
    return t + rate * (t[-1, 0] + t[0, 1])


@pytest.mark.parametrize("boundary", ["periodic", 1.0, ("fixed", "periodic")])
@pytest.mark.parametrize("rate", [1e3, 1e5, 1e6, 1e15])
def test_an_overflow_is_reported_at_its_own_step_and_point(boundary, rate):
    start = np.random.default_rng(0).random((9, 7))
    arrays = [(start, boundary), (rate, "periodic")]
    message, device = outcome(lambda t, rate: (grow(t, rate),), arrays, 24, singly=False)
    assert is_unrolled(device) and "overflows f32" in message
    assert message == outcome(lambda t, rate: (grow(t, rate),), arrays, 24, singly=True)[0]


def test_an_overflow_that_the_next_step_would_hide_is_reported():
    hide = emu.kernel(lambda t, big: (emu.where(t[1] > 1e30, 0.0, t * big),))
    arrays = [(np.full(5, 1e20), "periodic"), (1e20, "periodic")]
    assert "in step 0" in outcome(hide, arrays, 8, singly=False)[0]


@emu.kernel
def flag(t, hot, _):
    return t + 0.1 * (t[1] + t[-1] - 2 * t), t > 0.5


@emu.kernel
def swell(t, grown, _):
    return t + 0.1 * t[1], grown * 1e9 + t


RAMP = np.linspace(0, 1, 40)


@pytest.mark.parametrize(("step", "second"), [(flag, RAMP > 0.5), (swell, RAMP)])
def test_state_that_is_unread_or_read_only_at_its_own_point(step, second):
    arrays = [(RAMP, "periodic"), (second, "periodic"), (0.0, "periodic")]
    actual, device = outcome(step, arrays, 11, singly=False)
    assert is_unrolled(device)
    np.testing.assert_equal(actual, outcome(step, arrays, 11, singly=True)[0])


@pytest.mark.parametrize(
    ("term", "boundary", "takes_step"),
    [
        (lambda _: 0.5, "periodic", False),
        (lambda _: emu.uniform(), "periodic", False),
        (lambda step: emu.cast(step, "f32"), "periodic", True),
        (lambda _: emu.cast(emu.index(0), "f32"), "periodic", False),
        (lambda _: emu.cast(emu.index(0), "f32"), "fixed", False),
    ],
)
def test_random_numbers_steps_and_indices_are_those_of_single_steps(term, boundary, takes_step):
    kernel = emu.kernel(lambda t, step: t - 0.5 * t[1] + term(step))

    def solve():
        device = emu.Device("host", format="f32")
        t = device.array(RAMP, boundary=boundary)
        t = device.repeat(11, lambda step, t: kernel(t, step if takes_step else None), t)
        return (t + device.random(t.shape)).gather()

    several = solve()
    with mock.patch.object(unrolling, "_STEPS", ()):
        assert_same_bits(several, solve())


def test_the_cycle_engine_agrees():
    def solve(engine):
        device = emu.Device(cores=(4, 1), engine=engine)
        state = device.array(RAMP), device.array(RAMP > 0.5)
        return device.repeat(11, lambda _, now: flag(*now, 0), state)[0].gather(), device

    several, device = solve("fast")
    assert is_unrolled(device)
    assert_same_bits(several, solve("cycle")[0])


@pytest.mark.parametrize("form", ["classic", "scaled", "compensated"])
def test_shallow_water(form):
    flags = f"--machine host --format f32 --nx 37 --ny 23 --case vortices --steps 11 --form {form}"
    with mock.patch.object(unrolling, "unrolled", wraps=unrolling.unrolled) as unrolled:
        several = final_state(flags)
    assert unrolled.called
    with mock.patch.object(unrolling, "_STEPS", ()):
        assert_same_bits(several, final_state(flags))


def test_deep_halos_between_ranks():
    flags = "--machine host --nx 40 --ny 100 --case vortices --steps 1003 --no-reference"
    launch("-m", "apps.swe", *flags.split(), "--out", "shared", ranks=3)
    with mock.patch.object(unrolling, "_STEPS", ()):
        assert_same_bits(last_record("shared"), final_state(flags))


def test_ranks_share_a_pass_and_name_its_earliest_fault():
    said = launch(SCRIPTS / "deep_halos.py", ranks=2).stdout
    assert said.startswith("8 steps a pass") and "in step 3 at point [90]" in said
