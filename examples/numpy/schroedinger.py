"""A wave packet that meets a barrier, by the split-step Fourier method."""

import numpy as np

n, length, dt = 128, 40.0, 0.05
x = (np.arange(n) - n / 2) * length / n
k = 2 * np.pi * np.fft.fftfreq(n, length / n)
barrier = np.where(abs(x) < 0.6, 2.0, 0.0)
psi = np.exp(-((x + 5) ** 2) / 4 + 2j * x)
psi /= np.sqrt(np.sum(abs(psi) ** 2))
drift = np.exp(-0.5j * k**2 * dt)

for _ in range(80):
    psi *= np.exp(-1j * dt * (barrier + 0.5 * (psi * psi.conj()).real))
    psi = np.fft.ifft(drift * np.fft.fft(psi))

print("Transmitted:", np.sum(abs(psi[n // 2 :]) ** 2))
