"""A long loop with a source, a reduction and random rounding. `--warn` makes it stop itself."""

import os
import signal
import sys

import numpy as np

import emu


@emu.kernel
def diffuse(t, source, peak, alpha):
    change = t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t
    return t + alpha * change + 0.001 * source / (1 + peak)


def step(_, t):
    return diffuse(t, source, device.max(t), 0.0001)


def warn(done):
    if done >= 100:
        os.kill(os.getpid(), signal.SIGUSR1)


device = emu.Device.from_args([flag for flag in sys.argv[1:] if flag != "--warn"])
if "--warn" in sys.argv:
    device._session.observer = warn
source = device.array(np.eye(6, 8))
start = device.array(np.arange(48).reshape(6, 8) / 48, boundary=("even", 0.5))
device.finish({"last": device.repeat(3000, step, start)})
