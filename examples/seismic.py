"""An acoustic wave in two layers of rock, from a source at one point to some buried receivers."""

import numpy as np

import emu

SHAPE, STEPS = (24, 32, 40), 60
WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)  # Of the second derivative, to 8th order.
SOURCE = (10, 16, 13)


@emu.kernel
def advance(u, old, courant2):
    laplacian = 3 * WEIGHTS[0] * u
    for k, weight in enumerate(WEIGHTS[1:], 1):
        ring = u[k, 0, 0] + u[-k, 0, 0] + u[0, k, 0] + u[0, -k, 0] + u[0, 0, k] + u[0, 0, -k]
        laplacian += weight * ring
    return 2 * u - old + courant2 * laplacian, u


phase = (0.2 * (np.arange(STEPS) - 12)) ** 2
ricker = (1 - 2 * phase) * np.exp(-phase)
speeds = np.where(np.arange(SHAPE[0]) > 15, 0.16, 0.09)[:, None, None]
places = np.random.default_rng(0).integers(0, (4, *SHAPE[1:]), (12, 3)).T

device = emu.Device.from_args()
wavelet, courant2 = device.array(ricker), device.array(speeds)
receivers = tuple(device.array(along, format="int32") for along in places)


def step(t, state):
    u, old, traces = state
    u, old = advance(u, old, courant2)
    u = u.at[SOURCE].add(wavelet[t])
    return u, old, traces.at[t].set(u[receivers])


calm = device.zeros(SHAPE, boundary="fixed")
*_, traces = device.repeat(STEPS, step, (calm, calm, device.zeros((STEPS, places.shape[1]))))

if not device.options.estimate:
    from scipy.ndimage import correlate1d

    u, old, expected = np.zeros(SHAPE), np.zeros(SHAPE), []
    for pulse in ricker:
        terms = (
            correlate1d(u, WEIGHTS[:0:-1] + WEIGHTS, axis, mode="constant") for axis in range(3)
        )
        u, old = 2 * u - old + speeds * sum(terms), u
        u[SOURCE] += pulse
        expected.append(u[tuple(places)])
    error = np.abs(traces.gather() - expected).max() / np.abs(expected).max()
    device.finish(
        {"error": error}, {"Answer": f"the traces are {error:.2g} from NumPy's"}, error=error
    )
