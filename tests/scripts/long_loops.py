"""Two loops that draw random numbers. The script warns itself at the pass SIGNAL_AT."""

import os
import signal

import emu


@emu.kernel
def stir(t):
    return 0.25 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1]) + emu.uniform() / 1000


def step(_, state):
    t, total = state
    return stir(t), total + device.max(t)


def watch(done):
    if done >= int(os.environ.get("SIGNAL_AT", 10**9)):
        os.kill(os.getpid(), signal.SIGUSR1)


device = emu.Device.from_args()
device._session.observer = watch
start = device.random((12, 10))
first, _ = device.repeat(3, step, (start, 0.0))
last, total = device.repeat(6000, step, (first, 0.0))
device.finish({"last": stir(last), "first": first, "total": total})
