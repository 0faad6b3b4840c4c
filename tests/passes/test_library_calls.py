"""Functions are one call on the cores, at the library's cost and with the polynomial's bits."""

import numpy as np
import pytest

import emu
from support import assert_same_bits

X = np.linspace(0.1, 4, 64).reshape(8, 8)


@emu.kernel
def all_functions(x):
    return emu.exp(-x) + emu.log(x) * emu.sin(x) - emu.cos(x) * emu.tanh(x) + x**0.3


@pytest.mark.parametrize(
    ("machine", "format", "rounding"),
    [
        ("wse2", "f32", "nearest-even"),
        ("wse3", "f16", "stochastic"),
        ("wormhole", "bf16", "toward-zero"),
        ("grayskull", "bf16", "nearest-even"),
    ],
)
def test_the_cores_give_the_bits_of_the_polynomials(machine, format, rounding):
    options = {"format": format, "rounding": rounding}
    device = emu.Device(machine, cores=(2, 2), engine="cycle", **options)
    on_host = all_functions(emu.Device("host", **options).array(X))
    assert_same_bits(all_functions(device.array(X)).gather(), on_host.gather())


@pytest.mark.parametrize(
    ("machine", "format", "calls", "costs"),
    [
        ("wse3", "f32", 1024, [160, 150]),
        ("wse3", "f16", 1024, [150, 160]),
        ("wormhole", "f32", 32, [102, 55]),
        ("wormhole", "bf16", 32, [92, 65]),
    ],
)
def test_the_cost_is_that_of_the_format_in_the_machine_file(machine, format, calls, costs):
    def cycles(**overrides):
        device = emu.Device(machine, cores=(1, 1), format=format, estimate=True, set=overrides)
        emu.kernel(emu.exp)(device.array(np.ones((32, 32))))
        return device.report().cycles

    assert cycles(exp_cycles=costs) - cycles() == 10 * calls
