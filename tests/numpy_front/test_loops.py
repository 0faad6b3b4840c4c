"""Python's loops become the device's: the program does not grow with the passes."""

import gc
import tracemalloc

import numpy as np
import pytest

import emu
import emu.numpy as xp


def stencil(np, u, passes):
    for _ in range(passes):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def moving_index(np, u, passes):
    for i in range(1, passes):
        u[i] -= 0.5 * u[i - 1]


def triangle(np, u, passes):
    for k in range(passes):
        u[k + 1 :, k + 1 :] -= 0.01 * np.outer(u[k + 1 :, k], u[k, k + 1 :])


def triangular_nest(np, u, passes):
    for i in range(passes):
        for j in range(i):
            u[i, j] += 0.5 * u[j, i]


def changing_scalar(np, u, passes):
    for n in range(passes):
        u *= 1 + 0.01 * np.sin(n)


def changing_scalar_in_a_nest(np, u, passes):
    for frame in range(passes):
        u[0] = 0
        for n in range(12):
            u += 1 / (1 + 12 * frame + n)


def irregular_index(np, u, passes):
    for n in range(passes):
        u[n * n % 7 + n % 3 * 11] *= 1.5


def swapping(np, u, passes):
    new = u.copy()
    for _ in range(2 * passes):
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, new = new, u


def now_and_then(np, u, passes):
    for n in range(20 * passes):
        u += 1
        if n % 20 == 19:
            u *= 0.5


def alternating(np, u, passes):
    for n in range(2 * passes):
        if n % 2:
            u += 1
        else:
            u *= 0.5


def new_inputs(np, u, passes):
    random = np.random.default_rng(0)
    for _ in range(passes):
        u += random.normal(size=u.shape) * np.linspace(0, 1, len(u))


def new_inputs_in_a_nest(np, u, passes):
    for frame in range(passes):
        u[0] = 0
        for _ in range(12):
            u += np.linspace(0, frame + 1, len(u)) / (1.5 + frame)
            copy = u.copy()
        u += copy


def history(np, u, passes):
    peaks = []
    for _ in range(passes):
        u *= 0.99
        peaks.append(u.max())
    return peaks


def recorded(loop, passes):
    device = emu.Device("host", dump=True)
    with xp.on(device):
        u = xp.random.default_rng(1).random((64, 64)) * 1.0
        kept = loop(xp, u, passes) or []
    expected = np.random.default_rng(1).random((64, 64))
    assert list(map(float, kept)) == (loop(np, expected, passes) or [])
    np.testing.assert_array_equal(np.asarray(u), expected)
    return device.stages()["recorded"]


@pytest.mark.parametrize(
    "loop",
    [
        *(stencil, moving_index, triangle, triangular_nest, changing_scalar, irregular_index),
        *(changing_scalar_in_a_nest, swapping, now_and_then, alternating, new_inputs, history),
        new_inputs_in_a_nest,
    ],
)
def test_the_program_does_not_grow_with_the_passes(loop):
    short, long = recorded(loop, 24), recorded(loop, 48)
    assert " repeat(" in short and long.count("\n") <= short.count("\n") < 400


@pytest.mark.parametrize("loop", [stencil, swapping])
def test_ten_thousand_passes_need_the_memory_of_a_hundred(loop):
    def tape_bytes(passes):
        with xp.on(emu.Device("host")):
            u = xp.ones((64, 64)) * 1.0
            tracemalloc.start()
            loop(xp, u, passes)
            gc.collect()  # It empties Python's free lists, which would count as in use.
            size = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        return size

    _, few, many = map(tape_bytes, (100, 100, 10_000))  # The first fills the caches.
    assert many <= few + 4096


def test_a_while_loop_pays_a_round_trip_in_each_pass():
    def transfers(limit):
        device = emu.Device("wse3", cores=(2, 2))
        with xp.on(device):
            u = xp.ones((4, 4)) * 1.0
            while u.max() < limit:
                u += 1
        assert float(u[0, 0]) == limit
        return device.report().transfer_seconds

    few, more, most = map(transfers, (3, 4, 14))
    assert more > few and most - more == pytest.approx(10 * (more - few))


def test_an_integer_that_outgrows_32_bits_stops_the_run():
    device = emu.Device("host", allow_non_finite=True)
    with pytest.raises(emu.NonFiniteError, match=r"32 bits.*test_loops.py"), xp.on(device):
        state = xp.arange(5) + 1
        for _ in range(12):
            state = state * 1103515245 % 2147483647


def test_a_loop_is_one_though_python_specialises_its_code_meanwhile():
    names = {}
    source = "def fresh(np, u, n):\n  for j in range(n):\n    u[:, j] -= u[0, j] * abs(u[:, 1])\n"
    exec(source, names)
    cold, warm = (recorded(names["fresh"], 40).count("\n") for _ in range(2))
    assert cold == warm < 100
