"""Random programs with views and aliasing, beside NumPy."""

import numpy as np
import pytest

import emu
import emu.numpy as xp
from support.numpy_programs import Program


def run_on(device, seed, length):
    with xp.on(device):
        arrays = Program(xp, seed).run(length)
    assert not device.report().fallbacks
    return [np.asarray(array) for array in arrays]


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(16, 100))]
)
def test_a_random_program_has_numpys_bits_on_the_host(seed):
    with np.errstate(all="ignore"):
        expected = Program(np, seed).run(8)
    found = run_on(emu.Device("host", allow_non_finite=True), seed, 8)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["wse3", "wormhole", "groq"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_cores_compute_a_random_programs_bits(machine, seed):
    rows = min(2, max(array.ndim for array in Program(np, seed).arrays))
    cores = {} if machine == "groq" else {"cores": (2, rows)}
    fast, cycle = (
        run_on(emu.Device(machine, engine=engine, allow_non_finite=True, **cores), seed, 4)
        for engine in ("fast", "cycle")
    )
    for one, other, expected in zip(fast, cycle, Program(np, seed).run(4), strict=True):
        np.testing.assert_array_equal(one, other)
        np.testing.assert_allclose(one, expected, 1e-3, 1e-4)
