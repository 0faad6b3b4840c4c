"""Each function of `emu.numpy` beside NumPy's own: values, shapes and dtypes."""

import numpy as np
import pytest

import emu
import emu.numpy as xp
from support import numpy_calls


def check(call, machine, tolerance):
    with np.errstate(all="ignore"):
        expected = numpy_calls.flat(eval(call, numpy_calls.operands(np)))
    device = emu.Device(machine, allow_non_finite=True)
    with xp.on(device):
        found = numpy_calls.flat(eval(call, numpy_calls.operands(xp)))
        assert not any(isinstance(x, np.ndarray | np.generic) for x in found)
    assert not device.report().fallbacks
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), number
        own = max(tolerance, 1e-6 * (theirs.dtype == np.float32))
        np.testing.assert_allclose(ours, theirs, own, own, err_msg=f"result {number}")


@pytest.mark.parametrize("call", numpy_calls.CALLS)
def test_a_call_gives_numpys_result_on_the_host(call):
    check(call, "host", 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["wse3", "wormhole", "groq"])
@pytest.mark.parametrize("call", numpy_calls.CALLS[-len(numpy_calls.CALLS) // 2 :: 4])
def test_a_call_gives_numpys_result_on_a_machine(call, machine):
    check(call, machine, 1e-3)
