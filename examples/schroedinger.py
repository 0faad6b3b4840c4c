"""The nonlinear Schrödinger equation in a periodic square, by the split-step Fourier method."""

import numpy as np

import emu

POINTS, STEPS, DT = 30, 10, 0.01

x = np.linspace(-np.pi, np.pi, POINTS, endpoint=False)
k = np.fft.fftfreq(POINTS, 1 / POINTS)
packet = np.exp(-2 * (x[:, None] ** 2 + x**2) + 3j * x)
dispersion = np.exp(-0.5j * DT * (k[:, None] ** 2 + k**2))


@emu.kernel
def focus(psi):
    phase = DT * (psi.real * psi.real + psi.imag * psi.imag)
    return psi * emu.Complex(emu.cos(phase), emu.sin(phase))


@emu.kernel
def disperse(modes, factor):
    return modes * factor


def step(_, psi):
    modes = device.fft(focus(psi), norm="ortho")
    return device.ifft(disperse(modes, factor), norm="ortho")


device = emu.Device.from_args()
factor = device.array(dispersion)
psi = device.repeat(STEPS, step, device.array(packet))

if not device.options.estimate:
    expected = packet
    for _ in range(STEPS):
        focused = expected * np.exp(1j * DT * abs(expected) ** 2)
        expected = np.fft.ifft2(dispersion * np.fft.fft2(focused))
    error = np.linalg.norm(psi.gather() - expected) / np.linalg.norm(expected)
    device.finish({"error": error}, {"Answer": f"{error:.2g} from NumPy in f64"})
