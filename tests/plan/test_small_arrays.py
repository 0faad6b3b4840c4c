"""Arrays with fewer points than there are cores. The random operations cover their values."""

import numpy as np
import pytest

import emu
from apps import fft, gemm
from support.engines import compare

smooth = emu.kernel(lambda t: (t[0, 1] + t[1, 0]) / 2)


def test_a_small_slice_does_not_take_the_cores_from_a_large_array():
    def cores(is_sliced):
        device = emu.Device(estimate=True)
        t = device.repeat(1000, lambda step, t: smooth(t), device.zeros((64, 64)))
        device.write(t[:4, :4] if is_sliced else t, print)
        return device.report().cores

    assert cores(True) == cores(False) == (64, 64)


def test_a_stream_may_end_in_a_short_chunk():
    def record(device):
        rows = np.arange(48.0).reshape(8, 6)
        start = device.zeros((6, 6))
        gram = device.stream(rows.__getitem__, rows.shape, 6, lambda x, s: s + x.T @ x, start)
        np.testing.assert_array_equal(gram, rows.T @ rows)
        return [gram]

    compare(record, cores=(3, 3))


def test_halos_pass_among_the_cores_that_hold_a_point():
    compare(lambda device: [smooth(device.random((8, 8))[:4, :3])], cores=(8, 8))


@pytest.mark.parametrize(
    ("record", "shape", "cores"),
    [(gemm.record, "512x512x512", (4, 4)), (fft.record, "64x40x48", (8, 8))],
)
def test_too_large_a_problem_is_refused_with_its_bytes(record, shape, cores):
    device = emu.Device(cores=cores, estimate=True)
    record(device, shape=shape)
    with pytest.raises(emu.DoesNotFitError, match=r"needs [\d,]+ bytes.*more cores"):
        device.report()
