"""What a newcomer gets wrong in a script, and what they are told."""

import warnings

import numpy as np
import pytest

import emu


def undecorated(t):
    return t + 0.1 * (t[-1, 0] + t[1, 0] - 2 * t)


def test_a_stencil_without_its_decorator_is_warned_of():
    device = emu.Device("host")
    t = device.zeros((8, 8))
    with pytest.warns(UserWarning, match="@emu.kernel") as caught:
        undecorated(t)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="@emu.kernel"):
        device.repeat(2, lambda step, t: t - t[0, -1], t)


def test_elements_that_are_meant_are_not_warned_of():
    t = emu.Device("host").array(np.arange(8.0))
    with warnings.catch_warnings(action="error"):
        assert (t[-1] - t[0]).item() == 7
        assert (t[4] + t[5]).item() == 9


def test_a_body_without_its_step_is_explained():
    device = emu.Device("host")
    with pytest.raises(emu.WaferbenchError, match=r"function of \(step, state\)"):
        device.repeat(3, lambda t: t + 1, device.zeros(4))


def test_a_count_may_be_a_whole_float():
    device = emu.Device("host")
    assert device.repeat(1e2, lambda step, x: x + 1, 0.0).item() == 100
    for count in (2.5, float("inf"), float("nan")):
        with pytest.raises(emu.WaferbenchError, match="whole numbers"):
            device.repeat(count, lambda step, x: x, 0.0)


def test_numpys_methods_point_to_the_devices():
    t = emu.Device("host").full(4, 2.0)
    with pytest.raises(emu.WaferbenchError, match=r"device\.sum"):
        t.sum()
    assert not hasattr(t, "sum") and np.mean(t) == 2
