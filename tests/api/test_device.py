import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

import emu
from support import assert_same_bits
from support.random_collectives import collectives


@emu.kernel
def heat(t, alpha):
    return t + alpha * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


def test_a_wave_decays_at_the_exact_rate():
    wave = np.sin(2 * np.pi * np.arange(32) / 32) * np.ones((8, 1))
    device = emu.Device("host")
    result = device.repeat(100, lambda step, t: heat(t, 0.2), device.array(wave))
    decay = (1 - 0.8 * np.sin(np.pi / 32) ** 2) ** 100
    np.testing.assert_allclose(result.gather(), decay * wave, atol=1e-14)


@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("periodic", "wrap"), ("reflect", "reflect"), ("outflow", "nearest"), (2.0, "constant")],
)
def test_boundaries_against_scipy(boundary, mode):
    values = np.random.default_rng(0).random((6, 9))
    result = heat(emu.Device("host").array(values, boundary=boundary), 0.1)
    expected = values + 0.1 * ndimage.laplace(values, mode=mode, cval=2.0)
    np.testing.assert_allclose(result.gather(), expected, atol=1e-14)


@pytest.mark.parametrize("machine", ["host", "wse3"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_reductions_against_numpy(machine, axis):
    values = np.random.default_rng(0).integers(-99, 99, (3, 7, 10)).astype(float)
    device = emu.Device(machine, cores=None if machine == "host" else (4, 3))
    array = device.array(values)
    for name in ("sum", "min", "max", "argmin"):
        expected = getattr(np, name)(values, axis)
        assert_same_bits(getattr(device, name)(array, axis).gather(), expected)


@given(collectives())
def test_collectives_against_numpy(case):
    device = emu.Device(cores=case.cores)
    np.testing.assert_allclose(
        case.record(device).gather(), case.by_numpy(), rtol=1e-5, strict=False
    )
    assert case.record(device).shape == case.by_numpy().shape


def test_min_and_max_of_conditions_are_all_and_any():
    device = emu.Device()
    mask = device.array([False, True, False])
    assert (device.max(mask).item(), device.min(mask).item()) == (True, False)
    assert (device.argmin(mask).item(), device.sum(mask).item()) == (0, 1)


def test_a_reduced_array_takes_part_in_arithmetic():
    values, device = np.arange(24.0).reshape(2, 3, 4), emu.Device(cores=(2, 2))
    assert_same_bits((device.sum(device.array(values), 2) / 4).gather(), values.mean(2))


def test_an_int_in_a_loops_state_counts_exactly():
    assert emu.Device(format="bf16").repeat(1000, lambda step, n: n + 1, 0).item() == 1000


def test_a_boundary_is_never_guessed():
    device, shift = emu.Device("host"), emu.kernel(lambda x: x[1])
    walled, periodic = device.array([1.0, 2.0], boundary=0), device.full(2, 1.0)
    for product in (walled * periodic, periodic * walled):
        with pytest.raises(emu.WaferbenchError, match="different boundaries"):
            shift(product)
        assert shift(product.with_boundary(7)).gather().tolist() == [2, 7]
    kept = device.repeat(2, lambda step, x: periodic * shift(x), walled)
    assert kept.gather().tolist() == [0, 0]
    with pytest.raises(emu.WaferbenchError, match="another boundary"):
        device.repeat(2, lambda step, x: x.with_boundary(0), periodic)


def test_a_device_goes_on_after_a_refusal():
    device = emu.Device(cores=(16, 16))
    fits = device.full((16, 16), 2.0)
    device.run()
    with pytest.raises(emu.DoesNotFitError, match="fixed when it first ran"):
        device.zeros((8000, 8000)).gather()
    assert f"{device.sum(fits):.1f}" == "512.0"


def test_a_fault_in_an_operator_names_the_users_line():
    with pytest.raises(emu.NonFiniteError, match=r"test_device\.py:\d+"):
        (emu.Device("host").full(4, 1.0) / 0).gather()


def test_a_loop_counts_its_steps_and_stops_when_told():
    device = emu.Device("host")
    total = device.repeat(99, lambda step, x: x + step, 0.0, until=lambda x: x > 20, start=3)
    assert total.item() == 3 + 4 + 5 + 6 + 7


def test_an_input_outlives_the_loop_that_it_starts():
    device = emu.Device("host")
    start = device.array([1.0, 2.0])
    doubled = device.repeat(3, lambda step, x: x + x, start)
    assert (doubled.gather().tolist(), start.gather().tolist()) == ([8, 16], [1, 2])


def test_large_arrays_move_in_slabs():
    device, asked, written = emu.Device("host"), [], []

    def source(box):
        asked.append(box[0].stop - box[0].start)
        return np.mgrid[box][0]

    device.write(device.read(source, (1000, 500)), lambda rows, slab: written.append(slab))
    device.run()
    assert max(asked) < 1000 and len(written) > 1
    assert_same_bits(np.concatenate(written), np.indices((1000, 500))[0])


def test_random_numbers_are_uniform_and_follow_the_seed_alone():
    first = emu.Device("wse2", seed=5).random((200, 200)).gather()
    assert_same_bits(emu.Device("host", format="f32", seed=5).random((200, 200)).gather(), first)
    assert (emu.Device("wse2", seed=6).random((200, 200)).gather() != first).any()
    assert abs(np.histogram(first, 10, (0, 1))[0] - 4000).max() < 4 * 60


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d: d.zeros((0, 3)), "Shape"),
        (lambda d: d.zeros(3) + d.zeros(4), "do not broadcast"),
        (lambda d: d.zeros(3) + emu.Device("host").zeros(3), "two devices"),
        (lambda d: d.array(np.ma.array([1.0, 2.0], mask=[0, 1])), "masked"),
        (lambda d: d.sum(d.zeros((2, 2)), everywhere=False) + 1, "only the host"),
        (lambda d: d.sum(d.zeros(3), algorithm="ring"), "Unknown reduction algorithm"),
        (lambda d: d.all_to_all(d.zeros((2, 2)), 1), "three axes"),
        (lambda d: d.take(d.zeros(3), 3), "not one of 3"),
        (lambda d: d.zeros(3).item(), "not one number"),
        (lambda d: d.zeros(3, boundary="perodic"), "Did you mean 'periodic'"),
        (lambda d: heat(np.zeros((2, 2)), 0.1), "device.array"),
        (lambda d: d.repeat(2, lambda step, x: x + float(x), 1.0), "recorded once"),
        (lambda d: d.repeat(2, lambda step, x: x.astype("f16"), 1.0), "same shapes and formats"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        misuse(emu.Device("host"))
