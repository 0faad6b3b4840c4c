"""Heat spreads from a hot wall until little changes. Try --help, or run it under mpirun."""

import emu


@emu.kernel
def diffuse(t, alpha):
    change = alpha * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)
    heated = emu.where(emu.index(1) == 0, 1.0, t + change)
    return heated, abs(heated - t)


def step(_, state):
    t, change = diffuse(state[0], 0.2)
    return t, device.max(change)


device = emu.Device.from_args()
start = device.zeros((48, 64), boundary="reflect")
t, change = device.repeat(500, step, (start, 1.0), until=lambda state: state[1] < 1e-3)
coldest = device.min(t)

if not device.options.estimate:
    device.finish({"coldest": coldest.item(), "last_change": change.item()})
