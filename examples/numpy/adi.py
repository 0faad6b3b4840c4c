"""Diffusion by Peaceman and Rachford's alternating directions, with Thomas's algorithm."""

import numpy as np


def implicit_rows(d, r):
    """Solve (1 + 2r) x[i] - r (x[i-1] + x[i+1]) = d[i] down all columns, with zeros at the ends."""
    n = len(d)
    c, x = np.zeros_like(d), np.zeros_like(d)
    for i in range(1, n - 1):
        pivot = 1 + 2 * r + r * c[i - 1]
        c[i] = -r / pivot
        x[i] = (d[i] + r * x[i - 1]) / pivot
    for i in range(n - 2, 0, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def half_step(u, r):
    d = np.zeros_like(u)
    d[:, 1:-1] = u[:, 1:-1] + r * (u[:, 2:] - 2 * u[:, 1:-1] + u[:, :-2])
    return implicit_rows(d, r)


n, steps, r = 24, 6, 1.5
wave = np.sin(np.linspace(0, np.pi, n))
u = np.outer(wave, wave)
for _ in range(steps):
    u = half_step(half_step(u, r).T, r).T

print("Amplitude:", u.max())
