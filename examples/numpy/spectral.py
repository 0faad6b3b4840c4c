"""Decaying turbulence in two dimensions: pseudo-spectral vorticity, by the midpoint rule."""

import numpy as np
from numpy.fft import fftfreq, irfft2, rfft2, rfftfreq

N, nu, dt = 32, 5e-3, 0.02
kx, ky = np.meshgrid(rfftfreq(N, 1 / N), fftfreq(N, 1 / N))
k2 = kx**2 + ky**2
inverse = np.divide(1, k2, out=np.zeros_like(k2), where=k2 > 0)
dealias = (abs(kx) < N / 3) & (abs(ky) < N / 3)


def tendency(w_hat):
    psi_hat = w_hat * inverse
    u, v = irfft2(1j * ky * psi_hat), irfft2(-1j * kx * psi_hat)
    advection = u * irfft2(1j * kx * w_hat) + v * irfft2(1j * ky * w_hat)
    return -rfft2(advection) * dealias - nu * k2 * w_hat


np.random.seed(3)
w_hat = rfft2(np.random.randn(N, N)) * np.exp(-k2 / 30) * 4
for _ in range(10):
    w_hat = w_hat + dt * tendency(w_hat + 0.5 * dt * tendency(w_hat))

print("Enstrophy:", 0.5 * np.mean(irfft2(w_hat) ** 2))
